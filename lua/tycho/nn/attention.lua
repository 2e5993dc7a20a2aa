-- Multi-head attention, with grouped queries and rotary positions.

local check = require "tycho.check"
local core = require "tycho.core"
local layer = require "tycho.nn.layer"
local ty = require "tycho"

local Linear = require("tycho.nn.basic").Linear

local NAME = "MultiheadAttention"
local CALL_KEYS = { "causal", "mask" }

---@class tycho.MultiheadAttention: tycho.Layer
---@field q_proj tycho.Linear
---@field k_proj tycho.Linear
---@field v_proj tycho.Linear
---@field out_proj tycho.Linear
---@field head_width integer
---@field causal boolean
---@field rotary_base number? nil without rotary positions
---@overload fun(width: integer, heads: integer, settings?: tycho.LayerSettings): any
local Attention = layer.define(NAME)

---@param width integer
---@param heads integer
---@param settings? tycho.LayerSettings
function Attention:init(width, heads, settings)
  width = check.size(NAME, "width", width)
  heads = check.divisor(NAME, "heads", heads, "width", width)
  local options = layer.placement(NAME, settings, "bias", "causal", "kv_heads", "rotary", "rotary_base")
  local kv_heads = check.divisor(NAME, "kv_heads", check.setting(NAME, settings, "kv_heads", heads), "heads", heads)
  options.bias = check.setting(NAME, settings, "bias", true)
  self.head_width = width // heads
  self.causal = check.setting(NAME, settings, "causal", false)
  if check.setting(NAME, settings, "rotary", settings ~= nil and settings.rotary_base ~= nil) then
    self.rotary_base = check.positive(NAME, "rotary_base", check.setting(NAME, settings, "rotary_base", 10000))
    if self.head_width % 2 ~= 0 then
      check.refuse("InvalidValue", NAME, "width / heads", "even for rotary positions", self.head_width)
    end
  end
  self.q_proj = Linear(width, width, options)
  self.k_proj = Linear(width, kv_heads * self.head_width, options)
  self.v_proj = Linear(width, kv_heads * self.head_width, options)
  self.out_proj = Linear(width, width, options)
end

---@param what string
---@param x tycho.Tensor [batch, seq, width]
---@param projection tycho.Linear
---@param head_width integer
---@return tycho.Tensor [batch, heads, seq, head_width]
local function heads_of(what, x, projection, head_width)
  local shape, weight = check.tensor(NAME, what, x).shape, projection.weight
  if #shape ~= 3 or shape[3] ~= weight:size(2) then
    check.refuse_shape(NAME, what, ("[batch, seq, %d]"):format(weight:size(2)), x)
  end
  return projection(x):reshape({ shape[1], shape[2], weight:size(1) // head_width, head_width }):transpose(2, 3)
end

---`key` is `query` unless given, and `value` is `key`. The settings may follow any of the three.
---@param query tycho.Tensor [batch, queries, width]
---@param key? tycho.Tensor|table [batch, keys, width]
---@param value? tycho.Tensor|table [batch, keys, width]
---@param settings? { causal: boolean?, mask: tycho.Tensor? } as for `ty.attention`
---@return tycho.Tensor [batch, queries, width]
function Attention:forward(query, key, value, settings)
  if settings == nil and type(value) == "table" then
    value, settings = nil, value
  elseif settings == nil and value == nil and type(key) == "table" then
    key, settings = nil, key
  end
  core.check_settings(NAME, settings, CALL_KEYS)
  local q = heads_of("query", query, self.q_proj, self.head_width)
  local k = heads_of("key", key or query, self.k_proj, self.head_width)
  local v = heads_of("value", value or key or query, self.v_proj, self.head_width)
  if self.rotary_base then
    q, k = ty.rotary(q, { base = self.rotary_base }), ty.rotary(k, { base = self.rotary_base })
  end
  local causal = check.setting(NAME, settings, "causal", self.causal)
  local mixed = ty.attention(q, k, v, { causal = causal, mask = settings and settings.mask })
  return self.out_proj(mixed:transpose(2, 3):reshape(query.shape))
end

return { MultiheadAttention = Attention }
