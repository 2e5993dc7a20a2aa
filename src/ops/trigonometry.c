/* The rarer trigonometric and hyperbolic functions. The C library computes them. */
#include "ops/formulas.h"

/* 1 - x^2, without cancellation near 1. */
static ty_tensor *one_minus_square(ty_builder *b, ty_tensor *x) {
  return TY_EMIT(b, mul, ty_emit_plus(b, TY_EMIT(b, neg, x), 1), ty_emit_plus(b, x, 1));
}

static ty_tensor *one_plus_square(ty_builder *b, ty_tensor *x) {
  return ty_emit_plus(b, TY_EMIT(b, mul, x, x), 1);
}

static ty_tensor *inverse_root(ty_builder *b, ty_tensor *x) {
  return TY_EMIT(b, reciprocal, TY_EMIT(b, sqrt, x));
}

#define FUNCTION(c_name, op_type, first, text, slope) \
  static ty_tensor *c_name##_slope(ty_builder *b, ty_tensor *x, const ty_attr *attrs) { \
    (void)attrs; \
    return slope; \
  } \
  TY_SLOPED_OP(c_name, op_type, first, TY_FLOATS, .doc = text)

FUNCTION(tan, "Tan", 7, "The tangent of an angle in radians.", one_plus_square(b, TY_EMIT(b, tan, x)));
FUNCTION(asin, "Asin", 7, "The inverse sine, in radians.", inverse_root(b, one_minus_square(b, x)));
FUNCTION(acos, "Acos", 7, "The inverse cosine, in radians.",
         TY_EMIT(b, neg, inverse_root(b, one_minus_square(b, x))));
FUNCTION(atan, "Atan", 7, "The inverse tangent, in radians.", TY_EMIT(b, reciprocal, one_plus_square(b, x)));
FUNCTION(sinh, "Sinh", 9, "The hyperbolic sine.", TY_EMIT(b, cosh, x));
FUNCTION(cosh, "Cosh", 9, "The hyperbolic cosine.", TY_EMIT(b, sinh, x));
FUNCTION(asinh, "Asinh", 9, "The inverse hyperbolic sine.", inverse_root(b, one_plus_square(b, x)));
FUNCTION(acosh, "Acosh", 9, "The inverse hyperbolic cosine.",
         TY_EMIT(b, mul, inverse_root(b, ty_emit_plus(b, x, -1)), inverse_root(b, ty_emit_plus(b, x, 1))));
FUNCTION(atanh, "Atanh", 9, "The inverse hyperbolic tangent.",
         TY_EMIT(b, reciprocal, one_minus_square(b, x)));
