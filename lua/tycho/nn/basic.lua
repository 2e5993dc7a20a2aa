-- Linear, Embedding, Dropout, and the layers that only arrange others.

local check = require "tycho.check"
local layer = require "tycho.nn.layer"
local roles = require "tycho.optim.roles"
local ty = require "tycho"

local M = {}

---`x @ weight^T + bias`, on the last axis.
---@class tycho.Linear: tycho.Layer
---@field weight tycho.Tensor [out_features, in_features]
---@field bias tycho.Tensor? [out_features]
---@overload fun(in_features: integer, out_features: integer, settings?: tycho.LayerSettings): any
local Linear = layer.define "Linear"
M.Linear = Linear

---@param in_features integer
---@param out_features integer
---@param settings? tycho.LayerSettings
function Linear:init(in_features, out_features, settings)
  local shape = { check.size("Linear", "out_features", out_features), check.size("Linear", "in_features", in_features) }
  local options = layer.placement("Linear", settings, "bias")
  local has_bias = check.setting("Linear", settings, "bias", true)
  local bound = 1 / math.sqrt(in_features)
  self.weight = layer.uniform(shape, bound, options)
  self.bias = has_bias and layer.uniform({ shape[1] }, bound, options) or nil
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
local Embedding = layer.define "Embedding"
M.Embedding = Embedding

---@param count integer
---@param width integer
---@param settings? tycho.LayerSettings
function Embedding:init(count, width, settings)
  local shape = { check.size("Embedding", "count", count), check.size("Embedding", "width", width) }
  self.weight = layer.parameter(ty.randn(shape, layer.placement("Embedding", settings)))
  roles[self.weight] = "table"
end

---@param ids tycho.Tensor integers from 0, of any shape
---@return tycho.Tensor
function Embedding:forward(ids)
  return ty.embedding(self.weight, ids)
end

---While training, zeroes each element with probability `p`, and scales the others to keep the mean.
---@class tycho.Dropout: tycho.Layer
---@field p number
---@overload fun(p?: number): any
local Dropout = layer.define "Dropout"
M.Dropout = Dropout

---@param p? number 0.5 unless given
function Dropout:init(p)
  self.p = p == nil and 0.5 or check.fraction("Dropout", "p", p)
end

---@param x tycho.Tensor
---@return tycho.Tensor
function Dropout:forward(x)
  return ty.dropout(x, self.p, { training = self.training })
end

---Joins all the axes but the first.
---@class tycho.Flatten: tycho.Layer
---@field first integer
---@field last integer
---@overload fun(first?: integer, last?: integer): any
local Flatten = layer.define "Flatten"
M.Flatten = Flatten

---@param first? integer the first axis to join, 2 unless given
---@param last? integer -1 unless given
function Flatten:init(first, last)
  self.first = check.type("Flatten", "the first axis", first or 2, "number")
  self.last = check.type("Flatten", "the last axis", last or -1, "number")
end

---@param x tycho.Tensor
---@return tycho.Tensor
function Flatten:forward(x)
  return ty.flatten(x, self.first, self.last)
end

---Returns its input.
---@class tycho.Identity: tycho.Layer
local Identity = layer.define "Identity"
M.Identity = Identity

---@generic T
---@param _ tycho.Identity
---@param x T
---@return T
function Identity.forward(_, x)
  return x
end

---A list of layers or functions, each of which is given the first result of the one before.
---@class tycho.Sequential: tycho.Layer
---@overload fun(...): any
local Sequential = layer.define "Sequential"
M.Sequential = Sequential

---@param value any
---@return boolean
local function is_callable(value)
  local meta = type(value) == "table" and getmetatable(value)
  return type(value) == "function" or type(meta) == "table" and meta.__call ~= nil
end

---@param ... any the steps, or one list of them
function Sequential:init(...)
  local steps, count = { ... }, select("#", ...)
  if count == 1 and type(steps[1]) == "table" and not is_callable(steps[1]) then
    steps, count = steps[1], 0
    for _ in pairs(steps) do
      count = count + 1
    end
  end
  for i = 1, count do
    local step = steps[i]
    if not is_callable(step) then
      check.refuse("WrongType", "Sequential", "step " .. i, "a layer or a function", step)
    elseif type(step) == "table" and rawget(step, "__index") == step then
      check.refuse("WrongType", "Sequential", "step " .. i, ("a layer, as from %s()"):format(step.__name), step)
    end
    self[i] = step
  end
end

---@param x any
---@return any
function Sequential:forward(x)
  for i = 1, #self do
    x = self[i](x)
  end
  return x
end

return M
