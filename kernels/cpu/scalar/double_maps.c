/* The elementwise functions of float64. */
#include <math.h>

#include "cpu/elementwise.h"

typedef double number;

static double plus(double a, double b) { return a + b; }
static double larger(double a, double b) { return a > b || isnan(a) ? a : b; }
static double smaller(double a, double b) { return a < b || isnan(a) ? a : b; }

static double floored_remainder(double a, double b) {
  double rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double root(double a) { return sqrt(a == -INFINITY ? -a : a + 0.0); }
static double saturated(double a) { return smaller(larger(a, 0), 1); }
static double softplus(double x) { return larger(x, 0) + log1p(exp(-fabs(x))); }
static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double normal_cdf(double x) { return 0.5 * erfc(-x * M_SQRT1_2); }
static double normal_density(double x) { return 0.3989422804014327 * exp(-0.5 * x * x); }
static double gelu_argument(double x) { return x * (TY_GELU_A + TY_GELU_B * x * x); }

static double gelu_tanh_slope(double x) {
  double gate = sigmoid(gelu_argument(x));
  return gate + gate * sigmoid(-gelu_argument(x)) * x * (TY_GELU_A + 3 * TY_GELU_B * x * x);
}

#include "common_maps.h"

MAP(neg, 1, -a)
MAP(abs, 1, fabs(a))
MAP(sign, 1, isnan(a) ? a : (a > 0) - (a < 0))
MAP(floor, 1, floor(a))
MAP(ceil, 1, ceil(a))
MAP(round, 1, rint(a))
MAP(exp, 1, exp(a))
MAP(log, 1, log(a))
MAP(sqrt, 1, sqrt(a))
MAP(reciprocal, 1, 1 / a)
MAP(sin, 1, sin(a))
MAP(cos, 1, cos(a))
MAP(erf, 1, erf(a))

MAP(tanh, 1, tanh(a))
MAP(sigmoid, 1, sigmoid(a))
MAP(silu, 1, (a * sigmoid(a)))
MAP(silu_grad, 2, (a * sigmoid(b) * (1 + b * sigmoid(-b))))
MAP(leaky_relu, 2, a > 0 ? a : a * b)
MAP(hard_sigmoid, 3, saturated((a * b) + c))
MAP(hard_swish, 1, (a * saturated(a / 6 + 0.5)))
MAP(elu, 2, a > 0 ? a : b * expm1(a))
MAP(softplus, 1, softplus(a))
MAP(mish, 1, (a * tanh(softplus(a))))
MAP(gelu, 1, (a * normal_cdf(a)))
MAP(gelu_tanh, 1, (a * sigmoid(gelu_argument(a))))
MAP(gelu_grad, 2, (a * (normal_cdf(b) + b * normal_density(b))))
MAP(gelu_tanh_grad, 2, (a * gelu_tanh_slope(b)))

MAP(sub, 2, a - b)
MAP(mul, 2, (a * b))
MAP(div, 2, a / b)
MAP(pow, 2, pow(a, b))
MAP(square, 1, (a * a))
MAP(cube, 1, (a * a * a))
MAP(root, 1, root(a))
MAP(inverse_root, 1, 1 / root(a))
MAP(mod, 2, floored_remainder(a, b))
MAP(fmod, 2, fmod(a, b))

MAP(is_nan, 1, isnan(a) != 0)
MAP(is_inf, 1, fabs(a) == INFINITY)
MAP(is_positive_inf, 1, a == INFINITY)
MAP(is_negative_inf, 1, a == -INFINITY)
MAP(never, 1, 0)

const ty_maps ty_double_maps = {TY_COMMON_MAPS(TY_MAP_ENTRY) TY_FLOATING_MAPS(TY_MAP_ENTRY) TY_FOLD_ENTRIES};
