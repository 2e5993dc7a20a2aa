/* What the records of ONNX's layers share: normalisation, pooling, resampling, recurrence and losses. */
#ifndef TY_OPS_LAYER_H
#define TY_OPS_LAYER_H

#include "ops/conv.h"
#include "ops/formulas.h"
#include "ops/rules.h"

/* Rules for floating inputs of one dtype. */
#define TY_FLOAT_INPUT(name) \
  { name, TY_FLOATS, TY_IN_T }
#define TY_OPTIONAL_FLOAT_INPUT(name) \
  { name, TY_FLOATS, TY_IN_T | TY_IN_OPTIONAL }

/* The rule for a choice whose default is the first. */
#define TY_CHOICE_RULE(name, ...) \
  { \
    name, TY_ATTR_CHOICE, TY_INT(0), .choices = (const char *const[]) { __VA_ARGS__, NULL } \
  }

/* A shape or a list of axes and its length, as two arguments. */
#define TY_DIMS(...) (int64_t[]){__VA_ARGS__}, TY_COUNT(((int64_t[]){__VA_ARGS__}))

/* Refuses an input whose rank is outside a range. `axes` names them, as in "[batch, channels, ...]". */
ty_status ty_expect_rank(const ty_call *call, int input, int least, int most, const char *axes);

/* Refuses an integer attribute outside a range. One that is not given passes. */
ty_status ty_expect_int_attr(const ty_call *call, int index, int64_t least, int64_t most);

/* Refuses a float attribute that is not finite, or is below `least`. */
ty_status ty_expect_float_attr(const ty_call *call, int index, double least);

/* Refuses an attribute that is not the code of one of these dtypes. One that is not given passes. */
ty_status ty_expect_dtype_attr(const ty_call *call, int index, ty_dtypes allowed);

/* The call as one of Conv, for its shape rule and the readers of windows. `attrs` is filled with the call's
 * attributes of the same names. */
ty_call ty_as_conv(const ty_call *call, ty_attr attrs[TY_CONV_GROUP + 1]);

/* A dense tensor on the CPU, for the caller to fill. */
ty_tensor *ty_emit_table(ty_builder *b, ty_dtype dtype, const int64_t *shape, int rank);

/* Zeros, on the call's device. */
ty_tensor *ty_emit_zeros(ty_builder *b, const ty_call *call, ty_dtype dtype, const int64_t *shape, int rank);

/* x between two bounds, which take its dtype. */
ty_tensor *ty_emit_bounded(ty_builder *b, ty_tensor *x, double low, double high);

/* Whole numbers in a floating dtype, as an integer dtype. Those outside its range become its ends. */
ty_tensor *ty_emit_saturated(ty_builder *b, ty_tensor *x, ty_dtype dtype);

/* The Lp norm from the sum of |x|^p, and those powers. The gradient of a norm of 0 is 0. */
ty_tensor *ty_emit_powers(ty_builder *b, ty_tensor *x, int64_t p);
ty_tensor *ty_emit_root(ty_builder *b, ty_tensor *sum, int64_t p);

/* MatMul in the dtype of its operands, whatever autocast makes of them. */
ty_tensor *ty_emit_product(ty_builder *b, ty_tensor *left, ty_tensor *right);

ty_tensor *ty_emit_permuted(ty_builder *b, ty_tensor *x, const int64_t *order, int rank);
ty_tensor *ty_emit_joined(ty_builder *b, int axis, ty_tensor *first, ty_tensor *second);

/* A vector, or a single element, shaped to broadcast along one axis of a tensor of this rank. */
ty_tensor *ty_emit_along(ty_builder *b, ty_tensor *vector, int axis, int rank);

/* `x` in the dtype and shape of `like`. */
ty_tensor *ty_emit_restored(ty_builder *b, ty_tensor *x, const ty_tensor *like);

#endif
