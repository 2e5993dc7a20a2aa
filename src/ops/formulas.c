#include "ops/formulas.h"

ty_tensor *ty_emit_plus(ty_builder *b, ty_tensor *x, double number) {
  return TY_EMIT(b, add, x, ty_emit_number(b, x, number));
}

ty_tensor *ty_emit_index(ty_builder *b, ty_device *device, int64_t value) {
  return ty_emit_scalar(b, device, TY_INT64, ty_scalar_int(value));
}

ty_tensor *ty_emit_count_along(ty_builder *b, ty_device *device, int64_t count, int axis, int rank) {
  int64_t shape[TY_MAX_RANK];
  for (int i = 0; i < rank; i++) shape[i] = i == axis ? count : 1;
  return ty_emit_reshape(b, ty_emit_count(b, device, count), shape, rank);
}

/* log(u) / (u - 1) varies slowly, so it hardly feels the rounding of u = 1 + x. */
ty_tensor *ty_emit_log1p(ty_builder *b, ty_tensor *x) {
  ty_tensor *u = ty_emit_plus(b, x, 1), *rounded = ty_emit_plus(b, u, -1);
  ty_tensor *y = TY_EMIT(b, mul, TY_EMIT(b, log, u), TY_EMIT(b, div, x, rounded));
  ty_tensor *tiny = TY_EMIT(b, equal, rounded, ty_emit_number(b, x, 0));
  ty_tensor *endless = TY_EMIT_WITH(b, is_inf, TY_ATTRS(TY_INT(0)), x);
  return TY_EMIT(b, where, TY_EMIT(b, or, tiny, endless), x, y);
}

/* tanh(x / 2) = (exp(x) - 1) / (exp(x) + 1) */
ty_tensor *ty_emit_expm1(ty_builder *b, ty_tensor *x) {
  return TY_EMIT(b, mul, TY_EMIT(b, tanh, ty_emit_scale(b, x, 0.5)), ty_emit_plus(b, TY_EMIT(b, exp, x), 1));
}

ty_tensor *ty_emit_on(ty_builder *b, ty_device *device, const ty_op *op, const ty_attr *attrs, int n_attrs) {
  ty_tensor *output = NULL;
  return ty_emit_call(b, &(ty_call){b->ctx, op, NULL, 0, attrs, n_attrs, &output, 1, .device = device});
}

void ty_no_gradient(ty_builder *b, const ty_backward *back) {
  b->status = ty_fail(b->ctx, TY_E_NO_GRADIENT,
                      "%s has no gradient rule; :detach() its inputs, or run it under ty.no_grad",
                      back->forward.op->name);
}
