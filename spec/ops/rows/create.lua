-- Ops that make a tensor from nothing on the device.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"
local philox = require "spec.support.philox"
local ty = require "tycho"

local ints = input.ints

-- A `seed` attribute is the key, by its bits.
local function draw(seed, number)
  return philox.draw(string.unpack("<i8", string.pack("<d", seed)), 0, number)
end

-- The random bits of element `i` (from 0), at the top of an integer, and how many of them a float takes.
local function bits_of(attrs, i)
  local dtype = dtypes.of_onnx_code(attrs.dtype)
  if dtypes.is_float(dtype) and dtype ~= "float64" then
    return draw(attrs.seed, i // 4)[i % 4 + 1] << 32, 24
  end
  local words = draw(attrs.seed, i // 2)
  return words[i % 2 * 2 + 2] << 32 | words[i % 2 * 2 + 1], 53
end

local function unit(attrs, i)
  local bits, digits = bits_of(attrs, i)
  return (bits >> 64 - digits) / 2 ^ digits
end

local function uniform(attrs, i)
  return attrs.low + (attrs.high - attrs.low) * unit(attrs, i)
end

local function normal(attrs, i)
  local radius, angle = math.sqrt(-2 * math.log(1 - unit(attrs, i & ~1))), 2 * math.pi * unit(attrs, i | 1)
  return attrs.mean + attrs.scale * radius * (i % 2 == 0 and math.cos(angle) or math.sin(angle))
end

-- The bits are unsigned, so their remainder is taken in two steps.
local function integer(attrs, i)
  local bits, span = bits_of(attrs, i), attrs.high - attrs.low
  return attrs.low + ((bits >> 1) % span * 2 + (bits & 1)) % span
end

local function random_row(op, domain, row_dtypes, element, range)
  local cases = {}
  for i, shape in ipairs { { 3, 5 }, {}, { 2, 0 }, { 1031 }, { 33001 } } do
    local function attrs(dtype)
      local all = { shape = shape, dtype = dtypes.ONNX_CODES[dtype], seed = i + 0.5 }
      for name, value in pairs(range) do
        all[name] = value
      end
      return all
    end
    cases[i] = { attrs = attrs, size = array.count(shape), dtypes = i > 3 and domain and { "int64" } or nil }
  end
  local function reference(attrs)
    return array.build(attrs.shape, function(_, position)
      return element(attrs, position - 1)
    end)
  end
  local row = { op = op, domain = domain, dtypes = row_dtypes, reference = reference, cases = cases }
  row.creates, row.differentiable, row.accumulates = true, false, element == normal
  return row
end

local function ones(dtype)
  return { value = ty.ones({ 1 }, { dtype = dtype }) }
end

local function range(start, limit, delta, fields)
  fields = fields or {}
  for i, value in ipairs { start, limit, delta } do
    fields[i] = input.scalar(value, { host = true })
  end
  return fields
end

return {
  {
    op = "ConstantOfShape",
    dtypes = dtypes.ALL,
    creates = true,
    differentiable = false,
    exact = true,
    reference = function(attrs, shape)
      return array.full(shape.data, attrs.value and 1 or 0)
    end,
    cases = {
      { ints { 2, 3 }, attrs = ones },
      { ints {}, attrs = ones },
      { ints { 2, 0 }, attrs = ones },
      { ints { 5 }, dtypes = { "float32" } },
      { ints { 70001 }, attrs = ones, size = 70001 },
    },
  },
  {
    op = "Range",
    dtypes = { table.unpack(dtypes.NUMBERS, 1, #dtypes.NUMBERS - 1) },
    creates = true,
    differentiable = false,
    reference = function(_, start, limit, delta)
      start, limit, delta = start.data[1], limit.data[1], delta.data[1]
      return array.build({ math.max(math.ceil((limit - start) / delta), 0) }, function(_, position)
        return start + (position - 1) * delta
      end)
    end,
    cases = {
      range(1, 11, 3),
      range(2, 8, 3),
      range(4, 4, 1),
      range(5, 1, 1),
      range(3, -4, -2, { dtypes = { "int8", "int64", "float32" } }),
      range(-1, 1.1, 0.25, { dtypes = dtypes.FLOATS }),
      range(0, 70001, 1, { size = 70001 }),
    },
  },
  random_row("RandomUniform", nil, dtypes.FLOATS, uniform, { low = -1, high = 3 }),
  random_row("RandomNormal", nil, dtypes.FLOATS, normal, { mean = 1, scale = 2 }),
  random_row("RandomInt", "tycho", dtypes.INTEGERS, integer, { low = 3, high = 100 }),
}
