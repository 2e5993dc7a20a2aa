/* Ops that look for elements, so that the data decides how many results there are. */
#include "ops/params.h"
#include "ops/rules.h"

static ty_status non_zero_shape(const ty_call *call, ty_spec *outputs) {
  *outputs = (ty_spec){TY_INT64, 2, {call->inputs[0]->rank, TY_DIM_UNKNOWN}};
  return TY_OK;
}

TY_ONNX_OP(non_zero, "NonZero", 9,
           .doc = "The indices of the elements that are not 0, with a row for each axis.",
           .flags = TY_OP_OWN_OUTPUTS, .inputs = {{"X", TY_ANY_DTYPE}}, .n_outputs = 1,
           .shape = non_zero_shape);

static void compress_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0], *condition = call->inputs[1];
  if (condition->rank != 1)
    b->status =
        ty_fail(b->ctx, TY_E_SHAPE, "the condition must have rank 1, got shape %s", TY_SHAPE(condition));
  if (!call->attrs[0].given) x = ty_emit_reshape(b, x, &x->numel, 1);
  ty_tensor *chosen =
      ty_emit_transfer(b, ty_emit_squeeze(b, TY_EMIT(b, non_zero, condition), 0), call->device);
  outputs[0] = TY_EMIT_WITH(b, gather, TY_ATTRS(call->attrs[0]), x, chosen);
}

static const ty_attr_rule compress_attrs[] = {{"axis", TY_ATTR_INT}};

TY_ONNX_OP(compress, "Compress", 9,
           .doc = "The slices along an axis, or else the elements, for which the condition is true.",
           .inputs = {{"input", TY_ANY_DTYPE}, {"condition", TY_ONLY(TY_BOOL), TY_IN_HOST}}, .n_outputs = 1,
           TY_ATTR_RULES(compress_attrs), .composite = compress_composite);

static ty_status unique_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  const ty_attr *along = &call->attrs[TY_UNIQUE_AXIS];
  int axis = 0;
  for (int i = 0; i < call->op->n_outputs; i++)
    outputs[i] = (ty_spec){i ? TY_INT64 : x->dtype, 1, {TY_DIM_UNKNOWN}};
  if (!along->given) return TY_OK;
  TY_TRY(ty_check_axis(call->ctx, along->i, x->rank, &axis));
  ty_spec_of(x, outputs);
  outputs->shape[axis] = TY_DIM_UNKNOWN;
  return TY_OK;
}

static void unique_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  const ty_tensor *x = call->inputs[0];
  bool flat = !call->attrs[TY_UNIQUE_AXIS].given;
  ty_tensor *shape = flat ? ty_emit_ints(b, &x->numel, 1) : ty_emit_ints(b, x->shape, x->rank);
  ty_tensor *grad =
      TY_EMIT_WITH(b, gather_grad, TY_ATTRS(TY_INT(flat ? 0 : ty_axis_attr(call, TY_UNIQUE_AXIS))),
                   back->output_grads[0], call->outputs[1], shape);
  back->input_grads[0] = ty_emit_reshape(b, grad, x->shape, x->rank);
}

static const ty_attr_rule unique_attrs[] = {{"axis", TY_ATTR_INT}, {"sorted", TY_ATTR_INT, TY_INT(1)}};

TY_ONNX_OP(
    unique, "Unique", 11,
    .doc = "The distinct slices along an axis, or else elements; where each is first; which of them each of "
           "the input's is; and how often each occurs. The first occurrence takes the gradient.",
    .flags = TY_OP_OWN_OUTPUTS, .inputs = {{"X", TY_ANY_DTYPE, 0, TY_READS_OUTPUT(1)}}, .n_outputs = 4,
    TY_ATTR_RULES(unique_attrs), .shape = unique_shape, .gradient = unique_gradient);
