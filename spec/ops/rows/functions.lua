-- The rarer functions of elements: trigonometry, the relatives of Relu, and bits.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x, values = input.random, input.values
local exp, log, sqrt = math.exp, math.log, math.sqrt
local FLOATS, INTEGERS = dtypes.FLOATS, dtypes.INTEGERS

local rows = {}

-- `fields` may have `range` for the inputs, `edges`, `variants` (a list of attributes), and `vectors`.
local function add(op, f, fields)
  local row = fields or {}
  row.op, row.dtypes, row.cases = op, row.dtypes or FLOATS, {}
  function row.reference(attrs, a)
    return array.map(function(value)
      return f(value, attrs)
    end, a)
  end
  for _, attrs in ipairs(row.variants or { {} }) do
    table.insert(row.cases, { x({ 3, 4 }, row.range), attrs = attrs })
  end
  table.insert(row.cases, { x { 0, 3 } })
  table.insert(
    row.cases,
    { values(row.edges or { 0, 1e-4, -1e-4, 11, -11, 1000, -1000, 0 / 0 }), smooth = false, dtypes = FLOATS }
  )
  row.cases[#row.cases + 1] = row.vectors and { x { 3, 131 } } or nil
  rows[#rows + 1] = row
end

local function inside_one()
  return { range = { low = -0.9, high = 0.9 }, edges = { 0, 1, -1, 2, 1e-4 } }
end

local function softplus(v)
  return v > 40 and v or log(1 + exp(v))
end

local function elu(v, alpha)
  return v > 0 and v or alpha * (exp(v) - 1)
end

local function saturated(v)
  return v < 0 and 0 or v > 1 and 1 or v
end

local function alphas(fields)
  fields = fields or {}
  fields.variants = { {}, { alpha = 1.5 } }
  return fields
end

-- stylua: ignore start
add("Tan", function(v) return math.sin(v) / math.cos(v) end, { range = { low = -1.4, high = 1.4 } })
add("Asin", function(v) return math.atan(v, sqrt(1 - v * v)) end, inside_one())
add("Acos", function(v) return math.atan(sqrt(1 - v * v), v) end, inside_one())
add("Atan", function(v) return math.asin(v / sqrt(1 + v * v)) end, { edges = { 0, 1e-4, -1, 0 / 0 } })
add("Sinh", function(v) return (exp(v) - exp(-v)) / 2 end)
add("Cosh", function(v) return (exp(v) + exp(-v)) / 2 end)
add("Asinh", function(v) return (v < 0 and -1 or 1) * log(math.abs(v) + sqrt(v * v + 1)) end)
add("Acosh", function(v) return log(v + sqrt(v * v - 1)) end, { range = { low = 1.1 } })
add("Atanh", function(v) return log((1 + v) / (1 - v)) / 2 end, inside_one())
for _, row in ipairs(rows) do row.cpu_only = true end

add("LeakyRelu", function(v, attrs) return v > 0 and v or v * (attrs.alpha or 0.01) end, alphas { vectors = true })
add("ThresholdedRelu", function(v, attrs) return v > (attrs.alpha or 1) and v or 0 end, alphas())
add("HardSigmoid", function(v, attrs) return saturated(v * (attrs.alpha or 0.2) + (attrs.beta or 0.5)) end,
  { variants = { {}, { alpha = 0.5, beta = 0.25 } }, vectors = true })
add("HardSwish", function(v) return v * saturated(v / 6 + 0.5) end, { range = { low = -5, high = 5 }, vectors = true })
add("Elu", function(v, attrs) return elu(v, attrs.alpha or 1) end, alphas { vectors = true })
add("Selu", function(v, attrs) return 1.0507009873554805 * elu(v, attrs.alpha or 1.6732632423543772) end, alphas())
add("Celu", function(v, attrs) return (attrs.alpha or 1) * elu(v / (attrs.alpha or 1), 1) end, alphas())
add("Softplus", softplus, { vectors = true })
add("Softsign", function(v) return v / (1 + math.abs(v)) end)
add("Mish", function(v) return v / (1 + 2 / (exp(v) * (exp(v) + 2))) end, { vectors = true })
-- stylua: ignore end

add("Shrink", function(v, attrs)
  local bias, lambd = attrs.bias or 0, attrs.lambd or 0.5
  return v < -lambd and v + bias or v > lambd and v - bias or 0
end, { dtypes = dtypes.NUMBERS, variants = { {}, { bias = 1, lambd = 1.5 } } })

local function p_relu(v, slope)
  return v > 0 and v or v * slope
end

rows[#rows + 1] = {
  op = "PRelu",
  dtypes = dtypes.NUMBERS,
  reference = function(_, a, slope)
    return array.map(p_relu, a, slope)
  end,
  cases = { { x { 2, 3, 2 }, x { 3, 1 } }, { x { 0, 2 }, x { 2 } }, { x { 3, 131 }, x { 3, 1 } } },
}

rows[#rows + 1] = {
  op = "PRelu",
  opset = 6,
  dtypes = FLOATS,
  reference = function(_, a, slope)
    return array.map(p_relu, a, array.new({ #slope.data, 1 }, slope.data))
  end,
  cases = { { x { 2, 3, 3 }, x { 3 } }, { x { 0, 2, 2 }, x { 1 } } },
}

local function add_bitwise(op, f, cases)
  local function reference(attrs, a, b)
    return array.map(function(p, q)
      return f(p, q, attrs, a.dtype)
    end, a, b)
  end
  cases = cases or { { x { 3, 4 }, x { 4 } }, { x { 0 }, x {} } }
  rows[#rows + 1] = { op = op, dtypes = INTEGERS, exact = true, cpu_only = true, reference = reference, cases = cases }
end

-- stylua: ignore start
add_bitwise("BitwiseAnd", function(a, b) return a & b end)
add_bitwise("BitwiseOr", function(a, b) return a | b end)
add_bitwise("BitwiseXor", function(a, b) return a ~ b end)
add_bitwise("BitwiseNot", function(a) return ~a end, { { x { 3, 4 } }, { x { 0 } } })
-- stylua: ignore end

local BITS, DISTANCES = values({ 1, 100, -1, -100 }, { shape = { 4, 1 } }), values { 0, 1, 7, 8, 31, 63, 64, -1 }

add_bitwise("BitShift", function(a, distance, attrs, dtype)
  distance = distance < 0 and 64 or distance
  if attrs.direction == "LEFT" then
    return a << distance
  end
  return a < 0 and not dtypes.is_unsigned(dtype) and ~(~a >> distance) or a >> distance
end, {
  { BITS, DISTANCES, attrs = { direction = "LEFT" } },
  { BITS, DISTANCES, attrs = { direction = "RIGHT" } },
  { x { 0 }, x {}, attrs = { direction = "LEFT" } },
})

-- The bits of 0 and 1 in each dtype, read as the signed integer of its width.
local ONES = { float16 = 0x3c00, bfloat16 = 0x3f80, float32 = 0x3f800000, float64 = 0x3ff0000000000000 }

local function signed_twin(dtype)
  return { to = dtypes.ONNX_CODES["int" .. (dtype:match "%d+" or 8)] }
end

rows[#rows + 1] = {
  op = "BitCast",
  cpu_only = true,
  dtypes = dtypes.ALL,
  exact = true,
  differentiable = false,
  reference = function(attrs, a)
    local to = dtypes.of_onnx_code(attrs.to)
    return array.as(
      to,
      array.map(function(value)
        return to == "bool" and math.min(value, 1) or value == 0 and 0 or ONES[a.dtype] or value
      end, a)
    )
  end,
  cases = {
    { values({ 0, 1, 1, 0, 1, 1 }, { shape = { 2, 3 } }), attrs = signed_twin },
    { x { 0 }, attrs = signed_twin },
    { values { 0, 1, 2, 255 }, attrs = { to = dtypes.ONNX_CODES.bool }, dtypes = { "uint8" } },
  },
}

return rows
