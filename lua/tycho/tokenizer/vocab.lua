-- A vocab.txt, with its tokenizer_config.json, as the tokenizer.json that means the same.

local source = require "tycho.data.source"

local M = {}

local BERT_TOKENS = { unk = "[UNK]", cls = "[CLS]", sep = "[SEP]", pad = "[PAD]", mask = "[MASK]" }
local MPNET_TOKENS = { unk = "[UNK]", cls = "<s>", sep = "</s>", pad = "<pad>", mask = "<mask>", spare = "<unk>" }

---The classes that cut text as BERT does. Others have a vocab.txt too, and would get wrong ids.
local CLASSES = { Bert = true, DistilBert = true, MPNet = true, Electra = true, MobileBert = true, SqueezeBert = true }

---A token of the configuration, which is written as a string or as an object.
---@param config tycho.tokenizer.Part
---@param key string
---@return string?
function M.named_token(config, key)
  if type(config.fields[key]) == "table" then
    return config:child(key):get("content", "string")
  end
  return config.fields[key] ~= nil and config:get(key, "string") or nil
end

---@param path string
---@return table<string, integer>
local function read_ids(path)
  local ids, count = {}, 0
  local text = source.text(path):match "^.*[^ \t\n]" or "" -- a blank line takes an id, unless it is at the end
  for line in (text .. "\n"):gmatch "([^\n]*)\n" do
    ids[line:match "^.*[^ \t]" or ""], count = count, count + 1
  end
  return ids
end

---@param config tycho.tokenizer.Part
local function check_class(config)
  local class = config:get("tokenizer_class", "string", "BertTokenizer")
  if not CLASSES[class:match "^(.*)Tokenizer"] then
    config:unsupported("the class " .. class)
  elseif not config:get("do_basic_tokenize", "boolean", true) then
    config:unsupported "do_basic_tokenize = false"
  elseif next(config:get("never_split", "table", {})) then
    config:unsupported "never_split"
  end
end

---@param path string
---@param config tycho.tokenizer.Part
---@return table
function M.read(path, config)
  check_class(config)
  local ids, tokens, added = read_ids(path), {}, {}
  local is_mpnet = config:get("tokenizer_class", "string", ""):find "^MPNet" or ids["<s>"] and not ids["[CLS]"]
  for role, default in pairs(is_mpnet and MPNET_TOKENS or BERT_TOKENS) do
    local token = M.named_token(config, role .. "_token") or default
    tokens[role] = ids[token] and { token, ids[token] }
    added[#added + 1] = ids[token] and { id = ids[token], content = token, special = true }
  end
  local listed = config:child("added_tokens_decoder", {})
  for id in pairs(listed.fields) do
    added[#added + 1] = listed:child(id).fields
    added[#added].id = math.tointeger(tonumber(id))
  end

  local lowercase = config:get("do_lower_case", "boolean", true)
  return {
    added_tokens = added,
    normalizer = {
      type = "BertNormalizer",
      lowercase = lowercase,
      strip_accents = config:get("strip_accents", "boolean", lowercase),
      handle_chinese_chars = config:get("tokenize_chinese_chars", "boolean", true),
    },
    pre_tokenizer = { type = "BertPreTokenizer" },
    model = { type = "WordPiece", vocab = ids, unk_token = M.named_token(config, "unk_token") },
    post_processor = tokens.cls and tokens.sep and { type = "BertProcessing", cls = tokens.cls, sep = tokens.sep },
    decoder = { type = "WordPiece" },
  }
end

return M
