-- Layers: tables of tensors that can be called. They start with the weights that PyTorch would draw.

local check = require "tycho.check"
local core = require "tycho.core"

local ty = core.public

local nn = {}

---@class tycho.Layer
---@field init? fun(self: any, ...) fills a new, empty layer
---@field forward fun(self: any, ...): ...
---@overload fun(...): any

---@param class tycho.Layer
---@param ... any
---@return table
local function construct(class, ...)
  local layer = setmetatable({}, class)
  if class.init then
    class.init(layer, ...)
  end
  return layer
end

---@param layer tycho.Layer
---@param ... any
---@return any ...
local function call(layer, ...)
  if not layer.forward then
    core.raise("ModelError", "NoForward", getmetatable(layer).__name .. ": the layer has no forward method")
  end
  return layer:forward(...)
end

---Makes a kind of layer. Calling it makes a layer and runs `init`; calling that layer runs `forward`.
---@param name string
---@return any
function nn.layer(name)
  local class = { __name = check.type("nn.layer", "the name", name, "string"), __call = call }
  class.__index = class
  return setmetatable(class, { __call = construct })
end

---@class tycho.LayerSettings
---@field dtype? string
---@field device? string
---@field bias? boolean true unless given; for Linear and LayerNorm
---@field eps? number for the norms

---Checks a layer's settings, and returns those for making its tensors.
---@param operation string
---@param settings tycho.LayerSettings?
---@param ... string the layer's own keys
---@return table
local function placement(operation, settings, ...)
  core.check_settings(operation, settings, { "dtype", "device", ... })
  local options = { dtype = settings and settings.dtype, device = settings and settings.device }
  local dtype = ty.zeros({ 0 }, options).dtype
  if not dtype:find("float") then
    check.refuse("WrongDType", operation, "dtype", "a floating one", dtype)
  end
  return options
end

---@param t tycho.Tensor
---@return tycho.Tensor
local function parameter(t)
  t.requires_grad = true
  return t
end

---@param shape integer[]
---@param bound number
---@param options table
---@return tycho.Tensor
local function uniform(shape, bound, options)
  return parameter(ty.rand(shape, options) * (2 * bound) - bound)
end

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

---`x @ weight^T + bias`, on the last axis.
---@class tycho.Linear: tycho.Layer
---@field weight tycho.Tensor [out_features, in_features]
---@field bias tycho.Tensor? [out_features]
---@overload fun(in_features: integer, out_features: integer, settings?: tycho.LayerSettings): any
local Linear = nn.layer "Linear"
nn.Linear = Linear

---@param in_features integer
---@param out_features integer
---@param settings? tycho.LayerSettings
function Linear:init(in_features, out_features, settings)
  local shape = { check.size("Linear", "out_features", out_features), check.size("Linear", "in_features", in_features) }
  local options = placement("Linear", settings, "bias")
  local has_bias = check.setting("Linear", settings, "bias", true)
  local bound = 1 / math.sqrt(in_features)
  self.weight = uniform(shape, bound, options)
  self.bias = has_bias and uniform({ shape[1] }, bound, options) or nil
end

---@param x tycho.Tensor [..., in_features]
---@return tycho.Tensor
function Linear:forward(x)
  return ty.linear(x, self.weight, self.bias)
end

---A row of a table for each id.
---@class tycho.Embedding: tycho.Layer
---@field weight tycho.Tensor [count, width]
---@overload fun(count: integer, width: integer, settings?: tycho.LayerSettings): any
local Embedding = nn.layer "Embedding"
nn.Embedding = Embedding

---@param count integer
---@param width integer
---@param settings? tycho.LayerSettings
function Embedding:init(count, width, settings)
  local shape = { check.size("Embedding", "count", count), check.size("Embedding", "width", width) }
  self.weight = parameter(ty.randn(shape, placement("Embedding", settings)))
end

---@param ids tycho.Tensor integers from 0, of any shape
---@return tycho.Tensor
function Embedding:forward(ids)
  return ty.embedding(self.weight, ids)
end

---Gives the last axis a mean of 0 and a variance of 1, then scales and shifts it.
---@class tycho.LayerNorm: tycho.Layer
---@field weight tycho.Tensor [width]
---@field bias tycho.Tensor? [width]
---@field eps number?
---@overload fun(width: integer, settings?: tycho.LayerSettings): any
local LayerNorm = nn.layer "LayerNorm"
nn.LayerNorm = LayerNorm

---@param width integer
---@param settings? tycho.LayerSettings
function LayerNorm:init(width, settings)
  local shape = { check.size("LayerNorm", "width", width) }
  local options = placement("LayerNorm", settings, "bias", "eps")
  self.eps = epsilon("LayerNorm", settings)
  self.weight = parameter(ty.ones(shape, options))
  self.bias = check.setting("LayerNorm", settings, "bias", true) and parameter(ty.zeros(shape, options)) or nil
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
local RMSNorm = nn.layer "RMSNorm"
nn.RMSNorm = RMSNorm

---@param width integer
---@param settings? tycho.LayerSettings
function RMSNorm:init(width, settings)
  local shape = { check.size("RMSNorm", "width", width) }
  local options = placement("RMSNorm", settings, "eps")
  self.eps = epsilon("RMSNorm", settings)
  self.weight = parameter(ty.ones(shape, options))
end

---@param x tycho.Tensor [..., width]
---@return tycho.Tensor
function RMSNorm:forward(x)
  return ty.rms_norm(x, self.weight, { eps = self.eps })
end

return nn
