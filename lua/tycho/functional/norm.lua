-- Normalisation of the channels of [batch, channels, ...].

local check = require "tycho.check"
local core = require "tycho.core"

local ty = core.public

local M = {}

local BATCH_KEYS, GROUP_KEYS = { "training", "momentum", "eps" }, { "eps" }
local WITH_STATISTICS = { domain = "tycho", outputs = 3 }

---@param operation string
---@param x tycho.Tensor
---@param ... any the name and value of each optional tensor that has an element for each channel
---@return integer[] shape of `x`
local function check_channels(operation, x, ...)
  local shape = check.floats(operation, "x", x).shape
  if #shape < 2 then
    check.refuse_shape(operation, "x", "[batch, channels, ...]", x)
  end
  for i = 1, select("#", ...), 2 do
    local what, t = select(i, ...)
    if t then
      check.shape(operation, what, check.floats(operation, what, t), { shape[2] })
    end
  end
  return shape
end

---@param values tycho.Tensor [channels]
---@param rank integer
---@return tycho.Tensor # ready to broadcast over [batch, channels, ...]
local function along_channels(values, rank)
  for _ = 3, rank do
    values = values:unsqueeze(-1)
  end
  return values
end

---@param operation string
---@param settings table?
---@return number
local function epsilon(operation, settings)
  local eps = check.finite(operation, "eps", check.setting(operation, settings, "eps", 1e-5))
  if eps < 0 then
    check.refuse("InvalidValue", operation, "eps", "at least 0", eps)
  end
  return eps
end

---The inputs of a norm's op, promoted to one dtype.
---@param x tycho.Tensor
---@param weight tycho.Tensor?
---@param bias tycho.Tensor?
---@return (tycho.Tensor|false)[]
local function promoted(x, weight, bias)
  local dtype = x.dtype
  for _, t in ipairs { weight or x, bias or x } do
    if t.dtype ~= dtype then
      dtype = (t.dtype == "float64" or dtype == "float64") and "float64" or "float32"
    end
  end
  return { x:to(dtype), weight and weight:to(dtype) or false, bias and bias:to(dtype) or false }
end

---While training, it uses the batch's statistics, and moves the running ones toward them by `momentum`. Otherwise it
---uses the running ones.
---@param x tycho.Tensor [batch, channels, ...]
---@param running_mean tycho.Tensor? [channels]; may be nil while training
---@param running_var tycho.Tensor? [channels]
---@param weight tycho.Tensor? [channels]
---@param bias tycho.Tensor? [channels]
---@param settings? { training: boolean?, momentum: number?, eps: number? } false, 0.1 and 1e-5 unless given
---@return tycho.Tensor
function M.batch_norm(x, running_mean, running_var, weight, bias, settings)
  local name = "batch_norm"
  local shape =
    check_channels(name, x, "running_mean", running_mean, "running_var", running_var, "weight", weight, "bias", bias)
  core.check_settings(name, settings, BATCH_KEYS)
  local training = check.setting(name, settings, "training", false)
  local momentum = check.fraction(name, "momentum", check.setting(name, settings, "momentum", 0.1))
  local eps = epsilon(name, settings)
  if running_mean or running_var or not training then
    running_mean = check.tensor(name, "running_mean", running_mean)
    running_var = check.tensor(name, "running_var", running_var)
  end
  if running_mean and running_var and not training then
    local scale = (weight or 1) / (running_var + eps):sqrt()
    return x * along_channels(scale, #shape) + along_channels((bias or 0) - running_mean * scale, #shape)
  end

  local count = x:numel() // math.max(shape[2], 1)
  if count < 2 then
    check.refuse_shape(name, "x", "a batch with more than one value in each channel while training", x)
  end
  local y, mean, variance = ty.op("BatchNorm", promoted(x, weight, bias), { epsilon = eps }, WITH_STATISTICS)
  if running_mean and running_var then
    local _ <close> = ty.no_grad()
    -- Both are computed before either is stored, so that a failure changes neither.
    mean = running_mean * (1 - momentum) + mean * momentum
    variance = running_var * (1 - momentum) + variance * (momentum * count / (count - 1))
    running_mean:copy_(mean)
    running_var:copy_(variance)
  end
  return y
end

---Normalises each group of channels of each sample, then scales and shifts each channel.
---@param x tycho.Tensor [batch, channels, ...]
---@param groups integer
---@param weight tycho.Tensor? [channels]
---@param bias tycho.Tensor? [channels]
---@param settings? { eps: number? }
---@return tycho.Tensor
function M.group_norm(x, groups, weight, bias, settings)
  local shape = check_channels("group_norm", x, "weight", weight, "bias", bias)
  groups = check.divisor("group_norm", "groups", groups, "the channels", shape[2])
  core.check_settings("group_norm", settings, GROUP_KEYS)
  local attributes = { num_groups = groups, epsilon = epsilon("group_norm", settings) }
  return (ty.op("GroupNorm", promoted(x, weight, bias), attributes, WITH_STATISTICS))
end

return M
