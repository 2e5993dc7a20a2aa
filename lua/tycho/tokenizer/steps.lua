-- Normalisers and pre-tokenisers, as lists of the few steps that src/text/steps.h knows.

local M = {}

---@class tycho.tokenizer.Step
---@field action string
---@field pattern string?
---@field text string?
---@field invert boolean?

---@alias tycho.tokenizer.StepReader fun(part: tycho.tokenizer.Part, steps: tycho.tokenizer.Step[])

-- The insides of character classes. PCRE2's own \s also matches U+180E, which is no space.
local SPACE = [[\t-\r\x85\p{Z}]]
local PUNCTUATION = [[!-/:-@\[-`{-~\p{P}]]
local WORD = [[\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{200C}\x{200D}\x{24B6}-\x{24E9}]]
local CHINESE = [[\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2B81F}]]
  .. [[\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}]]
local UNPRINTABLE = [[\x00-\x08\x0B\x0C\x0E-\x1F\x7F-\x9F\x{FFFD}\p{Cf}\p{Co}]]

local GPT2_WORDS = [['(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+]]
local BEHAVIORS =
  { Removed = true, Isolated = true, MergedWithPrevious = true, MergedWithNext = true, Contiguous = true }

---Spells out \s and \S.
---@param pattern string
---@return string
local function with_true_spaces(pattern)
  local in_class = false
  return (
    pattern:gsub("\\?.", function(item)
      if item == "[" or item == "]" then
        in_class = item == "["
      elseif item == "\\s" then
        return in_class and SPACE or "[" .. SPACE .. "]"
      elseif item == "\\S" and not in_class then
        return "[^" .. SPACE .. "]"
      end
      return item
    end)
  )
end

---@param steps tycho.tokenizer.Step[]
---@param action string
---@param pattern string?
---@param text string?
---@param invert boolean?
local function add(steps, action, pattern, text, invert)
  steps[#steps + 1] = { action = action, pattern = pattern and with_true_spaces(pattern), text = text, invert = invert }
end

---@param part tycho.tokenizer.Part
---@return string
local function pattern_of(part)
  local pattern = part:child "pattern"
  if pattern.fields.Regex then
    return pattern:get("Regex", "string")
  end
  return (pattern:get("String", "string"):gsub("[!-/:-@[-`{-~]", "\\%0"))
end

---@param part tycho.tokenizer.Part
---@param default string?
---@return string
local function behavior_of(part, default)
  local behavior = part:get("behavior", "string", default)
  if not BEHAVIORS[behavior] then
    part:unsupported("the behavior " .. behavior)
  end
  return behavior
end

---@type table<string, tycho.tokenizer.StepReader>
local NORMALIZERS = {}

for _, name in ipairs { "NFD", "NFKD", "NFC", "NFKC", "Lowercase" } do
  NORMALIZERS[name] = function(_, steps)
    add(steps, name)
  end
end

function NORMALIZERS.BertNormalizer(part, steps)
  local lowercase = part:get("lowercase", "boolean", true)
  if part:get("clean_text", "boolean", true) then
    add(steps, "Replace", "[" .. UNPRINTABLE .. "]", "")
    add(steps, "Replace", [[(?! )\s]], " ")
  end
  if part:get("handle_chinese_chars", "boolean", true) then
    add(steps, "Surround", "[" .. CHINESE .. "]", " ")
  end
  if part:get("strip_accents", "boolean", lowercase) then
    add(steps, "NFD")
    add(steps, "Replace", [[\p{Mn}]], "")
  end
  if lowercase then
    add(steps, "Lowercase")
  end
end

function NORMALIZERS.StripAccents(_, steps)
  add(steps, "Replace", [[\p{M}]], "")
end

function NORMALIZERS.Strip(part, steps)
  if part:get("strip_left", "boolean", true) then
    add(steps, "Replace", [[\A\s+]], "")
  end
  if part:get("strip_right", "boolean", true) then
    add(steps, "Replace", [[(?<!\s)\s++\z]], "") -- looking behind keeps a long run of spaces linear
  end
end

function NORMALIZERS.Replace(part, steps)
  add(steps, "Replace", pattern_of(part), part:get("content", "string"))
end

function NORMALIZERS.Sequence(part, steps)
  for _, child in ipairs(part:children "normalizers") do
    child:read("normalizer", NORMALIZERS, steps)
  end
end

---@type table<string, tycho.tokenizer.StepReader>
local PRE_TOKENIZERS = {}

function PRE_TOKENIZERS.BertPreTokenizer(_, steps)
  add(steps, "Removed", ("[^\\s%s]+|[%s]"):format(PUNCTUATION, PUNCTUATION), nil, true)
end

function PRE_TOKENIZERS.Whitespace(_, steps)
  add(steps, "Removed", ("[%s]+|[^\\s%s]+"):format(WORD, WORD), nil, true)
end

function PRE_TOKENIZERS.WhitespaceSplit(_, steps)
  add(steps, "Removed", [[\s+]])
end

function PRE_TOKENIZERS.Punctuation(part, steps)
  add(steps, behavior_of(part, "Isolated"), "[" .. PUNCTUATION .. "]")
end

function PRE_TOKENIZERS.Digits(part, steps)
  add(steps, part:get("individual_digits", "boolean", false) and "Isolated" or "Contiguous", [[\p{N}]])
end

function PRE_TOKENIZERS.Split(part, steps)
  add(steps, behavior_of(part), pattern_of(part), nil, part:get("invert", "boolean", false))
end

function PRE_TOKENIZERS.ByteLevel(part, steps)
  if part:get("add_prefix_space", "boolean", true) then
    add(steps, "EnsureStart", nil, " ")
  end
  if part:get("use_regex", "boolean", true) then
    add(steps, "Isolated", GPT2_WORDS)
  end
  add(steps, "SpellBytes")
end

function PRE_TOKENIZERS.Sequence(part, steps)
  for _, child in ipairs(part:children "pretokenizers") do
    child:read("pre_tokenizer", PRE_TOKENIZERS, steps)
  end
end

---@param root tycho.tokenizer.Part
---@param stage "normalizer"|"pre_tokenizer"
---@return tycho.tokenizer.Step[]
function M.read(root, stage)
  local steps = {}
  if root.fields[stage] ~= nil then
    root:child(stage):read(stage, stage == "normalizer" and NORMALIZERS or PRE_TOKENIZERS, steps)
  end
  return steps
end

return M
