-- A tiny BERT with random weights, in a folder of sentence-transformers' layout.

local files = require "spec.support.files"
local json = require "tycho.json"
local ty = require "tycho"

local tiny = {}

local WIDTH, INNER, POSITIONS = 16, 32, 12
local VOCABULARY = "[PAD] [UNK] [CLS] [SEP] [MASK] red green blue cat dog bird one two three the a"

-- `change(config, weights)` may spoil it.
function tiny.model(change)
  local folder, words = files.folder(), select(2, VOCABULARY:gsub("%S+", ""))
  local config = { model_type = "bert", hidden_size = WIDTH, intermediate_size = INNER, vocab_size = words }
  config.num_hidden_layers, config.num_attention_heads, config.max_position_embeddings = 1, 2, POSITIONS
  ty.seed(1)
  local weights = {}
  for _, kind in ipairs { { "word", words }, { "position", POSITIONS }, { "token_type", 2 } } do
    local name, rows = table.unpack(kind)
    weights["bert.embeddings." .. name .. "_embeddings.weight"] = ty.randn { rows, WIDTH }
      * (name == "word" and 1 or 0.1)
  end
  local function add(name, outputs, inputs)
    weights["bert." .. name .. ".weight"] = inputs and ty.randn { outputs, inputs } * 0.2 or ty.ones { outputs }
    weights["bert." .. name .. ".bias"] = ty.randn { outputs } * 0.01
  end
  add("embeddings.LayerNorm", WIDTH)
  for name in ("self.query self.key self.value output.dense"):gmatch "%S+" do
    add("encoder.layer.0.attention." .. name, WIDTH, WIDTH)
  end
  add("encoder.layer.0.attention.output.LayerNorm", WIDTH)
  add("encoder.layer.0.intermediate.dense", INNER, WIDTH)
  add("encoder.layer.0.output.dense", WIDTH, INNER)
  add("encoder.layer.0.output.LayerNorm", WIDTH)
  if change then
    change(config, weights)
  end
  files.write(folder .. "/config.json", json.encode(config))
  files.write(folder .. "/vocab.txt", VOCABULARY:gsub(" ", "\n") .. "\n")
  ty.save(folder .. "/model.safetensors", weights)
  return folder
end

return tiny
