-- Argument checks for the functions written in Lua. Each takes the name of the operation for its message.

local core = require "tycho.core"

local check = {}

---A value as a message shows it.
---@param value any
---@return string
function check.describe(value)
  if core.public.is_tensor(value) then
    return "a tensor"
  elseif type(value) == "string" then
    return ("the string %q"):format(value:sub(1, 60))
  elseif value == nil or type(value) == "number" or type(value) == "boolean" then
    return tostring(value)
  end
  return "a " .. type(value)
end

---@param shape integer[]
---@return string
function check.shape_text(shape)
  return "[" .. table.concat(shape, ", ") .. "]"
end

---Raises an ArgumentError: "operation: what must be expected, got value".
---@param kind string
---@param operation string
---@param what string
---@param expected string
---@param value any
function check.refuse(kind, operation, what, expected, value)
  local message = ("%s: %s must be %s, got %s"):format(operation, what, expected, check.describe(value))
  core.raise("ArgumentError", kind, message)
end

---@generic T
---@param operation string
---@param what string
---@param value T
---@param expected type
---@return T
function check.type(operation, what, value, expected)
  if type(value) ~= expected then
    check.refuse("WrongType", operation, what, "a " .. expected, value)
  end
  return value
end

---A whole number of at least 1.
---@param operation string
---@param what string
---@param value any
---@return integer
function check.size(operation, what, value)
  local size = math.tointeger(check.type(operation, what, value, "number"))
  if not size or size < 1 then
    check.refuse("InvalidValue", operation, what, "a positive integer", value)
  end
  return size --[[@as integer]]
end

---@param operation string
---@param path any
---@return string
function check.path(operation, path)
  if check.type(operation, "the path", path, "string") == "" or path:find("\0", 1, true) then
    check.refuse("InvalidValue", operation, "the path", "a file's name", path)
  end
  return path
end

---A setting of its default's type, or the default.
---@generic T
---@param operation string
---@param settings table?
---@param key string
---@param default T
---@return T
function check.setting(operation, settings, key, default)
  if settings == nil or settings[key] == nil then
    return default
  end
  return check.type(operation, key, settings[key], type(default))
end

return check
