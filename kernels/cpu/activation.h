/* Activation functions of float vectors, and their slopes. */
#ifndef TY_KERNELS_CPU_ACTIVATION_H
#define TY_KERNELS_CPU_ACTIVATION_H

#include "elementwise.h"
#include "vector_math.h"

TY_INLINE ty_vf ty_vrelu(ty_vf x) { return ty_vmax(ty_vsplat(0), x); }

/* The exponent is never positive, so nothing overflows and the lower tail keeps its relative accuracy. */
TY_INLINE ty_vf ty_vsigmoid(ty_vf x) {
  ty_vf e = ty_vexp(-ty_vabs(x));
  return ty_vselect(x < 0.0f, e, ty_vsplat(1)) / (1.0f + e);
}

TY_INLINE ty_vf ty_vsilu_slope(ty_vf x) {
  ty_vf e = ty_vexp_nonpositive(-ty_vabs(x));
  ty_vf upper = 1.0f / (1.0f + e), lower = e * upper; /* the sigmoid at |x| and -|x| */
  return ty_vfma(upper * lower, x, ty_vselect(x < 0.0f, lower, upper));
}

/* The standard normal distribution function, from `bell`, which is exp(-x^2 / 2). Its tail is computed as
 * such, where 1 + erf would cancel. */
TY_INLINE ty_vf ty_vnormal_cdf(ty_vf x, ty_vf bell) {
  ty_vf t = 1.0f / ty_vfma(ty_vabs(x), ty_vsplat(0.3f), ty_vsplat(1));
  ty_vf ratio = TY_VPOLYNOMIAL(t, 0.0356746279f, -0.157202423f, 0.206352279f, -0.0536824428f, 0.12856096f,
                               0.0999137014f, 0.120753922f, 0.119629301f);
  ty_vf tail = bell * t * ratio;
  return ty_vselect(x < 0.0f, tail, 1.0f - tail);
}

TY_INLINE ty_vf ty_vbell(ty_vf x) { return ty_vexp_nonpositive(x * x * -0.5f); }

TY_INLINE ty_vf ty_vgelu(ty_vf x) { return x * ty_vnormal_cdf(x, ty_vbell(x)); }

TY_INLINE ty_vf ty_vgelu_slope(ty_vf x) {
  ty_vf bell = ty_vbell(x);
  return ty_vfma(x * 0.398942280f, bell, ty_vnormal_cdf(x, bell));
}

TY_INLINE ty_vf ty_vgelu_tanh(ty_vf x) {
  return x * ty_vsigmoid(x * ty_vfma(x * x, ty_vsplat((float)TY_GELU_B), ty_vsplat((float)TY_GELU_A)));
}

TY_INLINE ty_vf ty_vgelu_tanh_slope(ty_vf x) {
  ty_vf a = ty_vsplat((float)TY_GELU_A), b = ty_vsplat((float)TY_GELU_B), square = x * x;
  ty_vf e = ty_vexp_nonpositive(-ty_vabs(x) * ty_vfma(square, b, a));
  ty_vf upper = 1.0f / (1.0f + e), lower = e * upper; /* the sigmoid at |x| and -|x| */
  return ty_vfma(upper * lower * x, ty_vfma(square, 3.0f * b, a), ty_vselect(x < 0.0f, lower, upper));
}

#endif
