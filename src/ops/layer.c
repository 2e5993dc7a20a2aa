#include "ops/layer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

ty_status ty_expect_rank(const ty_call *call, int input, int least, int most, const char *axes) {
  const ty_tensor *t = ty_input(call, input);
  if (!t || (t->rank >= least && t->rank <= most)) return TY_OK;
  return ty_fail(call->ctx, TY_E_SHAPE, "expected %s of shape %s, got %s", call->op->inputs[input].name, axes,
                 TY_SHAPE(t));
}

ty_status ty_expect_int_attr(const ty_call *call, int index, int64_t least, int64_t most) {
  const ty_attr *attr = &call->attrs[index];
  if (!attr->given || (attr->i >= least && attr->i <= most)) return TY_OK;
  return ty_fail(call->ctx, TY_E_VALUE, "%s must be from %" PRId64 " to %" PRId64 ", got %" PRId64,
                 call->op->attrs[index].name, least, most, attr->i);
}

ty_status ty_expect_float_attr(const ty_call *call, int index, double least) {
  const ty_attr *attr = &call->attrs[index];
  const char *name = call->op->attrs[index].name;
  if (!attr->given) return TY_OK;
  if (!isfinite(attr->f)) return ty_fail(call->ctx, TY_E_VALUE, "%s must be finite, got %g", name, attr->f);
  if (attr->f >= least) return TY_OK;
  return ty_fail(call->ctx, TY_E_VALUE, "%s must be at least %g, got %g", name, least, attr->f);
}

ty_status ty_expect_dtype_attr(const ty_call *call, int index, ty_dtypes allowed) {
  const ty_attr *attr = &call->attrs[index];
  if (!attr->given || (ty_dtype_exists(attr->i) && ty_dtype_in((ty_dtype)attr->i, allowed))) return TY_OK;
  return ty_fail(call->ctx, TY_E_DTYPE, "%s is %" PRId64 ", which is not the code of a dtype that it takes",
                 call->op->attrs[index].name, attr->i);
}

ty_call ty_as_conv(const ty_call *call, ty_attr attrs[TY_CONV_GROUP + 1]) {
  for (int i = 0; i <= TY_CONV_GROUP; i++) {
    attrs[i] = ty_op_conv.attrs[i].preset;
    for (int own = 0; own < call->n_attrs; own++)
      if (strcmp(call->op->attrs[own].name, ty_op_conv.attrs[i].name) == 0) attrs[i] = call->attrs[own];
  }
  return (ty_call){call->ctx, &ty_op_conv, call->inputs, 2, attrs, TY_CONV_GROUP + 1};
}

ty_tensor *ty_emit_table(ty_builder *b, ty_dtype dtype, const int64_t *shape, int rank) {
  return ty_failed(b) ? NULL : ty_keep(b, ty_tensor_create(b->ctx->cpu, dtype, shape, rank));
}

ty_tensor *ty_emit_zeros(ty_builder *b, const ty_call *call, ty_dtype dtype, const int64_t *shape, int rank) {
  return ty_emit_expand(b, ty_emit_scalar(b, call->device, dtype, ty_scalar_int(0)), shape, rank);
}

ty_tensor *ty_emit_bounded(ty_builder *b, ty_tensor *x, double low, double high) {
  return TY_EMIT(b, clip, x, ty_emit_number(b, x, low), ty_emit_number(b, x, high));
}

ty_tensor *ty_emit_saturated(ty_builder *b, ty_tensor *x, ty_dtype dtype) {
  bool is_signed = ty_dtype_in(dtype, TY_SIGNED);
  double beyond = ldexp(1, 8 * (int)ty_dtype_size(dtype) - is_signed);
  return ty_emit_cast(b, ty_emit_bounded(b, x, is_signed ? -beyond : 0, floor(nextafter(beyond, 0))), dtype);
}

ty_tensor *ty_emit_powers(ty_builder *b, ty_tensor *x, int64_t p) {
  x = ty_emit_widened(b, x);
  if (p == 2) return TY_EMIT(b, mul, x, x);
  x = TY_EMIT(b, abs, x);
  return p == 1 ? x : TY_EMIT(b, pow, x, ty_emit_number(b, x, (double)p));
}

ty_tensor *ty_emit_root(ty_builder *b, ty_tensor *sum, int64_t p) {
  if (p == 1) return sum;
  ty_tensor *zero = ty_emit_number(b, sum, 0), *is_zero = TY_EMIT(b, equal, sum, zero);
  ty_tensor *safe = TY_EMIT(b, where, is_zero, ty_emit_number(b, sum, 1), sum);
  ty_tensor *root =
      p == 2 ? TY_EMIT(b, sqrt, safe) : TY_EMIT(b, pow, safe, ty_emit_number(b, sum, 1 / (double)p));
  return TY_EMIT(b, where, is_zero, zero, root);
}

ty_tensor *ty_emit_product(ty_builder *b, ty_tensor *left, ty_tensor *right) {
  return ty_failed(b) ? NULL : ty_emit_cast(b, TY_EMIT(b, mat_mul, left, right), left->dtype);
}

ty_tensor *ty_emit_permuted(ty_builder *b, ty_tensor *x, const int64_t *order, int rank) {
  return TY_EMIT_WITH(b, transpose, TY_ATTRS(TY_INTS(order, rank)), x);
}

ty_tensor *ty_emit_joined(ty_builder *b, int axis, ty_tensor *first, ty_tensor *second) {
  return TY_EMIT_WITH(b, concat, TY_ATTRS(TY_INT(axis)), first, second);
}

ty_tensor *ty_emit_along(ty_builder *b, ty_tensor *vector, int axis, int rank) {
  if (ty_failed(b)) return NULL;
  int64_t shape[TY_MAX_RANK] = {vector->numel};
  for (int i = 1; i < rank - axis; i++) shape[i] = 1;
  return ty_emit_reshape(b, vector, shape, vector->numel == 1 ? 0 : rank - axis);
}

ty_tensor *ty_emit_restored(ty_builder *b, ty_tensor *x, const ty_tensor *like) {
  x = ty_emit_cast(b, x, like->dtype);
  return ty_failed(b) || ty_same_shape(x, like) ? x : ty_emit_reshape(b, x, like->shape, like->rank);
}
