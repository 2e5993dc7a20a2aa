-- Cuts delimited text into rows of cells, with RFC 4180's quotes. A quote inside a cell is an ordinary character.

local source = require "tycho.data.source"

---@class tycho.Row
---@field [integer] string the cells
---@field line integer where it starts
---@field filled integer how many cells hold more than spaces
---@field last integer the position of the last of those, or 0
---@field after_blank? boolean
---@field problem? string why it could not be read; no row follows such a one

---@param text string
---@param at integer just after the opening quote
---@return string? cell nil if the quote is never closed
---@return integer after
local function quoted_cell(text, at)
  local from = at
  while true do
    local quote = text:find('"', from, true)
    if not quote then
      return nil, #text + 1
    elseif text:sub(quote + 1, quote + 1) ~= '"' then
      return text:sub(at, quote - 1):gsub('""', '"'), text:match("^ *()", quote + 1)
    end
    from = quote + 2
  end
end

---Iterates over the rows, blank ones included.
---@param text string with "\n" for line breaks
---@param delimiter string one byte
---@param quotes boolean whether a cell may be quoted
---@param first_line integer lines before it are skipped unread
---@return fun(): tycho.Row?
return function(text, delimiter, quotes, first_line)
  local plain_cell = "^([^\n" .. delimiter:gsub("%p", "%%%0") .. "]*)()"
  local at, line = 1, 1
  while line < first_line and at <= #text do
    at, line = text:match("^[^\n]*\n?()", at), line + 1
  end

  return function()
    if at > #text then
      return nil
    end
    local row = { line = line, filled = 0, last = 0 }
    repeat
      local opened = quotes and text:match('^ *"()', at)
      local cell
      if opened then
        cell, at = quoted_cell(text, opened)
      else
        cell, at = text:match(plain_cell, at)
      end
      local ending = text:sub(at, at)
      if not cell or not (ending == delimiter or ending == "\n" or ending == "") then
        row.problem = ("cell %d %s"):format(
          #row + 1,
          cell and "goes on after its closing quote" or "has no closing quote"
        )
        row.line, at = line, #text + 1
        return row
      end
      row[#row + 1] = cell
      if cell:find("[^ \t\n]") then
        row.filled, row.last = row.filled + 1, #row
      end
      at, line = at + 1, line + (opened and source.line_breaks(cell) or 0)
    until ending ~= delimiter
    line = line + 1
    return row
  end
end
