-- Slicing, reversing, padding, repeating, and triangles.

local check = require "tycho.check"
local core = require "tycho.core"

local ty = core.public

local M = {}

local INT64, PAD_KEYS = { dtype = "int64" }, { "mode", "value" }
local PAD_MODES = { constant = "constant", reflect = "reflect", replicate = "edge", circular = "wrap" }

---@param values integer|integer[]
---@return tycho.Tensor
local function ints(values)
  return ty.tensor(values, INT64)
end

---A view of the positions that `for i = first, last, step` visits along an axis.
---@param x tycho.Tensor
---@param axis integer
---@param first? integer the end that `step` leads away from, unless given
---@param last? integer included; the other end unless given
---@param step? integer 1 unless given
---@return tycho.Tensor
function M.slice(x, axis, first, last, step)
  axis = check.axis("slice", axis, check.tensor("slice", "x", x):dim())
  step = step == nil and 1 or check.integer("slice", "the step", step)
  if step == 0 then
    check.refuse("InvalidValue", "slice", "the step", "above or below 0", step)
  end
  local length, forward = x:size(axis), step > 0
  first = first ~= nil and check.position("slice", first, length) or forward and 1 or length
  last = last ~= nil and check.position("slice", last, length) or forward and length or 1
  local stop = forward and last or last == 1 and math.mininteger or last - 2 -- excluded, and from 0
  return ty.op("Slice", { x, ints { first - 1 }, ints { stop }, ints { axis - 1 }, ints { step } })
end

---A copy in reverse order along the axes.
---@param x tycho.Tensor
---@param axes integer|integer[]
---@return tycho.Tensor
function M.flip(x, axes)
  for _, axis in ipairs(check.axes("flip", axes, check.tensor("flip", "x", x):dim())) do
    x = M.slice(x, axis, nil, nil, -1)
  end
  return x:clone()
end

---Moves the elements on along an axis. Those that fall off one end come back at the other.
---@param x tycho.Tensor
---@param shift integer
---@param axis? integer without it, the elements move as one row
---@return tycho.Tensor
function M.roll(x, shift, axis)
  if axis == nil then
    return M.roll(check.tensor("roll", "x", x):flatten(), shift, 1):reshape(x.shape)
  end
  axis = check.axis("roll", axis, check.tensor("roll", "x", x):dim())
  local moved = check.integer("roll", "the shift", shift) % math.max(x:size(axis), 1)
  local parts = x:split({ x:size(axis) - moved, moved }, axis)
  return ty.cat({ parts[2], parts[1] }, axis)
end

---Adds elements around the last axes, or removes them where a count is negative.
---@param x tycho.Tensor
---@param pads integer[] before and after the last axis, then before and after the one ahead of it, and so on
---@param settings? { mode: "constant"|"reflect"|"replicate"|"circular"?, value: number|boolean? }
---@return tycho.Tensor
function M.pad(x, pads, settings)
  local rank = check.tensor("pad", "x", x):dim()
  pads = check.integers("pad", "the pads", pads)
  if #pads % 2 == 1 or #pads > 2 * rank then
    check.refuse("InvalidValue", "pad", "the number of pads", ("even and at most %d"):format(2 * rank), #pads)
  end
  core.check_settings("pad", settings, PAD_KEYS)
  local mode, value = check.setting("pad", settings, "mode", "constant"), (settings or {}).value
  if not PAD_MODES[mode] then
    check.refuse("InvalidValue", "pad", "mode", '"constant", "reflect", "replicate" or "circular"', mode)
  elseif value ~= nil and mode ~= "constant" then
    check.refuse("InvalidValue", "pad", "mode", '"constant" when there is a value', mode)
  end
  local counts = {}
  for axis = 1, rank do
    counts[axis], counts[rank + axis] = pads[2 * (rank - axis) + 1] or 0, pads[2 * (rank - axis) + 2] or 0
  end
  local filler = value ~= nil and check.element("pad", "value", value, x)
  return ty.op("Pad", { x, ints(counts), filler }, { mode = PAD_MODES[mode] })
end

---Copies of `x` side by side. The counts are aligned with the last axes, and extra ones add axes in front.
---@param x tycho.Tensor
---@param counts integer[]
---@return tycho.Tensor
function M.tile(x, counts)
  local shape = check.tensor("tile", "x", x).shape
  counts = check.integers("tile", "the counts", counts)
  for _, count in ipairs(counts) do
    check.count("tile", "a count", count)
  end
  while #shape ~= #counts do
    table.insert(#shape < #counts and shape or counts, 1, 1)
  end
  return ty.op("Tile", { x:reshape(shape), ints(counts) })
end

---Repeats each position along an axis: 1, 2 becomes 1, 1, 2, 2.
---@param x tycho.Tensor
---@param count integer
---@param axis? integer without it, the result is flat
---@return tycho.Tensor
function M.repeat_interleave(x, count, axis)
  check.tensor("repeat_interleave", "x", x)
  if axis == nil then
    x, axis = x:flatten(), 1
  end
  axis = check.axis("repeat_interleave", axis, x:dim())
  local shape = x.shape
  table.insert(shape, axis + 1, check.count("repeat_interleave", "the count", count))
  return x:unsqueeze(axis + 1):expand(shape):clone():flatten(axis, axis + 1)
end

---@param operation string
---@param upper integer
---@param x tycho.Tensor
---@param diagonal? integer
---@return tycho.Tensor
local function triangle(operation, upper, x, diagonal)
  if check.tensor(operation, "x", x):dim() < 2 then
    check.refuse_shape(operation, "x", "[..., rows, columns]", x)
  end
  local edge = diagonal ~= nil and ints(check.integer(operation, "the diagonal", diagonal))
  return ty.op("Trilu", { x, edge }, { upper = upper })
end

---Each matrix with zeros above a diagonal.
---@param x tycho.Tensor [..., rows, columns]
---@param diagonal? integer how far it lies above the main one
---@return tycho.Tensor
function M.tril(x, diagonal)
  return triangle("tril", 0, x, diagonal)
end

---Each matrix with zeros below a diagonal.
---@param x tycho.Tensor [..., rows, columns]
---@param diagonal? integer how far it lies above the main one
---@return tycho.Tensor
function M.triu(x, diagonal)
  return triangle("triu", 1, x, diagonal)
end

return M
