/* Between floats and 8- or 16-bit integers: real = (integer - zero point) * scale. */
#include "ops/layer.h"

#define QUANTIZED (TY_ONLY(TY_INT8) | TY_ONLY(TY_UINT8) | TY_ONLY(TY_INT16) | TY_ONLY(TY_UINT16))

enum { X, SCALE, ZERO_POINT };
enum { AXIS, BLOCK_SIZE, OUTPUT_DTYPE, PRECISION };

/* The scale and the zero point are for the whole tensor, for each slice along an axis, or for each block. */
static ty_status check_parameters(const ty_call *call) {
  const ty_tensor *x = call->inputs[X], *scale = call->inputs[SCALE], *zero = ty_input(call, ZERO_POINT);
  int64_t block = call->attrs[BLOCK_SIZE].i;
  int axis = 0;
  TY_TRY(ty_expect_int_attr(call, BLOCK_SIZE, 0, INT64_MAX));
  if (scale->numel == 1 && (!zero || zero->numel == 1)) return TY_OK;
  TY_TRY(ty_expect_shape(call, ZERO_POINT, scale->shape, scale->rank));
  TY_TRY(ty_check_axis(call->ctx, call->attrs[AXIS].i, x->rank, &axis));
  if (block == 0) return ty_expect_shape(call, SCALE, &x->shape[axis], 1);
  ty_spec blocks;
  ty_spec_of(x, &blocks);
  blocks.shape[axis] = ty_ceil_div(x->shape[axis], block);
  return ty_expect_shape(call, SCALE, blocks.shape, blocks.rank);
}

/* The scale or the zero point, in this dtype and a shape that broadcasts to x's. */
static ty_tensor *parameter(ty_builder *b, const ty_call *call, int input, ty_dtype dtype) {
  const ty_tensor *x = call->inputs[X];
  ty_tensor *t = ty_emit_cast(b, call->inputs[input], dtype);
  if (call->inputs[input]->numel == 1) return ty_emit_reshape(b, t, NULL, 0);
  int axis = ty_axis_attr(call, AXIS);
  int64_t block = call->attrs[BLOCK_SIZE].i;
  if (block == 0) return ty_emit_along(b, t, axis, x->rank);
  ty_tensor *blocks =
      TY_EMIT(b, div, ty_emit_count(b, call->device, x->shape[axis]), ty_emit_index(b, call->device, block));
  return TY_EMIT_WITH(b, gather, TY_ATTRS(TY_INT(axis)), t, blocks);
}

/* For an attribute in which 0 stands for no dtype. */
static ty_status check_dtype(const ty_call *call, int index, ty_dtypes allowed) {
  return call->attrs[index].i ? ty_expect_dtype_attr(call, index, allowed) : TY_OK;
}

static ty_dtype dtype_or(const ty_call *call, int index, ty_dtype preset) {
  return call->attrs[index].i ? (ty_dtype)call->attrs[index].i : preset;
}

static ty_dtype quantized_dtype(const ty_call *call) {
  const ty_tensor *zero = ty_input(call, ZERO_POINT);
  return zero ? zero->dtype : dtype_or(call, OUTPUT_DTYPE, TY_UINT8);
}

static ty_status quantize_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *zero = ty_input(call, ZERO_POINT);
  TY_TRY(check_dtype(call, OUTPUT_DTYPE, zero ? TY_ONLY(zero->dtype) : QUANTIZED));
  TY_TRY(check_dtype(call, PRECISION, TY_FLOATS));
  ty_spec_of(call->inputs[X], outputs);
  outputs->dtype = quantized_dtype(call);
  return check_parameters(call);
}

static void quantize_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_dtype own = call->inputs[SCALE]->dtype,
           precision = dtype_or(call, PRECISION, ty_is_float(own) ? own : TY_FLOAT64);
  ty_tensor *y =
      TY_EMIT(b, div, ty_emit_cast(b, call->inputs[X], precision), parameter(b, call, SCALE, precision));
  y = TY_EMIT(b, round, ty_emit_widened(b, y));
  if (ty_input(call, ZERO_POINT))
    y = TY_EMIT(b, add, y, parameter(b, call, ZERO_POINT, ty_dtype_wide(precision)));
  outputs[0] = ty_emit_saturated(b, y, quantized_dtype(call));
}

static ty_status dequantize_shape(const ty_call *call, ty_spec *outputs) {
  TY_TRY(check_dtype(call, OUTPUT_DTYPE, TY_FLOATS));
  ty_spec_of(call->inputs[X], outputs);
  outputs->dtype = dtype_or(call, OUTPUT_DTYPE, call->inputs[SCALE]->dtype);
  return check_parameters(call);
}

static void dequantize_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_dtype dtype = dtype_or(call, OUTPUT_DTYPE, call->inputs[SCALE]->dtype), wide = ty_dtype_wide(dtype);
  ty_tensor *y = ty_emit_cast(b, call->inputs[X], wide);
  if (ty_input(call, ZERO_POINT)) y = TY_EMIT(b, sub, y, parameter(b, call, ZERO_POINT, wide));
  outputs[0] = ty_emit_cast(b, TY_EMIT(b, mul, y, parameter(b, call, SCALE, wide)), dtype);
}

/* DequantizeLinear has the first three. `saturate` concerns only 8-bit floats. */
static const ty_attr_rule linear_attrs[] = {{"axis", TY_ATTR_INT, TY_INT(1)},
                                            {"block_size", TY_ATTR_INT, TY_INT(0)},
                                            {"output_dtype", TY_ATTR_INT, TY_INT(0)},
                                            {"precision", TY_ATTR_INT, TY_INT(0)},
                                            {"saturate", TY_ATTR_INT, TY_INT(1)}};

TY_ONNX_OP(quantize_linear, "QuantizeLinear", 10,
           .doc = "round(x / scale) + zero point, held within the range of an 8- or 16-bit integer dtype.",
           .inputs = {{"x", TY_FLOATS | TY_ONLY(TY_INT32)},
                      {"y_scale", TY_FLOATS | TY_ONLY(TY_INT32)},
                      {"y_zero_point", QUANTIZED, TY_IN_OPTIONAL}},
           .n_outputs = 1, TY_ATTR_RULES(linear_attrs), .shape = quantize_shape,
           .composite = quantize_composite);

TY_ONNX_OP(dequantize_linear, "DequantizeLinear", 10, .doc = "(x - zero point) * scale.",
           .inputs = {{"x", QUANTIZED | TY_ONLY(TY_INT32), TY_IN_T},
                      {"x_scale", TY_FLOATS},
                      {"x_zero_point", QUANTIZED | TY_ONLY(TY_INT32), TY_IN_T | TY_IN_OPTIONAL}},
           .n_outputs = 1, .attrs = linear_attrs, .n_attrs = OUTPUT_DTYPE + 1, .shape = dequantize_shape,
           .composite = dequantize_composite);

static ty_status dynamic_shape(const ty_call *call, ty_spec *outputs) {
  ty_spec_of(call->inputs[X], outputs);
  outputs[0].dtype = TY_UINT8;
  outputs[SCALE] = (ty_spec){TY_FLOAT32};
  outputs[ZERO_POINT] = (ty_spec){TY_UINT8};
  return TY_OK;
}

static void dynamic_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[X], *zero = ty_emit_number(b, x, 0);
  ty_tensor *low = TY_EMIT(b, min, ty_emit_reduce(b, &ty_op_reduce_min, x, NULL, 0, false), zero);
  ty_tensor *high = TY_EMIT(b, max, ty_emit_reduce(b, &ty_op_reduce_max, x, NULL, 0, false), zero);
  ty_tensor *step = TY_EMIT(b, div, TY_EMIT(b, sub, high, low), ty_emit_number(b, x, UINT8_MAX));
  outputs[SCALE] = step = TY_EMIT(b, where, TY_EMIT(b, equal, step, zero), ty_emit_number(b, x, 1), step);
  outputs[ZERO_POINT] = TY_EMIT(b, quantize_linear, TY_EMIT(b, neg, low), step);
  outputs[0] = TY_EMIT(b, quantize_linear, x, step, outputs[ZERO_POINT]);
}

TY_ONNX_OP(
    dynamic_quantize_linear, "DynamicQuantizeLinear", 11,
    .doc = "QuantizeLinear to uint8, with a scale and a zero point that cover x and 0. It returns those too.",
    .inputs = {{"x", TY_ONLY(TY_FLOAT32)}}, .n_outputs = 3, .shape = dynamic_shape,
    .composite = dynamic_composite);
