-- Turns a column's cells into the type that was asked for.

local cells = {}

---Until a cell shows the mark, "1,234" is refused, and "1.234" too unless a point is assumed.
---@alias tycho.DecimalMark "."|","|"point assumed"|"unknown"

cells.NUMERIC = { number = true, integer = true }

local GROUP_MARKS = { ["."] = ",' ", [","] = ".' " }
local BOOLEANS = { ["true"] = true, yes = true, ["1"] = true, ["false"] = false, no = false, ["0"] = false }

---@param text string
---@return string
function cells.trim(text)
  text = text:gsub("\u{A0}", " ")
  return text:match("^%s*(.*%S)") or ""
end

---The decimal mark that a number must have. "1,234" and "1.234" tell nothing.
---@param text string
---@return string?
local function mark_shown(text)
  local whole, mark, fraction = text:match("^[-+]?([%d.,' ]-)([.,])(%d*)$")
  if not mark or whole:find(mark, 1, true) then
    return nil
  end
  return not (#fraction == 3 and whole:find("^[1-9]%d?%d?$")) and mark or nil
end

---The decimal mark of the first cell that shows one.
---@param records table[]
---@param columns string[]
---@return tycho.DecimalMark?
function cells.decimal_mark(records, columns)
  for _, record in ipairs(records) do
    for _, column in ipairs(columns) do
      local mark = type(record[column]) == "string" and mark_shown(cells.trim(record[column]))
      if mark then
        return mark
      end
    end
  end
end

---@param text string
---@param mark tycho.DecimalMark
---@return number?
local function read_number(text, mark)
  if mark == "unknown" and text:find("^[-+]?[1-9]%d?%d?%.%d%d%d$") then
    return nil
  end
  local groups = GROUP_MARKS[mark] or "' "
  local group = "[" .. groups .. "]"
  text = text:gsub("^\u{2212}", "-"):gsub("\u{202F}", " ")
  local sign, whole, rest = text:match("^([-+]?)([%d" .. groups .. "]*)(.*)$")
  if whole:find(group) and not whole:gsub(group .. "%d%d%d%f[%D]", ""):find("^[1-9]%d?%d?$") then
    return nil
  end
  local fraction, exponent = rest:match(mark == "," and "^,(%d*)(.*)$" or "^%.(%d*)(.*)$")
  exponent = exponent or rest
  if exponent ~= "" and not exponent:find("^[eE][-+]?%d+$") then
    return nil
  end
  return tonumber(sign .. whole:gsub(group, "") .. (fraction and "." .. fraction or "") .. exponent)
end

---Each takes a cell, or a JSON value, and gives nil if it is not of the type.
---@type table<string, fun(value: any, mark: tycho.DecimalMark): any>
cells.READERS = {}

function cells.READERS.number(value, mark)
  local number = type(value) == "string" and read_number(cells.trim(value), mark) or value
  return type(number) == "number" and math.abs(number + 0.0) < math.huge and number or nil
end

function cells.READERS.integer(value, mark)
  local number = cells.READERS.number(value, mark)
  -- Beyond 2^53 a float no longer holds what was written.
  return number and (math.type(number) == "integer" or math.abs(number) < 2 ^ 53) and math.tointeger(number) or nil
end

function cells.READERS.boolean(value)
  return BOOLEANS[cells.trim(tostring(value)):lower()]
end

function cells.READERS.string(value)
  return type(value) ~= "table" and tostring(value) or nil
end

return cells
