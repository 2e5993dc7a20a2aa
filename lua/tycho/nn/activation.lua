-- The activation functions as layers. Each takes what its function takes after `x`.

local layer = require "tycho.nn.layer"
local ty = require "tycho"

local FUNCTIONS = {
  ELU = "elu",
  GELU = "gelu",
  LeakyReLU = "leaky_relu",
  LogSoftmax = "log_softmax",
  ReLU = "relu",
  SiLU = "silu",
  Sigmoid = "sigmoid",
  Softmax = "softmax",
  Softplus = "softplus",
  Tanh = "tanh",
}

---It has so many axes that any axis of a softmax is one of them.
---@return tycho.Tensor
local function example()
  return ty.zeros({ 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1 }, { device = "meta" })
end

local M = {}

for name, function_name in pairs(FUNCTIONS) do
  M[name] = layer.of_function(name, function_name, example)
end

return M
