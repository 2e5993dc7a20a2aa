-- The ops that only rearrange elements.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x, ints = input.random, input.ints

local function row(op, reference, cases, domain)
  return { op = op, domain = domain, dtypes = dtypes.ALL, exact = true, reference = reference, cases = cases }
end

local function identity(_, a)
  return a
end

local function reshape(attrs, a, asked)
  local shape, open = {}, nil
  for axis, length in ipairs(asked.data) do
    open = length == -1 and axis or open
    shape[axis] = length == 0 and attrs.allowzero ~= 1 and a.shape[axis] or math.abs(length)
  end
  if open then
    shape[open] = #a.data // array.count(shape)
  end
  return array.new(shape, a.data)
end

local function transpose(attrs, a)
  local order = {}
  for axis = 1, #a.shape do
    order[axis] = attrs.perm and attrs.perm[axis] + 1 or #a.shape + 1 - axis
  end
  return array.permute(a, order)
end

local function axis_set(axes, rank)
  local set = {}
  for _, axis in ipairs(axes.data) do
    set[array.onnx_axis(axis, rank)] = true
  end
  return set
end

local function squeeze(_, a, axes)
  local shape, named = {}, axes and axis_set(axes, #a.shape)
  for axis, length in ipairs(a.shape) do
    shape[#shape + 1] = (length ~= 1 or named and not named[axis]) and length or nil
  end
  return array.new(shape, a.data)
end

local function unsqueeze(_, a, axes)
  local shape, rank = array.copy(a.shape), #a.shape + #axes.data
  for axis = 1, rank do
    if axis_set(axes, rank)[axis] then
      table.insert(shape, axis, 1)
    end
  end
  return array.new(shape, a.data)
end

local function slice_line(line, start, stop, step)
  local taken, n = {}, #line
  start, stop = start < 0 and start + n or start, stop < 0 and stop + n or stop
  start = math.max(0, math.min(start, step > 0 and n or n - 1))
  stop = step > 0 and math.min(stop, n) - 1 or math.max(stop, -1) + 1
  for i = start, stop, step do
    taken[#taken + 1] = line[i + 1]
  end
  return taken
end

local function slice(_, a, starts, stops, axes, steps)
  for i, start in ipairs(starts.data) do
    local axis = axes and array.onnx_axis(axes.data[i], #a.shape) or i
    local function cut(line)
      return slice_line(line, start, stops.data[i], steps and steps.data[i] or 1)
    end
    a = array.lines(a, axis, cut, #cut(array.full({ a.shape[axis] }, 0).data))
  end
  return a
end

local function slice_grad(_, grad, shape, ...)
  local positions = array.build(shape.data, function(_, position)
    return position
  end)
  local result = array.full(shape.data, 0)
  for i, position in ipairs(slice(nil, positions, ...).data) do
    result.data[position] = grad.data[i]
  end
  return result
end

local function split(attrs, a, lengths)
  local parts, start, axis = {}, 0, attrs.axis or 0
  for i = 1, attrs.outputs do
    local stop = start + (lengths and lengths.data[i] or -(-a.shape[array.onnx_axis(axis, #a.shape)] // attrs.outputs))
    parts[i], start = slice(nil, a, ints { start }, ints { stop }, ints { axis }), stop
  end
  return table.unpack(parts)
end

local function concat(attrs, ...)
  local shape, data, parts = array.copy((...).shape), {}, { ... }
  local axis = array.onnx_axis(attrs.axis, #shape)
  shape[axis] = array.sum_of(#parts, function(i)
    return parts[i].shape[axis]
  end)
  for outer = 1, array.count(shape, 1, axis - 1) do
    for _, part in ipairs(parts) do
      local block = array.count(part.shape, axis)
      table.move(part.data, (outer - 1) * block + 1, outer * block, #data + 1, data)
    end
  end
  return array.new(shape, data)
end

local transfer = row("Transfer", identity, { { x { 3, 4 } }, { x { 0 } } }, "tycho")
transfer.creates = true

local detach = row("Detach", identity, { { x { 2, 3 } }, { x {} }, { x { 0 } } }, "tycho")
detach.differentiable = false

return {
  row("Identity", identity, { { x { 2, 3 } }, { x {} }, { x { 0 } } }),
  detach,
  transfer,
  row("Reshape", reshape, {
    { x { 2, 3, 4 }, ints { 4, 6 } },
    { x { 2, 3, 4 }, ints { 0, -1, 2 } },
    { x { 2, 6 }, ints { 2, 1, 3, 2 } },
    { x { 1, 1 }, ints {} },
    { x { 3, 0 }, ints { 0, 5 }, attrs = { allowzero = 1 } },
    { x { 37, 35 }, ints { -1 } },
  }),
  row("Transpose", transpose, {
    { x { 2, 3, 4 } },
    { x { 2, 3, 4 }, attrs = { perm = { 1, 2, 0 } } },
    { x {} },
    { x { 0, 2 } },
    { x { 37, 67 } },
    { x { 263, 257 } },
  }),
  row("Expand", function(_, a, shape)
    return array.expand(a, array.broadcast_shape(a.shape, shape.data))
  end, { { x { 3, 1 }, ints { 2, 1, 4 } }, { x { 2, 3 }, ints { 1 } }, { x {}, ints { 3 } }, { x { 1 }, ints { 0 } } }),
  row("Squeeze", squeeze, { { x { 1, 3, 1, 2 } }, { x { 1, 3, 1 }, ints { -1 } }, { x { 0, 1 }, ints { 1 } } }),
  row("Unsqueeze", unsqueeze, { { x { 3, 2 }, ints { -1, 0 } }, { x {}, ints { 0 } }, { x { 0 }, ints { 1 } } }),
  row("Slice", slice, {
    { x { 4, 5 }, ints { 1, -3 }, ints { 3, math.maxinteger } },
    { x { 4, 7 }, ints { -1 }, ints { math.mininteger }, ints { -1 }, ints { -2 } },
    { x { 5, 2, 6 }, ints { 1, 0 }, ints { 99, 5 }, ints { 2, 0 }, ints { 3, 2 } },
    { x { 4, 5 }, ints { 3 }, ints { 1 } },
    { x { 0, 5 }, ints { 0, 1 }, ints { 2, 3 } },
  }),
  row("SliceGrad", slice_grad, {
    { x { 2, 3 }, ints { 4, 5 }, ints { 1, -3 }, ints { 3, 99 } },
    { x { 4, 4 }, ints { 4, 7 }, ints { -1 }, ints { -99 }, ints { 1 }, ints { -2 } },
    { x { 0, 5 }, ints { 4, 5 }, ints { 3 }, ints { 1 } },
  }, "tycho"),
  row("Split", split, {
    { x { 6, 2 }, outputs = 3 },
    { x { 2, 7 }, outputs = 3, attrs = { axis = -1, num_outputs = 3 } },
    { x { 2, 5 }, ints { 1, 0, 4 }, outputs = 3, attrs = { axis = 1 } },
    { x { 0, 4 }, outputs = 2, attrs = { axis = 1 } },
  }),
  row("Concat", concat, {
    { x { 2, 3 }, x { 1, 3 }, attrs = { axis = 0 } },
    { x { 2, 1, 2 }, x { 2, 0, 2 }, x { 2, 3, 2 }, attrs = { axis = -2 } },
    { x { 3 }, attrs = { axis = 0 } },
    { x { 0, 2 }, x { 0, 1 }, attrs = { axis = 1 } },
    { x { 7, 37 }, x { 7, 19 }, attrs = { axis = 1 } },
    { x { 263, 131 }, x { 263, 5 }, attrs = { axis = 1 } },
  }),
  {
    op = "Flatten",
    dtypes = dtypes.ALL,
    exact = true,
    reference = function(attrs, a)
      local axis = attrs.axis or 1
      axis = axis < 0 and axis + #a.shape or axis
      return array.new({ array.count(a.shape, 1, axis), array.count(a.shape, axis + 1) }, a.data)
    end,
    cases = { { x { 2, 3, 2 } }, { x { 2, 3 }, attrs = { axis = 2 } }, { x { 2, 0, 3 }, attrs = { axis = -1 } } },
  },
}
