-- Turns arrays into tensors whose elements lie in memory in different ways, and tensors back into arrays.

local array = require "spec.ops.array"
local ty = require "tycho"

local layout = {}

local function ints(list)
  return ty.tensor(list, { dtype = "int64" })
end

function layout.dense(a, device)
  return ty.tensor(a.data, { dtype = a.dtype }):reshape(a.shape):to(device or "cpu")
end

-- Column-major.
function layout.transposed(a, device)
  local order = {}
  for axis = 1, #a.shape do
    order[axis] = #a.shape + 1 - axis
  end
  return ty.op("Transpose", { layout.dense(array.permute(a, order), device) })
end

-- A slice along the last axis of a larger tensor, whose other elements would spoil any result that read them.
local function sliced(a, device, length, first, step)
  local rank = #a.shape
  if rank == 0 or #a.data == 0 then
    return layout.dense(a, device)
  end
  local filler = a.dtype:find "float" and 0 / 0 or a.dtype == "bool" and 1 or 101
  local padded = array.lines(a, rank, function(line)
    local longer = array.full({ length }, filler).data
    for i, value in ipairs(line) do
      longer[first + (i - 1) * step + 1] = value
    end
    return longer
  end, length)
  local stop = step < 0 and math.mininteger or first + a.shape[rank]
  local base = layout.dense(array.as(a.dtype, padded), device)
  return ty.op("Slice", { base, ints { first }, ints { stop }, ints { -1 }, ints { step } })
end

-- Rows that are dense, but neither adjacent nor aligned.
function layout.gapped(a, device)
  return sliced(a, device, (a.shape[#a.shape] or 0) + 3, 1, 1)
end

-- Every second element, backwards.
function layout.reversed(a, device)
  local length = 2 * (a.shape[#a.shape] or 0)
  return sliced(a, device, length, length - 1, -2)
end

-- A stride of 0 along the first axis, for an array that repeats itself there.
function layout.stretched(a, device)
  if not a.stretched then
    return layout.dense(a, device)
  end
  return ty.op("Expand", { layout.dense(a, device):narrow(1, 1, 1):clone(), ints(a.shape) })
end

function layout.read(t)
  local data = t:detach():to("cpu"):reshape({ t:numel() }):totable()
  if t.dtype == "bool" then
    for i, truth in ipairs(data) do
      data[i] = truth and 1 or 0
    end
  end
  return array.new(t.shape, data, t.dtype)
end

return layout
