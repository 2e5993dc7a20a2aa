-- Reading data sets.

local check = require "tycho.check"
local core = require "tycho.core"

local data = {}

local NO_SUCH_FILE = 2 -- ENOENT

---@param kind string
---@param path string
---@param message string starts with the path
local function refuse(kind, path, message)
  core.raise("FileError", kind, "read_bytes: " .. message, { path = path })
end

---@param path string
---@return string
local function read_file(path)
  local file <close>, problem, code = io.open(check.path("read_bytes", path), "rb")
  if not file then
    refuse(code == NO_SUCH_FILE and "NotFound" or "Io", path, problem --[[@as string]])
  end
  ---@cast file -nil
  local bytes, reason = file:read("a")
  if not bytes then
    refuse("Io", path, ("%s: %s"):format(path, reason))
  end
  return bytes
end

---The bytes of a file, or of several in a row, as they are: no encoding is assumed.
---@param paths string|string[]
---@param settings? { at_least: integer? } fewer bytes than this are an error
---@return tycho.Tensor bytes uint8, [length]
function data.read_bytes(paths, settings)
  core.check_settings("read_bytes", settings, { "at_least" })
  local at_least = check.setting("read_bytes", settings, "at_least", 0)
  paths = type(paths) == "table" and paths or { check.path("read_bytes", paths) }
  local parts = {}
  for i, path in ipairs(paths) do
    parts[i] = read_file(path)
  end
  local bytes = #parts == 1 and parts[1] or table.concat(parts)
  if #bytes < at_least then
    local name = table.concat(paths, ", ")
    local size = #bytes == 0 and "is empty" or ("is too short, with %d bytes"):format(#bytes)
    refuse("TooShort", name, ("%s %s; at least %s are needed"):format(name, size, at_least))
  end
  return core.public.from_bytes(bytes, "uint8", { #bytes })
end

return data
