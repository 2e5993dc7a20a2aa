-- Encodes a message as pieces for `core.write_raw`: strings, and tensors, which are not copied.

local codes = require "tycho.onnx.codes"
local core = require "tycho.core"
local walk = require "tycho.walk"

local wire = {}

---@type table<tycho.ProtoSchema, integer[]>
local orders = {}

---@param t tycho.Tensor
---@return integer
function wire.size(t)
  return t:numel() * codes.width(t.dtype)
end

---@param field tycho.ProtoField
---@param number integer
---@param value any for a span, a tensor
---@param pieces (string|tycho.Tensor)[]
---@return integer bytes
local function encode_value(field, number, value, pieces)
  local at, kind, length = #pieces + 1, field.kind, 0
  pieces[at] = "" -- the tag, which for a payload is followed by its length
  if kind == "message" then
    length = wire.encode(field.schema, value, pieces)
  elseif kind == "string" or kind == "span" then
    pieces[at + 1], length = value, kind == "span" and wire.size(value) or #value
  end
  pieces[at] = core.protobuf_field(number, kind, (kind == "int" or kind == "float") and value or length)
  return #pieces[at] + length
end

---@param schema tycho.ProtoSchema
---@param message tycho.Proto
---@param pieces (string|tycho.Tensor)[] to add to
---@return integer bytes
function wire.encode(schema, message, pieces)
  orders[schema] = orders[schema] or walk.keys(schema)
  local bytes = 0
  for _, number in ipairs(orders[schema]) do
    local field = schema[number]
    local value = message[field.name]
    if value and field.repeated then
      for _, item in ipairs(value) do
        bytes = bytes + encode_value(field, number, item, pieces)
      end
    elseif value then
      bytes = bytes + encode_value(field, number, value, pieces)
    end
  end
  return bytes
end

return wire
