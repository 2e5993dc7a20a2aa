-- Indexing by tuples, moving blocks, and ops whose results the data counts.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x, ints, values, indices = input.random, input.ints, input.values, input.indices

local function part(list, first, last)
  return table.move(list, first, last or #list, 1, {})
end

local function joined(first, second)
  return table.move(second, 1, #second, #first + 1, array.copy(first))
end

-- For each element that GatherND gives, its position in the data.
local function located(attrs, a, tuples)
  local batch, leading = attrs.batch_dims or 0, #tuples.shape - 1
  local length = tuples.shape[leading + 1]
  return array.build(joined(part(tuples.shape, 1, leading), part(a.shape, batch + length + 1)), function(index)
    local source = part(index, 1, batch)
    for i = 1, length do
      source[batch + i] = array.at(tuples, joined(part(index, 1, leading), { i })) % a.shape[batch + i] + 1
    end
    return array.position(a, joined(source, part(index, leading + 1)))
  end)
end

local function gather_nd(attrs, a, tuples)
  return array.map(function(position)
    return a.data[position]
  end, located(attrs, a, tuples))
end

local function scatter_nd(attrs, a, tuples, updates)
  local data = array.copy(a.data)
  for i, position in ipairs(located(attrs, a, tuples).data) do
    data[position] = updates.data[i] + (attrs.reduction == "add" and data[position] or 0)
  end
  return array.new(a.shape, data)
end

local function tensor_scatter(attrs, cache, update, starts)
  local axis, data = array.onnx_axis(attrs.axis or -2, #cache.shape), array.copy(cache.data)
  array.each(update.shape, function(index, position)
    local target = array.copy(index)
    target[axis] = (index[axis] - 1 + (starts and starts.data[index[1]] or 0)) % cache.shape[axis] + 1
    data[array.position(cache, target)] = update.data[position]
  end)
  return array.new(cache.shape, data)
end

local function reverse_sequence(attrs, a, lengths)
  local time = (attrs.time_axis or 0) + 1
  return array.build(a.shape, function(index)
    local source, length = array.copy(index), lengths.data[index[3 - time]]
    source[time] = index[time] <= length and length + 1 - index[time] or index[time]
    return array.at(a, source)
  end)
end

-- Where an element of the plane form, of this many channels, lies in the depth form.
local function in_depth(attrs, index, channels)
  local side, channel, row, column = attrs.blocksize, index[2] - 1, index[3] - 1, index[4] - 1
  local cell = row % side * side + column % side
  local depth = attrs.mode == "CRD" and channel * side * side + cell or cell * channels + channel
  return { index[1], depth + 1, row // side + 1, column // side + 1 }
end

local function depth_to_space(attrs, a)
  local side, n, c, h, w = attrs.blocksize, table.unpack(a.shape)
  return array.build({ n, c // (side * side), h * side, w * side }, function(index)
    return array.at(a, in_depth(attrs, index, c // (side * side)))
  end)
end

local function space_to_depth(attrs, a)
  local side, n, c, h, w = attrs.blocksize, table.unpack(a.shape)
  local result = array.full({ n, c * side * side, h // side, w // side }, 0)
  array.each(a.shape, function(index, position)
    result.data[array.position(result, in_depth(attrs, index, c))] = a.data[position]
  end)
  return result
end

local function center_crop_pad(attrs, a, shape)
  for i, length in ipairs(shape.data) do
    a = array.lines(a, attrs.axes and array.onnx_axis(attrs.axes[i], #a.shape) or i, function(line)
      local shift = #line > length and (#line - length) // 2 or -((length - #line) // 2)
      return array.build({ length }, function(_, position)
        return line[position + shift] or 0
      end).data
    end, length)
  end
  return a
end

local function non_zero(_, a)
  local found = {}
  array.each(a.shape, function(index, position)
    found[#found + 1] = a.data[position] ~= 0 and array.copy(index) or nil
  end)
  return array.build({ #a.shape, #found }, function(index)
    return found[index[2]][index[1]] - 1
  end, "int64")
end

-- The array and the axis that an optional `axis` attribute means.
local function along(attrs, a)
  return attrs.axis and a or array.new({ #a.data }, a.data), attrs.axis and array.onnx_axis(attrs.axis, #a.shape) or 1
end

local function take(a, axis, positions)
  return array.lines(a, axis, function(line)
    local taken = {}
    for i, position in ipairs(positions) do
      taken[i] = line[position + 1]
    end
    return taken
  end, #positions)
end

local function compress(attrs, a, condition)
  local source, axis = along(attrs, a)
  return take(source, axis, non_zero(nil, condition).data)
end

local function unique(attrs, a)
  local source, axis = along(attrs, a)
  local function order(p, q)
    local others = take(source, axis, { q }).data
    for i, value in ipairs(take(source, axis, { p }).data) do
      if value ~= others[i] then
        return value < others[i] and -1 or 1
      end
    end
    return 0
  end
  local firsts, inverse = {}, {}
  local function rank_of(position)
    for rank, first in ipairs(firsts) do
      if order(first, position) == 0 then
        return rank
      end
    end
  end
  for position = 0, source.shape[axis] - 1 do
    firsts[#firsts + 1] = not rank_of(position) and position or nil
  end
  table.sort(firsts, function(p, q)
    return (attrs.sorted == 0 and p - q or order(p, q)) < 0
  end)
  local counts = array.full({ #firsts }, 0, "int64")
  for position = 0, source.shape[axis] - 1 do
    local rank = rank_of(position)
    inverse[position + 1], counts.data[rank] = rank - 1, counts.data[rank] + 1
  end
  return take(source, axis, firsts),
    array.new({ #firsts }, firsts, "int64"),
    array.new({ #inverse }, inverse, "int64"),
    counts
end

local function row(op, reference, cases, fields)
  fields = fields or {}
  fields.op, fields.dtypes, fields.reference, fields.cases = op, dtypes.ALL, reference, cases
  return fields
end

local function tuples(data, shape)
  return values(data, { shape = shape, dtype = "int64" })
end

local function condition(data)
  return values(data, { dtype = "bool", host = true })
end

local REPEATS = values({ 3, 1, 3, 0, 2, 5, 2, 7, 0, 1, 0, 0 }, { shape = { 3, 4 } })

return {
  row("GatherND", gather_nd, {
    { x { 3, 4, 2 }, indices({ 2, 2, 2 }, 3, { first = -3 }) },
    { x { 2, 3, 2 }, indices({ 2, 4, 1 }, 3, { dtype = "int32" }), attrs = { batch_dims = 1 } },
    { x { 2, 3 }, indices({ 2 }, 2) },
    { x { 2 }, indices({ 2, 0 }, 2) },
    { x { 2, 3 }, indices({ 0, 1 }, 2) },
  }),
  row("ScatterND", scatter_nd, {
    { x { 3, 2, 2 }, tuples({ 2, 0, 0, -1 }, { 2, 2 }), x { 2, 2 } },
    { x { 3, 2 }, indices({ 2, 2, 1 }, 3), x { 2, 2, 2 }, attrs = { reduction = "add" }, dtypes = dtypes.NUMBERS },
    { x { 3 }, indices({ 0, 1 }, 3), x { 0 } },
  }, { accumulates = true }),
  row("TensorScatter", tensor_scatter, {
    { x { 2, 4, 2 }, x { 2, 2, 2 }, tuples({ 2, 0 }, { 2 }) },
    { x { 2, 2, 3 }, x { 2, 2, 2 }, tuples({ 2, 7 }, { 2 }), attrs = { axis = 2, mode = "circular" } },
    { x { 1, 3, 1 }, x { 1, 2, 1 } },
    { x { 1, 3, 1 }, x { 1, 0, 1 } },
  }),
  row("ReverseSequence", reverse_sequence, {
    { x { 4, 3 }, ints { 4, 0, 3 } },
    { x { 2, 3, 2 }, ints { 2, 3 }, attrs = { batch_axis = 0, time_axis = 1 } },
    { x { 2, 0 }, ints {} },
  }),
  row("DepthToSpace", depth_to_space, {
    { x { 1, 8, 1, 2 }, attrs = { blocksize = 2 } },
    { x { 1, 8, 2, 1 }, attrs = { blocksize = 2, mode = "CRD" } },
    { x { 0, 9, 1, 1 }, attrs = { blocksize = 3 } },
  }),
  row("SpaceToDepth", space_to_depth, {
    { x { 1, 2, 2, 4 }, attrs = { blocksize = 2 } },
    { x { 1, 2, 4, 2 }, attrs = { blocksize = 2, mode = "CRD" } },
    { x { 0, 1, 3, 3 }, attrs = { blocksize = 3 } },
  }),
  row("CenterCropPad", center_crop_pad, {
    { x { 5, 2 }, ints { 2, 5 } },
    { x { 2, 4 }, ints { 2 }, attrs = { axes = { -1 } } },
    { x { 0 }, ints { 2 } },
  }),
  row("Compress", compress, {
    { x { 2, 3 }, condition { 1, 0, 1 }, attrs = { axis = -1 } },
    { x { 2, 3 }, condition { 0, 1, 0, 1 } },
    { x { 2, 3 }, condition { 0, 0 }, attrs = { axis = 0 } },
  }),
  row(
    "NonZero",
    non_zero,
    { { REPEATS }, { input.scalar(1) }, { values { 0, 0 } }, { x { 0, 2 } } },
    { differentiable = false, data_dependent = true, cpu_only = true }
  ),
  row("Unique", unique, {
    { x { 2, 3 } },
    { REPEATS, attrs = { sorted = 0 }, smooth = false },
    { REPEATS, attrs = { axis = -1 }, smooth = false },
    { x { 3, 2 }, attrs = { axis = 0, sorted = 0 } },
    { x { 0 } },
    { x { 2, 0 }, attrs = { axis = 0 } },
  }, { outputs = 4, data_dependent = true, cpu_only = true }),
}
