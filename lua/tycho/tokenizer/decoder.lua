-- Decoders, which join tokens into a text.

local M = {}

---@alias tycho.tokenizer.Decoder fun(tokens: string[]): string

---What WordPiece's clean-up writes without a space before it.
local CLOSE_UP = { "^ ([.?!,])", "^ (n't)", "^ ('[ms])", "^ ('[vr]e)" }

---The byte that each character of a byte-level vocabulary stands for.
---@type table<string, string>
local BYTES = {}
do
  local stand_in = 256
  for byte = 0, 255 do
    local hidden = byte <= 0x20 or byte >= 0x7F and byte <= 0xA0 or byte == 0xAD
    BYTES[utf8.char(hidden and stand_in or byte)] = string.char(byte)
    stand_in = stand_in + (hidden and 1 or 0)
  end
end

---An added token may be plain text.
---@param token string
---@return string
local function bytes_of(token)
  local plain = false
  local bytes = token:gsub(utf8.charpattern, function(character)
    plain = plain or not BYTES[character]
    return BYTES[character]
  end)
  return plain and token or bytes
end

---@type table<string, fun(part: tycho.tokenizer.Part): tycho.tokenizer.Decoder>
local DECODERS = {}

function DECODERS.ByteLevel()
  return function(tokens)
    for i, token in ipairs(tokens) do
      tokens[i] = bytes_of(token)
    end
    return table.concat(tokens)
  end
end

function DECODERS.WordPiece(part)
  local prefix, patterns = part:get("prefix", "string", "##"), part:get("cleanup", "boolean", true) and CLOSE_UP or {}
  return function(tokens)
    for i = 2, #tokens do
      local token = tokens[i]
      token = token:sub(1, #prefix) == prefix and token:sub(#prefix + 1) or " " .. token
      for _, pattern in ipairs(patterns) do
        token = token:gsub(pattern, "%1")
      end
      tokens[i] = token
    end
    return table.concat(tokens)
  end
end

---@type tycho.tokenizer.Decoder
local function with_spaces(tokens)
  return table.concat(tokens, " ")
end

---The decoder may overwrite the list that it is given.
---@param root tycho.tokenizer.Part
---@return tycho.tokenizer.Decoder
function M.read(root)
  return root.fields.decoder == nil and with_spaces or root:child("decoder"):read("decoder", DECODERS)
end

return M
