#include "ops/rules.h"

#include <inttypes.h>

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
