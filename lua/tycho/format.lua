-- Tensors as text. A large one shows only the ends of each axis.

local ty = require "tycho"

local format = {}

local MOST_ELEMENTS = 1000 -- above this a tensor is summarised
local EDGE = 3 -- items at each end of a summarised axis
local LINE_WIDTH = 100
local PREFIX = "tensor("
local GAP = "..."

---@alias tycho.format.Item number|boolean|string|tycho.format.Item[]

---The elements to show, as nested lists in which GAP stands for the rest.
---@param t tycho.Tensor
---@param edge integer? nil shows everything
---@return tycho.format.Item
local function excerpt(t, edge)
  if not edge or t:dim() == 0 then
    return t:totable()
  end
  local items, length, i = {}, #t, 1
  while i <= length do
    if i == edge + 1 and length > 2 * edge then
      items[#items + 1] = GAP
      i = length - edge + 1
    end
    items[#items + 1] = excerpt(t:select(1, i), edge)
    i = i + 1
  end
  return items
end

---The widest edge with which the excerpt stays short, or nil if the tensor is short as it is.
---@param shape integer[]
---@return integer?
local function choose_edge(shape)
  for _, edge in ipairs { math.huge, EDGE, 2 } do
    local count = 1.0
    for _, length in ipairs(shape) do
      count = count * math.min(length, 2 * edge)
    end
    if count <= MOST_ELEMENTS then
      return math.tointeger(edge)
    end
  end
  return 1
end

---@param item tycho.format.Item
---@param visit fun(element: any)
local function each_element(item, visit)
  if type(item) == "table" then
    for _, inner in ipairs(item) do
      each_element(inner, visit)
    end
  elseif item ~= GAP then
    visit(item)
  end
end

---One notation for all the elements, so that columns line up.
---@param items tycho.format.Item
---@return fun(element: number): string
local function float_writer(items)
  local least, most, whole = math.huge, 0, true
  each_element(items, function(element)
    local size = math.abs(element)
    if size > 0 and size < math.huge then
      least, most, whole = math.min(least, size), math.max(most, size), whole and size % 1 == 0
    end
  end)
  local pattern = "%.4f"
  if most >= 1e8 or not whole and (most >= 1e5 or least < 1e-4) then
    pattern = "%.4e"
  elseif whole then
    pattern = "%.1f"
  end
  return function(element)
    return element ~= element and "nan" or pattern:format(element)
  end
end

---Lua has no unsigned integers, so those above 2^63 arrive negative.
---@param element integer
---@return string
local function write_uint64(element)
  if element >= 0 then
    return tostring(element)
  end
  local tens = (element >> 1) // 5
  return ("%d%d"):format(tens, element - 10 * tens)
end

---@param items tycho.format.Item[]
---@param rank integer
---@param indent integer columns before the opening bracket
---@param cell fun(element: any): string
---@return string
local function lay_out(items, rank, indent, cell)
  local parts, column = { "[" }, indent + 1
  local new_line = "\n" .. (" "):rep(indent + 1)
  for i, item in ipairs(items) do
    local text = item == GAP and GAP or rank == 1 and cell(item)
    text = text or lay_out(item --[[@as table]], rank - 1, indent + 1, cell)
    if i > 1 and (rank > 1 or column + #text + 3 > LINE_WIDTH) then
      parts[#parts + 1], column = (rank > 2 and ",\n" or ",") .. new_line, indent + 1
    elseif i > 1 then
      parts[#parts + 1], column = ", ", column + 2
    end
    parts[#parts + 1], column = text, column + #text
  end
  return table.concat(parts) .. "]"
end

---@param t tycho.Tensor
---@return string
local function elements(t)
  if t.device == "meta" or t:numel() == 0 then
    return t:numel() == 0 and "[]" or GAP
  end
  local _ <close> = ty.no_grad()
  local items = excerpt(t, choose_edge(t.shape))
  local write = t.dtype:find "float" and float_writer(items) or t.dtype == "uint64" and write_uint64 or tostring
  local width = 0
  each_element(items, function(element)
    width = math.max(width, #write(element))
  end)
  if t:dim() == 0 then
    return write(items --[[@as any]])
  end
  return lay_out(items --[[@as table]], t:dim(), #PREFIX, function(element)
    local text = write(element)
    return (" "):rep(width - #text) .. text
  end)
end

---@param t tycho.Tensor
---@return string
function format.tensor(t)
  local parts = { elements(t), ("%s [%s]"):format(t.dtype, table.concat(t.shape, ", ")) }
  parts[#parts + 1] = t.device ~= "cpu" and t.device or nil
  parts[#parts + 1] = t.requires_grad and "requires_grad" or nil
  return PREFIX .. table.concat(parts, ", ") .. ")"
end

return format
