-- A file's bytes and its text, and the errors that name a place in it.

local check = require "tycho.check"
local core = require "tycho.core"
local printable = require("tycho.printable").printable

local ty = core.public

local source = {}

-- UTF-32's mark starts like UTF-16's, so it comes first.
local BYTE_ORDER_MARKS = {
  { "\xFF\xFE\0\0", "UTF-32LE" },
  { "\0\0\xFE\xFF", "UTF-32BE" },
  { "\xFF\xFE", "UTF-16LE" },
  { "\xFE\xFF", "UTF-16BE" },
  { "\xEF\xBB\xBF", "UTF-8" },
}

---Raises a FileError: "path:line: problem".
---@param kind string
---@param path string
---@param line integer?
---@param format string
---@param ... any
function source.refuse(kind, path, line, format, ...)
  local message = ("%s%s: %s"):format(path, line and ":" .. line or "", printable(format:format(...)))
  core.raise("FileError", kind, message, { path = path, input_line = line })
end

---@param text string
---@return integer
function source.line_breaks(text)
  return select(2, text:gsub("\n", ""))
end

---The file as UTF-8, without a byte-order mark, and with every line break as "\n".
---@param path string
---@param encoding string? for a file without a mark
---@return string
function source.text(path, encoding)
  local bytes = core.read_file(path):bytes()
  for _, mark in ipairs(BYTE_ORDER_MARKS) do
    if bytes:sub(1, #mark[1]) == mark[1] then
      bytes, encoding = bytes:sub(#mark[1] + 1), mark[2]
      break
    end
  end
  encoding = encoding or "UTF-8"
  local text, valid = core.to_utf8(bytes, encoding)
  if not text then
    check.refuse("InvalidValue", "read", "encoding", "one that `iconv -l` lists", encoding)
  end
  text = text:gsub("\r\n?", "\n")
  local zero = text:find("\0", 1, true)
  if zero or not valid then
    local hint = 'if it is text, name its encoding, as in { encoding = "windows-1252" } or "UTF-16LE"'
    source.refuse(
      "Malformed",
      path,
      source.line_breaks(text:sub(1, zero)) + 1,
      "this is not %s text; %s",
      encoding,
      hint
    )
  end
  return text
end

---The bytes of a file, or of several in a row. No encoding is assumed.
---@param paths string|string[]
---@param settings? { at_least: integer? } fewer bytes than this are an error
---@return tycho.Tensor bytes uint8, [length]
function source.read_bytes(paths, settings)
  core.check_settings("read_bytes", settings, { "at_least" })
  local at_least = check.setting("read_bytes", settings, "at_least", 0)
  paths = type(paths) == "table" and paths[1] and paths or { paths }
  local parts = {}
  for i, path in ipairs(paths) do
    parts[i] = core.read_file(check.path("read_bytes", path))
  end
  local bytes = #parts == 1 and parts[1] or ty.cat(parts, 1)
  if #bytes < at_least then
    local size = #bytes == 0 and "is empty" or ("is too short, with %d bytes"):format(#bytes)
    source.refuse("TooShort", table.concat(paths, ", "), nil, "the file %s; at least %s are needed", size, at_least)
  end
  return bytes
end

return source
