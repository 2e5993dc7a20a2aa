// What the elementwise ops do to one element. A gradient's operands are the output's gradient and then x.
#pragma once

#include "element.cuh"
#include "elementwise.h"

// For x between 1 and 2.
TY_DEVICE float invert(float x) { return __fdividef(1, x); }
TY_DEVICE double invert(double x) { return 1 / x; }

// The sigmoid at x and at -x. The exponent is never positive, so nothing overflows.
template <class V> struct Sigmoid {
  V value, complement;

  TY_DEVICE Sigmoid(V x) {
    const V small = exp(-fabs(x)), upper = invert(1 + small), lower = small * upper;
    value = x < 0 ? lower : upper;
    complement = x < 0 ? upper : lower;
  }
};

TY_DEVICE float normal_cdf(float x) { return 0.5f + 0.5f * erff(x * 0.70710678f); }
TY_DEVICE double normal_cdf(double x) { return 0.5 * erfc(x * -0.7071067811865476); }
template <class V> TY_DEVICE V normal_density(V x) { return V(0.3989422804014327) * exp(V(-0.5) * x * x); }

// GELU's tanh approximation is x sigmoid(x (A + B x^2)).
constexpr double GELU_A = 1.5957691216057308, GELU_B = GELU_A * 0.044715;

template <class V> TY_DEVICE Sigmoid<V> gelu_gate(V x) { return x * (V(GELU_A) + V(GELU_B) * x * x); }

template <class V> TY_DEVICE V gelu_tanh_slope(V x) {
  const Sigmoid<V> gate = gelu_gate(x);
  return gate.value + gate.value * gate.complement * x * (V(GELU_A) + V(3 * GELU_B) * x * x);
}

// Gives a truncated remainder the divisor's sign.
template <class V> TY_DEVICE V floor_remainder(V rest, V divisor) {
  return rest != 0 && (rest > 0) != (divisor > 0) ? rest + divisor : rest;
}

template <class V> TY_DEVICE V apply_real(int function, V a, V b) {
  switch (function) {
  case TY_FN_NEG: return -a;
  case TY_FN_ADD: return a + b;
  case TY_FN_SUB: return a - b;
  case TY_FN_MUL: return a * b;
  case TY_FN_DIV: return a / b;
  case TY_FN_POW: return b == 2 ? a * a : pow(a, b);
  case TY_FN_MOD:
  case TY_FN_FMOD: {
    const V rest = fmod(a, b);
    return function == TY_FN_MOD ? floor_remainder(rest, b) : rest;
  }
  case TY_FN_ABS: return fabs(a);
  case TY_FN_SIGN: return a != a ? a : (a > 0) - (a < 0);
  case TY_FN_FLOOR: return floor(a);
  case TY_FN_CEIL: return ceil(a);
  case TY_FN_ROUND: return rint(a);
  case TY_FN_EXP: return exp(a);
  case TY_FN_LOG: return log(a);
  case TY_FN_SQRT: return sqrt(a);
  case TY_FN_RECIPROCAL: return 1 / a;
  case TY_FN_SIN: return sin(a);
  case TY_FN_COS: return cos(a);
  case TY_FN_ERF: return erf(a);
  case TY_FN_TANH: return tanh(a);
  case TY_FN_SIGMOID: return Sigmoid<V>(a).value;
  case TY_FN_GELU: return a * normal_cdf(a);
  case TY_FN_GELU_GRAD: return a * (normal_cdf(b) + b * normal_density(b));
  case TY_FN_GELU_TANH: return a * gelu_gate(a).value;
  case TY_FN_GELU_TANH_GRAD: return a * gelu_tanh_slope(b);
  case TY_FN_IS_NAN: return a != a;
  case TY_FN_IS_INF: return isinf(a);
  case TY_FN_IS_POSITIVE_INF: return a == INFINITY;
  case TY_FN_IS_NEGATIVE_INF: return a == -INFINITY;
  default: return 0;
  }
}

TY_DEVICE uint64_t power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) result *= base;
  return result;
}

template <class V> TY_DEVICE bool is_negative(V x) { return x != 0 && !(x > 0); }

// Arithmetic is unsigned, so that it wraps. No divisor is 0.
template <class V> TY_DEVICE V apply_integer(int function, V a, V b) {
  const uint64_t x = a, y = b;
  const bool by_minus_one = is_negative(b) && b == V(-1); // the one division that can overflow
  switch (function) {
  case TY_FN_NEG: return -x;
  case TY_FN_ADD: return x + y;
  case TY_FN_SUB: return x - y;
  case TY_FN_MUL: return x * y;
  case TY_FN_DIV: return by_minus_one ? V(-x) : a / b;
  case TY_FN_POW: return is_negative(b) && a != 1 && a != V(-1) ? 0 : power(x, y);
  case TY_FN_MOD: return by_minus_one ? 0 : floor_remainder<V>(a % b, b);
  case TY_FN_FMOD: return by_minus_one ? 0 : a % b;
  case TY_FN_ABS: return is_negative(a) ? -x : x;
  case TY_FN_SIGN: return (a > 0) - is_negative(a);
  default: return 0;
  }
}

template <class V> TY_DEVICE V apply(int function, V a, V b, V c) {
  switch (function) {
  case TY_FN_CAST: return a;
  case TY_FN_RELU: return greater_of<V>(a, 0);
  case TY_FN_RELU_GRAD: return b > 0 ? a : 0;
  case TY_FN_MIN: return lesser_of(a, b);
  case TY_FN_MAX: return greater_of(a, b);
  case TY_FN_EQUAL: return a == b;
  case TY_FN_UNEQUAL: return a != b;
  case TY_FN_LESS: return a < b;
  case TY_FN_LESS_OR_EQUAL: return a <= b;
  case TY_FN_GREATER: return a > b;
  case TY_FN_GREATER_OR_EQUAL: return a >= b;
  case TY_FN_IS_ZERO: return a == 0;
  case TY_FN_WHERE: return a != 0 ? b : c;
  }
  if constexpr (IS_REAL<V>)
    return apply_real(function, a, b);
  else
    return apply_integer(function, a, b);
}
