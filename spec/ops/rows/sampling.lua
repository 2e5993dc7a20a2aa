-- Ops that spread elements over a larger output, and ops that sample an image between its elements.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x, ints = input.random, input.ints

local function small(shape)
  return x(shape, { low = -1, high = 1 })
end

local function item(list, i, preset)
  return list and list[i] or preset
end

-- The index, from 1, that a tap of the window at `start` reads along axis `i`.
local function reach(attrs, i, start, tap, before)
  before = before or item(attrs.pads, i, 0)
  return (start - 1) * item(attrs.strides, i, 1) + (tap - 1) * item(attrs.dilations, i, 1) - before + 1
end

local function holds(shape, index)
  for axis, at in ipairs(index) do
    if at < 1 or at > shape[axis] then
      return false
    end
  end
  return true
end

local function add_at(a, index, value)
  if holds(a.shape, index) then
    a.data[array.position(a, index)] = array.at(a, index) + value
  end
end

local function conv_transpose(attrs, a, weight, bias)
  local rank, groups, before = #a.shape - 2, attrs.group or 1, {}
  local shape = { a.shape[1], weight.shape[2] * groups }
  for i = 1, rank do
    local full = reach(attrs, i, a.shape[2 + i], weight.shape[2 + i], 0) + item(attrs.output_padding, i, 0)
    local wanted = item(attrs.output_shape, i) or attrs.auto_pad and a.shape[2 + i] * attrs.strides[i]
    shape[2 + i] = wanted or full - item(attrs.pads, i, 0) - item(attrs.pads, rank + i, 0)
    before[i] = wanted and (full - wanted + (attrs.auto_pad == "SAME_UPPER" and 0 or 1)) // 2
  end
  local y = array.build(shape, function(index)
    return bias and bias.data[index[2]] or 0
  end)
  array.each(a.shape, function(from, position)
    array.each({ table.unpack(weight.shape, 2) }, function(tap)
      local to = { from[1], (from[2] - 1) * groups // a.shape[2] * weight.shape[2] + tap[1] }
      for i = 1, rank do
        to[2 + i] = reach(attrs, i, from[2 + i], tap[1 + i], before[i])
      end
      add_at(y, to, a.data[position] * array.at(weight, { from[2], table.unpack(tap) }))
    end)
  end)
  return y
end

-- For images of two axes.
local function col2im(attrs, columns, image, block)
  local height, width = table.unpack(block.data)
  local padded = image.data[2] + item(attrs.pads, 2, 0) + item(attrs.pads, 4, 0)
  local across = (padded - reach(attrs, 2, 1, width, 0)) // item(attrs.strides, 2, 1) + 1
  local y = array.full({ columns.shape[1], columns.shape[2] // (height * width), table.unpack(image.data) }, 0)
  array.each({ y.shape[1], y.shape[2], height, width, columns.shape[3] // across, across }, function(i, position)
    add_at(y, { i[1], i[2], reach(attrs, 1, i[5], i[3]), reach(attrs, 2, i[6], i[4]) }, columns.data[position])
  end)
  return y
end

local function max_unpool(attrs, a, indices, shape)
  local length = reach(attrs, 1, a.shape[3], attrs.kernel_shape[1]) - item(attrs.pads, 2, 0)
  local y = array.full(shape and shape.data or { a.shape[1], a.shape[2], length }, 0)
  for i, position in ipairs(indices.data) do
    y.data[position + 1] = a.data[i]
  end
  return y
end

local function filter(mode, distance)
  local d = math.abs(distance)
  if mode == "nearest" then
    return d < 0.5 and 1 or 0
  elseif mode == "cubic" or mode == "bicubic" then
    return d <= 1 and 1.25 * d ^ 3 - 2.25 * d ^ 2 + 1 or d < 2 and -0.75 * (d - 1) * (d - 2) ^ 2 or 0
  end
  return math.max(1 - d, 0)
end

local function brought_inside(attrs, at, length)
  if attrs.padding_mode == "border" then
    return math.min(math.max(at, 1), length)
  end
  local edge = attrs.align_corners and 0 or 1
  while attrs.padding_mode == "reflection" and (at < 1 or at > length) do
    at = at < 1 and 2 - edge - at or 2 * length + edge - at
  end
  return at
end

-- `index` starts with the image and the channel, and `point` has a position, from 1, along each axis after those.
local function sample(attrs, a, index, point)
  local axis = #index + 1
  if axis > #a.shape then
    return holds(a.shape, index) and array.at(a, index) or 0
  end
  local position = point[axis - 2]
  return array.sum_of(4, function(tap)
    local at, longer = math.floor(position) + tap - 2, array.copy(index)
    local weight = filter(attrs.mode, at - position)
    longer[axis] = brought_inside(attrs, at, a.shape[axis])
    return weight == 0 and 0 or weight * sample(attrs, a, longer, point)
  end)
end

local function grid_sample(attrs, a, grid)
  local rank = #a.shape - 2
  return array.build({ a.shape[1], a.shape[2], table.unpack(grid.shape, 2, rank + 1) }, function(i)
    local point, at = {}, { i[1], table.unpack(i, 3) }
    for axis = 1, rank do
      at[rank + 2] = rank + 1 - axis
      local share, length = (array.at(grid, at) + 1) / 2, a.shape[2 + axis]
      point[axis] = attrs.align_corners and 1 + share * (length - 1) or 0.5 + share * length
    end
    return sample(attrs, a, { i[1], i[2] }, point)
  end)
end

local function affine_grid(attrs, theta, size)
  local rank, shape = #size.data - 2, { size.data[1], table.unpack(size.data, 3) }
  shape[rank + 2] = rank
  return array.build(shape, function(i)
    return array.sum_of(rank + 1, function(column)
      local at, length = i[rank + 2 - column], shape[rank + 2 - column]
      local share = attrs.align_corners and (at - 1) / (length - 1) or (at - 0.5) / length
      return array.at(theta, { i[1], i[rank + 2], column }) * (column > rank and 1 or 2 * share - 1)
    end)
  end)
end

-- For images of two axes.
local function deform_conv(attrs, a, weight, offsets, bias, mask)
  local filters, inputs, height, width = table.unpack(weight.shape)
  return array.build({ a.shape[1], filters, offsets.shape[3], offsets.shape[4] }, function(o)
    local sum = bias and bias.data[o[2]] or 0
    array.each({ inputs, height, width }, function(k)
      local channel = (o[2] - 1) * (attrs.group or 1) // filters * inputs + k[1]
      local tap = ((channel - 1) * (attrs.offset_group or 1) // a.shape[2] * height + k[2] - 1) * width + k[3]
      local point = {}
      for i = 1, 2 do
        point[i] = reach(attrs, i, o[2 + i], k[1 + i]) + array.at(offsets, { o[1], 2 * tap - 2 + i, o[3], o[4] })
      end
      local factor = array.at(weight, { o[2], table.unpack(k) })
        * (mask and array.at(mask, { o[1], tap, o[3], o[4] }) or 1)
      sum = sum + factor * sample({}, a, { o[1], channel }, point)
    end)
    return sum
  end)
end

local function row(op, reference, cases, opset)
  return { op = op, opset = opset, dtypes = dtypes.FLOATS, accumulates = true, reference = reference, cases = cases }
end

local WIDE = { "float32", "float64" }

local function grid_case(image, points, attrs)
  return { x(image), x(points, { low = -1.75, high = 1.75 }), attrs = attrs, dtypes = WIDE }
end

local function positions(data)
  return input.values(data, { dtype = "int64", shape = { 1, 2, 2 } })
end

local blocks = row("Col2Im", col2im, {
  { x { 1, 4, 4 }, ints { 3, 3 }, ints { 2, 2 } },
  {
    x { 2, 4, 4 },
    ints { 3, 3 },
    ints { 1, 2 },
    attrs = { strides = { 2, 1 }, dilations = { 1, 2 }, pads = { 0, 1, 0, 0 } },
    dtypes = WIDE,
  },
  { x { 0, 1, 4 }, ints { 2, 2 }, ints { 1, 1 }, dtypes = WIDE },
})
blocks.dtypes = dtypes.NUMBERS

return {
  row("ConvTranspose", conv_transpose, {
    { x { 1, 2, 2, 2 }, x { 2, 1, 2, 2 }, x { 2 }, attrs = { group = 2, strides = { 2, 1 }, pads = { 1, 0, 0, 1 } } },
    { x { 2, 1, 3 }, x { 1, 2, 2 }, attrs = { dilations = { 2 }, output_padding = { 1 } }, dtypes = WIDE },
    { x { 1, 1, 3 }, x { 1, 1, 3 }, attrs = { strides = { 2 }, auto_pad = "SAME_UPPER" }, dtypes = WIDE },
    { x { 1, 1, 3 }, x { 1, 1, 3 }, attrs = { output_shape = { 4 } }, dtypes = WIDE },
    { x { 0, 1, 2 }, x { 1, 1, 2 }, dtypes = WIDE },
  }),
  blocks,
  row("MaxUnpool", max_unpool, {
    { x { 1, 2, 2 }, positions { 1, 2, 3, 5 }, attrs = { kernel_shape = { 2 }, strides = { 2 }, pads = { 1, 0 } } },
    { x { 1, 2, 2 }, positions { 0, 3, 6, 7 }, ints { 1, 2, 5 }, attrs = { kernel_shape = { 2 } }, dtypes = WIDE },
    { x { 0, 1, 2 }, input.indices({ 0, 1, 2 }, 1), attrs = { kernel_shape = { 2 } }, dtypes = WIDE },
  }),
  row("GridSample", grid_sample, {
    { x { 1, 2, 2, 3 }, small { 1, 2, 1, 2 } },
    grid_case({ 2, 1, 3 }, { 2, 3, 1 }, { mode = "cubic", padding_mode = "reflection" }),
    grid_case({ 1, 1, 3 }, { 1, 5, 1 }, { padding_mode = "reflection", align_corners = 1 }),
    grid_case({ 1, 1, 2, 2, 2 }, { 1, 1, 2, 1, 3 }, { mode = "nearest", padding_mode = "border" }),
    grid_case({ 1, 1, 2 }, { 1, 0, 1 }),
  }),
  row("GridSample", grid_sample, {
    grid_case({ 1, 1, 2, 2 }, { 1, 1, 2, 2 }, { mode = "bicubic" }),
    { x { 0, 1, 2, 2 }, small { 0, 1, 1, 2 }, attrs = { mode = "bilinear" } },
  }, 16),
  row("AffineGrid", affine_grid, {
    { x { 2, 2, 3 }, ints { 2, 1, 2, 3 } },
    { x { 1, 3, 4 }, ints { 1, 1, 2, 3, 2 }, attrs = { align_corners = 1 }, dtypes = WIDE },
    { x { 0, 2, 3 }, ints { 0, 1, 2, 2 }, dtypes = WIDE },
  }),
  row("DeformConv", deform_conv, {
    {
      x { 1, 2, 2, 2 },
      x { 2, 1, 1, 2 },
      small { 1, 8, 1, 2 },
      x { 2 },
      small { 1, 4, 1, 2 },
      attrs = { group = 2, offset_group = 2, strides = { 2, 1 }, pads = { 0, 1, 0, 0 } },
    },
    { x { 0, 1, 2, 2 }, x { 1, 1, 1, 1 }, x { 0, 2, 2, 2 }, dtypes = WIDE },
  }),
}
