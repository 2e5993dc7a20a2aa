-- The losses as layers. Each takes its function's settings, and is called with a prediction and a target.

local layer = require "tycho.nn.layer"
local ty = require "tycho"

---@return tycho.Tensor, tycho.Tensor
local function values()
  return ty.zeros { 0 }, ty.zeros { 0 }
end

---@return tycho.Tensor, tycho.Tensor
local function classes()
  return ty.zeros { 0, 1 }, ty.zeros({ 0 }, { dtype = "int64" })
end

return {
  BCEWithLogitsLoss = layer.of_function("BCEWithLogitsLoss", "binary_cross_entropy_with_logits", values, true),
  CrossEntropyLoss = layer.of_function("CrossEntropyLoss", "cross_entropy", classes, true),
  HuberLoss = layer.of_function("HuberLoss", "huber_loss", values, true),
  L1Loss = layer.of_function("L1Loss", "l1_loss", values, true),
  MSELoss = layer.of_function("MSELoss", "mse_loss", values, true),
  NLLLoss = layer.of_function("NLLLoss", "nll_loss", classes, true),
}
