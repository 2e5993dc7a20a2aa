/* Norms, products and other reductions that are made of the basic ones. */
#include "ops/formulas.h"
#include "ops/reduce.h"

/* Reduces as the call does, but keeps the axes. */
static ty_tensor *reduced(ty_builder *b, const ty_call *call, const ty_op *op, ty_tensor *x) {
  return ty_emit(b, op, TY_ATTRS(TY_INT(1), call->attrs[TY_REDUCE_NOOP]), TY_TENSORS(x, ty_input(call, 1)));
}

static ty_tensor *total(ty_builder *b, const ty_call *call, ty_tensor *x) {
  return reduced(b, call, &ty_op_reduce_sum, x);
}

static ty_tensor *as_float(ty_builder *b, ty_tensor *x) {
  return ty_failed(b) || ty_is_float(x->dtype) ? x : ty_emit_cast(b, x, TY_FLOAT64);
}

/* The greatest elements as constants, with `fallback` for those that are infinite or 0. */
static ty_tensor *usable_peak(ty_builder *b, const ty_call *call, ty_tensor *x, double fallback) {
  ty_tensor *peak = reduced(b, call, &ty_op_reduce_max, TY_EMIT(b, detach, x));
  ty_tensor *unusable =
      TY_EMIT(b, or, TY_EMIT(b, is_inf, peak), TY_EMIT(b, equal, peak, ty_emit_number(b, x, 0)));
  return TY_EMIT(b, where, unusable, ty_emit_number(b, x, fallback), peak);
}

static ty_tensor *reduce_l1_of(ty_builder *b, const ty_call *call, ty_tensor *x) {
  return total(b, call, TY_EMIT(b, abs, x));
}

static ty_tensor *reduce_sum_square_of(ty_builder *b, const ty_call *call, ty_tensor *x) {
  return total(b, call, TY_EMIT(b, mul, x, x));
}

/* Floats are scaled so that their squares stay in range. At 0 the root is bypassed, for a gradient of 0. */
static ty_tensor *reduce_l2_of(ty_builder *b, const ty_call *call, ty_tensor *x) {
  x = as_float(b, x);
  ty_tensor *zero = ty_emit_number(b, x, 0), *one = ty_emit_number(b, x, 1);
  ty_tensor *unit = ty_is_float(call->inputs[0]->dtype) ? usable_peak(b, call, TY_EMIT(b, abs, x), 1) : one;
  ty_tensor *squares = reduce_sum_square_of(b, call, TY_EMIT(b, div, x, unit));
  ty_tensor *vanishes = TY_EMIT(b, equal, squares, zero);
  ty_tensor *root = TY_EMIT(b, sqrt, TY_EMIT(b, where, vanishes, one, squares));
  return TY_EMIT(b, where, vanishes, zero, TY_EMIT(b, mul, root, unit));
}

static ty_tensor *reduce_log_sum_of(ty_builder *b, const ty_call *call, ty_tensor *x) {
  return TY_EMIT(b, log, total(b, call, as_float(b, x)));
}

static ty_tensor *reduce_log_sum_exp_of(ty_builder *b, const ty_call *call, ty_tensor *x) {
  x = as_float(b, x);
  ty_tensor *shift = usable_peak(b, call, x, 0);
  return TY_EMIT(b, add, reduce_log_sum_of(b, call, TY_EMIT(b, exp, TY_EMIT(b, sub, x, shift))), shift);
}

/* Multiplies the halves of an axis until one element is left. No gradient then divides by a zero. */
static ty_tensor *product_along(ty_builder *b, ty_tensor *x, int axis) {
  if (!ty_failed(b) && x->shape[axis] == 0)
    return ty_emit_plus(b, ty_emit_reduce_axis(b, &ty_op_reduce_sum, x, axis, true), 1);
  while (!ty_failed(b) && x->shape[axis] > 1) {
    int64_t half = x->shape[axis] / 2;
    ty_tensor *odd = x->shape[axis] % 2 ? ty_emit_narrow(b, x, axis, 2 * half, 1) : NULL;
    x = TY_EMIT(b, mul, ty_emit_narrow(b, x, axis, 0, half), ty_emit_narrow(b, x, axis, half, half));
    if (odd) x = TY_EMIT_WITH(b, concat, TY_ATTRS(TY_INT(axis)), x, odd);
  }
  return x;
}

static ty_tensor *reduce_prod_of(ty_builder *b, const ty_call *call, ty_tensor *x) {
  uint32_t axes = ty_reduced_axes(call);
  if (ty_is_float(call->inputs[0]->dtype)) x = ty_emit_cast(b, x, TY_FLOAT64); /* for its range */
  for (int axis = 0; axes >> axis; axis++)
    if (axes >> axis & 1) x = product_along(b, x, axis);
  return x;
}

static ty_tensor *as_output(ty_builder *b, const ty_call *call, ty_tensor *y) {
  ty_spec spec = {0};
  if (!ty_failed(b)) b->status = ty_reduce_shape(call, &spec);
  return ty_emit_cast(b, ty_emit_reshape(b, y, spec.shape, spec.rank), spec.dtype);
}

#define AGGREGATE_OP(c_name, op_type, text) \
  static void c_name##_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) { \
    outputs[0] = as_output(b, call, c_name##_of(b, call, ty_emit_widened(b, call->inputs[0]))); \
  } \
  TY_REDUCE_OP(c_name, op_type, 18, TY_NUMBERS, TY_OP_AUTOCAST_WIDEN, \
               text " along the axes, or along all of them.", 0, .composite = c_name##_composite)

AGGREGATE_OP(reduce_l1, "ReduceL1", "The sum of magnitudes");
AGGREGATE_OP(reduce_l2, "ReduceL2", "The root of the sum of squares");
AGGREGATE_OP(reduce_sum_square, "ReduceSumSquare", "The sum of squares");
AGGREGATE_OP(reduce_log_sum, "ReduceLogSum", "The logarithm of the sum");
AGGREGATE_OP(reduce_log_sum_exp, "ReduceLogSumExp", "The logarithm of the sum of exponentials");
AGGREGATE_OP(reduce_prod, "ReduceProd", "The product");
