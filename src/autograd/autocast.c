/* The hook that casts an op's floating inputs as its record asks. The casts are recorded like any op, so
 * gradients reach the weights in the weights' own dtype. float64 is left alone. */
#include "autograd/node.h"

static ty_dtype autocast_dtype(const ty_call *call, ty_dtype dtype) {
  if (!ty_is_float(dtype) || dtype == TY_FLOAT64) return dtype;
  return call->op->flags & TY_OP_AUTOCAST_LOWER ? call->ctx->modes.autocast : TY_FLOAT32;
}

static ty_status run(const ty_hook *self, ty_call *call) {
  ty_context *ctx = call->ctx;
  if (!ctx->modes.autocast || !(call->op->flags & (TY_OP_AUTOCAST_LOWER | TY_OP_AUTOCAST_WIDEN)) ||
      call->destination || call->n_inputs > TY_MAX_INPUTS)
    return ty_proceed(self, call);

  ty_tensor *inputs[TY_MAX_INPUTS];
  ty_builder b = ty_eager(ctx);
  for (int i = 0; i < call->n_inputs; i++) {
    ty_tensor *t = call->inputs[i];
    bool stays = !t || ty_rule_of(call->op, i)->flags & TY_IN_HOST;
    inputs[i] = stays ? t : ty_emit_cast(&b, t, autocast_dtype(call, t->dtype));
  }
  ty_call cast = *call;
  cast.inputs = inputs;
  if (!ty_failed(&b)) b.status = ty_proceed(self, &cast);
  return ty_builder_close(&b);
}

const ty_hook ty_autocast_hook = {run, &ty_finite_hook};
