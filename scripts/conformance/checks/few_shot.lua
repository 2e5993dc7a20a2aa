-- SetFit's accuracy with the encoder frozen and fine-tuned. The arguments are the examples, the tests and a seed.

local ty = require "tycho"

---@param path string
---@return string[], string[]
local function read(path)
  local texts, labels = {}, {}
  for i, record in ipairs(ty.data.read(path)) do
    texts[i], labels[i] = record.text, record.label
  end
  return texts, labels
end

local results, texts, labels = {}, read(arg[3])
for name, pairs_each in pairs { frozen = 0, tuned = 40 } do
  local classifier = ty.setfit.train { texts = texts, labels = labels, pairs = pairs_each, seed = tonumber(arg[5]) }
  results[name] = ty.tensor(classifier:evaluate(read(arg[4])).accuracy)
end
ty.save(arg[2], results)
