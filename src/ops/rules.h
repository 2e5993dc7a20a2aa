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

typedef struct ty_list {
  int count;
  int64_t at[TY_MAX_RANK];
} ty_list;

/* The same for an input of the call. One that is left out is an empty list. */
ty_status ty_read_list(const ty_call *call, int input, ty_list *list);

/* Reads a host input of one element. A float is cut toward zero. */
ty_status ty_read_int(const ty_call *call, int input, int64_t *value);

/* Reads an attribute that is the ONNX code of one of `dtypes`. If it is not given, `*dtype` stays. */
ty_status ty_read_dtype(const ty_call *call, int attr, ty_dtypes dtypes, ty_dtype *dtype);

/* Reads a host input that is the shape of an output. */
ty_status ty_read_shape(const ty_call *call, int input, ty_dtype dtype, ty_spec *spec);

/* Refuses an input that has another shape than `expected`. One that is left out passes. */
ty_status ty_expect_shape(const ty_call *call, int input, const int64_t *expected, int rank);

/* The same for its shape and dtype. */
ty_status ty_expect_spec(const ty_call *call, int input, const ty_spec *expected);

#endif
