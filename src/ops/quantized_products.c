/* MatMul and Conv of 8-bit integers. The sums are exact, and the QLinear ops quantise them again. */
#include "ops/layer.h"

#define BYTES (TY_ONLY(TY_INT8) | TY_ONLY(TY_UINT8))

enum { LEFT, RIGHT };
enum { Y_SCALE = 6, Y_ZERO_POINT, BIAS }; /* of the QLinear ops */

static bool is_conv(const ty_call *call) { return call->op->n_attrs > 0; }
static bool has_scales(const ty_call *call) { return call->n_inputs > Y_SCALE; }

/* Where the call has each operand, and its parameters. */
static int operand_at(const ty_call *call, int side) { return has_scales(call) ? 3 * side : side; }
static int scale_at(int side) { return 3 * side + 1; }
static int zero_point_at(const ty_call *call, int side) { return has_scales(call) ? 3 * side + 2 : 2 + side; }

/* The shape in which a parameter broadcasts to its operand. A vector runs over the rows of the left matrix,
 * the columns of the right one, or a convolution's filters. */
static ty_spec spread_shape(const ty_call *call, int side, const ty_tensor *parameter) {
  ty_spec spec;
  ty_spec_of(parameter, &spec);
  if (parameter->numel == 1) spec.rank = 0;
  int rank = is_conv(call) ? call->inputs[0]->rank : 2 - side;
  if (spec.rank == 1)
    while (spec.rank < rank) spec.shape[spec.rank++] = 1;
  return spec;
}

static ty_status check_parameter(const ty_call *call, int side, int input) {
  const ty_tensor *parameter = ty_input(call, input), *operand = call->inputs[operand_at(call, side)];
  if (!parameter || parameter->numel == 1) return TY_OK;
  ty_spec spread = spread_shape(call, side, parameter);
  int summed = spread.rank - 1 - side; /* MatMul's inner axis, along which a parameter may not vary */
  bool fits = is_conv(call) ? side == RIGHT && parameter->rank == 1
                            : call->inputs[0]->rank > 1 && call->inputs[operand_at(call, RIGHT)]->rank > 1 &&
                                  (summed < 0 || spread.shape[summed] == 1);
  if (fits && ty_shape_stretches(spread.shape, spread.rank, operand->shape, operand->rank)) return TY_OK;
  return ty_fail(call->ctx, TY_E_SHAPE, "%s of shape %s does not fit %s of shape %s",
                 call->op->inputs[input].name, TY_SHAPE(parameter),
                 call->op->inputs[operand_at(call, side)].name, TY_SHAPE(operand));
}

static ty_status check_side(const ty_call *call, int side) {
  const ty_tensor *zero = ty_input(call, zero_point_at(call, side)),
                  *operand = call->inputs[operand_at(call, side)];
  if (zero && zero->dtype != operand->dtype)
    return ty_fail(call->ctx, TY_E_DTYPE, "a zero point must have its operand's dtype, %s, got %s",
                   ty_dtype_name(operand->dtype), ty_dtype_name(zero->dtype));
  if (has_scales(call)) TY_TRY(check_parameter(call, side, scale_at(side)));
  return check_parameter(call, side, zero_point_at(call, side));
}

static ty_status product_shape(const ty_call *call, ty_spec *outputs) {
  ty_tensor *operands[] = {call->inputs[0], call->inputs[operand_at(call, RIGHT)]};
  ty_call plain = {call->ctx,    is_conv(call) ? &ty_op_conv : &ty_op_mat_mul, operands, 2, call->attrs,
                   call->n_attrs};
  TY_TRY(plain.op->shape(&plain, outputs));
  TY_TRY(check_side(call, LEFT));
  TY_TRY(check_side(call, RIGHT));
  outputs->dtype = has_scales(call) ? call->inputs[Y_ZERO_POINT]->dtype : TY_INT32;
  for (int i = Y_SCALE; i <= Y_ZERO_POINT && has_scales(call); i++)
    if (call->inputs[i]->numel != 1) TY_TRY(ty_expect_shape(call, i, NULL, 0));
  return ty_expect_shape(call, BIAS, operands[RIGHT]->shape, 1);
}

static ty_tensor *spread(ty_builder *b, const ty_call *call, int side, int input, ty_dtype dtype) {
  ty_spec spec = spread_shape(call, side, call->inputs[input]);
  return ty_emit_reshape(b, ty_emit_cast(b, call->inputs[input], dtype), spec.shape, spec.rank);
}

static ty_tensor *centred(ty_builder *b, const ty_call *call, int side) {
  ty_tensor *t = ty_emit_cast(b, call->inputs[operand_at(call, side)], TY_FLOAT64);
  int zero = zero_point_at(call, side);
  return ty_input(call, zero) ? TY_EMIT(b, sub, t, spread(b, call, side, zero, TY_FLOAT64)) : t;
}

static ty_tensor *requantized(ty_builder *b, const ty_call *call, ty_tensor *sums) {
  ty_dtype wide = ty_dtype_wide(call->inputs[Y_SCALE]->dtype);
  ty_tensor *right = spread(b, call, RIGHT, scale_at(RIGHT), wide);
  if (is_conv(call)) right = ty_emit_along(b, right, 1, call->inputs[0]->rank);
  ty_tensor *factor = TY_EMIT(b, div, TY_EMIT(b, mul, spread(b, call, LEFT, scale_at(LEFT), wide), right),
                              spread(b, call, LEFT, Y_SCALE, wide));
  ty_tensor *y = TY_EMIT(b, round, TY_EMIT(b, mul, sums, ty_emit_cast(b, factor, TY_FLOAT64)));
  y = TY_EMIT(b, add, y, spread(b, call, LEFT, Y_ZERO_POINT, TY_FLOAT64));
  return ty_emit_saturated(b, y, call->inputs[Y_ZERO_POINT]->dtype);
}

/* float64 holds these sums exactly, and every device multiplies it. */
static void product_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *bias = ty_input(call, BIAS);
  ty_tensor *inputs[] = {centred(b, call, LEFT), centred(b, call, RIGHT),
                         bias ? ty_emit_cast(b, bias, TY_FLOAT64) : NULL};
  ty_tensor *sums = ty_emit(b, is_conv(call) ? &ty_op_conv : &ty_op_mat_mul, call->attrs, call->n_attrs,
                            inputs, bias ? 3 : 2);
  outputs[0] = has_scales(call) ? requantized(b, call, sums) : ty_emit_cast(b, sums, TY_INT32);
}

static const ty_attr_rule conv_attrs[] = {TY_WINDOW_ATTR_RULES(false), {"group", TY_ATTR_INT, TY_INT(1)}};

#define PRODUCT_OP(c_name, op_type, ...) \
  TY_ONNX_OP(c_name, op_type, 10, .n_outputs = 1, .shape = product_shape, .composite = product_composite, \
             __VA_ARGS__)
#define PARAMETERS_OF(name) \
  {name "_scale", TY_FLOATS, TY_IN_T}, { name "_zero_point", BYTES }

PRODUCT_OP(mat_mul_integer, "MatMulInteger",
           .doc = "MatMul of 8-bit integers less their zero points, in int32.",
           .inputs = {{"A", BYTES},
                      {"B", BYTES},
                      {"a_zero_point", BYTES, TY_IN_OPTIONAL},
                      {"b_zero_point", BYTES, TY_IN_OPTIONAL}});

PRODUCT_OP(conv_integer, "ConvInteger", .doc = "Conv of 8-bit integers less their zero points, in int32.",
           .inputs = {{"x", BYTES},
                      {"w", BYTES},
                      {"x_zero_point", BYTES, TY_IN_OPTIONAL},
                      {"w_zero_point", BYTES, TY_IN_OPTIONAL}},
           TY_ATTR_RULES(conv_attrs));

PRODUCT_OP(q_linear_mat_mul, "QLinearMatMul", .doc = "MatMul of quantised matrices, quantised again.",
           .inputs = {
               {"a", BYTES}, PARAMETERS_OF("a"), {"b", BYTES}, PARAMETERS_OF("b"), PARAMETERS_OF("y")});

PRODUCT_OP(q_linear_conv, "QLinearConv",
           .doc = "Conv of quantised tensors, plus an int32 bias, quantised again.",
           .inputs = {{"x", BYTES},
                      PARAMETERS_OF("x"),
                      {"w", BYTES},
                      PARAMETERS_OF("w"),
                      PARAMETERS_OF("y"),
                      {"B", TY_ONLY(TY_INT32), TY_IN_OPTIONAL}},
           TY_ATTR_RULES(conv_attrs));
