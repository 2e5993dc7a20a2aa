/* The determinant, and its gradient. */
#include "ops/elementwise.h"

static ty_status cofactors_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  ty_spec_of(x, outputs);
  if (x->rank >= 2 && x->shape[x->rank - 1] == x->shape[x->rank - 2]) return TY_OK;
  return ty_fail(call->ctx, TY_E_SHAPE, "expected square matrices, got shape %s", TY_SHAPE(x));
}

TY_OWN_OP(cofactors, "Cofactors",
          .doc = "The cofactor of each element of square matrices, even singular ones.",
          .inputs = {{"X", TY_FLOATS}}, .n_outputs = 1, .shape = cofactors_shape);

static ty_status det_shape(const ty_call *call, ty_spec *outputs) {
  TY_TRY(cofactors_shape(call, outputs));
  outputs->rank -= 2;
  return TY_OK;
}

static void det_gradient(ty_builder *b, const ty_backward *back) {
  ty_tensor *g = ty_emit_unsqueeze(b, ty_emit_unsqueeze(b, back->output_grads[0], -1), -1);
  back->input_grads[0] = TY_EMIT(b, mul, g, TY_EMIT(b, cofactors, back->forward.inputs[0]));
}

TY_ONNX_OP(det, "Det", 11, .doc = "The determinant of each square matrix.", .flags = TY_OP_AUTOCAST_WIDEN,
           .inputs = {{"X", TY_FLOATS, 0, TY_READS_X}}, .n_outputs = 1, .shape = det_shape,
           .gradient = det_gradient);
