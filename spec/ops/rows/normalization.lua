-- ONNX's normalisations, the pooling that is a norm or takes whole planes, and the older forms of Dropout.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x, positive, map = input.random, input.positive, array.map

local function axes_from(first, rank)
  local set = {}
  for axis = first, rank do
    set[axis] = true
  end
  return set
end

local function mean_of(list)
  return array.sum(list) / #list
end

local function mean_square(list)
  return array.sum_of(#list, function(i)
    return list[i] ^ 2
  end) / #list
end

local function minus(a, b)
  return a - b
end

local function moments(a, axes)
  local mean = array.reduce(a, axes, true, mean_of)
  return mean, array.reduce(map(minus, a, mean), axes, true, mean_square)
end

local function standardised(attrs, a, mean, variance)
  return map(function(value, centre, spread)
    return (value - centre) / math.sqrt(spread + (attrs.epsilon or 1e-5))
  end, a, mean, variance)
end

local function affine(a, scale, bias)
  return map(function(value, factor, shift)
    return value * factor + shift
  end, a, scale, bias or array.full({}, 0))
end

local function trailing_axes(attrs, a)
  return axes_from(array.onnx_axis(attrs.axis or -1, #a.shape), #a.shape)
end

local function layer_normalization(attrs, a, scale, bias)
  local mean, variance = moments(a, trailing_axes(attrs, a))
  local inverse = standardised(attrs, array.full({}, 1), array.full({}, 0), variance)
  return affine(standardised(attrs, a, mean, variance), scale, bias),
    array.as("float32", mean),
    array.as("float32", inverse)
end

local function rms_normalization(attrs, a, scale)
  local squares = array.reduce(a, trailing_axes(attrs, a), true, mean_square)
  return affine(standardised(attrs, a, array.full({}, 0), squares), scale)
end

-- `a` as [batch, groups, channels of a group, the rest]. A weight is for each channel, or else for each group.
local function group_normalization(attrs, a, scale, bias)
  local groups = attrs.num_groups or a.shape[2]
  local grouped = array.new({ a.shape[1], groups, a.shape[2] // groups, array.count(a.shape, 3) }, a.data)
  local weights = { groups, #scale.data // groups, 1 }
  local z = standardised(attrs, grouped, moments(grouped, axes_from(3, 4)))
  return array.new(a.shape, affine(z, array.new(weights, scale.data), array.new(weights, bias.data)).data)
end

local function batch_normalization(attrs, a, scale, bias, mean, variance)
  local channels, momentum = #scale.data, attrs.momentum or 0.9
  local planes = array.new({ a.shape[1], channels, array.count(a.shape, 2) // channels }, a.data)
  local function column(t)
    return array.new({ channels, 1 }, t.data)
  end
  local used = { column(mean), column(variance) }
  if attrs.training_mode or attrs.outputs == 5 then
    used = { moments(planes, { true, false, true }) }
  end
  local function running(old, new)
    return map(function(before, now)
      return before * momentum + now * (1 - momentum)
    end, old, array.new(old.shape, new.data))
  end
  local y = affine(standardised(attrs, planes, used[1], used[2]), column(scale), column(bias))
  return array.new(a.shape, y.data),
    running(mean, used[1]),
    running(variance, used[2]),
    array.new(mean.shape, used[1].data),
    array.new(mean.shape, used[2].data)
end

local function batch_case(shape, channels, attrs, outputs)
  return { x(shape), x(channels), x(channels), x(channels), positive(channels), attrs = attrs, outputs = outputs }
end

local function lrn(attrs, a)
  return array.lines(a, 2, function(line)
    local result = {}
    for c, value in ipairs(line) do
      local sum = 0
      for near = math.max(c - (attrs.size - 1) // 2, 1), math.min(c + attrs.size // 2, #line) do
        sum = sum + line[near] ^ 2
      end
      result[c] = value / ((attrs.bias or 1) + (attrs.alpha or 1e-4) / attrs.size * sum) ^ (attrs.beta or 0.75)
    end
    return result
  end)
end

local function norm_of(p)
  return function(list)
    return array.sum_of(#list, function(i)
      return math.abs(list[i]) ^ p
    end) ^ (1 / p)
  end
end

local function lp_normalization(attrs, a)
  return map(function(value, norm)
    return norm == 0 and 0 or value / norm
  end, a, array.reduce(a, { [array.onnx_axis(attrs.axis or -1, #a.shape)] = true }, true, norm_of(attrs.p or 2)))
end

local function mean_variance_normalization(attrs, a)
  local axes = {}
  for _, axis in ipairs(attrs.axes or { 0, 2, 3 }) do
    axes[array.onnx_axis(axis, #a.shape)] = true
  end
  return map(function(value, mean, variance)
    return (value - mean) / (math.sqrt(variance) + 1e-9)
  end, a, moments(a, axes))
end

local function global(reducer_for)
  return function(attrs, a)
    return array.reduce(a, axes_from(3, #a.shape), true, reducer_for(attrs))
  end
end

-- Over one axis.
local function lp_pool(attrs, a)
  local kernel, stride, gap = attrs.kernel_shape[1], (attrs.strides or { 1 })[1], (attrs.dilations or { 1 })[1]
  local pads = attrs.pads or { 0, 0 }
  local room = (a.shape[3] + pads[1] + pads[2] - (kernel - 1) * gap - 1) / stride
  local length = (attrs.ceil_mode and math.ceil(room) or math.floor(room)) + 1
  return array.lines(a, 3, function(line)
    local result = {}
    for i = 1, length do
      local window = {}
      for tap = 1, kernel do
        window[tap] = line[(i - 1) * stride + (tap - 1) * gap - pads[1] + 1] or 0
      end
      result[i] = norm_of(attrs.p or 2)(window)
    end
    return result
  end, length)
end

local function row(op, reference, cases, fields)
  fields = fields or {}
  fields.op, fields.reference, fields.cases, fields.dtypes, fields.accumulates =
    op, reference, cases, dtypes.FLOATS, true
  return fields
end

-- Here it keeps everything, or with a ratio of 1 in training nothing.
local function old_dropout(opset, mask_dtype, cases)
  return row("Dropout", function(attrs, a)
    local mask = array.full(a.shape, attrs.ratio == 1 and 0 or 1, mask_dtype)
    return affine(a, mask), mask
  end, cases, { opset = opset, outputs = 2 })
end

local PLANES = { { x { 2, 2, 2, 3 } }, { x { 1, 3, 4 } }, { x { 0, 2, 3 } } }
local KEPT = { { x { 2, 3 }, attrs = { ratio = 0.25 } }, { x { 0 }, outputs = 1 } }

return {
  row("LayerNormalization", layer_normalization, {
    { x { 2, 5 }, x { 5 }, x { 5 }, outputs = 3 },
    { x { 2, 2, 3 }, x { 2, 3 }, attrs = { axis = 1, epsilon = 0.1 }, outputs = 3 },
    { x { 2, 2, 3 }, x { 3 }, x { 2, 1, 1 }, attrs = { axis = -2 } },
    { x { 0, 3 }, x { 3 } },
  }, { statistics = true }),
  row("RMSNormalization", rms_normalization, {
    { x { 2, 2, 3 }, x { 2, 3 }, attrs = { axis = 1, epsilon = 0.1 } },
    { x { 2, 4 }, x { 1 } },
    { x { 0, 3 }, x { 3 } },
  }),
  row("InstanceNormalization", group_normalization, {
    { x { 2, 2, 4 }, x { 2 }, x { 2 }, attrs = { epsilon = 0.1 } },
    { x { 0, 2, 3 }, x { 2 }, x { 2 } },
  }),
  row("GroupNormalization", group_normalization, {
    { x { 1, 4, 3 }, x { 4 }, x { 4 }, attrs = { num_groups = 2 } },
    { x { 0, 2, 3 }, x { 2 }, x { 2 }, attrs = { num_groups = 1 } },
  }),
  row("GroupNormalization", group_normalization, {
    { x { 1, 4, 3 }, x { 2 }, x { 2 }, attrs = { num_groups = 2 } },
    { x { 0, 2, 3 }, x { 1 }, x { 1 }, attrs = { num_groups = 1 } },
  }, { opset = 18 }),
  row("BatchNormalization", batch_normalization, {
    batch_case({ 2, 2, 1, 3 }, { 2 }, { epsilon = 0.1 }),
    batch_case({ 2, 2, 3 }, { 2 }, { training_mode = 1, momentum = 0.75 }, 3),
    batch_case({ 4 }, { 1 }),
    batch_case({ 0, 2 }, { 2 }),
  }, { statistics = true }),
  row("BatchNormalization", batch_normalization, {
    batch_case({ 2, 2, 2 }, { 2, 2 }, { spatial = 0 }),
    batch_case({ 2, 2, 3 }, { 2 }, nil, 5),
    batch_case({ 0, 2 }, { 2 }),
  }, { opset = 7, statistics = true }),
  row("LRN", lrn, {
    { x { 1, 5, 2 }, attrs = { size = 4, alpha = 0.5, beta = 0.5, bias = 2 } },
    { x { 2, 2, 1, 2 }, attrs = { size = 7, alpha = 1 } },
    { x { 2, 0 }, attrs = { size = 1 } },
  }),
  row("LpNormalization", lp_normalization, {
    { x { 2, 3 } },
    { x { 3, 2 }, attrs = { axis = 0, p = 1 } },
    { input.values { 0, 0 }, smooth = false },
    { x { 0, 2 } },
  }),
  row("MeanVarianceNormalization", mean_variance_normalization, {
    { x { 2, 2, 1, 3 } },
    { x { 2, 4 }, attrs = { axes = { -1 } } },
    { x { 2, 0, 1, 1 } },
  }),
  row(
    "GlobalAveragePool",
    global(function()
      return mean_of
    end),
    PLANES
  ),
  row(
    "GlobalMaxPool",
    global(function()
      return function(list)
        return math.max(table.unpack(list))
      end
    end),
    PLANES
  ),
  row(
    "GlobalLpPool",
    global(function(attrs)
      return norm_of(attrs.p or 2)
    end),
    { { x { 1, 2, 3 }, attrs = { p = 3 } }, table.unpack(PLANES) }
  ),
  row("LpPool", lp_pool, {
    { x { 1, 2, 5 }, attrs = { kernel_shape = { 2 }, dilations = { 2 }, pads = { 1, 0 }, p = 3 } },
    { x { 1, 1, 6 }, attrs = { kernel_shape = { 3 }, strides = { 2 }, ceil_mode = 1 } },
    { x { 0, 1, 3 }, attrs = { kernel_shape = { 2 }, p = 1 } },
  }),
  old_dropout(10, "bool", KEPT),
  old_dropout(7, nil, KEPT),
  old_dropout(6, nil, { { x { 3 }, attrs = { is_test = 1 } }, { x { 3 }, attrs = { ratio = 1 } }, { x { 0 } } }),
}
