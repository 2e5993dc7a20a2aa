-- Checked numbers from a pretrained model's config.json.

local core = require "tycho.core"

local config = {}

---@param operation string
---@param model string
---@param kind string
---@param format string
function config.refuse(operation, model, kind, format, ...)
  core.raise("ModelError", kind, ("%s: %s: %s"):format(operation, model, format:format(...)), { name = model })
end

---@param operation string
---@param model string
---@param json table
---@return fun(key: string, default: integer?): integer size
---@return fun(key: string, default: number): number fraction
function config.readers(operation, model, json)
  local function checked(key, value, holds, expected)
    if not holds then
      config.refuse(operation, model, "InvalidConfig", "%s in config.json must be %s, got %s", key, expected, value)
    end
    return value
  end
  local function size(key, default)
    local value = json[key] or default
    return checked(key, value, math.type(value) == "integer" and value > 0 and value < 1 << 31, "a positive integer")
  end
  local function fraction(key, default)
    local value = json[key] or default
    return checked(key, value, type(value) == "number" and value >= 0 and value < 1, "at least 0 and below 1")
  end
  return size, fraction
end

return config
