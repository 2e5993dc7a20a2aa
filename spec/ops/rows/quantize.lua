-- Integer quantisation. The scales are powers of two, so that no result hangs on a rounding error.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x, map = input.random, array.map

local ZERO = array.full({}, 0)

local function quantized(a, zero, dtype)
  local least, most = dtypes.limits(dtype)
  local result = map(function(value, shift)
    local nearest = math.floor(value + 0.5)
    nearest = nearest - (nearest - value == 0.5 and nearest % 2 or 0)
    return math.min(math.max(nearest + shift, least), most)
  end, a, zero)
  return array.as(dtype, result)
end

local function times(a, b)
  return a * b
end

local function over(a, b)
  return a / b
end

local function minus(a, b)
  return a - b
end

-- A scale or a zero point for each element of `a`.
local function spread(attrs, a, parameter)
  if not parameter or #parameter.data == 1 then
    return array.new({}, (parameter or ZERO).data)
  end
  local axis = array.onnx_axis(attrs.axis or 1, #a.shape)
  return array.build(a.shape, function(index)
    local at = array.copy(index)
    at[axis] = (index[axis] - 1) // (attrs.block_size or 1) + 1
    return attrs.block_size and array.at(parameter, at) or parameter.data[index[axis]]
  end)
end

local function quantize(attrs, a, scale, zero)
  local dtype = zero and zero.dtype or dtypes.of_onnx_code(attrs.output_dtype) or "uint8"
  return quantized(map(over, a, spread(attrs, a, scale)), spread(attrs, a, zero), dtype)
end

local function dequantize(attrs, a, scale, zero)
  local y = map(times, map(minus, a, spread(attrs, a, zero)), spread(attrs, a, scale))
  return array.as(dtypes.of_onnx_code(attrs.output_dtype) or scale.dtype, y)
end

local function dynamic_quantize(_, a)
  local low, high = math.min(0, table.unpack(a.data)), math.max(0, table.unpack(a.data))
  local scale = array.full({}, high > low and (high - low) / 255 or 1, "float32")
  local zero = quantized(map(over, array.full({}, -low), scale), ZERO, "uint8")
  return quantize({}, a, scale, zero), scale, zero
end

local function centred(a, zero, axis)
  return map(minus, a, spread({ axis = axis }, a, zero))
end

local function product(a, b)
  return array.build({ a.shape[1], b.shape[2] }, function(i)
    return array.sum_of(a.shape[2], function(k)
      return array.at(a, { i[1], k }) * array.at(b, { k, i[2] })
    end)
  end)
end

-- Along one axis, and for one channel.
local function convolution(attrs, a, w)
  local pads, taps = attrs.pads or { 0, 0 }, w.shape[3]
  return array.build({ a.shape[1], w.shape[1], a.shape[3] + pads[1] + pads[2] - taps + 1 }, function(i)
    return array.sum_of(taps, function(k)
      local at = i[3] + k - 1 - pads[1]
      return at >= 1 and at <= a.shape[3] and array.at(a, { i[1], 1, at }) * array.at(w, { i[2], 1, k }) or 0
    end)
  end)
end

local function mat_mul_integer(_, a, b, a_zero, b_zero)
  return array.as("int32", product(centred(a, a_zero, 0), centred(b, b_zero, 1)))
end

local function conv_integer(attrs, a, w, a_zero, w_zero)
  return array.as("int32", convolution(attrs, centred(a, a_zero), centred(w, w_zero, 0)))
end

local function q_linear_mat_mul(_, a, a_scale, a_zero, b, b_scale, b_zero, scale, zero)
  return quantize(
    {},
    product(dequantize({ axis = 0 }, a, a_scale, a_zero), dequantize({}, b, b_scale, b_zero)),
    scale,
    zero
  )
end

local function q_linear_conv(attrs, a, a_scale, a_zero, w, w_scale, w_zero, scale, zero, bias)
  local sums = conv_integer(attrs, a, w, a_zero, w_zero)
  sums = map(function(sum, shift)
    return (sum + shift) * a_scale.data[1]
  end, sums, spread({}, sums, bias))
  return quantize({}, dequantize({}, sums, w_scale), scale, zero)
end

local function scales(data, shape)
  return input.values(data, { dtype = "float32", shape = shape })
end

local function int8(shape)
  return x(shape, { dtype = "int8" })
end

local ONE, HALF, TWO_SCALES, BYTES = scales({ 1 }, {}), scales({ 0.5 }, {}), scales { 0.25, 2 }, { "int8", "uint8" }
local BLOCKS, BLOCKED = scales({ 0.5, 0.25, 2, 0.125 }, { 2, 2 }), { axis = -1, block_size = 2 }
local PADDED = { pads = { 1, 0 } }

local function row(op, types, reference, cases)
  return { op = op, dtypes = types, exact = true, differentiable = false, reference = reference, cases = cases }
end

return {
  row("QuantizeLinear", { "int32", table.unpack(dtypes.FLOATS) }, quantize, {
    { x { 2, 3 }, scales { 2 ^ -7 } },
    { x { 3, 2 }, TWO_SCALES, int8 { 2 } },
    { x { 2, 3 }, BLOCKS, x({ 2, 2 }, { dtype = "uint16" }), attrs = BLOCKED },
    { input.values { 0.5, 1.5, -2.5, 1e9, -math.huge }, ONE, attrs = { output_dtype = 5 }, dtypes = { "float32" } },
    { x { 0 }, ONE },
  }),
  row("DequantizeLinear", { "int8", "uint8", "int16", "uint16", "int32" }, dequantize, {
    { x { 2, 3 }, TWO_SCALES, x { 2 }, attrs = { axis = 0, output_dtype = 10 } },
    { x { 2, 3 }, BLOCKS, attrs = BLOCKED },
    { x { 0 }, ONE },
  }),
  {
    op = "DynamicQuantizeLinear",
    dtypes = { "float32" },
    outputs = 3,
    exact = true,
    differentiable = false,
    reference = dynamic_quantize,
    cases = {
      { input.values { -10.5, 117, 3.3 } },
      { input.values { 255, 7.5 } },
      { input.values { 0 } },
      { x { 0 } },
    },
  },
  row("MatMulInteger", BYTES, mat_mul_integer, {
    { x { 2, 3 }, int8 { 3, 2 }, x { 2 }, int8 { 2 } },
    { x { 2, 0 }, x { 0, 2 } },
  }),
  row("ConvInteger", BYTES, conv_integer, {
    { x { 2, 1, 3 }, int8 { 2, 1, 2 }, x {}, int8 { 2 }, attrs = PADDED },
    { x { 0, 1, 3 }, x { 1, 1, 2 } },
  }),
  row("QLinearMatMul", BYTES, q_linear_mat_mul, {
    { x { 2, 3 }, TWO_SCALES, x { 2 }, int8 { 3, 2 }, TWO_SCALES, int8 { 2 }, HALF, x {} },
    { x { 0, 3 }, ONE, x {}, x { 3, 2 }, ONE, x {}, ONE, x {} },
  }),
  row("QLinearConv", BYTES, q_linear_conv, {
    {
      x { 1, 1, 3 },
      HALF,
      x {},
      int8 { 2, 1, 2 },
      TWO_SCALES,
      int8 { 2 },
      ONE,
      x {},
      x({ 2 }, { dtype = "int32" }),
      attrs = PADDED,
    },
    { x { 0, 1, 3 }, ONE, x {}, x { 1, 1, 2 }, ONE, x {}, ONE, x {} },
  }),
}
