-- Reductions, and softmax.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x, values, ints = input.random, input.values, input.ints
local FLOATS, NUMBERS, INF, NAN = dtypes.FLOATS, dtypes.NUMBERS, math.huge, 0 / 0

local EDGES = values({ 1, NAN, 2, -INF, -INF, -INF, INF, 0, INF, 3, 3, 1 }, { shape = { 4, 3 } })

local function reducer(f)
  return function(attrs, a, axes)
    axes = axes and axes.data or attrs.axes or {}
    local is_reduced = {}
    for axis = 1, #a.shape do
      is_reduced[axis] = #axes == 0 and attrs.noop_with_empty_axes ~= 1
    end
    for _, axis in ipairs(axes) do
      is_reduced[array.onnx_axis(axis, #a.shape)] = true
    end
    return array.reduce(a, is_reduced, attrs.keepdims ~= 0, function(list)
      return f(list, a.dtype)
    end)
  end
end

local function mean(list, dtype)
  return dtypes.is_float(dtype) and array.sum(list) / #list or array.sum(list) / math.max(#list, 1)
end

-- `side` is 1 for the greatest and -1 for the least. The first NaN wins, or with `last`, the last winner.
local function winner(list, side, last)
  local best
  for step = 1, #list do
    local i = last and #list + 1 - step or step
    if not best or list[best] == list[best] and (list[i] ~= list[i] or list[i] * side > list[best] * side) then
      best = i
    end
  end
  return best
end

local function extreme(side)
  return function(list, dtype)
    return list[winner(list, side)] or select(side == 1 and 1 or 2, dtypes.limits(dtype))
  end
end

local REDUCTIONS = {
  { x { 3, 4, 5 }, ints { 1 } },
  { x { 3, 4, 5 }, ints { -1, 0 }, attrs = { keepdims = 0 } },
  { x { 3, 4 } },
  { x { 3, 4 }, ints {}, attrs = { keepdims = 0 } },
  { x { 3, 4 }, ints {}, attrs = { noop_with_empty_axes = 1 } },
  { x {} },
  { x { 0, 3 }, ints { 1 } },
  { x { 3, 0 }, ints { 1 }, smooth = false },
  { EDGES, ints { 1 }, dtypes = FLOATS, smooth = false },
  { x { 7, 131 }, ints { 1 } },
  { x { 67, 37 }, ints { 0 } },
  { x { 5, 7, 3, 19 }, ints { 0, 2 }, attrs = { keepdims = 0 } },
  { x { 70001 } },
  { x { 263, 257 }, ints { 0 } },
  { x { 263, 257 }, ints { 1 } },
}

local OLD_REDUCTIONS = {
  { x { 3, 4, 5 }, attrs = { axes = { 0, -1 }, keepdims = 0 } },
  { x { 3, 4 } },
  { x { 0, 4 }, attrs = { axes = { 1 } } },
}

local rows = {}

local function add_reduction(op, row_dtypes, f, old_opset, exact)
  for i, cases in ipairs { REDUCTIONS, OLD_REDUCTIONS } do
    local row = { op = op, dtypes = row_dtypes, reference = reducer(f), cases = cases }
    row.opset, row.exact, row.accumulates = i == 2 and old_opset or nil, exact, not exact
    rows[#rows + 1] = row
  end
end

add_reduction("ReduceSum", NUMBERS, array.sum, 12)
add_reduction("ReduceMean", NUMBERS, mean, 17)
add_reduction("ReduceMax", dtypes.ALL, extreme(1), 17, true)
add_reduction("ReduceMin", dtypes.ALL, extreme(-1), 17, true)

-- Integers are positive, for the logarithms.
local function add_aggregate(op, term, finish, extra)
  local function f(list)
    local result = op == "ReduceProd" and 1 or 0
    for _, value in ipairs(list) do
      result = term(result, value)
    end
    return finish and finish(result) or result
  end
  local range = { low = 0.25, high = 1.5 }
  local cases = {
    { x({ 2, 3, 2 }, range), ints { -1, 1 }, attrs = { keepdims = 0 } },
    { x({ 5 }, range) },
    { x({ 3 }, range), ints {}, attrs = { noop_with_empty_axes = 1 } },
    { x { 2, 0 }, ints { 1 }, dtypes = FLOATS, smooth = false },
    extra,
  }
  local old_cases = { { x({ 2, 3 }, range), attrs = { axes = { 0 } } }, { x { 0, 2 }, attrs = { axes = { 1 } } } }
  rows[#rows + 1] = { op = op, dtypes = NUMBERS, reference = reducer(f), cases = cases }
  rows[#rows + 1] = { op = op, opset = 17, dtypes = NUMBERS, reference = reducer(f), cases = old_cases }
end

local function add_square(sum, value)
  return sum + value * value
end

local function lines(data, fields)
  fields = fields or { dtypes = FLOATS }
  fields[1], fields[2] = values(data, { shape = { 2, #data // 2 } }), ints { 1 }
  return fields
end

add_aggregate("ReduceL1", function(sum, value)
  return sum + math.abs(value)
end, nil, lines { 1, -2, -3, 4 })
add_aggregate("ReduceSumSquare", add_square)
add_aggregate(
  "ReduceL2",
  add_square,
  math.sqrt,
  lines({ 3e30, -4e30, 0, 0 }, { dtypes = { "float32" }, smooth = false })
)
add_aggregate("ReduceLogSum", function(sum, value)
  return sum + value
end, math.log)
add_aggregate("ReduceLogSumExp", function(sum, value)
  return sum + math.exp(value)
end, math.log, lines({ 200, 199, -INF, -INF }, { dtypes = FLOATS, smooth = false }))
add_aggregate("ReduceProd", function(product, value)
  return product * value
end, nil, lines { 2, 0, -3, 0, 0, 1 })

local function search_row(op, side)
  return {
    op = op,
    dtypes = NUMBERS,
    differentiable = false,
    reference = function(attrs, a)
      local axes = { [array.onnx_axis(attrs.axis or 0, #a.shape)] = true }
      return array.as(
        "int64",
        array.reduce(a, axes, attrs.keepdims ~= 0, function(list)
          return winner(list, side, attrs.select_last_index == 1) - 1
        end)
      )
    end,
    cases = {
      { x { 3, 4, 5 } },
      { x { 3, 20 }, attrs = { axis = -1, keepdims = 0 } },
      { x { 3, 20 }, attrs = { axis = 1, select_last_index = 1 } },
      { x { 3, 0 } },
      { EDGES, attrs = { axis = 1 }, dtypes = FLOATS },
      { EDGES, attrs = { axis = 1, select_last_index = 1 }, dtypes = FLOATS },
      { x { 7, 131 }, attrs = { axis = 1 } },
      { x { 67, 37 } },
      { x { 263, 257 }, attrs = { axis = 1 } },
    },
  }
end

rows[#rows + 1] = search_row("ArgMax", 1)
rows[#rows + 1] = search_row("ArgMin", -1)

local function log_softmax(line)
  local top = line[winner(line, 1)]
  local log_sum = math.log(array.sum_of(#line, function(i)
    return math.exp(line[i] - top)
  end))
  for i, value in ipairs(line) do
    line[i] = value - top - log_sum
  end
  return line
end

local SOFTMAXES = {
  { x { 3, 5 } },
  { x { 3, 4, 2 }, attrs = { axis = 1 } },
  { x { 4, 1 } },
  { x { 0, 3 } },
  { x { 3, 0 } },
  { values({ 1000, 1001, -INF, -1000, -1002, -1004 }, { shape = { 2, 3 } }), smooth = false },
  { x { 7, 131 } },
  { x { 37, 19 }, attrs = { axis = 0 } },
  { x { 263, 257 } },
}

local OLD_SOFTMAXES = { { x { 2, 3, 4 } }, { x { 2, 3, 4 }, attrs = { axis = -1 } }, { x { 0, 2, 2 } } }

local function add_softmax(op, finish)
  local function reference(attrs, a)
    return array.map(finish, array.lines(a, array.onnx_axis(attrs.axis or -1, #a.shape), log_softmax))
  end
  local function old_reference(attrs, a)
    local axis = array.onnx_axis(attrs.axis or 1, #a.shape)
    local flat = array.new({ array.count(a.shape, 1, axis - 1), array.count(a.shape, axis) }, a.data)
    return array.new(a.shape, reference({}, flat).data)
  end
  rows[#rows + 1] = { op = op, dtypes = FLOATS, reference = reference, cases = SOFTMAXES }
  rows[#rows + 1] = { op = op, opset = 12, dtypes = FLOATS, reference = old_reference, cases = OLD_SOFTMAXES }
end

add_softmax("Softmax", math.exp)
add_softmax("LogSoftmax", function(value)
  return value
end)

local function hardmax(line)
  local best = winner(line, 1)
  for i = 1, #line do
    line[i] = i == best and 1 or 0
  end
  return line
end

rows[#rows + 1] = {
  op = "Hardmax",
  dtypes = FLOATS,
  reference = function(attrs, a)
    return array.lines(a, array.onnx_axis(attrs.axis or -1, #a.shape), hardmax)
  end,
  cases = {
    { x { 3, 4 } },
    { x { 2, 3, 2 }, attrs = { axis = 1 } },
    { x { 3, 0 } },
    { values { 1, 2, 2 }, smooth = false },
  },
}

rows[#rows + 1] = {
  op = "Hardmax",
  opset = 12,
  dtypes = FLOATS,
  reference = function(_, a)
    return array.new(a.shape, array.lines(array.new({ a.shape[1], array.count(a.shape, 2) }, a.data), 2, hardmax).data)
  end,
  cases = { { x { 2, 3, 2 } }, { x { 0, 2 } } },
}

-- `slope(g, y, total)` is an element's gradient, where `total` sums `term(g, y)` along the axis.
local function add_softmax_grad(op, outputs, term, slope)
  local cases = {}
  for i, case in ipairs {
    { { 3, 5 } },
    { { 2, 3, 2 }, 1 },
    { { 2, 0 } },
    { { 7, 131 } },
    { { 37, 19 }, 0 },
    { { 263, 131 } },
  } do
    cases[i] = { x(case[1]), x(case[1], outputs), attrs = { axis = case[2] } }
  end
  local function reference(attrs, grad, y)
    local totals = array.lines(array.map(term, grad, y), array.onnx_axis(attrs.axis or -1, #y.shape), function(line)
      return { array.sum(line) }
    end, 1)
    return array.map(slope, grad, y, totals)
  end
  rows[#rows + 1] =
    { op = op, domain = "tycho", dtypes = FLOATS, accumulates = true, reference = reference, cases = cases }
end

add_softmax_grad("SoftmaxGrad", { low = 0, high = 1 }, function(g, y)
  return g * y
end, function(g, y, total)
  return y * (g - total)
end)

add_softmax_grad("LogSoftmaxGrad", { high = 0 }, function(g)
  return g
end, function(g, y, total)
  return g - math.exp(y) * total
end)

return rows
