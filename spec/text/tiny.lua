-- Tiny tokenizers for specs.

local files = require "spec.support.files"
local json = require "tycho.json"
local ty = require "tycho"

local tiny = {}

local function ids_of(tokens)
  local ids = {}
  for i, token in ipairs(tokens) do
    ids[token] = i - 1
  end
  return ids
end

local function words(text)
  local list = {}
  for word in text:gmatch "[^ ]+" do
    list[#list + 1] = word
  end
  return list
end

-- A folder with BERT's vocab.txt: five special tokens, and then `pieces`, which are separated by spaces.
function tiny.bert_folder(pieces, config)
  local folder = files.folder()
  files.write(folder .. "/vocab.txt", table.concat(words("[PAD] [UNK] [CLS] [SEP] [MASK] " .. pieces), "\n") .. "\n")
  if config then
    files.write(folder .. "/tokenizer_config.json", json.encode(config))
  end
  return folder
end

function tiny.bert(pieces, config)
  return ty.tokenizer(tiny.bert_folder(pieces, config))
end

-- The contents of a tokenizer.json like GPT-2's. Ids 0 to 255 are the bytes, and the merges follow.
function tiny.gpt2(merges)
  local tokens, hidden = {}, 0
  for byte = 0, 255 do
    local shown = byte > 32 and byte < 127 or byte > 160 and byte ~= 173
    tokens[byte + 1] = utf8.char(shown and byte or 256 + hidden)
    hidden = hidden + (shown and 0 or 1)
  end
  for _, merge in ipairs(merges) do
    tokens[#tokens + 1] = type(merge) == "table" and table.concat(merge) or merge:gsub(" ", "")
  end
  return {
    pre_tokenizer = { type = "ByteLevel", add_prefix_space = false },
    model = { type = "BPE", vocab = ids_of(tokens), merges = merges },
    decoder = { type = "ByteLevel" },
  }
end

-- The contents of a tokenizer.json in which each word is one of `tokens`, or "?".
function tiny.words(tokens, stages)
  local vocab = ids_of { "?", table.unpack(tokens) }
  stages.model = { type = "WordPiece", vocab = vocab, unk_token = "?" }
  return stages
end

function tiny.load(contents)
  return ty.tokenizer(files.holding(json.encode(contents), "tokenizer.json"))
end

-- The tokens of a text, each decoded alone.
function tiny.pieces(tokenizer, text)
  local pieces = tokenizer:encode(text, { special = false })
  for i, id in ipairs(pieces) do
    pieces[i] = tokenizer:decode({ id }, { special = true })
  end
  return pieces
end

return tiny
