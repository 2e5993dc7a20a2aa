#include "ops/host.h"

void ty_on_host(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *inputs[TY_MAX_INPUTS] = {0};
  for (int i = 0; i < call->n_inputs; i++)
    if (call->inputs[i]) inputs[i] = ty_emit_transfer(b, call->inputs[i], b->ctx->cpu);
  ty_emit_call(b, &(ty_call){b->ctx, call->op, inputs, call->n_inputs, call->attrs, call->n_attrs, outputs,
                             call->n_outputs, call->unwanted});
  for (int i = 0; i < call->n_outputs; i++)
    if (outputs[i]) outputs[i] = ty_emit_transfer(b, outputs[i], call->device);
}

void ty_no_gradient(ty_builder *b, const ty_backward *back) {
  b->status = ty_fail(b->ctx, TY_E_NO_GRADIENT,
                      "%s has no gradient rule; :detach() its inputs, or run it under ty.no_grad",
                      back->forward.op->name);
}
