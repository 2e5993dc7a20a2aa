/* Functions of one tensor, element by element. */
#include <math.h>

#include "ops/elementwise.h"
#include "ops/rules.h"

TY_UNARY_OP(neg, "Neg", 1, TY_NUMBERS, 0, "The negative of each element.", 0, TY_EMIT(b, neg, g));

TY_UNARY_OP(abs, "Abs", 1, TY_NUMBERS, 0, "The magnitude of each element. Its gradient at 0 is 0.",
            TY_READS_X, TY_EMIT(b, mul, g, TY_EMIT(b, sign, x)));

TY_UNARY_OP(sign, "Sign", 9, TY_NUMBERS, 0, "-1, 0 or 1, by the sign of each element.", 0,
            ty_emit_zeros_like(b, x));

TY_UNARY_OP(floor, "Floor", 1, TY_FLOATS, 0, "Rounds down.", 0, ty_emit_zeros_like(b, x));

TY_UNARY_OP(ceil, "Ceil", 1, TY_FLOATS, 0, "Rounds up.", 0, ty_emit_zeros_like(b, x));

TY_UNARY_OP(round, "Round", 11, TY_FLOATS, 0, "Rounds to the nearest integer, and halves to the even one.", 0,
            ty_emit_zeros_like(b, x));

TY_UNARY_OP(exp, "Exp", 1, TY_FLOATS, TY_OP_AUTOCAST_WIDEN, "e to the power of each element.", TY_READS_Y,
            TY_EMIT(b, mul, g, y));

TY_UNARY_OP(log, "Log", 1, TY_FLOATS, TY_OP_AUTOCAST_WIDEN, "The natural logarithm.", TY_READS_X,
            TY_EMIT(b, div, g, x));

TY_UNARY_OP(sqrt, "Sqrt", 1, TY_FLOATS, 0, "The square root.", TY_READS_Y,
            TY_EMIT(b, div, g, TY_EMIT(b, add, y, y)));

TY_UNARY_OP(reciprocal, "Reciprocal", 1, TY_FLOATS, 0, "1 divided by each element.", TY_READS_Y,
            TY_EMIT(b, mul, TY_EMIT(b, neg, g), TY_EMIT(b, mul, y, y)));

TY_UNARY_OP(sin, "Sin", 7, TY_FLOATS, 0, "The sine of an angle in radians.", TY_READS_X,
            TY_EMIT(b, mul, g, TY_EMIT(b, cos, x)));

TY_UNARY_OP(cos, "Cos", 7, TY_FLOATS, 0, "The cosine of an angle in radians.", TY_READS_X,
            TY_EMIT(b, mul, TY_EMIT(b, neg, g), TY_EMIT(b, sin, x)));

static ty_tensor *erf_slope(ty_builder *b, ty_tensor *x) {
  ty_tensor *wide = ty_emit_cast(b, x, ty_dtype_wide(x->dtype));
  ty_tensor *bell = TY_EMIT(b, exp, TY_EMIT(b, neg, TY_EMIT(b, mul, wide, wide)));
  return ty_emit_cast(b, ty_emit_scale(b, bell, M_2_SQRTPI), x->dtype);
}

TY_UNARY_OP(erf, "Erf", 9, TY_FLOATS, 0, "The error function.", TY_READS_X,
            TY_EMIT(b, mul, g, erf_slope(b, x)));

static ty_status cast_shape(const ty_call *call, ty_spec *outputs) {
  ty_spec_of(call->inputs[0], outputs);
  return ty_read_dtype(call, 0, TY_ANY_DTYPE, &outputs->dtype);
}

/* Autograd casts every gradient to its input's dtype. */
static void cast_gradient(ty_builder *b, const ty_backward *back) {
  (void)b;
  back->input_grads[0] = back->output_grads[0];
}

/* ONNX applies `saturate` and `round_mode` to 8-bit floats alone. */
static const ty_attr_rule cast_attrs[] = {{"to", TY_ATTR_INT, .required = true},
                                          {"saturate", TY_ATTR_INT, TY_INT(1)},
                                          {"round_mode", TY_ATTR_STRING}};

TY_ONNX_OP(cast, "Cast", 6, .doc = "A dense copy in the dtype whose ONNX code is `to`.",
           .flags = TY_OP_ELEMENTWISE, .inputs = {{"input", TY_ANY_DTYPE}}, .n_outputs = 1,
           TY_ATTR_RULES(cast_attrs), .shape = cast_shape, .gradient = cast_gradient);
