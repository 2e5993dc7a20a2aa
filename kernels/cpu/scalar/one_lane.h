/* Stands in for simd.h and vector_math.h with "vectors" of one double, so that a kernel written over ty_real
 * and ty_vf also gives the float64 version. A comparison gives 0 or 1 here, so masks may only be passed on.
 */
#ifndef TY_KERNELS_CPU_SCALAR_ONE_LANE_H
#define TY_KERNELS_CPU_SCALAR_ONE_LANE_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define TY_LANES 1
#define TY_INLINE static inline

typedef double ty_real;
typedef double ty_vf;

#define ty_vsplat(value) ((double)(value))
#define ty_vselect(mask, yes, no) ((mask) ? (yes) : (no))
#define ty_vkeep(mask, v) ((mask) ? (v) : 0.0)
#define ty_vis_nan(v) (isnan(v) != 0)
#define ty_vfma(a, b, c) ((a) * (b) + (c))
#define ty_vmax fmax
#define ty_vsum(v) (v)
#define ty_vgreatest(v) (v)
#define ty_vexp exp
#define ty_vexp_nonpositive exp
#define ty_vpad(v, n, filler) (v)
#define ty_vget(array, at, n) (((const double *)(array))[at])
#define ty_vput(array, at, v, n) (((double *)(array))[at] = (v))

#define TY_EACH_VECTOR(at, left, count, ...) \
  for (int64_t at = 0; at < (count); at++) { \
    __VA_ARGS__; \
  }

#endif
