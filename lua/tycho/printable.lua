-- Text from users, files and models, made safe to show.

local check = require "tycho.check"

local M = {}

local REPLACEMENT = "\u{FFFD}"

---Replaces each byte that is no part of a valid UTF-8 character.
---@param text string
---@return string
function M.valid(text)
  local pieces, at = {}, 1
  while true do
    local _, invalid = utf8.len(text, at)
    pieces[#pieces + 1] = text:sub(at, invalid and invalid - 1)
    if not invalid then
      return table.concat(pieces, REPLACEMENT)
    end
    at = invalid + 1
  end
end

---Valid UTF-8 that cannot drive a terminal. Of the control characters, tabs and line breaks stay.
---@param text string
---@return string
function M.printable(text)
  text = M.valid(check.type("printable", "the text", text, "string")):gsub("\r\n", "\n")
  return (text:gsub("[\0-\8\11-\31\127]", REPLACEMENT):gsub("\xC2[\x80-\x9F]", REPLACEMENT))
end

---The same, on one line.
---@param text string
---@return string
function M.line(text)
  return (M.printable(text):gsub("[\t\n]", " "))
end

return M
