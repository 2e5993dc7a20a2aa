/* Elementary functions of float vectors. The polynomials are minimax fits. Each error bound is against the
 * exact result, over all floats. Infinities, zeros and NaN behave as in C's library. */
#ifndef TY_KERNELS_CPU_VECTOR_MATH_H
#define TY_KERNELS_CPU_VECTOR_MATH_H

#include "simd.h"

/* The coefficients start with that of the highest power. */
TY_INLINE ty_vf ty_vhorner(ty_vf x, const float *coefficients, int count) {
  ty_vf sum = ty_vsplat(coefficients[0]);
#pragma GCC unroll 16
  for (int i = 1; i < count; i++) sum = ty_vfma(sum, x, ty_vsplat(coefficients[i]));
  return sum;
}

#define TY_VPOLYNOMIAL(x, ...) \
  ty_vhorner(x, (const float[]){__VA_ARGS__}, (int)(sizeof((float[]){__VA_ARGS__}) / sizeof(float)))

/* log(2) in two parts. The first has so few bits that its product with an exponent is exact. */
#define TY_LOG2_HIGH 0.693359375f
#define TY_LOG2_LOW (-2.12194440e-4f)

/* Adding this to a float below 2^22 rounds it to an integer, which the sum's low bits then hold. */
#define TY_ROUNDER 0x1.8p23f

/* Splits exp(x) into the result, near 1, times 2^n. `biased` holds n + 127 in its low bits. */
TY_INLINE ty_vf ty_vexp_split(ty_vf x, ty_vu *biased) {
  ty_vf shifted = ty_vfma(x, ty_vsplat(1.44269504f), ty_vsplat(TY_ROUNDER + 127));
  ty_vf n = shifted - (TY_ROUNDER + 127);
  ty_vf r = ty_vfma(n, ty_vsplat(-TY_LOG2_LOW), ty_vfma(n, ty_vsplat(-TY_LOG2_HIGH), x));
  *biased = (ty_vu)shifted;
  return TY_VPOLYNOMIAL(r, 0.00138207432f, 0.0083686756f, 0.0416682661f, 0.166665211f, 0.49999994f, 1, 1);
}

/* Within 1.5 ulps. */
TY_INLINE ty_vf ty_vexp(ty_vf x) {
  ty_vu biased;
  ty_vf near_one = ty_vexp_split(ty_vmin(ty_vsplat(89), ty_vmax(ty_vsplat(-105), x)), &biased);
  /* 2^n is applied in two halves, so that the result can overflow or be subnormal. */
  ty_vu both = biased + 127, first = both >> 1;
  return near_one * (ty_vf)(first << 23) * (ty_vf)((both - first) << 23);
}

/* For x <= 0, as in a softmax: within 1.5 ulps down to -87, and 0 below. */
TY_INLINE ty_vf ty_vexp_nonpositive(ty_vf x) {
  ty_vu biased;
  ty_vf near_one = ty_vexp_split(x, &biased);
  return ty_vkeep(~(x < -87.0f), near_one * (ty_vf)(biased << 23));
}

/* Within 1 ulp. */
TY_INLINE ty_vf ty_vlog(ty_vf x) {
  const uint32_t root_half = 0x3f3504f3;
  ty_vi subnormal = x < 0x1p-126f;
  ty_vu offset = (ty_vu)ty_vselect(subnormal, x * 0x1p23f, x) - root_half;
  /* x = 2^n (1 + f), with 1 + f between the square roots of 1/2 and 2. */
  ty_vf n = __builtin_convertvector(((ty_vi)offset >> 23) - (subnormal & 23), ty_vf);
  ty_vf f = (ty_vf)((offset & 0x7fffff) + root_half) - 1.0f;
  ty_vf cubic = TY_VPOLYNOMIAL(f, 0.0675164536f, -0.116725735f, 0.118838862f, -0.124059089f, 0.142202795f,
                               -0.166679993f, 0.200020745f, -0.250000089f, 0.333333135f);
  ty_vf square = f * f;
  ty_vf small = ty_vfma(square, ty_vsplat(-0.5f), ty_vfma(cubic * f, square, n * TY_LOG2_LOW));
  ty_vf y = ty_vfma(n, ty_vsplat(TY_LOG2_HIGH), f + small);
  y = ty_vselect(x < __builtin_inff(), y, x);
  y = ty_vselect(x == 0.0f, ty_vsplat(-__builtin_inff()), y);
  return ty_vselect(x < 0.0f, ty_vsplat(__builtin_nanf("")), y);
}

/* Within 1.5 ulps. */
TY_INLINE ty_vf ty_vtanh(ty_vf x) {
  ty_vf a = ty_vabs(x), square = a * a;
  ty_vf odd =
      TY_VPOLYNOMIAL(square, -0.00571620278f, 0.0206497088f, -0.0537431724f, 0.133314863f, -0.333332837f);
  ty_vf near_zero = ty_vfma(odd * square, a, a);
  ty_vu biased;
  ty_vf near_one = ty_vexp_split(ty_vmin(ty_vsplat(20), a + a), &biased);
  ty_vf far = 1.0f - 2.0f / ty_vfma(near_one, (ty_vf)(biased << 23), ty_vsplat(1));
  return ty_vwith_sign(ty_vselect(a < 0.625f, near_zero, far), x);
}

/* Within 1.5 ulps. */
TY_INLINE ty_vf ty_verf(ty_vf x) {
  ty_vf a = ty_vmin(ty_vsplat(4), ty_vabs(x));
  ty_vf odd = TY_VPOLYNOMIAL(a * a, 7.80690316e-05f, -0.00079978531f, 0.0051871622f, -0.0268533472f,
                             0.112835787f, -0.37612626f, 0.128379166f);
  ty_vf near_zero = ty_vfma(odd, a, a);
  ty_vf bend = TY_VPOLYNOMIAL(a, -1.41316605e-05f, 0.000352313131f, -0.00376459584f, 0.024025403f,
                              -0.106549017f, -0.634958327f, -0.128697157f);
  ty_vf far = 1.0f - ty_vexp_nonpositive(ty_vfma(bend, a, -a));
  return ty_vwith_sign(ty_vselect(a < 1.0f, near_zero, far), x);
}

#endif
