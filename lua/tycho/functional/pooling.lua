-- Pooling over the last axis or two of [batch, channels, ...]. The batch axis may be left out.

local check = require "tycho.check"
local core = require "tycho.core"

local ty = core.public

local M = {}

local MAX_KEYS = { "stride", "padding", "dilation", "ceil_mode" }
local AVERAGE_KEYS = { "stride", "padding", "ceil_mode", "count_include_pad" }
local LAYOUTS = { "[batch, channels, length]", "[batch, channels, height, width]" }

---@param operation string
---@param x tycho.Tensor
---@param rank integer
---@return boolean batched
local function check_input(operation, x, rank)
  local leading = #check.tensor(operation, "x", x).shape - rank
  if leading ~= 1 and leading ~= 2 then
    check.refuse_shape(operation, "x", LAYOUTS[rank] .. ", with or without the batch", x)
  end
  return leading == 2
end

---@param operation string
---@param rank integer
---@param kernel integer|integer[]
---@param settings table
---@return table attributes of ONNX's pooling ops
local function window(operation, rank, kernel, settings)
  kernel = check.per_axis(operation, "the kernel", kernel, rank)
  local pads = check.per_axis(operation, "padding", settings.padding or 0, rank, 0)
  return {
    kernel_shape = kernel,
    strides = check.per_axis(operation, "stride", settings.stride or kernel, rank),
    dilations = check.per_axis(operation, "dilation", settings.dilation or 1, rank),
    pads = table.move(pads, 1, rank, rank + 1),
    ceil_mode = check.setting(operation, settings, "ceil_mode", false) and 1 or 0,
  }
end

---The greatest or the mean of each window. The stride is the kernel unless given.
---@alias tycho.Pool fun(x: tycho.Tensor, kernel: integer|integer[], settings?: table): tycho.Tensor

---@param operation string
---@param op "MaxPool"|"AveragePool"
---@param rank integer
---@return tycho.Pool
local function pooling(operation, op, rank)
  return function(x, kernel, settings)
    local batched = check_input(operation, x, rank)
    core.check_settings(operation, settings, op == "MaxPool" and MAX_KEYS or AVERAGE_KEYS)
    local attributes = window(operation, rank, kernel, settings or {})
    if op == "AveragePool" then
      attributes.count_include_pad = check.setting(operation, settings, "count_include_pad", true) and 1 or 0
    end
    local y = ty.op(op, { batched and x or x:unsqueeze(1) }, attributes)
    return batched and y or y:squeeze(1)
  end
end

---Averages one axis down, or stretches it up, to `size`.
---@param x tycho.Tensor
---@param axis integer from 1
---@param size integer
---@return tycho.Tensor
local function average_axis(x, axis, size)
  local shape, length = x.shape, x:size(axis)
  if length % size == 0 then
    shape[axis] = length // size
    table.insert(shape, axis, size)
    return x:reshape(shape):mean(axis + 1)
  end
  -- Each window is read at the greatest width, and what lies beyond its own end counts as 0.
  local width, on_device, column = length // size + 2, { device = x.device }, { size, 1, axis < #shape and 1 or nil }
  local i = ty.arange(size, on_device):reshape(column)
  local first, stop = i * length // size, (i * length + (length + size - 1)) // size
  local positions = first + ty.arange(width, on_device):reshape { width, column[3] }
  local windows = x:index_select(axis, positions:clamp(nil, length - 1):flatten())
  shape[axis] = width
  table.insert(shape, axis, size)
  windows = ty.where(positions:lt(stop), windows:reshape(shape), 0)
  local wide = x.dtype == "float64" and "float64" or "float32"
  return (windows:to(wide):sum(axis + 1) / (stop - first):squeeze(2)):to(x.dtype)
end

---Chooses the windows that give an output of `size`. A size of 1 averages each channel.
---@param operation string
---@param rank integer
---@return fun(x: tycho.Tensor, size: integer|integer[]): tycho.Tensor
local function adaptive(operation, rank)
  return function(x, size)
    local leading = check_input(operation, check.floats(operation, "x", x), rank) and 2 or 1
    size = check.per_axis(operation, "the size", size, rank)
    if x:size(-1) == 0 or x:size(-rank) == 0 then
      check.refuse_shape(operation, "x", "at least 1 long on each pooled axis", x)
    elseif size[1] == 1 and size[2] == 1 then
      return x:flatten(-2):mean(-1, { keepdim = true }):unsqueeze(-1)
    end
    for i, length in ipairs(size) do
      x = average_axis(x, leading + i, length)
    end
    return x
  end
end

M.max_pool1d = pooling("max_pool1d", "MaxPool", 1)
M.max_pool2d = pooling("max_pool2d", "MaxPool", 2)
M.avg_pool1d = pooling("avg_pool1d", "AveragePool", 1)
M.avg_pool2d = pooling("avg_pool2d", "AveragePool", 2)
M.adaptive_avg_pool1d = adaptive("adaptive_avg_pool1d", 1)
M.adaptive_avg_pool2d = adaptive("adaptive_avg_pool2d", 2)

return M
