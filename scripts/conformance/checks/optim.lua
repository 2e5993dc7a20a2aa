-- Steps a weight through a list of gradients, once for each case: optim.lua IN OUT CASE...
-- A case is a Lua table's source, `{ "Muon", lr = 0.1 }`. Case i reads the tensors `weight.i` and `gradients.i`.

local ty = require "tycho"

local inputs, outputs = ty.load(arg[1]), {}
for i = 0, #arg - 3 do
  local settings = assert(load("return " .. arg[i + 3], "case", "t", {}))()
  local name, weight = table.remove(settings), inputs["weight." .. i]
  weight.requires_grad = true
  settings.muon = name == "Muon" and { weight } or nil
  local opt = ty.optim[name]({ weight }, settings)
  for _, gradient in ipairs(inputs["gradients." .. i]) do
    opt:step { grads = { [weight] = gradient } }
  end
  outputs[i + 1] = weight
end
ty.save(arg[2], outputs)
