#include "ops/fused.h"

#include "ops/params.h"

ty_tensor *ty_emit_widened(ty_builder *b, ty_tensor *x) {
  return x ? ty_emit_cast(b, x, ty_dtype_wide(x->dtype)) : NULL;
}

ty_tensor *ty_result_grad(ty_builder *b, const ty_backward *back) {
  for (int i = 1; i < back->forward.n_outputs; i++) {
    if (!back->output_grads[i]) continue;
    b->status =
        ty_fail(b->ctx, TY_E_VALUE, "output %d of %s is a statistic, which has no gradient; :detach() it",
                i + 1, back->forward.op->name);
    return NULL;
  }
  return back->output_grads[0];
}

ty_tensor *ty_emit_saved_or_zeros(ty_builder *b, ty_tensor *t) {
  return t->storage ? t : ty_emit_expand(b, ty_emit_number(b, t, 0), t->shape, t->rank);
}

void ty_emit_input_grads(ty_builder *b, const ty_backward *back, int count, const ty_op *op,
                         ty_tensor *const *inputs, int n_inputs) {
  ty_call call = {b->ctx, op, inputs, n_inputs, .outputs = back->input_grads};
  call.attrs = back->forward.attrs; /* a backward op has its forward op's attributes, or none */
  call.n_attrs = op->n_attrs;
  for (int i = 0; i < count; i++) {
    if (ty_needed(back, i))
      call.n_outputs = i + 1;
    else
      call.unwanted |= 1u << i;
  }
  if (call.n_outputs > 0) ty_emit_call(b, &call);
}

void ty_emit_check_ids(ty_builder *b, const char *operation, const char *what, ty_tensor *ids, int64_t limit,
                       const int64_t *ignored) {
  const ty_tensor *host = ty_emit_transfer(b, ids, b->ctx->cpu);
  for (int64_t i = 0; !ty_failed(b) && i < host->numel; i++) {
    int64_t id = ty_value_at(host, i).i;
    if ((id < 0 || id >= limit) && !(ignored && id == *ignored))
      b->status = ty_fail_vocabulary(b->ctx, operation, what, host, id, i, limit);
  }
}
