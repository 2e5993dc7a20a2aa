-- A tokenizer's model: its vocabulary, and how a word is cut into it.

local M = {}

---@class tycho.tokenizer.Model
---@field ids table<string, integer>
---@field merges integer[] three ids for each: the left, the right and the result
---@field unknown integer?
---@field wordpiece boolean? or else BPE
---@field continuation string?
---@field longest_word integer?
---@field fuse_unknown boolean?
---@field whole_words boolean?

---@param part tycho.tokenizer.Part
---@return table<string, integer>
local function vocabulary(part)
  local vocab = part:child "vocab"
  for token in pairs(vocab.fields) do
    if type(token) ~= "string" then
      part:malformed "model.vocab must be an object, from tokens to ids"
    end
    vocab:id(token)
  end
  return vocab.fields
end

---@param part tycho.tokenizer.Part
---@param ids table<string, integer>
---@param default string?
---@return integer
local function unknown_id(part, ids, default)
  local token = part:get("unk_token", "string", default)
  return ids[token] or part:malformed("the vocabulary lacks %s, the token for unknown words", token) --[[@as integer]]
end

---A merge is written as "left right", or as a list of the two.
---@param part tycho.tokenizer.Part
---@param ids table<string, integer>
---@return integer[]
local function merges(part, ids)
  local list = {}
  for rank, merge in ipairs(part:get("merges", "table")) do
    local left, right
    if type(merge) == "string" then
      left, right = merge:match "^([^ ]+) ([^ ]+)$"
    elseif type(merge) == "table" and #merge == 2 then
      left, right = merge[1], merge[2]
    end
    if not (ids[left] and ids[right] and ids[left .. right]) then
      part:malformed("merge %d is not two tokens of the vocabulary that make a third", rank)
    end
    list[3 * rank - 2], list[3 * rank - 1], list[3 * rank] = ids[left], ids[right], ids[left .. right]
  end
  return list
end

---@type table<string, fun(part: tycho.tokenizer.Part): tycho.tokenizer.Model>
local MODELS = {}

function MODELS.WordPiece(part)
  local ids = vocabulary(part)
  return {
    wordpiece = true,
    ids = ids,
    merges = {},
    unknown = unknown_id(part, ids, "[UNK]"),
    continuation = part:get("continuing_subword_prefix", "string", "##"),
    longest_word = part:get("max_input_chars_per_word", "integer", 100),
  }
end

function MODELS.BPE(part)
  for _, key in ipairs { "dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback" } do
    local value = part.fields[key]
    if value and value ~= "" and value ~= 0 then
      part:unsupported("BPE with " .. key)
    end
  end
  local ids = vocabulary(part)
  return {
    ids = ids,
    merges = merges(part, ids),
    unknown = part.fields.unk_token and unknown_id(part, ids) or nil,
    fuse_unknown = part:get("fuse_unk", "boolean", false),
    whole_words = part:get("ignore_merges", "boolean", false),
  }
end

---@param root tycho.tokenizer.Part
---@return tycho.tokenizer.Model
function M.read(root)
  local part = root:child "model"
  local fields = part.fields
  -- Early files leave the type out.
  fields.type = fields.type
    or fields.merges and "BPE"
    or fields.max_input_chars_per_word and "WordPiece"
    or fields.unk_id and "Unigram"
    or fields.unk_token and "WordLevel"
  return part:read("model", MODELS)
end

return M
