-- The layers of a convnet other than convolution: pooling, batch norm and dropout.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"
local philox = require "spec.support.philox"

local x, map = input.random, array.map

-- Along one axis of this length: for each output, the inputs (from 1) that its window reads, and in `padded` how many
-- taps it has within the padding's ends.
local function windows_along(attrs, i, length)
  local kernel, stride, gap = attrs.kernel_shape[i], (attrs.strides or {})[i] or 1, (attrs.dilations or {})[i] or 1
  local before, after = (attrs.pads or {})[i] or 0, (attrs.pads or {})[i + #attrs.kernel_shape] or 0
  local span = (kernel - 1) * gap + 1
  if attrs.auto_pad == "SAME_LOWER" then
    local total = (math.ceil(length / stride) - 1) * stride + span - length
    before, after = total - total // 2, total // 2
  end
  local windows, overhang = {}, attrs.ceil_mode and stride - 1 or 0
  for first = 1 - before, math.min(length + after + overhang - span + 1, length), stride do
    local window = { padded = 0 }
    for at = first, first + span - 1, gap do
      window[#window + 1] = at >= 1 and at <= length and at or nil
      window.padded = window.padded + (at <= length + after and 1 or 0)
    end
    windows[#windows + 1] = window
  end
  return windows
end

-- An array of windows, each a list of positions in an array of this shape, with the divisor of its average.
local function windows_of(attrs, shape)
  local along, pooled = {}, { shape[1], shape[2] }
  for axis = 3, #shape do
    along[axis] = windows_along(attrs, axis - 2, shape[axis])
    pooled[axis] = #along[axis]
  end
  return array.build(pooled, function(index)
    local positions, padded = { (index[1] - 1) * shape[2] + index[2] }, 1
    for axis = 3, #shape do
      local window, finer = along[axis][index[axis]], {}
      for _, position in ipairs(positions) do
        for _, at in ipairs(window) do
          finer[#finer + 1] = (position - 1) * shape[axis] + at
        end
      end
      positions, padded = finer, padded * window.padded
    end
    positions.divisor = attrs.count_include_pad and padded or #positions
    return positions
  end)
end

local function winners(attrs, a)
  return map(function(window)
    local best = window[1]
    for _, position in ipairs(window) do
      local value, most = a.data[position], a.data[best]
      best = most == most and (value ~= value or value > most) and position or best
    end
    return best
  end, windows_of(attrs, a.shape))
end

local function max_pool(attrs, a)
  local positions, height, width = winners(attrs, a), a.shape[3], a.shape[4]
  local values = map(function(position)
    return a.data[position]
  end, positions)
  return values,
    array.as(
      "int64",
      map(function(position)
        if not attrs.storage_order then
          return position - 1
        end
        local within = (position - 1) % (height * width)
        return position - 1 - within + within % width * height + within // width
      end, positions)
    )
end

local function max_pool_grad(attrs, grad, a)
  local sums = array.full(a.shape, 0)
  for i, position in ipairs(winners(attrs, a).data) do
    sums.data[position] = sums.data[position] + grad.data[i]
  end
  return sums
end

local function average_pool(attrs, a)
  return map(function(window)
    return array.sum_of(#window, function(i)
      return a.data[window[i]]
    end) / window.divisor
  end, windows_of(attrs, a.shape))
end

local function average_pool_grad(attrs, grad, shape)
  local sums = array.full(shape.data, 0)
  for i, window in ipairs(windows_of(attrs, shape.data).data) do
    for _, position in ipairs(window) do
      sums.data[position] = sums.data[position] + grad.data[i] / window.divisor
    end
  end
  return sums
end

local HALVE = { kernel_shape = { 2, 2 }, strides = { 2, 2 } }

local max_cases, max_grads, average_cases, average_grads = {}, {}, {}, {}
for i, case in ipairs {
  { { 2, 2, 4, 2 }, HALVE },
  { { 1, 2, 7 }, { kernel_shape = { 3 }, strides = { 2 }, pads = { 1, 1 } } },
  { { 1, 1, 5, 6 }, { kernel_shape = { 2, 3 }, strides = { 2, 2 }, pads = { 1, 1, 1, 1 }, ceil_mode = 1 } },
  { { 1, 1, 5, 5 }, { kernel_shape = { 2, 2 }, dilations = { 2, 3 }, pads = { 1, 2, 0, 1 } } },
  { { 1, 1, 3, 3, 3 }, { kernel_shape = { 2, 2, 2 }, auto_pad = "SAME_LOWER" } },
  { { 0, 2, 4, 4 }, HALVE },
  { { 2, 3, 4, 38 }, HALVE },
  { { 2, 3, 6, 14 }, HALVE },
  { { 1, 2, 7, 7 }, HALVE },
  { { 3, 15, 28, 28 }, HALVE },
} do
  local shape, attrs = case[1], case[2]
  local pooled = windows_of(attrs, shape).shape
  max_cases[i], average_cases[i] = { x(shape), attrs = attrs }, { x(shape), attrs = attrs }
  max_grads[i], average_grads[i] =
    { x(pooled), x(shape), attrs = attrs }, { x(pooled), input.ints(shape), attrs = attrs, size = array.count(shape) }
end
table.move(max_cases, 1, 5, #max_cases + 1)
for i = #max_cases - 4, #max_cases do
  max_cases[i] = { max_cases[i][1], attrs = max_cases[i].attrs, outputs = 2 }
end
max_cases[#max_cases + 1] = { x { 1, 2, 3, 4 }, attrs = { kernel_shape = { 2, 2 }, storage_order = 1 }, outputs = 2 }

local NAN, INF = 0 / 0, math.huge
local awkward = input.values(
  { 1, 1, 0, 2, 0, NAN, -INF, -INF, 1, 1, 2, 2, 5, NAN, -INF, -INF },
  { shape = { 1, 1, 2, 8 } }
)
max_cases[#max_cases + 1] = { awkward, attrs = HALVE, dtypes = dtypes.FLOATS, smooth = false }
max_grads[#max_grads + 1] = { x { 1, 1, 1, 4 }, awkward, attrs = HALVE }

local COUNTING = { kernel_shape = { 3 }, strides = { 2 }, pads = { 1, 1 }, ceil_mode = 1, count_include_pad = 1 }
average_cases[#average_cases + 1] = { x { 1, 2, 6 }, attrs = COUNTING }
average_grads[#average_grads + 1] = { x { 1, 2, 4 }, input.ints { 1, 2, 6 }, attrs = COUNTING }

-- The array of `element(value, channel, position)` for each element of [batch, channels, ...].
local function by_channel(a, element)
  return array.build(a.shape, function(index, position)
    return element(a.data[position], index[2], position)
  end)
end

local function channel_sums(a, term, divisor)
  local sums = array.full({ a.shape[2] }, 0)
  by_channel(a, function(value, c, position)
    sums.data[c] = sums.data[c] + term(value, c, position)
    return 0
  end)
  return map(function(sum)
    return sum / divisor
  end, sums)
end

local function itself(value)
  return value
end

local function count_of(a)
  return a.shape[1] * array.count(a.shape, 3)
end

local function batch_norm(attrs, a, weight, bias)
  local mean = channel_sums(a, itself, count_of(a))
  local variance = channel_sums(a, function(value, c)
    return (value - mean.data[c]) ^ 2
  end, count_of(a))
  local y = by_channel(a, function(value, c)
    local z = (value - mean.data[c]) / math.sqrt(variance.data[c] + (attrs.epsilon or 1e-5))
    return z * (weight and weight.data[c] or 1) + (bias and bias.data[c] or 0)
  end)
  return y, array.as("wide", mean), array.as("wide", variance)
end

local function batch_norm_grad(attrs, grad, a, weight, mean, variance)
  local function rstd(c)
    return 1 / math.sqrt(variance.data[c] + (attrs.epsilon or 1e-5))
  end
  local z = by_channel(a, function(value, c)
    return (value - mean.data[c]) * rstd(c)
  end)
  local of_bias = channel_sums(grad, itself, 1)
  local of_weight = channel_sums(grad, function(g, _, position)
    return g * z.data[position]
  end, 1)
  return by_channel(grad, function(g, c, position)
    local shared = (of_bias.data[c] + z.data[position] * of_weight.data[c]) / count_of(a)
    return (g - shared) * rstd(c) * (weight and weight.data[c] or 1)
  end),
    of_weight,
    of_bias
end

local function statistic(output)
  return input.derived(function(attrs, _, a)
    return (select(output, batch_norm(attrs, a)))
  end, { dtype = "wide" })
end

local norms, norm_grads = {}, {}
for i, shape in ipairs {
  { 2, 2, 3, 3 },
  { 2, 2, 9 },
  { 5, 3 },
  { 3, 2, 2 },
  { 2, 0, 9 },
  { 3, 5, 67 },
  { 4, 11, 28, 28 },
} do
  local weight, attrs = i ~= 2 and x { shape[2] }, { epsilon = #shape == 2 and 0.1 or nil }
  norms[i] = { x(shape), weight, weight, attrs = attrs }
  norm_grads[i] = { x(shape), x(shape), weight, statistic(2), statistic(3), attrs = attrs }
end

local function dropout(attrs, a, ratio, training)
  local share = training and training.data[1] == 1 and (ratio and ratio.data[1] or 0.5) or 0
  local key = string.unpack("<i8", string.pack("<d", attrs.seed))
  local kept = array.build(a.shape, function(_, position)
    return philox.unit_float(key, 0, position - 1) >= share and 1 or 0
  end, "bool")
  return map(function(value, keep)
    return keep == 1 and value / (1 - share) or 0
  end, a, kept), kept
end

local TRAINING, SEEDED = input.scalar(1, { dtype = "bool", host = true }), { seed = 7 }

local function ratio(value)
  return input.scalar(value, { dtype = "float32", host = true })
end

local function own(op, row)
  row.op, row.domain, row.dtypes, row.accumulates = op, "tycho", dtypes.FLOATS, true
  row.differentiable = row.differentiable or false
  return row
end

return {
  { op = "MaxPool", dtypes = dtypes.NUMBERS, exact = true, reference = max_pool, cases = max_cases },
  own("MaxPoolGrad", { reference = max_pool_grad, cases = max_grads }),
  { op = "AveragePool", dtypes = dtypes.FLOATS, accumulates = true, reference = average_pool, cases = average_cases },
  own("AveragePoolGrad", { reference = average_pool_grad, cases = average_grads }),
  own("BatchNorm", { reference = batch_norm, cases = norms, outputs = 3, statistics = true, differentiable = true }),
  own("BatchNormGrad", { reference = batch_norm_grad, cases = norm_grads, outputs = 3 }),
  {
    op = "Dropout",
    dtypes = dtypes.FLOATS,
    outputs = 2,
    reference = dropout,
    cases = {
      { x { 3, 7 }, ratio(0.25), TRAINING, attrs = SEEDED },
      { x { 9 }, false, TRAINING, attrs = SEEDED },
      { x { 5 }, ratio(1), TRAINING, attrs = SEEDED },
      { x { 5 }, ratio(0.25), attrs = SEEDED },
      { x { 2, 0 }, ratio(0.25), TRAINING, attrs = SEEDED },
      { x { 1031 }, ratio(0.75), TRAINING, attrs = SEEDED },
    },
  },
}
