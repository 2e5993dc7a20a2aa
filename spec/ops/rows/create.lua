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

-- `element(attrs, i, value)` is the draw for each element of the input, whose bits are those of the dtype `drawn`.
local function like_row(op, element, attrs, drawn)
  local function reference(_, a)
    local all = setmetatable({ dtype = dtypes.ONNX_CODES[drawn] }, { __index = attrs })
    return array.build(a.shape, function(_, position)
      return element(all, position - 1, a.data[position])
    end, dtypes.of_onnx_code(attrs.dtype))
  end
  local cases =
    { { input.random({ 3, 5 }, { low = 0, high = 1 }), attrs = attrs }, { input.random { 0 }, attrs = attrs } }
  local row =
    { op = op, dtypes = drawn == "float64" and dtypes.FLOATS or dtypes.ALL, reference = reference, cases = cases }
  row.differentiable, row.accumulates = false, true
  return row
end

local function bernoulli(attrs, i, chance)
  return unit(attrs, i) < chance and 1 or 0
end

local function multinomial(attrs, logits)
  local classes, drawing = logits.shape[2], { seed = attrs.seed, dtype = dtypes.ONNX_CODES.float64 }
  return array.build({ logits.shape[1], attrs.sample_size }, function(index, position)
    local function weight(class)
      return math.exp(array.at(logits, { index[1], class }))
    end
    local point, class = unit(drawing, position - 1) * array.sum_of(classes, weight), 0
    while array.sum_of(class + 1, weight) <= point do
      class = class + 1
    end
    return class
  end, "int32")
end

local function constant(attrs)
  if attrs.value then
    return array.full({ 1 }, 1)
  end
  local list, dtype = attrs.value_ints or attrs.value_floats, (attrs.value_int or attrs.value_ints) and "int64"
  return array.new({ list and #list }, list or { attrs.value_int or attrs.value_float }, dtype or "float32")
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
  like_row("RandomUniformLike", uniform, { dtype = 1, seed = 1.5, low = -1, high = 3 }, "float32"),
  like_row("RandomNormalLike", normal, { dtype = 1, seed = 2.5, mean = 1, scale = 2 }, "float32"),
  like_row("Bernoulli", bernoulli, { dtype = 9, seed = 3.5 }, "float64"),
  {
    op = "Multinomial",
    dtypes = dtypes.FLOATS,
    differentiable = false,
    reference = multinomial,
    cases = {
      { input.random({ 3, 5 }, { low = -1, high = 1 }), attrs = { seed = 1.5, sample_size = 9 } },
      { input.values({ -math.huge, 0, 0, -math.huge }, { shape = { 1, 4 } }), attrs = { seed = 1.5, sample_size = 9 } },
      { input.random { 0, 1 }, attrs = { seed = 1.5, sample_size = 2 } },
    },
  },
  {
    op = "Constant",
    dtypes = dtypes.ALL,
    creates = true,
    differentiable = false,
    reference = constant,
    cases = {
      { attrs = ones },
      { attrs = { value_int = 3 }, dtypes = { "int64" } },
      { attrs = { value_ints = {} }, dtypes = { "int64" } },
      { attrs = { value_float = 0.5 }, dtypes = { "float32" } },
      { attrs = { value_floats = { 0.5, 2 } }, dtypes = { "float32" } },
    },
  },
  {
    op = "CastLike",
    dtypes = dtypes.ALL,
    reference = function(_, a, like)
      return array.as(like.dtype, a)
    end,
    cases = {
      { input.random { 2, 3 }, input.random({ 0 }, { dtype = "float64" }) },
      { input.random { 2, 3 }, input.random({}, { dtype = "int16" }), smooth = false },
    },
  },
  {
    op = "EyeLike",
    dtypes = dtypes.ALL,
    differentiable = false,
    reference = function(attrs, a)
      return array.build(a.shape, function(index)
        return index[2] - index[1] == (attrs.k or 0) and 1 or 0
      end, attrs.dtype and dtypes.of_onnx_code(attrs.dtype))
    end,
    cases = {
      { input.random { 3, 4 } },
      { input.random { 4, 2 }, attrs = { k = -1, dtype = 6 } },
      { input.random { 0, 2 } },
    },
  },
}
