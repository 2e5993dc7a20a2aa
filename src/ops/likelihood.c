/* ONNX's losses for classification, over [batch, classes, ...] and with a weight for each class. */
#include "ops/layer.h"

enum { SCORES, LABELS, WEIGHTS };

static ty_status loss_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *scores = call->inputs[SCORES];
  TY_TRY(ty_expect_rank(call, SCORES, 2, TY_MAX_RANK, "[batch, classes, ...]"));
  if (scores->shape[1] == 0)
    return ty_fail(call->ctx, TY_E_SHAPE, "expected at least 1 class, got the shape %s", TY_SHAPE(scores));
  outputs[0] = (ty_spec){scores->dtype, scores->rank - 1};
  for (int i = 0; i < outputs->rank; i++) outputs->shape[i] = scores->shape[i + (i > 0)];
  TY_TRY(ty_expect_shape(call, LABELS, outputs->shape, outputs->rank));
  if (call->attrs[TY_LOSS_REDUCTION].i != TY_LOSS_NONE) outputs->rank = 0;
  if (call->op->n_outputs > 1) ty_spec_of(scores, &outputs[1]);
  return ty_expect_shape(call, WEIGHTS, &scores->shape[1], 1);
}

static int64_t ignored_label(const ty_call *call) {
  const ty_attr *attr = &call->attrs[TY_LOSS_IGNORE_INDEX];
  return attr->given ? attr->i : INT64_MIN;
}

static ty_tensor *total(ty_builder *b, ty_tensor *x) {
  return ty_emit_reduce(b, &ty_op_reduce_sum, x, NULL, 0, false);
}

static ty_tensor *negative_likelihood(ty_builder *b, const ty_call *call, ty_tensor *logs) {
  int64_t ignored_value = ignored_label(call), reduction = call->attrs[TY_LOSS_REDUCTION].i;
  ty_tensor *labels = ty_emit_cast(b, call->inputs[LABELS], TY_INT64), *weights = ty_input(call, WEIGHTS);
  if (call->device != b->ctx->meta)
    ty_emit_check_ids(b, call->op->name, "label", labels, call->inputs[SCORES]->shape[1], &ignored_value);
  ty_tensor *ignored = TY_EMIT(b, equal, labels, ty_emit_index(b, call->device, ignored_value));
  labels = TY_EMIT(b, where, ignored, ty_emit_index(b, call->device, 0), labels);
  ty_tensor *chosen =
      TY_EMIT_WITH(b, gather_elements, TY_ATTRS(TY_INT(1)), logs, ty_emit_unsqueeze(b, labels, 1));
  chosen = ty_emit_widened(b, ty_emit_squeeze(b, chosen, 1));
  ty_tensor *zero = ty_emit_number(b, chosen, 0);
  weights = weights ? TY_EMIT(b, gather, ty_emit_widened(b, weights), labels) : ty_emit_number(b, chosen, 1);
  weights = TY_EMIT(b, where, ignored, zero, weights);
  ty_tensor *loss = TY_EMIT(b, mul, TY_EMIT(b, where, ignored, zero, TY_EMIT(b, neg, chosen)), weights);
  if (reduction != TY_LOSS_NONE) loss = total(b, loss);
  if (reduction == TY_LOSS_MEAN) loss = TY_EMIT(b, div, loss, total(b, weights));
  return ty_emit_cast(b, loss, call->inputs[SCORES]->dtype);
}

static void likelihood_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  outputs[0] = negative_likelihood(b, call, call->inputs[SCORES]);
}

static ty_tensor *fused_cross_entropy(ty_builder *b, const ty_call *call) {
  ty_tensor *scores = call->inputs[SCORES], *labels = call->inputs[LABELS];
  int64_t classes_last[TY_MAX_RANK] = {0};
  for (int i = 1; i < scores->rank; i++) classes_last[i] = i + 1 < scores->rank ? i + 1 : 1;
  ty_tensor *rows = ty_emit_rows(b, ty_emit_permuted(b, scores, classes_last, scores->rank));
  ty_tensor *targets = ty_emit_reshape(b, ty_emit_cast(b, labels, TY_INT64), &labels->numel, 1);
  const ty_attr reduction = call->attrs[TY_LOSS_REDUCTION];
  ty_tensor *loss =
      TY_EMIT_WITH(b, cross_entropy, TY_ATTRS(TY_INT(ignored_label(call)), reduction), rows, targets);
  if (reduction.i == TY_LOSS_NONE) loss = ty_emit_reshape(b, loss, labels->shape, labels->rank);
  return ty_emit_cast(b, loss, scores->dtype);
}

static void cross_entropy_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  if (!ty_input(call, WEIGHTS) && !ty_wanted(call, 1)) {
    outputs[0] = fused_cross_entropy(b, call);
    return;
  }
  ty_tensor *logs =
      TY_EMIT_WITH(b, log_softmax, TY_ATTRS(TY_INT(1)), ty_emit_widened(b, call->inputs[SCORES]));
  outputs[0] = negative_likelihood(b, call, logs);
  if (ty_wanted(call, 1)) outputs[1] = ty_emit_cast(b, logs, call->inputs[SCORES]->dtype);
}

static const ty_attr_rule loss_attrs[] = {
    {"ignore_index", TY_ATTR_INT},
    {"reduction", TY_ATTR_CHOICE, TY_INT(TY_LOSS_MEAN),
     .choices = (const char *const[]){"mean", "sum", "none", NULL}},
};

TY_ONNX_OP(negative_log_likelihood_loss, "NegativeLogLikelihoodLoss", 12,
           .doc = "Minus the input at each target class, times that class's weight. The mean divides by the "
                  "sum of the weights.",
           .flags = TY_OP_AUTOCAST_WIDEN,
           .inputs = {TY_FLOAT_INPUT("input"), {"target", TY_INDICES}, TY_OPTIONAL_FLOAT_INPUT("weight")},
           .n_outputs = 1, TY_ATTR_RULES(loss_attrs), .shape = loss_shape, .composite = likelihood_composite);

TY_ONNX_OP(softmax_cross_entropy_loss, "SoftmaxCrossEntropyLoss", 12,
           .doc = "NegativeLogLikelihoodLoss of the scores' LogSoftmax over classes, which it also returns.",
           .flags = TY_OP_AUTOCAST_WIDEN,
           .inputs = {TY_FLOAT_INPUT("scores"), {"labels", TY_INDICES}, TY_OPTIONAL_FLOAT_INPUT("weights")},
           .n_outputs = 2, TY_ATTR_RULES(loss_attrs), .shape = loss_shape,
           .composite = cross_entropy_composite);
