-- Convolution and pooling, over one axis or two.

local check = require "tycho.check"
local layer = require "tycho.nn.layer"
local ty = require "tycho"

local M = {}

---@class tycho.Conv: tycho.Layer
---@field weight tycho.Tensor [out_channels, in_channels / groups, kernel...]
---@field bias tycho.Tensor? [out_channels]
---@overload fun(in_channels: integer, out_channels: integer, kernel: integer|integer[], settings?: table): any

---An input without data, on which a new layer tries its settings. Any window fits it.
---@param channels integer
---@param rank integer
---@return tycho.Tensor
local function example(channels, rank)
  return ty.zeros({ 0, channels, 1 << 18, rank == 2 and 1 << 18 or nil }, { device = "meta" })
end

---@param rank integer
---@return tycho.Conv
local function convolution(rank)
  local name, convolve = ("Conv%dd"):format(rank), ty[("conv%dd"):format(rank)]
  local Conv = layer.define(name)

  ---@param in_channels integer
  ---@param out_channels integer
  ---@param kernel integer|integer[]
  ---@param settings? tycho.LayerSettings
  function Conv:init(in_channels, out_channels, kernel, settings)
    in_channels, out_channels =
      check.size(name, "in_channels", in_channels), check.size(name, "out_channels", out_channels)
    local shape = check.per_axis(name, "the kernel", kernel, rank)
    local options = layer.placement(name, settings, "stride", "padding", "dilation", "groups", "bias")
    local has_bias = check.setting(name, settings, "bias", true)
    local groups = check.divisor(name, "groups", check.setting(name, settings, "groups", 1), "in_channels", in_channels)
    check.divisor(name, "groups", groups, "out_channels", out_channels)
    settings = settings or {}
    self.settings =
      layer.copy { stride = settings.stride, padding = settings.padding, dilation = settings.dilation, groups = groups }
    shape = { out_channels, in_channels // groups, table.unpack(shape) }
    local outline = ty.zeros(shape, { device = "meta" })
    convolve(example(in_channels, rank), outline, nil, self.settings)

    local bound = 1 / math.sqrt(outline:numel() // out_channels)
    self.weight = layer.uniform(shape, bound, options)
    self.bias = has_bias and layer.uniform({ out_channels }, bound, options) or nil
  end

  ---@param x tycho.Tensor [batch, in_channels, ...]
  ---@return tycho.Tensor
  function Conv:forward(x)
    return convolve(x, self.weight, self.bias, self.settings)
  end

  return Conv
end

M.Conv1d = convolution(1)
M.Conv2d = convolution(2)

local POOLS = { MaxPool = "max_pool", AvgPool = "avg_pool", AdaptiveAvgPool = "adaptive_avg_pool" }

for name, function_name in pairs(POOLS) do
  for rank = 1, 2 do
    local suffix = rank .. "d"
    M[name .. suffix] = layer.of_function(name .. suffix, function_name .. suffix, function()
      return example(1, rank)
    end)
  end
end

return M
