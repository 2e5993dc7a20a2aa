/* Pieces of formulas that several composites use. */
#ifndef TY_OPS_FORMULAS_H
#define TY_OPS_FORMULAS_H

#include "ops/elementwise.h"
#include "ops/fused.h"

/* x + number, in the dtype of `x`. */
ty_tensor *ty_emit_plus(ty_builder *b, ty_tensor *x, double number);

/* An int64 scalar on a device. */
ty_tensor *ty_emit_index(ty_builder *b, ty_device *device, int64_t value);

/* 0 to count - 1 along one of `rank` axes. The others have length 1. */
ty_tensor *ty_emit_count_along(ty_builder *b, ty_device *device, int64_t count, int axis, int rank);

/* log(1 + x) and exp(x) - 1, as accurate near 0 as elsewhere. They are for ops with a gradient rule. */
ty_tensor *ty_emit_log1p(ty_builder *b, ty_tensor *x);
ty_tensor *ty_emit_expm1(ty_builder *b, ty_tensor *x);

/* Emits an op that has no device inputs, on `device`. */
ty_tensor *ty_emit_on(ty_builder *b, ty_device *device, const ty_op *op, const ty_attr *attrs, int n_attrs);

/* The gradient rule of an op that has a composite and no gradient. It fails. */
void ty_no_gradient(ty_builder *b, const ty_backward *back);

/* Defines a function of one floating tensor whose gradient is that of its output times
 * `<c_name>_slope(b, x, attrs)`, where `x` is widened. */
#define TY_SLOPED_OP(c_name, op_type, first, dtypes, ...) \
  static void c_name##_gradient(ty_builder *b, const ty_backward *back) { \
    ty_tensor *x = ty_emit_widened(b, back->forward.inputs[0]); \
    back->input_grads[0] = TY_EMIT(b, mul, ty_emit_widened(b, back->output_grads[0]), \
                                   c_name##_slope(b, x, back->forward.attrs)); \
  } \
  TY_ONNX_OP(c_name, op_type, first, .flags = TY_OP_ELEMENTWISE, .inputs = {{"X", dtypes, 0, TY_READS_X}}, \
             .n_outputs = 1, .shape = ty_shape_of_input, .gradient = c_name##_gradient, __VA_ARGS__)

#endif
