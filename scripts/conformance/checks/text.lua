-- Encodes a JSON list of texts with each tokenizer, and decodes them again: text.lua IN OUT TEXTS TOKENIZER...

local ty = require "tycho"

local SHORT = 8

---Each list's length, and then its items.
---@param lists integer[][]
---@return tycho.Tensor
local function packed(lists)
  local flat = {}
  for _, list in ipairs(lists) do
    flat[#flat + 1] = #list
    table.move(list, 1, #list, #flat + 1, flat)
  end
  return ty.tensor(flat, { dtype = "int64" })
end

local texts, results = require("tycho.json").read(arg[3]), {}
for i = 4, #arg do
  local tokenizer = ty.tokenizer(arg[i])
  local ids, decoded = tokenizer:encode_batch(texts), {}
  for j, list in ipairs(ids) do
    decoded[j] = { tokenizer:decode(list):byte(1, -1) }
  end
  local short = tokenizer:encode_batch(texts, { max_length = SHORT })
  results[i - 3] = { ids = packed(ids), short = packed(short), decoded = packed(decoded) }
end
ty.save(arg[2], results)
