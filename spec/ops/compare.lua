-- Compares results with references, to a precision that follows from the dtype alone.

local dtypes = require "spec.ops.dtypes"
local layout = require "spec.ops.layout"

local compare = {}

-- In units of the dtype's epsilon: for one function of an element, and for a result that sums many terms.
-- The 16-bit dtypes compute in float32 and round at the end, or at a few points on the way.
local ROUNDINGS = {
  float64 = { 16, 256 },
  float32 = { 8, 32 },
  float16 = { 1, 4 },
  bfloat16 = { 1, 4 },
}

function compare.tolerance(dtype, accumulates)
  return ROUNDINGS[dtype] and ROUNDINGS[dtype][accumulates and 2 or 1] * dtypes.epsilon(dtype) or 0
end

local function outline(a)
  return ("%s [%s]"):format(a.dtype, table.concat(a.shape, ", "))
end

function compare.outlines(expected, actual, label)
  if outline(expected) ~= outline(actual) then
    error(("%s is %s, expected %s"):format(label, outline(actual), outline(expected)), 0)
  end
end

-- Terms of about 1 may cancel, so an error is relative to at least this much.
local LEAST_SCALE = 0.25

local function largest_finite(data)
  local largest = 1
  for _, value in ipairs(data) do
    largest = math.abs(value) < math.huge and math.max(largest, math.abs(value)) or largest
  end
  return largest
end

-- Errors are relative to each element, or if the result `accumulates`, to the largest. NaN matches NaN.
function compare.arrays(expected, actual, tolerance, label, accumulates)
  compare.outlines(expected, actual, label)
  local scale, round = accumulates and largest_finite(expected.data) or LEAST_SCALE, dtypes.round[expected.dtype]
  for i, exact in ipairs(expected.data) do
    local got = actual.data[i]
    local size = tolerance > 0 and math.max(math.abs(exact), scale)
    local is_near = size and size < math.huge and math.abs(got - exact) <= tolerance * size
    if not is_near and got ~= round(exact) and not (got ~= got and exact ~= exact) then
      error(("%s has %.17g at position %d, expected %.17g"):format(label, got, i - 1, round(exact)), 0)
    end
  end
end

-- `expected` has `false` where there is nothing to compare.
function compare.outputs(expected, outputs, row)
  assert(#expected == #outputs, "the op and its reference have different numbers of outputs")
  local actual = {}
  for i, output in ipairs(outputs) do
    actual[i] = output and layout.read(output)
  end
  if row.observe then
    expected, actual = row.observe(expected), row.observe(actual)
  end
  for i, a in ipairs(expected) do
    if a then
      local tolerance = row.exact and 0 or compare.tolerance(a.precision or a.dtype, row.accumulates)
      compare.arrays(a, actual[i], tolerance, "output " .. i, row.accumulates)
    end
  end
end

return compare
