-- The normalising layers.

local check = require "tycho.check"
local layer = require "tycho.nn.layer"
local ty = require "tycho"

local M = {}

---@param operation string
---@param settings tycho.LayerSettings?
---@return number? eps nil for the op's default
local function epsilon(operation, settings)
  local eps = settings and settings.eps
  if eps ~= nil and not (check.type(operation, "eps", eps, "number") >= 0 and eps < math.huge) then
    check.refuse("InvalidValue", operation, "eps", "finite and not negative", eps)
  end
  return eps
end

---Gives the last axis a mean of 0 and a variance of 1, then scales and shifts it.
---@class tycho.LayerNorm: tycho.Layer
---@field weight tycho.Tensor [width]
---@field bias tycho.Tensor? [width]
---@field eps number?
---@overload fun(width: integer, settings?: tycho.LayerSettings): any
local LayerNorm = layer.define "LayerNorm"
M.LayerNorm = LayerNorm

---@param width integer
---@param settings? tycho.LayerSettings
function LayerNorm:init(width, settings)
  local shape = { check.size("LayerNorm", "width", width) }
  local options = layer.placement("LayerNorm", settings, "bias", "eps")
  self.eps = epsilon("LayerNorm", settings)
  self.weight = layer.parameter(ty.ones(shape, options))
  self.bias = check.setting("LayerNorm", settings, "bias", true) and layer.parameter(ty.zeros(shape, options)) or nil
end

---@param x tycho.Tensor [..., width]
---@return tycho.Tensor
function LayerNorm:forward(x)
  return ty.layer_norm(x, self.weight, self.bias, { eps = self.eps })
end

---Gives the last axis a root mean square of 1, then scales it.
---@class tycho.RMSNorm: tycho.Layer
---@field weight tycho.Tensor [width]
---@field eps number?
---@overload fun(width: integer, settings?: tycho.LayerSettings): any
local RMSNorm = layer.define "RMSNorm"
M.RMSNorm = RMSNorm

---@param width integer
---@param settings? tycho.LayerSettings
function RMSNorm:init(width, settings)
  local shape = { check.size("RMSNorm", "width", width) }
  local options = layer.placement("RMSNorm", settings, "eps")
  self.eps = epsilon("RMSNorm", settings)
  self.weight = layer.parameter(ty.ones(shape, options))
end

---@param x tycho.Tensor [..., width]
---@return tycho.Tensor
function RMSNorm:forward(x)
  return ty.rms_norm(x, self.weight, { eps = self.eps })
end

---Gives a layer a weight and a bias for each channel, unless `affine` is false.
---@param self table
---@param operation string
---@param channels integer
---@param settings tycho.LayerSettings?
---@param options table
local function add_affine(self, operation, channels, settings, options)
  self.channels = check.size(operation, "channels", channels)
  self.eps = epsilon(operation, settings)
  if check.setting(operation, settings, "affine", true) then
    self.weight = layer.parameter(ty.ones({ channels }, options))
    self.bias = layer.parameter(ty.zeros({ channels }, options))
  end
end

---Normalises each group of channels of each sample, then scales and shifts each channel.
---@class tycho.GroupNorm: tycho.Layer
---@field weight tycho.Tensor? [channels]
---@field bias tycho.Tensor? [channels]
---@field groups integer
---@field eps number?
---@overload fun(groups: integer, channels: integer, settings?: tycho.LayerSettings): any
local GroupNorm = layer.define "GroupNorm"
M.GroupNorm = GroupNorm

---@param groups integer
---@param channels integer
---@param settings? tycho.LayerSettings
function GroupNorm:init(groups, channels, settings)
  add_affine(self, "GroupNorm", channels, settings, layer.placement("GroupNorm", settings, "affine", "eps"))
  self.groups = check.divisor("GroupNorm", "groups", groups, "channels", channels)
end

---@param x tycho.Tensor [batch, channels, ...]
---@return tycho.Tensor
function GroupNorm:forward(x)
  return ty.group_norm(x, self.groups, self.weight, self.bias, { eps = self.eps })
end

---Normalises each channel: by the batch's statistics while training, and by their running averages afterwards.
---@class tycho.BatchNorm: tycho.Layer
---@field weight tycho.Tensor? [channels]
---@field bias tycho.Tensor? [channels]
---@field running_mean tycho.Tensor? [channels]
---@field running_var tycho.Tensor? [channels]
---@field num_batches_tracked tycho.Tensor?
---@field momentum number
---@field eps number?
---@overload fun(channels: integer, settings?: tycho.LayerSettings): any

---@param name string
---@param ranks table<integer, true>
---@param layout string
---@return tycho.BatchNorm
local function batch_norm(name, ranks, layout)
  local BatchNorm = layer.define(name)

  ---@param channels integer
  ---@param settings? tycho.LayerSettings
  function BatchNorm:init(channels, settings)
    local options = layer.placement(name, settings, "affine", "eps", "momentum", "track_running_stats")
    add_affine(self, name, channels, settings, options)
    self.momentum = check.fraction(name, "momentum", check.setting(name, settings, "momentum", 0.1))
    if check.setting(name, settings, "track_running_stats", true) then
      self.running_mean = ty.zeros({ channels }, options)
      self.running_var = ty.ones({ channels }, options)
      self.num_batches_tracked = ty.zeros({}, { dtype = "int64", device = options.device })
    end
  end

  ---@param x tycho.Tensor
  ---@return tycho.Tensor
  function BatchNorm:forward(x)
    local shape = check.tensor(name, "x", x).shape
    if not ranks[#shape] or shape[2] ~= self.channels then
      check.refuse_shape(name, "x", (layout:gsub("channels", self.channels)), x)
    end
    local settings = { training = self.training or not self.running_mean, momentum = self.momentum, eps = self.eps }
    local y = ty.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, settings)
    if self.training and self.num_batches_tracked then
      self.num_batches_tracked:add_(1)
    end
    return y
  end

  return BatchNorm
end

M.BatchNorm1d = batch_norm("BatchNorm1d", { [2] = true, [3] = true }, "[batch, channels] or [batch, channels, length]")
M.BatchNorm2d = batch_norm("BatchNorm2d", { [4] = true }, "[batch, channels, height, width]")

return M
