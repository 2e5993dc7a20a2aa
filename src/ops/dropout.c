/* Dropout. It keeps the elements for which a float32 RandomUniform would draw `ratio` or more. */
#include "ops/dropout.h"

#include "ops/builder.h"
#include "ops/params.h"

static ty_status check_ratio(ty_context *ctx, double ratio) {
  if (ratio >= 0 && ratio <= 1) return TY_OK;
  return ty_fail(ctx, TY_E_VALUE, "the ratio must be from 0 to 1, got %g", ratio);
}

static ty_status dropout_shape(const ty_call *call, ty_spec *outputs) {
  for (int i = 1; i < call->n_inputs; i++)
    if (call->inputs[i] && call->inputs[i]->numel != 1)
      return ty_fail(call->ctx, TY_E_SHAPE, "\"%s\" must be one element, got shape %s",
                     call->op->inputs[i].name, TY_SHAPE(call->inputs[i]));
  TY_TRY(check_ratio(call->ctx, ty_dropout_ratio(call)));
  ty_spec_of(call->inputs[0], outputs);
  outputs[1] = outputs[0];
  outputs[1].dtype = TY_BOOL;
  return TY_OK;
}

static ty_tensor *scale_kept(ty_builder *b, const ty_call *call, ty_tensor *x, ty_tensor *mask) {
  ty_tensor *wide = ty_emit_cast(b, x, ty_dtype_wide(x->dtype));
  ty_tensor *scaled =
      ty_emit_cast(b, ty_emit_scale(b, wide, ty_dropout_scale(ty_dropout_ratio(call))), x->dtype);
  return TY_EMIT(b, where, mask, scaled, ty_emit_number(b, x, 0));
}

static void dropout_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0], *draws = NULL;
  const ty_attr *seed = &call->attrs[0];
  const ty_attr attrs[] = {[TY_RANDOM_SHAPE] = TY_INTS(x->shape, x->rank),
                           [TY_RANDOM_SEED] = {.f = (double)seed->i, .given = seed->given}};
  ty_call draw = {
      b->ctx,         &ty_op_random_uniform, .attrs = attrs, .n_attrs = TY_COUNT(attrs), .outputs = &draws,
      .n_outputs = 1, .device = call->device};
  ty_emit_call(b, &draw);
  outputs[1] = TY_EMIT(b, greater_or_equal, draws, ty_emit_number(b, draws, ty_dropout_ratio(call)));
  outputs[0] = scale_kept(b, call, x, outputs[1]);
}

static void dropout_gradient(ty_builder *b, const ty_backward *back) {
  back->input_grads[0] = scale_kept(b, &back->forward, back->output_grads[0], back->forward.outputs[1]);
}

static const ty_attr_rule dropout_attrs[] = {{"seed", TY_ATTR_INT}};

TY_ONNX_OP(dropout, "Dropout", 12,
           .doc = "In training mode, zeroes each element with probability `ratio` and divides the others by "
                  "1 - ratio. It also returns which it kept.",
           .flags = TY_OP_RANDOM,
           .inputs = {{"data", TY_FLOATS, 0, TY_READS_INPUT(1) | TY_READS_INPUT(2) | TY_READS_OUTPUT(1)},
                      {"ratio", TY_FLOATS, TY_IN_HOST | TY_IN_OPTIONAL},
                      {"training_mode", TY_ONLY(TY_BOOL), TY_IN_HOST | TY_IN_OPTIONAL}},
           .n_outputs = 2, TY_ATTR_RULES(dropout_attrs), .shape = dropout_shape,
           .composite = dropout_composite, .gradient = dropout_gradient);

/* ---- Before opset 12 the ratio is an attribute, and only `is_test` = 0, until opset 6, trains ---- */

enum { OLD_RATIO, OLD_IS_TEST };

static ty_dtype old_mask_dtype(const ty_call *call) {
  return call->op == &ty_op_dropout_10 ? TY_BOOL : call->inputs[0]->dtype;
}

static ty_status old_shape(const ty_call *call, ty_spec *outputs) {
  ty_spec_of(call->inputs[0], outputs);
  outputs[1] = outputs[0];
  outputs[1].dtype = old_mask_dtype(call);
  return check_ratio(call->ctx, call->attrs[OLD_RATIO].f);
}

static void old_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  bool training = call->op == &ty_op_dropout_6 && !call->attrs[OLD_IS_TEST].i;
  ty_tensor *ratio = ty_emit_scalar(b, b->ctx->cpu, TY_FLOAT64, ty_scalar_float(call->attrs[OLD_RATIO].f));
  ty_tensor *mode = ty_emit_scalar(b, b->ctx->cpu, TY_BOOL, ty_scalar_int(training));
  ty_emit_call(b, &(ty_call){b->ctx, &ty_op_dropout, TY_TENSORS(call->inputs[0], ratio, mode),
                             .outputs = outputs, .n_outputs = 2});
  if (ty_wanted(call, 1)) outputs[1] = ty_emit_cast(b, outputs[1], old_mask_dtype(call));
}

static const ty_attr_rule old_attrs[] = {{"ratio", TY_ATTR_FLOAT, TY_FLOAT(0.5)},
                                         {"is_test", TY_ATTR_INT, TY_INT(0)}};

#define OLD_DROPOUT(first, last, count, text) \
  TY_ONNX_OP(dropout_##first, "Dropout", first, .until = (last), .doc = (text), \
             .inputs = {{"data", TY_FLOATS}}, .n_outputs = 2, .attrs = old_attrs, .n_attrs = (count), \
             .shape = old_shape, .composite = old_composite)

OLD_DROPOUT(10, 11, 1, "Dropout outside training: its input, and a mask that is all true.");
OLD_DROPOUT(7, 9, 1, "Dropout outside training: its input, and a mask of ones.");
OLD_DROPOUT(6, 6, 2, "Dropout that trains unless `is_test` is set. The mask has the input's dtype.");
