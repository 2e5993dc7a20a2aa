#include "ops/elementwise.h"

ty_status ty_shape_of_input(const ty_call *call, ty_spec *outputs) {
  ty_spec_of(call->inputs[0], outputs);
  return TY_OK;
}

ty_status ty_shape_of_broadcast(const ty_call *call, ty_spec *outputs) {
  ty_spec_of(call->inputs[0], outputs);
  for (int i = 1; i < call->n_inputs; i++) {
    const ty_tensor *t = call->inputs[i];
    if (!t || t->rank == 0 || ty_spec_broadcast(outputs, t->shape, t->rank)) continue;
    return ty_fail(call->ctx, TY_E_SHAPE,
                   "shapes %s and %s do not broadcast: counted from the end, lengths must be equal or 1",
                   TY_SHAPE(outputs), TY_SHAPE(t));
  }
  return TY_OK;
}

ty_status ty_shape_of_test(const ty_call *call, ty_spec *outputs) {
  TY_TRY(ty_shape_of_broadcast(call, outputs));
  outputs->dtype = TY_BOOL;
  return TY_OK;
}
