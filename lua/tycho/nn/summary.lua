-- A model as text: a line for each layer and tensor, and the totals.

local check = require "tycho.check"
local core = require "tycho.core"
local modes = require "tycho.nn.modes"
local printable = require "tycho.printable"
local walk = require "tycho.walk"

local is_tensor = core.public.is_tensor

---@param count integer
---@return string
local function with_commas(count)
  local digits, found = tostring(count), 1
  while found > 0 do
    digits, found = digits:gsub("^(%d+)(%d%d%d)", "%1,%2")
  end
  return digits
end

---@param t tycho.Tensor
---@return "trainable"|"frozen"|"buffer"
local function role_of(t)
  return t.requires_grad and "trainable" or modes.is_frozen(t) and "frozen" or "buffer"
end

---@param t table
---@param operation string
---@return table<string, integer> elements by role; a tied tensor counts once
local function count_elements(t, operation)
  local counts = { trainable = 0, frozen = 0, buffer = 0 }
  for _, entry in ipairs(walk.distinct(t, operation)) do
    local role = role_of(entry.tensor)
    counts[role] = counts[role] + entry.tensor:numel()
  end
  return counts
end

---Adds a row of name, description and count for each layer and tensor below `t`.
---@param rows string[][]
---@param t table
---@param indent string
---@param seen table<tycho.Tensor, true>
local function add_rows(rows, t, indent, seen)
  for _, key in ipairs((walk.keys(t))) do
    local value, name = rawget(t, key), indent .. printable.line(walk.key_name(key))
    if is_tensor(value) then
      local role = seen[value] and "tied" or role_of(value)
      local description = ("%s %s"):format(value.dtype, check.shape_text(value.shape))
      rows[#rows + 1] = { name, role == "trainable" and description or description .. ", " .. role, "" }
      seen[value] = true
    elseif type(value) == "table" then
      local counts, is_layer = count_elements(value, "summary"), modes.is_layer(value)
      local parameters = counts.trainable + counts.frozen
      local row =
        { name, is_layer and getmetatable(value).__name or "", parameters > 0 and with_commas(parameters) or "" }
      rows[#rows + 1] = row
      add_rows(rows, value, indent .. "  ", seen)
      if not is_layer and rows[#rows] == row then -- only settings
        rows[#rows] = nil
      end
    end
  end
end

---@param text string
---@return integer
local function width_of(text)
  return utf8.len(text) or #text
end

---Describes a model. `print(layer)` shows the same.
---@param model table
---@return string
local function summary(model)
  local counts = count_elements(model, "summary")
  local rows, widths = {}, { 0, 0, 0 }
  add_rows(rows, model, "  ", {})
  for _, row in ipairs(rows) do
    for column, text in ipairs(row) do
      widths[column] = math.max(widths[column], width_of(text))
    end
  end
  local lines = { modes.is_layer(model) and getmetatable(model).__name or "Model" }
  for _, row in ipairs(rows) do
    local gaps = {}
    for column, text in ipairs(row) do
      gaps[column] = (" "):rep(widths[column] - width_of(text))
    end
    local line = row[1] .. gaps[1] .. "  " .. row[2] .. gaps[2] .. "  " .. gaps[3] .. row[3]
    lines[#lines + 1] = line:gsub(" +$", "")
  end
  lines[#lines + 1] = ("%s trainable parameters, %s frozen, %s in buffers"):format(
    with_commas(counts.trainable),
    with_commas(counts.frozen),
    with_commas(counts.buffer)
  )
  return table.concat(lines, "\n")
end

return summary
