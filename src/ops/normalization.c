/* ONNX's normalisations with learned weights, in terms of the fused ops of norm.c and channel_norm.c. */
#include <inttypes.h>
#include <math.h>

#include "ops/layer.h"

enum { EPSILON }; /* the first attribute of every op here */

#define EPSILON_RULE \
  { "epsilon", TY_ATTR_FLOAT, TY_FLOAT(1e-5) }
#define STASH_TYPE_RULE \
  { "stash_type", TY_ATTR_INT, TY_INT(TY_FLOAT32) }

/* ---- Over the trailing axes ---- */

enum { AXIS = EPSILON + 1, STASH_TYPE };

static ty_spec statistic_spec(const ty_call *call) {
  ty_spec spec;
  ty_spec_of(call->inputs[0], &spec);
  spec.dtype = (ty_dtype)call->attrs[STASH_TYPE].i;
  for (int i = ty_axis_attr(call, AXIS); i < spec.rank; i++) spec.shape[i] = 1;
  return spec;
}

static ty_status trailing_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  TY_TRY(ty_check_axis(call->ctx, call->attrs[AXIS].i, x->rank, NULL));
  TY_TRY(ty_expect_float_attr(call, EPSILON, 0));
  TY_TRY(ty_expect_dtype_attr(call, STASH_TYPE, TY_FLOATS));
  ty_spec_of(x, outputs);
  outputs->dtype = call->inputs[1]->dtype;
  for (int i = 1; i < call->n_inputs; i++) {
    const ty_tensor *t = call->inputs[i];
    if (t && !ty_shape_stretches(t->shape, t->rank, x->shape, x->rank))
      return ty_fail(call->ctx, TY_E_SHAPE, "%s of shape %s does not broadcast to X of shape %s",
                     call->op->inputs[i].name, TY_SHAPE(t), TY_SHAPE(x));
  }
  for (int i = 1; i < call->op->n_outputs; i++) outputs[i] = statistic_spec(call);
  return TY_OK;
}

/* Whether the fused op can apply a weight or a bias: it has x's dtype and the shape of the trailing axes. */
static bool fuses(const ty_tensor *t, const ty_tensor *x, int axis) {
  return !t || (t->dtype == x->dtype && ty_shape_equal(t->shape, t->rank, x->shape + axis, x->rank - axis));
}

static ty_tensor *flat_from(ty_builder *b, ty_tensor *t, int axis) {
  if (!t || axis == t->rank - 1) return t;
  ty_spec flat;
  ty_spec_of(t, &flat);
  flat.shape[axis] = ty_dim_product(t->shape + axis, t->rank - axis);
  return ty_emit_reshape(b, t, flat.shape, axis + 1);
}

static void trailing_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0], *scale = call->inputs[1], *bias = ty_input(call, 2), *parts[3] = {0};
  int axis = ty_axis_attr(call, AXIS);
  bool fused = fuses(scale, x, axis) && fuses(bias, x, axis);
  ty_tensor *inputs[] = {flat_from(b, fused ? x : ty_emit_widened(b, x), axis),
                         fused ? flat_from(b, scale, 0) : NULL, fused ? flat_from(b, bias, 0) : NULL};
  const ty_op *op = call->op == &ty_op_layer_normalization ? &ty_op_layer_norm : &ty_op_rms_norm;
  ty_emit_call(b, &(ty_call){b->ctx, op, inputs, call->n_inputs, call->attrs, 1, parts,
                             (int)ty_max(call->n_outputs, 1)});
  ty_tensor *y = axis == x->rank - 1 ? parts[0] : ty_emit_reshape(b, parts[0], x->shape, x->rank);
  if (!fused) y = TY_EMIT(b, mul, ty_emit_cast(b, y, ty_dtype_wide(scale->dtype)), ty_emit_widened(b, scale));
  if (!fused && bias) y = TY_EMIT(b, add, y, ty_emit_widened(b, bias));
  outputs[0] = ty_emit_cast(b, y, scale->dtype);
  ty_spec statistic = statistic_spec(call);
  for (int i = 1; i < call->n_outputs; i++)
    outputs[i] = ty_emit_reshape(b, ty_emit_cast(b, parts[i], statistic.dtype), statistic.shape, x->rank);
}

static const ty_attr_rule trailing_attrs[] = {
    EPSILON_RULE, {"axis", TY_ATTR_INT, TY_INT(-1)}, STASH_TYPE_RULE};

TY_ONNX_OP(layer_normalization, "LayerNormalization", 17,
           .doc = "(X - mean) / sqrt(variance + epsilon) * Scale + B, over an axis and all those after it. "
                  "It also returns the mean and the inverse of the deviation.",
           .flags = TY_OP_AUTOCAST_WIDEN,
           .inputs = {TY_FLOAT_INPUT("X"), TY_FLOAT_INPUT("Scale"), TY_OPTIONAL_FLOAT_INPUT("B")},
           .n_outputs = 3, TY_ATTR_RULES(trailing_attrs), .shape = trailing_shape,
           .composite = trailing_composite);

TY_ONNX_OP(rms_normalization, "RMSNormalization", 23,
           .doc = "X / sqrt(mean(X^2) + epsilon) * scale, over an axis and all those after it.",
           .flags = TY_OP_AUTOCAST_WIDEN, .inputs = {{"X", TY_FLOATS}, {"scale", TY_FLOATS}}, .n_outputs = 1,
           TY_ATTR_RULES(trailing_attrs), .shape = trailing_shape, .composite = trailing_composite);

/* ---- Over groups of channels ---- */

enum { GROUPS = EPSILON + 1 };

static int64_t groups_of(const ty_call *call) {
  return call->op == &ty_op_instance_normalization ? ty_max(call->inputs[0]->shape[1], 1)
                                                   : call->attrs[GROUPS].i;
}

static ty_status grouped_shape(const ty_call *call, ty_spec *outputs) {
  TY_TRY(ty_expect_rank(call, 0, 2, TY_MAX_RANK, "[batch, channels, ...]"));
  TY_TRY(ty_expect_float_attr(call, EPSILON, 0));
  ty_spec_of(call->inputs[0], outputs);
  int64_t groups = groups_of(call), channels = outputs->shape[1];
  if (groups < 1 || channels % groups != 0)
    return ty_fail(call->ctx, TY_E_VALUE, "num_groups must divide the channels of %s, got %" PRId64,
                   TY_SHAPE(outputs), groups);
  const int64_t *length = call->op == &ty_op_group_normalization_18 ? &groups : &channels;
  TY_TRY(ty_expect_shape(call, 1, length, 1));
  return ty_expect_shape(call, 2, length, 1);
}

static ty_tensor *for_each_channel(ty_builder *b, ty_tensor *t, int64_t channels) {
  if (t->numel == channels) return t;
  t = ty_emit_expand(b, ty_emit_unsqueeze(b, t, 1), TY_DIMS(t->numel, channels / t->numel));
  return ty_emit_reshape(b, t, &channels, 1);
}

static void grouped_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0], *scale = for_each_channel(b, call->inputs[1], x->shape[1]);
  ty_tensor *bias = for_each_channel(b, call->inputs[2], x->shape[1]);
  outputs[0] =
      TY_EMIT_WITH(b, group_norm, TY_ATTRS(call->attrs[EPSILON], TY_INT(groups_of(call))), x, scale, bias);
}

static const ty_attr_rule instance_attrs[] = {EPSILON_RULE};
static const ty_attr_rule group_attrs[] = {
    EPSILON_RULE, {"num_groups", TY_ATTR_INT, .required = true}, STASH_TYPE_RULE};

#define GROUPED_OP(c_name, op_type, first, x, bias, ...) \
  TY_ONNX_OP(c_name, op_type, first, .flags = TY_OP_AUTOCAST_WIDEN, \
             .inputs = {TY_FLOAT_INPUT(x), TY_FLOAT_INPUT("scale"), TY_FLOAT_INPUT(bias)}, .n_outputs = 1, \
             .shape = grouped_shape, .composite = grouped_composite, __VA_ARGS__)

GROUPED_OP(instance_normalization, "InstanceNormalization", 6, "input", "B", TY_ATTR_RULES(instance_attrs),
           .doc = "Standardises each channel of each sample, then scales and shifts it.");

GROUPED_OP(group_normalization, "GroupNormalization", 21, "X", "bias", TY_ATTR_RULES(group_attrs),
           .doc = "Standardises each group of channels of each sample, then scales and shifts each channel.");

GROUPED_OP(group_normalization_18, "GroupNormalization", 18, "X", "bias", .until = 20, .attrs = group_attrs,
           .n_attrs = GROUPS + 1, .doc = "GroupNormalization with a scale and a bias for each group.");

/* ---- Over the batch ---- */

enum { MOMENTUM = EPSILON + 1, TRAINING_MODE, IS_TEST = TRAINING_MODE, SPATIAL };
enum { X, SCALE, BIAS, MEAN, VARIANCE };

static bool is_training(const ty_call *call) {
  if (call->op == &ty_op_batch_normalization) return call->attrs[TRAINING_MODE].i != 0;
  return call->n_outputs > 1 && !call->attrs[IS_TEST].i;
}

/* Without `spatial`, every element of a sample is a channel. */
static bool is_spatial(const ty_call *call) {
  return call->op == &ty_op_batch_normalization || call->attrs[SPATIAL].i;
}

static ty_status batch_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[X];
  TY_TRY(ty_expect_rank(call, X, 1, TY_MAX_RANK, "[batch, channels, ...]"));
  TY_TRY(ty_expect_float_attr(call, EPSILON, 0));
  TY_TRY(ty_expect_float_attr(call, MOMENTUM, -INFINITY));
  const int64_t one = 1, *channels = x->rank > 1 ? x->shape + 1 : &one;
  for (int i = SCALE; i <= VARIANCE; i++)
    TY_TRY(ty_expect_shape(call, i, channels, is_spatial(call) || x->rank == 1 ? 1 : x->rank - 1));
  ty_spec_of(x, outputs);
  for (int i = 1; i < call->op->n_outputs; i++) ty_spec_of(call->inputs[MEAN], &outputs[i]);
  return TY_OK;
}

static void batch_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *in[VARIANCE + 1], *x = call->inputs[X];
  int64_t channels = call->inputs[SCALE]->numel;
  bool as_rows = x->rank == 1 || !is_spatial(call);
  in[X] = ty_emit_widened(b, as_rows ? ty_emit_reshape(b, x, TY_DIMS(x->shape[0], channels)) : x);
  for (int i = SCALE; i <= VARIANCE; i++)
    in[i] = ty_emit_cast(b, flat_from(b, call->inputs[i], 0), ty_dtype_wide(x->dtype));
  ty_tensor *batch[] = {NULL, in[MEAN], in[VARIANCE]};
  if (is_training(call)) {
    ty_emit_call(b, &(ty_call){b->ctx, &ty_op_batch_norm, in, 3, call->attrs, 1, batch, 3});
    double momentum = call->attrs[MOMENTUM].f;
    for (int i = MEAN; i <= VARIANCE; i++)
      in[i] = TY_EMIT(b, add, ty_emit_scale(b, in[i], momentum),
                      ty_emit_scale(b, batch[1 + i - MEAN], 1 - momentum));
  } else {
    int rank = as_rows ? 2 : x->rank;
    ty_tensor *deviation = TY_EMIT(b, sqrt, ty_emit_plus(b, in[VARIANCE], call->attrs[EPSILON].f));
    ty_tensor *factor = TY_EMIT(b, div, in[SCALE], deviation);
    ty_tensor *shift = TY_EMIT(b, sub, in[BIAS], TY_EMIT(b, mul, in[MEAN], factor));
    ty_tensor *scaled = TY_EMIT(b, mul, in[X], ty_emit_along(b, factor, 1, rank));
    batch[0] = TY_EMIT(b, add, scaled, ty_emit_along(b, shift, 1, rank));
  }
  outputs[0] = ty_emit_restored(b, batch[0], x);
  for (int i = 1; i < call->n_outputs; i++)
    outputs[i] = ty_emit_restored(b, i <= 2 ? in[MEAN + i - 1] : batch[i - 2], call->inputs[MEAN]);
}

#define MOMENTUM_RULE \
  { "momentum", TY_ATTR_FLOAT, TY_FLOAT(0.9) }

static const ty_attr_rule batch_attrs[] = {
    EPSILON_RULE, MOMENTUM_RULE, {"training_mode", TY_ATTR_INT, TY_INT(0)}};
static const ty_attr_rule old_batch_attrs[] = {
    EPSILON_RULE, MOMENTUM_RULE, {"is_test", TY_ATTR_INT, TY_INT(0)}, {"spatial", TY_ATTR_INT, TY_INT(1)}};

#define BATCH_OP(c_name, first, ...) \
  TY_ONNX_OP(c_name, "BatchNormalization", first, .flags = TY_OP_AUTOCAST_WIDEN, \
             .inputs = {{"X", TY_FLOATS}, \
                        {"scale", TY_FLOATS}, \
                        {"B", TY_FLOATS}, \
                        TY_FLOAT_INPUT("input_mean"), \
                        TY_FLOAT_INPUT("input_var")}, \
             .shape = batch_shape, .composite = batch_composite, __VA_ARGS__)

BATCH_OP(batch_normalization, 14, .n_outputs = 3, TY_ATTR_RULES(batch_attrs),
         .doc = "Standardises each channel by the given mean and variance, or in training mode by the "
                "batch's, then scales and shifts it. It also returns the running mean and variance.");

BATCH_OP(batch_normalization_6, 6, .until = 13, .n_outputs = 5, TY_ATTR_RULES(old_batch_attrs),
         .doc = "BatchNormalization that trains when it is asked for more than one output. The last two are "
                "the batch's mean and variance.");
