/* Normalisations without weights. */
#include <math.h>

#include "ops/layer.h"
#include "ops/pooling.h"

/* ---- LRN ---- */

enum { LRN_SIZE, LRN_ALPHA, LRN_BETA, LRN_BIAS };

static ty_status lrn_shape(const ty_call *call, ty_spec *outputs) {
  ty_spec_of(call->inputs[0], outputs);
  TY_TRY(ty_expect_rank(call, 0, 2, TY_MAX_RANK, "[batch, channels, ...]"));
  for (int i = LRN_ALPHA; i <= LRN_BIAS; i++) TY_TRY(ty_expect_float_attr(call, i, -INFINITY));
  return ty_expect_int_attr(call, LRN_SIZE, 1, INT32_MAX);
}

static void lrn_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *input = outputs[0] = call->inputs[0];
  if (input->numel == 0) return;
  int64_t size = call->attrs[LRN_SIZE].i, batch = input->shape[0], channels = input->shape[1];
  const int64_t pads[] = {ty_min((size - 1) / 2, channels - 1), 0, ty_min(size / 2, channels - 1), 0};
  const int64_t kernel[] = {pads[0] + 1 + pads[2], 1};
  const ty_attr pool[] = {[TY_WINDOW_KERNEL] = TY_INTS(kernel, 2),
                          [TY_WINDOW_PADS] = TY_INTS(pads, 4),
                          [TY_POOL_COUNT_PADDING] = TY_INT(1)};
  ty_tensor *x = ty_emit_widened(b, input);
  x = ty_emit_reshape(b, x, TY_DIMS(batch, 1, channels, input->numel / batch / channels));
  ty_tensor *mean = ty_emit(b, &ty_op_average_pool, pool, TY_COUNT(pool), TY_TENSORS(TY_EMIT(b, mul, x, x)));
  ty_tensor *energy = ty_emit_scale(b, mean, call->attrs[LRN_ALPHA].f * (double)kernel[0] / (double)size);
  ty_tensor *divisor = TY_EMIT(b, pow, ty_emit_plus(b, energy, call->attrs[LRN_BIAS].f),
                               ty_emit_number(b, x, call->attrs[LRN_BETA].f));
  outputs[0] = ty_emit_restored(b, TY_EMIT(b, div, x, divisor), input);
}

static const ty_attr_rule lrn_attrs[] = {{"size", TY_ATTR_INT, .required = true},
                                         {"alpha", TY_ATTR_FLOAT, TY_FLOAT(1e-4)},
                                         {"beta", TY_ATTR_FLOAT, TY_FLOAT(0.75)},
                                         {"bias", TY_ATTR_FLOAT, TY_FLOAT(1)}};

TY_ONNX_OP(lrn, "LRN", 1,
           .doc = "X / (bias + alpha / size * the sum of X^2 over `size` neighbouring channels)^beta.",
           .flags = TY_OP_AUTOCAST_WIDEN, .inputs = {{"X", TY_FLOATS}}, .n_outputs = 1,
           TY_ATTR_RULES(lrn_attrs), .shape = lrn_shape, .composite = lrn_composite);

/* ---- LpNormalization ---- */

enum { LP_AXIS, LP_P };

static ty_status lp_shape(const ty_call *call, ty_spec *outputs) {
  ty_spec_of(call->inputs[0], outputs);
  TY_TRY(ty_check_axis(call->ctx, call->attrs[LP_AXIS].i, outputs->rank, NULL));
  return ty_expect_int_attr(call, LP_P, 1, 2);
}

static void lp_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = ty_emit_widened(b, call->inputs[0]);
  int64_t p = call->attrs[LP_P].i;
  ty_tensor *sum =
      ty_emit_reduce_axis(b, &ty_op_reduce_sum, ty_emit_powers(b, x, p), call->attrs[LP_AXIS].i, true);
  ty_tensor *is_zero = TY_EMIT(b, equal, sum, ty_emit_number(b, sum, 0));
  ty_tensor *norm = TY_EMIT(b, where, is_zero, ty_emit_number(b, sum, INFINITY), ty_emit_root(b, sum, p));
  outputs[0] = ty_emit_restored(b, TY_EMIT(b, div, x, norm), call->inputs[0]);
}

static const ty_attr_rule lp_attrs[] = {{"axis", TY_ATTR_INT, TY_INT(-1)}, {"p", TY_ATTR_INT, TY_INT(2)}};

TY_ONNX_OP(lp_normalization, "LpNormalization", 1,
           .doc = "Divides by the L1 or L2 norm along an axis. Where that is 0, so is the result.",
           .flags = TY_OP_AUTOCAST_WIDEN, .inputs = {{"input", TY_FLOATS}}, .n_outputs = 1,
           TY_ATTR_RULES(lp_attrs), .shape = lp_shape, .composite = lp_composite);

/* ---- MeanVarianceNormalization ---- */

enum { STANDARD_AXES, STANDARD_EPSILON };

static ty_status standard_shape(const ty_call *call, ty_spec *outputs) {
  const ty_attr *axes = &call->attrs[STANDARD_AXES];
  uint32_t bits = 0;
  ty_spec_of(call->inputs[0], outputs);
  TY_TRY(ty_expect_float_attr(call, STANDARD_EPSILON, 0));
  return ty_check_axis_list(call->ctx, axes->ints, axes->count, outputs->rank, &bits);
}

static void standard_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  const ty_attr *axes = &call->attrs[STANDARD_AXES];
  ty_tensor *x = ty_emit_widened(b, call->inputs[0]);
  x = TY_EMIT(b, sub, x, ty_emit_reduce(b, &ty_op_reduce_mean, x, axes->ints, axes->count, true));
  ty_tensor *variance =
      ty_emit_reduce(b, &ty_op_reduce_mean, TY_EMIT(b, mul, x, x), axes->ints, axes->count, true);
  ty_tensor *deviation = ty_emit_plus(b, ty_emit_root(b, variance, 2), call->attrs[STANDARD_EPSILON].f);
  outputs[0] = ty_emit_restored(b, TY_EMIT(b, div, x, deviation), call->inputs[0]);
}

static const int64_t all_but_channels[] = {0, 2, 3};
static const ty_attr_rule standard_attrs[] = {{"axes", TY_ATTR_INTS, TY_INTS(all_but_channels, 3)},
                                              {"epsilon", TY_ATTR_FLOAT, TY_FLOAT(1e-9)}};

TY_ONNX_OP(mean_variance_normalization, "MeanVarianceNormalization", 9,
           .doc = "(X - mean) / (deviation + epsilon), over some axes.", .flags = TY_OP_AUTOCAST_WIDEN,
           .inputs = {{"X", TY_FLOATS}}, .n_outputs = 1, TY_ATTR_RULES(standard_attrs),
           .shape = standard_shape, .composite = standard_composite);
