/* Checks that the shape rules of several families make. */
#ifndef TY_OPS_RULES_H
#define TY_OPS_RULES_H

#include "ops/builder.h"
#include "ops/params.h"

/* Checks an axis as ONNX counts, from 0 or from the end, and sets `*from_zero` if that is not NULL. */
ty_status ty_check_axis(ty_context *ctx, int64_t axis, int rank, int *from_zero);

/* Checks a list of distinct axes, and sets a bit for each. */
ty_status ty_check_axis_list(ty_context *ctx, const int64_t *axes, int count, int rank, uint32_t *bits);

/* Reads a host input that lists at most TY_MAX_RANK integers. `what` names it in messages. */
ty_status ty_read_ints(ty_context *ctx, const ty_tensor *list, const char *what, int64_t *values, int *count);

#endif
