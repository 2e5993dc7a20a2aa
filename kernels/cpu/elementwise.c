/* The elementwise functions of float32. */
#include "elementwise.h"

#include <math.h>

#include "activation.h"

/* `formula` is of the vectors a, b and c, of which the first `inputs` are read. */
#define MAP(name, inputs, formula) \
  static void map_##name(void *out, const void *const *in, int64_t n) { \
    const float *first = in[0], *second = in[inputs > 1], *third = in[inputs - 1]; \
    TY_EACH_VECTOR(at, left, n, { \
      ty_vf a = ty_vget(first, at, left); \
      ty_vf b = inputs > 1 ? ty_vget(second, at, left) : a, c = inputs > 2 ? ty_vget(third, at, left) : a; \
      (void)b, (void)c; \
      ty_vput(out, at, formula, left); \
    }); \
  }

TY_INLINE ty_vf truth(ty_vi mask) { return ty_vkeep(mask, ty_vsplat(1)); }

/* To the nearest integer, or the even one. From 2^23 on every float is an integer. */
TY_INLINE ty_vf nearest(ty_vf a) {
  ty_vf magnitude = ty_vabs(a);
  return ty_vselect(magnitude < 0x1p23f, ty_vwith_sign((magnitude + 0x1p23f) - 0x1p23f, a), a);
}

TY_INLINE ty_vf below(ty_vf a) {
  ty_vf whole = nearest(a);
  return whole - truth(whole > a);
}

TY_INLINE ty_vf root(ty_vf a) { return ty_vsqrt(ty_vselect(a == -INFINITY, -a, a + 0.0f)); }

static float floored_remainder(float a, float b) {
  float rest = fmodf(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

TY_INLINE ty_vf saturated(ty_vf a) { return ty_vsmaller(ty_vlarger(a, ty_vsplat(0)), ty_vsplat(1)); }

/* The last term restores what rounding took from the logarithm's argument. */
TY_INLINE ty_vf softplus(ty_vf a) {
  ty_vf small = ty_vexp(-ty_vabs(a)), sum = 1.0f + small;
  return ty_vrelu(a) + (ty_vlog(sum) + (small - (sum - 1.0f)) / sum);
}

/* tanh(log(1 + e)) = n / (n + 2), where n = e (e + 2). From 20 on it rounds to 1. */
TY_INLINE ty_vf mish(ty_vf a) {
  ty_vf e = ty_vexp(ty_vsmaller(a, ty_vsplat(20))), n = e * (e + 2.0f);
  return a * (n / (n + 2.0f));
}

MAP(neg, 1, -a)
MAP(abs, 1, ty_vabs(a))
MAP(sign, 1, ty_vselect(ty_vis_nan(a), a, truth(a > 0.0f) - truth(a < 0.0f)))
MAP(floor, 1, below(a))
MAP(ceil, 1, -below(-a))
MAP(round, 1, nearest(a))
MAP(exp, 1, ty_vexp(a))
MAP(log, 1, ty_vlog(a))
MAP(sqrt, 1, ty_vsqrt(a))
MAP(reciprocal, 1, 1.0f / a)
TY_SCALAR_MAP(float, sin, 1, sinf(a))
TY_SCALAR_MAP(float, cos, 1, cosf(a))
MAP(erf, 1, ty_verf(a))

MAP(tanh, 1, ty_vtanh(a))
MAP(sigmoid, 1, ty_vsigmoid(a))
MAP(relu, 1, ty_vrelu(a))
MAP(gelu, 1, ty_vgelu(a))
MAP(gelu_tanh, 1, ty_vgelu_tanh(a))
MAP(silu, 1, (a * ty_vsigmoid(a)))
MAP(silu_grad, 2, (a * ty_vsilu_slope(b)))
MAP(leaky_relu, 2, ty_vselect(a > 0.0f, a, (a * b)))
MAP(hard_sigmoid, 3, saturated((a * b) + c))
MAP(hard_swish, 1, (a * saturated(a * (1.0f / 6) + 0.5f)))
MAP(elu, 2, ty_vselect(a > 0.0f, a, (b * ty_vtanh(a * 0.5f) * (ty_vexp(a) + 1.0f))))
MAP(softplus, 1, softplus(a))
MAP(mish, 1, mish(a))
MAP(relu_grad, 2, ty_vkeep(b > 0.0f, a))
MAP(gelu_grad, 2, (a * ty_vgelu_slope(b)))
MAP(gelu_tanh_grad, 2, (a * ty_vgelu_tanh_slope(b)))

MAP(add, 2, a + b)
MAP(sub, 2, a - b)
MAP(mul, 2, (a * b))
MAP(div, 2, a / b)
TY_SCALAR_MAP(float, pow, 2, powf(a, b))
MAP(square, 1, (a * a))
MAP(cube, 1, (a * a * a))
MAP(root, 1, root(a))
MAP(inverse_root, 1, 1.0f / root(a))
TY_SCALAR_MAP(float, mod, 2, floored_remainder(a, b))
TY_SCALAR_MAP(float, fmod, 2, fmodf(a, b))
MAP(min, 2, ty_vsmaller(a, b))
MAP(max, 2, ty_vlarger(a, b))
MAP(clip, 3, ty_vsmaller(ty_vlarger(a, b), c))

MAP(equal, 2, truth(a == b))
MAP(unequal, 2, truth(a != b))
MAP(less, 2, truth(a < b))
MAP(less_or_equal, 2, truth(a <= b))
MAP(greater, 2, truth(a > b))
MAP(greater_or_equal, 2, truth(a >= b))
MAP(is_zero, 1, truth(a == 0.0f))
MAP(where, 3, ty_vselect(a != 0.0f, b, c))
MAP(is_nan, 1, truth(ty_vis_nan(a)))
MAP(is_inf, 1, truth(ty_vabs(a) == INFINITY))
MAP(is_positive_inf, 1, truth(a == INFINITY))
MAP(is_negative_inf, 1, truth(a == -INFINITY))
MAP(never, 1, ty_vsplat(0))

/* Four running results hide the latency of `combine`. Lanes past the end hold `identity`. */
#define FOLD(name, combine, identity) \
  static void fold_##name(void *result, bool resume, const void *in, int64_t n) { \
    const float *x = in; \
    ty_vf none = ty_vsplat(identity), a = none, b = none, c = none, d = none; \
    for (; n >= 4 * TY_LANES; n -= 4 * TY_LANES, x += 4 * TY_LANES) { \
      a = combine(a, ty_vload(x)); \
      b = combine(b, ty_vload(x + TY_LANES)); \
      c = combine(c, ty_vload(x + 2 * TY_LANES)); \
      d = combine(d, ty_vload(x + 3 * TY_LANES)); \
    } \
    TY_EACH_VECTOR(at, left, n, a = combine(a, ty_vpad(ty_vget(x, at, left), left, identity))); \
    a = combine(combine(a, b), combine(c, d)); \
    float all = TY_VFOLD(a, combine); \
    *(float *)result = resume ? combine(ty_vsplat(*(float *)result), ty_vsplat(all))[0] : all; \
  }

FOLD(sum, ty_vadd, 0)
FOLD(min, ty_vsmaller, INFINITY)
FOLD(max, ty_vlarger, -INFINITY)
TY_DEFINE_FIND(float)

const ty_maps TY_ISA_SYMBOL(ty_float_maps) = {TY_COMMON_MAPS(TY_MAP_ENTRY) TY_FLOATING_MAPS(TY_MAP_ENTRY)
                                                  TY_FOLD_ENTRIES};
