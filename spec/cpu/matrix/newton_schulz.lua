-- Orthogonalize on matrices U diag(s) V^T, where the result must be U diag(p(s)) V^T for the scalar iteration p.

local support = require "spec.cpu.matrix.support"
local ty = require "tycho"

local function repeated(triple, steps)
  local numbers = {}
  for i = 0, 3 * steps - 1 do
    numbers[i + 1] = triple[i % 3 + 1]
  end
  return numbers
end

local JORDAN = { 3.4445, -4.7750, 2.0315 }
local POLAR_EXPRESS = {}
for _, triple in ipairs {
  { 8.28721201814563, -23.595886519098837, 17.300387312530933 },
  { 4.107059111542203, -2.9478499167379106, 0.5448431082926601 },
  { 3.9486908534822946, -2.908902115962949, 0.5518191394370137 },
  { 3.3184196573706015, -2.488488024314874, 0.51004894012372 },
  { 2.300652019954817, -1.6689039845747493, 0.4188073119525673 },
} do
  local safety = #POLAR_EXPRESS == 0 and 1.01 ^ 2 or 1.01 -- the first step's includes the input's
  for i, number in ipairs(triple) do
    POLAR_EXPRESS[#POLAR_EXPRESS + 1] = number / safety ^ (2 * i - 1)
  end
end

local SPECTRA = {
  flat = function()
    return 1
  end,
  harmonic = function(i)
    return 1 / i
  end,
  exponential = function(i)
    return 0.7 ^ i
  end,
  ["rank 3"] = function(i)
    return i <= 3 and i or 0
  end,
  ["one large, the rest tiny"] = function(i)
    return i == 1 and 1 or 1e-3
  end,
}

-- `count` orthonormal rows of the discrete cosine transform.
local function cosines(count, length)
  local frequencies = ty.arange(count):to("float64"):unsqueeze(2) + 0.5
  return (frequencies * (ty.arange(length):to("float64") + 0.5) * (math.pi / length)):cos() * math.sqrt(2 / length)
end

local function matrix_with(values, rows, cols)
  return (cosines(#values, rows):transpose(1, 2) * values):matmul(cosines(#values, cols))
end

local function iterate(values, coefficients)
  local s = values / (values * values):sum():sqrt()
  for i = 1, #coefficients, 3 do
    s = coefficients[i] * s + coefficients[i + 1] * s ^ 3 + coefficients[i + 2] * s ^ 5
  end
  return s
end

local function orthogonalize(matrices, attributes)
  return ty.op("Orthogonalize", { matrices }, attributes, { domain = "tycho" })
end

-- The largest singular value, by power iteration.
local function spectral_norm(x)
  local v = ty.randn({ x:size(2) }):to("float64")
  for _ = 1, 20 do
    v = x:matmul(v):matmul(x)
    v = v / ((v * v):sum():sqrt() + 1e-300)
  end
  return math.sqrt((x:matmul(v) ^ 2):sum():item())
end

local function spectrum(name, count)
  local values = {}
  for i = 1, count do
    values[i] = SPECTRA[name](i)
  end
  return ty.tensor(values, { dtype = "float64" })
end

-- No singular value can be further from its exact one than the norm of the error.
local function expect_close(name, rows, cols, attributes, bound, scale)
  local values = spectrum(name, math.min(rows, cols))
  local input = (matrix_with(values, rows, cols) * (scale or 1)):to("float32")
  local exact = matrix_with(iterate(values, attributes.coefficients), rows, cols)
  local off = spectral_norm(orthogonalize(input:unsqueeze(1), attributes)[1]:to("float64") - exact)
  assert(off <= bound, ("%s, %d by %d: off by %g"):format(name, rows, cols, off))
end

local checks = {}

for precision, bound in pairs { float32 = 0.005, auto = 0.05 } do
  checks["follows the polynomial on hard spectra with precision " .. precision] = function()
    for name in pairs(SPECTRA) do
      for _, shape in ipairs { { 40, 40 }, { 37, 300 }, { 300, 37 }, { 1, 9 } } do
        for _, coefficients in ipairs { repeated(JORDAN, 5), POLAR_EXPRESS } do
          expect_close(name, shape[1], shape[2], { coefficients = coefficients, precision = precision }, bound)
        end
      end
    end
  end
end

checks["keeps singular values below their bound in every precision, for any number of steps"] = function()
  for name in pairs(SPECTRA) do
    for _, precision in ipairs { "auto", "float32", "bfloat16" } do
      for _, steps in ipairs { 1, 5, 12, 99 } do
        local input = matrix_with(spectrum(name, 20), 20, steps == 5 and 30 or 170):to("float32"):unsqueeze(1)
        local result = orthogonalize(input, { coefficients = repeated(JORDAN, steps), precision = precision })
        local largest = spectral_norm(result[1]:to("float64"))
        assert(
          largest > 0.6 and largest <= 1.21 + 0.05,
          ("%s, %s, %d steps: %g"):format(name, precision, steps, largest)
        )
      end
    end
  end
end

checks["takes gradients of any size"] = function()
  for _, scale in ipairs { 1e-30, 1e25, 3e38 } do
    expect_close(
      "flat",
      20,
      50,
      { coefficients = repeated(JORDAN, 5), precision = "float32", eps = 1e-35 },
      1e-4,
      scale
    )
  end
  assert(orthogonalize(ty.zeros { 2, 5, 20 }):eq(0):all())
end

checks["treats each matrix of a batch as if alone, on any number of threads"] = function()
  for _, dtype in ipairs { "float32", "bfloat16", "float16" } do
    local batch = support.by_columns(ty.randn({ 3, 130, 70 }):to(dtype))
    local result = support.repeatable(function()
      return orthogonalize(batch, { precision = "float32" })
    end)
    assert(result[3]:bytes() == orthogonalize(batch:narrow(1, 3, 1), { precision = "float32" }):bytes())
    support.expect(orthogonalize(batch:to("float64")), result, 1e-4 + support.ROUNDING[dtype], "a batch")
  end
end

return checks
