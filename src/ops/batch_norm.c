/* Normalisation of each channel of [batch, channels, ...] by the statistics of the batch itself. */
#include <math.h>

#include "ops/fused.h"
#include "ops/rules.h"

static ty_status statistic_spec(const ty_call *call, const ty_tensor *x, ty_spec *spec) {
  double epsilon = call->attrs[0].f;
  if (!(isfinite(epsilon) && epsilon >= 0))
    return ty_fail(call->ctx, TY_E_VALUE, "epsilon must be finite and at least 0, got %g", epsilon);
  if (x->rank < 2)
    return ty_fail(call->ctx, TY_E_SHAPE, "expected x of shape [batch, channels, ...], got %s", TY_SHAPE(x));
  *spec = (ty_spec){ty_dtype_wide(x->dtype), 1, {x->shape[1]}};
  return TY_OK;
}

static ty_status batch_norm_shape(const ty_call *call, ty_spec *outputs) {
  ty_spec_of(call->inputs[0], outputs);
  TY_TRY(statistic_spec(call, call->inputs[0], &outputs[1]));
  outputs[2] = outputs[1];
  for (int i = 1; i < call->n_inputs; i++) TY_TRY(ty_expect_shape(call, i, outputs[1].shape, 1));
  return TY_OK;
}

static ty_status batch_norm_grad_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[1];
  ty_spec statistic;
  TY_TRY(statistic_spec(call, x, &statistic));
  ty_spec_of(x, outputs);
  outputs[1] = outputs[2] = (ty_spec){x->dtype, 1, {x->shape[1]}};
  TY_TRY(ty_expect_shape(call, 0, x->shape, x->rank));
  TY_TRY(ty_expect_shape(call, 2, statistic.shape, 1));
  TY_TRY(ty_expect_spec(call, 3, &statistic));
  return ty_expect_spec(call, 4, &statistic);
}

/* Widened, as [batch, channels, the rest]. */
static ty_tensor *runs(ty_builder *b, ty_tensor *x) {
  const int64_t shape[] = {x->shape[0], x->shape[1], ty_dim_product(x->shape + 2, x->rank - 2)};
  return ty_emit_reshape(b, ty_emit_widened(b, x), shape, 3);
}

static ty_tensor *reduce_channels(ty_builder *b, const ty_op *op, ty_tensor *x) {
  return ty_emit_reduce(b, op, x, (int64_t[]){0, 2}, 2, false);
}

/* A value for each channel, ready to broadcast over runs. */
static ty_tensor *column(ty_builder *b, ty_tensor *values) {
  return ty_emit_unsqueeze(b, ty_emit_widened(b, values), 1);
}

static ty_tensor *deviation(ty_builder *b, const ty_call *call, ty_tensor *variance) {
  return column(b,
                TY_EMIT(b, sqrt, TY_EMIT(b, add, variance, ty_emit_number(b, variance, call->attrs[0].f))));
}

static void batch_norm_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0], *weight = ty_input(call, 1), *bias = ty_input(call, 2), *y = runs(b, x);
  outputs[1] = reduce_channels(b, &ty_op_reduce_mean, y);
  y = TY_EMIT(b, sub, y, column(b, outputs[1]));
  outputs[2] = reduce_channels(b, &ty_op_reduce_mean, TY_EMIT(b, mul, y, y));
  y = TY_EMIT(b, div, y, deviation(b, call, outputs[2]));
  if (weight) y = TY_EMIT(b, mul, y, column(b, weight));
  if (bias) y = TY_EMIT(b, add, y, column(b, bias));
  outputs[0] = ty_emit_reshape(b, ty_emit_cast(b, y, x->dtype), x->shape, x->rank);
}

/* With z the normalised x, dx = weight (grad - mean(grad) - z mean(grad z)) / deviation. */
static void batch_norm_grad_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[1], *weight = call->inputs[2], *grad = runs(b, call->inputs[0]);
  ty_tensor *spread = deviation(b, call, call->inputs[4]), *centred = runs(b, x);
  centred = TY_EMIT(b, sub, centred, column(b, call->inputs[3]));
  ty_tensor *z = TY_EMIT(b, div, centred, spread);
  ty_tensor *dw = reduce_channels(b, &ty_op_reduce_sum, TY_EMIT(b, mul, grad, z));
  ty_tensor *db = reduce_channels(b, &ty_op_reduce_sum, grad);
  outputs[1] = ty_emit_cast(b, dw, x->dtype);
  outputs[2] = ty_emit_cast(b, db, x->dtype);
  if (!ty_wanted(call, 0)) return;
  ty_tensor *along = TY_EMIT(b, mul, z, column(b, dw));
  ty_tensor *shared = TY_EMIT(b, add, along, column(b, db));
  shared = ty_emit_scale(b, shared, (double)x->shape[1] / (double)x->numel);
  ty_tensor *dx = TY_EMIT(b, div, TY_EMIT(b, sub, grad, shared), spread);
  if (weight) dx = TY_EMIT(b, mul, dx, column(b, weight));
  outputs[0] = ty_emit_reshape(b, ty_emit_cast(b, dx, x->dtype), x->shape, x->rank);
}

static void batch_norm_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  ty_tensor *grad = ty_result_grad(b, back);
  ty_emit_input_grads(
      b, back, 3, &ty_op_batch_norm_grad,
      TY_TENSORS(grad, call->inputs[0], ty_input(call, 1), call->outputs[1], call->outputs[2]));
}

static const ty_attr_rule batch_norm_attrs[] = {{"epsilon", TY_ATTR_FLOAT, TY_FLOAT(1e-5)}};

#define READS (TY_READS_INPUT(0) | TY_READS_INPUT(1) | TY_READS_OUTPUT(1) | TY_READS_OUTPUT(2))

TY_OWN_OP(batch_norm, "BatchNorm",
          .doc = "(x - mean) / sqrt(variance + epsilon) * weight + bias, for each channel of [batch, "
                 "channels, ...]. It also returns the mean and the biased variance.",
          .flags = TY_OP_AUTOCAST_WIDEN,
          .inputs = {{"x", TY_FLOATS, TY_IN_T, READS},
                     {"weight", TY_FLOATS, TY_IN_T | TY_IN_OPTIONAL, READS},
                     {"bias", TY_FLOATS, TY_IN_T | TY_IN_OPTIONAL, READS}},
          .n_outputs = 3, TY_ATTR_RULES(batch_norm_attrs), .shape = batch_norm_shape,
          .composite = batch_norm_composite, .gradient = batch_norm_gradient);

TY_OWN_OP(batch_norm_grad, "BatchNormGrad", .doc = "The gradients of BatchNorm's x, weight and bias.",
          .inputs = {{"grad", TY_FLOATS, TY_IN_T},
                     {"x", TY_FLOATS, TY_IN_T},
                     {"weight", TY_FLOATS, TY_IN_T | TY_IN_OPTIONAL},
                     {"mean", TY_FLOATS},
                     {"variance", TY_FLOATS}},
          .n_outputs = 3, TY_ATTR_RULES(batch_norm_attrs), .shape = batch_norm_grad_shape,
          .composite = batch_norm_grad_composite);
