-- An object in a tokenizer's JSON file. Its fields are checked as they are read, and errors say where they are.

local source = require "tycho.data.source"

local M = {}

local LARGEST_ID = 0x7FFFFFFF

---@class tycho.tokenizer.Part
---@field path string the file
---@field where string such as "normalizer.normalizers[2]."
---@field fields table
local Part = {}
Part.__index = Part

---@param format string
---@param ... any
function Part:malformed(format, ...)
  source.refuse("Malformed", self.path, nil, format, ...)
end

---@param feature string
function Part:unsupported(feature)
  source.refuse("Unsupported", self.path, nil, "Tycho's tokenizers lack %s", feature)
end

---A field that must be there, unless it has a default.
---@param key string|integer
---@param expected "string"|"boolean"|"table"|"integer"
---@param default any
---@return any
function Part:get(key, expected, default)
  local value = self.fields[key]
  if value == nil then
    value = default
  end
  if (math.type(value) or type(value)) ~= expected then
    self:malformed("%s%s must be of the type %s", self.where, key, expected)
  end
  return value
end

---@param key string|integer
---@return integer
function Part:id(key)
  local id = self:get(key, "integer")
  if id < 0 or id > LARGEST_ID then
    self:malformed("%s%s is %d, which is no token's id", self.where, key, id)
  end
  return id
end

---@param key string|integer
---@param default table?
---@return tycho.tokenizer.Part
function Part:child(key, default)
  return M.new(self.path, self:get(key, "table", default), self.where .. key .. ".")
end

---The objects in a list.
---@param key string
---@param default table?
---@return tycho.tokenizer.Part[]
function Part:children(key, default)
  local list, children = self:child(key, default), {}
  for i in ipairs(list.fields) do
    children[i] = list:child(i)
  end
  return children
end

---Calls the reader for a component's type, with the component and `...`.
---@param noun string what a message calls it
---@param readers table<string, function>
---@param ... any
---@return any
function Part:read(noun, readers, ...)
  local name = self:get("type", "string")
  local reader = readers[name] or self:unsupported(("the %s %s"):format(noun, name))
  return reader(self, ...)
end

---@param path string
---@param fields table
---@param where string?
---@return tycho.tokenizer.Part
function M.new(path, fields, where)
  return setmetatable({ path = path, fields = fields, where = where or "" }, Part)
end

return M
