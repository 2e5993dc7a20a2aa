-- Runs layers forward and backward on the given weights and inputs: nn.lua IN OUT EXPRESSION...
-- Case N's tensors are named "N.weights.NAME", "N.inputs.I" and "N.seeds.I"; a seed is the gradient of an output.

local ty = require "tycho"

local cases = {}
for name, tensor in pairs(ty.load(arg[1])) do
  local case, part, key = name:match "^(%d+)%.(%a+)%.(.+)$"
  cases[case] = cases[case] or { weights = {}, inputs = {}, seeds = {} }
  cases[case][part][part == "weights" and key or tonumber(key) + 1] = tensor
end

---@param results table
---@param tensors tycho.Tensor[]
---@return tycho.Tensor[]
local function flatten(results, tensors)
  for _, result in ipairs(results) do
    if ty.is_tensor(result) then
      tensors[#tensors + 1] = result
    else
      flatten(result, tensors)
    end
  end
  return tensors
end

local found = {}
for i = 3, #arg do
  local case = cases[tostring(i - 3)]
  local layer, run = assert(load("local ty, nn = ... return " .. arg[i]))(ty, ty.nn)
  ty.load_into(ty.to(layer, case.inputs[1].dtype), case.weights)
  for _, input in ipairs(case.inputs) do
    input.requires_grad = input.dtype:find "float" ~= nil
  end
  local outputs = flatten(run and { run(layer, table.unpack(case.inputs)) } or { layer(table.unpack(case.inputs)) }, {})
  local loss = 0
  for k, output in ipairs(outputs) do
    loss = (output * case.seeds[k]):sum() + loss
  end
  loss:backward()

  local gradients, state = {}, {}
  for k, input in ipairs(case.inputs) do
    gradients[k] = input.grad
  end
  for name, tensor in ty.tensors(layer) do
    gradients[name], state[name] = tensor.grad, tensor
  end
  found[i - 2] = { outputs = outputs, gradients = gradients, state = state }
end
ty.save(arg[2], found)
