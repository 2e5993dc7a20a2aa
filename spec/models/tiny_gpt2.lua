-- A GPT-2 small enough to make in a spec: a token for each byte, and one that ends a text.

local files = require "spec.support.files"
local ty = require "tycho"

local json = require "tycho.json" -- which comes with the module

local tiny = { STOP = 256, POSITIONS = 24, WIDTH = 16, HEADS = 2, LAYERS = 2 }

-- Byte-level BPE spells a byte that is not printable as the next free character from U+0100.
local function tokenizer()
  local vocab, free = {}, 256
  for byte = 0, 255 do
    local printable = byte > 32 and byte < 127 or byte > 160 and byte ~= 173
    vocab[utf8.char(printable and byte or free)], free = byte, printable and free or free + 1
  end
  return ([[{
    "added_tokens": [{ "id": 256, "content": "<|endoftext|>", "special": true }],
    "pre_tokenizer": { "type": "ByteLevel", "add_prefix_space": false }, "decoder": { "type": "ByteLevel" },
    "model": { "type": "BPE", "merges": [], "vocab": %s }
  }]]):format(json.encode(vocab))
end

-- As the published files hold them.
local function weights(vocabulary)
  local width = tiny.WIDTH
  ty.seed(7)
  local all = { ["wte.weight"] = ty.randn { vocabulary, width }, ["wpe.weight"] = ty.randn { tiny.POSITIONS, width } }
  local function add(name, ...)
    all[name .. ".weight"], all[name .. ".bias"] = ty.randn { ... } / 2, ty.randn { (select(-1, ...)) } / 10
  end
  for i = 0, tiny.LAYERS - 1 do
    add(("h.%d.ln_1"):format(i), width)
    add(("h.%d.attn.c_attn"):format(i), width, 3 * width)
    add(("h.%d.attn.c_proj"):format(i), width, width)
    add(("h.%d.ln_2"):format(i), width)
    add(("h.%d.mlp.c_fc"):format(i), width, 4 * width)
    add(("h.%d.mlp.c_proj"):format(i), 4 * width, width)
  end
  add("ln_f", width)
  return all
end

-- Returns a new folder and its weights. `changes` go into config.json, and `edit` may change the weights.
function tiny.folder(changes, edit)
  local config = {
    model_type = "gpt2",
    vocab_size = 257,
    eos_token_id = tiny.STOP,
    n_positions = tiny.POSITIONS,
    n_embd = tiny.WIDTH,
    n_head = tiny.HEADS,
    n_layer = tiny.LAYERS,
  }
  for key, value in pairs(changes or {}) do
    config[key] = value
  end
  local folder, stored = files.folder(), weights(config.vocab_size)
  if edit then
    edit(stored)
  end
  files.write(folder .. "/config.json", json.encode(config))
  files.write(folder .. "/tokenizer.json", tokenizer())
  ty.save(folder .. "/model.safetensors", stored)
  return folder, stored
end

return tiny
