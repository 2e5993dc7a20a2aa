-- Functions of several tensors, element by element with broadcasting.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x, values, scalar, mask = input.random, input.values, input.scalar, input.mask
local FLOATS, NUMBERS, INF, NAN = dtypes.FLOATS, dtypes.NUMBERS, math.huge, 0 / 0

local SHAPES = {
  { { 3, 5 }, { 3, 5 } },
  { { 2, 1, 3 }, { 4, 1 } },
  { {}, { 2, 3 } },
  { { 4 }, {} },
  { { 2, 0 }, { 1 } },
  { { 3, 131 }, { 3, 131 } },
  { { 5, 1, 37 }, { 9, 37 } },
  { { 67, 35 }, { 67, 1 } },
  { { 257, 131 }, { 131 } },
}

-- Broadcasting pairs each of these with each.
local EDGES = { 0, 1, -1, 2, -0.5, INF, -INF, NAN }
local SPECIAL = { values(EDGES, { shape = { #EDGES, 1 } }), values(EDGES), dtypes = FLOATS, smooth = false }

-- `fields` may have `first` and `second` to make the inputs, `result` for the dtype, and cases of its own.
local function row(op, row_dtypes, f, fields)
  fields = fields or {}
  local cases = {}
  for _, pair in ipairs(SHAPES) do
    cases[#cases + 1] = { (fields.first or x)(pair[1]), (fields.second or x)(pair[2]) }
  end
  cases[#cases + 1] = #row_dtypes > 1 and fields.special ~= false and SPECIAL or nil
  fields.op, fields.dtypes = op, row_dtypes
  fields.cases = table.move(fields.cases or {}, 1, #(fields.cases or {}), #cases + 1, cases)
  function fields.reference(attrs, result, ...)
    for _, other in ipairs { ... } do
      result = array.map(function(a, b)
        return f(a, b, attrs)
      end, result, other)
    end
    return array.as(fields.result, result)
  end
  return fields
end

local function test(op, row_dtypes, f)
  local ties = { values { 0, 1, 1, 0 }, values { 0, 1, 0, 1 } }
  return row(op, row_dtypes, function(a, b)
    return f(a, b) and 1 or 0
  end, { result = "bool", differentiable = false, cases = { ties } })
end

local function divisor(shape)
  return x(shape, { nonzero = true })
end

local function divide(a, b)
  return math.type(a) == "integer" and (a - math.fmod(a, b)) // b or a / b
end

local function exponent(shape)
  return x(shape, { low = 0, high = 1.5 })
end

local function power(a, b)
  return math.type(a) == "integer" and math.tointeger(a ^ b) or a ^ b
end

local function remainder(a, b, attrs)
  return attrs.fmod == 1 and math.fmod(a, b) or a % b
end

local function greatest(a, b)
  return (a ~= a or a > b) and a or b
end

local function least(a, b)
  return (a ~= a or a < b) and a or b
end

local MANY = { { x { 4 } }, { x { 2, 3 }, x { 3 }, x { 2, 1 }, x {} } }

local function total(op, finish)
  local function reference(_, sum, ...)
    local count = 1 + select("#", ...)
    for _, other in ipairs { ... } do
      sum = array.map(function(a, b)
        return a + b
      end, sum, other)
    end
    return array.map(function(value)
      return finish(value, count)
    end, array.new(sum.shape, sum.data))
  end
  return {
    op = op,
    dtypes = FLOATS,
    accumulates = true,
    reference = reference,
    cases = { MANY[1], MANY[2], { x { 0 }, x {} } },
  }
end

-- Sums and products of these wrap in the narrow integer dtypes.
local WRAPPING = { values { 127, 100, 0 }, values { 127, 3, 100 }, dtypes = dtypes.INTEGERS }

return {
  row("Add", NUMBERS, function(a, b)
    return a + b
  end, { cases = { WRAPPING } }),
  row("Sub", NUMBERS, function(a, b)
    return a - b
  end, { cases = { WRAPPING } }),
  row("Mul", NUMBERS, function(a, b)
    return a * b
  end, { cases = { WRAPPING } }),
  row("Div", NUMBERS, divide, {
    second = divisor,
    cases = { { values { math.mininteger, 7 }, scalar(-1), dtypes = { "int64" } } },
  }),
  row("Pow", NUMBERS, power, {
    first = input.positive,
    second = exponent,
    cases = {
      { x { 5 }, scalar(3, { constant = true }) },
      { x { 3, 131 }, scalar(2, { constant = true }) },
      { x { 4 }, values({ 0, 1, 2, 3 }, { dtype = "uint8" }) },
      { input.positive { 4 }, values({ 0.5, 1, 1.5, 2 }, { dtype = "float64" }) },
    },
  }),
  row("Mod", NUMBERS, remainder, {
    second = divisor,
    special = false,
    cases = {
      { x { 3, 5 }, divisor { 5 }, attrs = { fmod = 1 } },
      { values { 6, -6, 0 }, values { -3, 3, 3 }, dtypes = { "int32", "float32" }, smooth = false },
    },
  }),
  row("Min", NUMBERS, least, { exact = true, cases = MANY }),
  row("Max", NUMBERS, greatest, { exact = true, cases = MANY }),
  total("Sum", function(sum)
    return sum
  end),
  total("Mean", function(sum, count)
    return sum / count
  end),
  {
    op = "Clip",
    dtypes = NUMBERS,
    exact = true,
    reference = function(_, a, low, high)
      a = low and array.map(greatest, a, low) or a
      return high and array.map(least, a, high) or a
    end,
    cases = {
      { x { 3, 5 }, scalar(1), scalar(2) },
      { x { 3, 5 }, false, scalar(2) },
      { x { 3, 5 }, scalar(1) },
      { x { 4 } },
      { x { 3, 5 }, x { 5 }, x { 3, 1 } },
      { x { 0 }, scalar(1), scalar(2) },
      { values(EDGES), scalar(-1), scalar(1), dtypes = FLOATS, smooth = false },
      { x { 3, 131 }, scalar(-1), scalar(2) },
      { x { 3, 11003 }, scalar(-1), scalar(2) },
    },
  },
  test("Equal", dtypes.ALL, function(a, b)
    return a == b
  end),
  test("Less", NUMBERS, function(a, b)
    return a < b
  end),
  test("LessOrEqual", NUMBERS, function(a, b)
    return a <= b
  end),
  test("Greater", NUMBERS, function(a, b)
    return a > b
  end),
  test("GreaterOrEqual", NUMBERS, function(a, b)
    return a >= b
  end),
  test("And", { "bool" }, function(a, b)
    return a + b == 2
  end),
  test("Or", { "bool" }, function(a, b)
    return a + b > 0
  end),
  test("Xor", { "bool" }, function(a, b)
    return a ~= b
  end),
  {
    op = "Where",
    dtypes = dtypes.ALL,
    exact = true,
    reference = function(_, ...)
      return array.map(function(condition, a, b)
        return condition == 1 and a or b
      end, ...)
    end,
    cases = {
      { mask { 3, 5 }, x { 3, 5 }, x { 3, 5 } },
      { mask { 2, 1, 4 }, x { 3, 1 }, x {} },
      { mask { 0 }, x { 1 }, x {} },
      { mask { 4, 8 }, values(EDGES), scalar(NAN), dtypes = FLOATS, smooth = false },
      { mask { 8 }, scalar(math.maxinteger), scalar(math.mininteger + 1), dtypes = { "int64" } },
      { mask { 131 }, x { 3, 131 }, x { 3, 1 } },
      { mask { 3, 11003 }, x { 3, 11003 }, x {} },
    },
  },
}
