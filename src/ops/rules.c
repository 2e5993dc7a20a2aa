#include "ops/rules.h"

#include <inttypes.h>
#include <string.h>

ty_status ty_check_axis(ty_context *ctx, int64_t axis, int rank, int *from_zero) {
  if (rank == 0) return ty_fail(ctx, TY_E_AXIS, "got axis %" PRId64 ", and a scalar has no axes", axis);
  if (axis < -rank || axis >= rank)
    return ty_fail(ctx, TY_E_AXIS, "axis %" PRId64 " is out of range for rank %d (%d to %d, as ONNX counts)",
                   axis, rank, -rank, rank - 1);
  if (from_zero) *from_zero = (int)(axis < 0 ? axis + rank : axis);
  return TY_OK;
}

ty_status ty_check_axis_list(ty_context *ctx, const int64_t *axes, int count, int rank, uint32_t *bits) {
  *bits = 0;
  for (int i = 0, axis = 0; i < count; i++) {
    TY_TRY(ty_check_axis(ctx, axes[i], rank, &axis));
    if (*bits >> axis & 1) return ty_fail(ctx, TY_E_AXIS, "the axes name one axis twice");
    *bits |= 1u << axis;
  }
  return TY_OK;
}

ty_status ty_read_ints(ty_context *ctx, const ty_tensor *list, const char *what, int64_t *values,
                       int *count) {
  if (list->rank != 1)
    return ty_fail(ctx, TY_E_SHAPE, "\"%s\" must have rank 1, got shape %s", what, TY_SHAPE(list));
  if (list->numel > TY_MAX_RANK)
    return ty_fail(ctx, TY_E_SHAPE, "\"%s\" has %" PRId64 " entries, and a tensor has at most %d axes", what,
                   list->numel, TY_MAX_RANK);
  *count = (int)list->numel;
  for (int i = 0; i < *count; i++) values[i] = ty_value_at(list, i).i;
  return TY_OK;
}

ty_status ty_read_list(const ty_call *call, int input, ty_list *list) {
  const ty_tensor *t = ty_input(call, input);
  list->count = 0;
  return t ? ty_read_ints(call->ctx, t, ty_rule_of(call->op, input)->name, list->at, &list->count) : TY_OK;
}

ty_status ty_read_shape(const ty_call *call, int input, ty_dtype dtype, ty_spec *spec) {
  ty_list shape;
  int64_t numel = 0;
  TY_TRY(ty_read_list(call, input, &shape));
  TY_TRY(ty_shape_count(call->ctx, shape.at, shape.count, &numel));
  spec->dtype = dtype;
  spec->rank = shape.count;
  memcpy(spec->shape, shape.at, (size_t)shape.count * sizeof *shape.at);
  return TY_OK;
}

ty_status ty_expect_shape(const ty_call *call, int input, const int64_t *expected, int rank) {
  const ty_tensor *t = ty_input(call, input);
  if (!t) return TY_OK;
  bool agrees = t->rank == rank;
  for (int i = 0; i < rank && agrees; i++) agrees = ty_dims_agree(t->shape[i], expected[i]);
  if (agrees) return TY_OK;
  return ty_fail(call->ctx, TY_E_SHAPE, "expected %s of shape %s, got %s", ty_rule_of(call->op, input)->name,
                 ty_format_shape(expected, rank).text, TY_SHAPE(t));
}

ty_status ty_expect_spec(const ty_call *call, int input, const ty_spec *expected) {
  const ty_tensor *t = ty_input(call, input);
  if (t && t->dtype != expected->dtype)
    return ty_fail(call->ctx, TY_E_DTYPE, "expected %s of dtype %s, got %s",
                   ty_rule_of(call->op, input)->name, ty_dtype_name(expected->dtype),
                   ty_dtype_name(t->dtype));
  return ty_expect_shape(call, input, expected->shape, expected->rank);
}

ty_status ty_read_int(const ty_call *call, int input, int64_t *value) {
  const ty_tensor *t = call->inputs[input];
  if (t->numel != 1)
    return ty_fail(call->ctx, TY_E_SHAPE, "\"%s\" must be one element, got shape %s",
                   call->op->inputs[input].name, TY_SHAPE(t));
  ty_scalar_store(TY_INT64, value, ty_value_at(t, 0));
  return TY_OK;
}

ty_status ty_read_dtype(const ty_call *call, int attr, ty_dtypes dtypes, ty_dtype *dtype) {
  const char *name = call->op->attrs[attr].name;
  int64_t code = call->attrs[attr].i;
  if (!call->attrs[attr].given) return TY_OK;
  if (!ty_dtype_exists(code))
    return ty_fail(call->ctx, TY_E_DTYPE, "\"%s\" must be the ONNX code of a supported dtype, got %" PRId64,
                   name, code);
  *dtype = (ty_dtype)code;
  if (ty_dtype_in(*dtype, dtypes)) return TY_OK;
  return ty_fail(call->ctx, TY_E_DTYPE, "\"%s\" cannot be %s", name, ty_dtype_name(*dtype));
}
