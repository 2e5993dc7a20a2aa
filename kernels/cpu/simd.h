/* Vectors of TY_LANES floats, as wide as the instruction set being compiled. C's operators work on them, also
 * with a scalar on one side. A comparison gives a ty_vi of 0 and -1, and a cast keeps the bits. */
#ifndef TY_KERNELS_CPU_SIMD_H
#define TY_KERNELS_CPU_SIMD_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "isa.h"

#if defined(TY_BUILD_AVX512)
#define TY_LANES 16
#elif defined(TY_BUILD_AVX2)
#define TY_LANES 8
#else
#define TY_LANES 4
#endif

/* TY_X86(add_ps) names the x86 intrinsic of the vectors' width, where there is one. */
#if defined(TY_BUILD_AVX512) && !defined(TY_BUILD_STANDIN)
#include <immintrin.h>
#define TY_X86(name) _mm512_##name
#define TY_X86_WIDE
typedef __m256i ty_x86_halves;
#elif defined(TY_BUILD_AVX2)
#include <immintrin.h>
#define TY_X86(name) _mm256_##name
#define TY_X86_WIDE
typedef __m128i ty_x86_halves;
#elif defined(__x86_64__) && TY_LANES == 4
#include <emmintrin.h>
#define TY_X86(name) _mm_##name
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define TY_INLINE static inline __attribute__((always_inline))

typedef float ty_real; /* a lane; see scalar/one_lane.h */
typedef float ty_vf __attribute__((vector_size(TY_LANES * 4)));
typedef int32_t ty_vi __attribute__((vector_size(TY_LANES * 4)));
typedef uint32_t ty_vu __attribute__((vector_size(TY_LANES * 4)));
typedef uint16_t ty_vh __attribute__((vector_size(TY_LANES * 2))); /* 16-bit floats, as bits */

TY_INLINE ty_vf ty_vsplat(float value) { return value - (ty_vf){0}; /* subtraction keeps -0 */ }

/* 0, 1, 2, ... */
TY_INLINE ty_vi ty_vlanes(void) {
  static const int32_t lanes[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  ty_vi v;
  memcpy(&v, lanes, sizeof v);
  return v;
}

TY_INLINE ty_vf ty_vselect(ty_vi mask, ty_vf yes, ty_vf no) {
#if defined(TY_BUILD_AVX2)
  return _mm256_blendv_ps(no, yes, (__m256)mask);
#else
  return (ty_vf)((mask & (ty_vi)yes) | (~mask & (ty_vi)no));
#endif
}

/* `v` where the mask is set, and +0 elsewhere. */
TY_INLINE ty_vf ty_vkeep(ty_vi mask, ty_vf v) { return (ty_vf)(mask & (ty_vi)v); }

/* a * b + c. It rounds once, except on the x86 baseline, which has no such instruction. */
TY_INLINE ty_vf ty_vfma(ty_vf a, ty_vf b, ty_vf c) {
#if defined(TY_X86_WIDE)
  return TY_X86(fmadd_ps)(a, b, c);
#elif defined(__aarch64__)
  return (ty_vf)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
#elif defined(TY_BUILD_STANDIN)
  for (int i = 0; i < TY_LANES; i++) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
#else
  return a * b + c;
#endif
}

/* These two return `b` when either is NaN. */
TY_INLINE ty_vf ty_vmax(ty_vf a, ty_vf b) {
#if defined(TY_X86)
  return TY_X86(max_ps)(a, b);
#else
  return ty_vselect(a > b, a, b);
#endif
}

TY_INLINE ty_vf ty_vmin(ty_vf a, ty_vf b) {
#if defined(TY_X86)
  return TY_X86(min_ps)(a, b);
#else
  return ty_vselect(a < b, a, b);
#endif
}

TY_INLINE ty_vf ty_vsqrt(ty_vf v) {
#if defined(TY_X86)
  return TY_X86(sqrt_ps)(v);
#else
  for (int i = 0; i < TY_LANES; i++) v[i] = __builtin_sqrtf(v[i]);
  return v;
#endif
}

TY_INLINE ty_vi ty_vis_nan(ty_vf v) { return v != v; /* NOLINT(misc-redundant-expression) */ }
TY_INLINE ty_vf ty_vabs(ty_vf v) { return (ty_vf)((ty_vu)v & 0x7fffffffu); }

/* Both propagate NaN. */
TY_INLINE ty_vf ty_vlarger(ty_vf a, ty_vf b) { return ty_vselect(ty_vis_nan(a), a, ty_vmax(a, b)); }
TY_INLINE ty_vf ty_vsmaller(ty_vf a, ty_vf b) { return ty_vselect(ty_vis_nan(a), a, ty_vmin(a, b)); }

/* `magnitude`, whose sign bit must be clear, with the sign of `sign`. */
TY_INLINE ty_vf ty_vwith_sign(ty_vf magnitude, ty_vf sign) {
  return (ty_vf)((ty_vu)magnitude | ((ty_vu)sign & 0x80000000u));
}

/* The lanes of `v`, each exchanged with the one whose number differs in the bit `step`. */
#if TY_LANES == 4
#define TY_VSWAP(v, s) __builtin_shufflevector(v, v, 0 ^ s, 1 ^ s, 2 ^ s, 3 ^ s)
#define TY_VFOLD(v, f) (v = f(v, TY_VSWAP(v, 2)), f(v, TY_VSWAP(v, 1))[0])
#elif TY_LANES == 8
#define TY_VSWAP(v, s) __builtin_shufflevector(v, v, 0 ^ s, 1 ^ s, 2 ^ s, 3 ^ s, 4 ^ s, 5 ^ s, 6 ^ s, 7 ^ s)
#define TY_VFOLD(v, f) (v = f(v, TY_VSWAP(v, 4)), v = f(v, TY_VSWAP(v, 2)), f(v, TY_VSWAP(v, 1))[0])
#else
#define TY_VSWAP(v, s) \
  __builtin_shufflevector(v, v, 0 ^ s, 1 ^ s, 2 ^ s, 3 ^ s, 4 ^ s, 5 ^ s, 6 ^ s, 7 ^ s, 8 ^ s, 9 ^ s, \
                          10 ^ s, 11 ^ s, 12 ^ s, 13 ^ s, 14 ^ s, 15 ^ s)
#define TY_VFOLD(v, f) \
  (v = f(v, TY_VSWAP(v, 8)), v = f(v, TY_VSWAP(v, 4)), v = f(v, TY_VSWAP(v, 2)), f(v, TY_VSWAP(v, 1))[0])
#endif

TY_INLINE ty_vf ty_vadd(ty_vf a, ty_vf b) { return a + b; }

/* Over the lanes. The greatest may or may not notice a NaN. */
TY_INLINE float ty_vsum(ty_vf v) { return TY_VFOLD(v, ty_vadd); }
TY_INLINE float ty_vgreatest(ty_vf v) { return TY_VFOLD(v, ty_vmax); }

/* Conversions. They give the same bits as those in half.h, except in a NaN's payload. */

TY_INLINE ty_vu ty_vwiden(ty_vh h) {
#if defined(TY_X86_WIDE)
  return (ty_vu)TY_X86(cvtepu16_epi32)((ty_x86_halves)h);
#else
  return __builtin_convertvector(h, ty_vu);
#endif
}

/* Each lane must be below 65536. */
TY_INLINE ty_vh ty_vnarrow(ty_vu v) {
#if defined(TY_BUILD_AVX2)
  return (ty_vh)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)v), _mm256_extracti128_si256((__m256i)v, 1));
#else
  return __builtin_convertvector(v, ty_vh);
#endif
}

TY_INLINE ty_vf ty_vfrom_bf16(ty_vh h) { return (ty_vf)(ty_vwiden(h) << 16); }

/* The nearest bfloat16 in the upper half of each lane. The lower half is left dirty. */
TY_INLINE ty_vu ty_vround_bf16(ty_vf v) {
  ty_vu bits = (ty_vu)v;
  ty_vu rounded = bits + 0x7fff + (bits >> 16 & 1);
  return (ty_vu)ty_vselect(ty_vis_nan(v), (ty_vf)(bits | 0x400000), (ty_vf)rounded);
}

TY_INLINE ty_vh ty_vto_bf16(ty_vf v) { return ty_vnarrow(ty_vround_bf16(v) >> 16); }

TY_INLINE ty_vf ty_vfrom_f16(ty_vh h) {
#if defined(TY_X86_WIDE)
  return TY_X86(cvtph_ps)((ty_x86_halves)h);
#elif defined(__aarch64__)
  return (ty_vf)vcvt_f32_f16((float16x4_t)h);
#else
  ty_vu bits = ty_vwiden(h);
  ty_vf magnitude = (ty_vf)((bits & 0x7fff) << 13) * 0x1p112f; /* rebiases, and normalises a subnormal */
  ty_vu infinite = (ty_vu)(magnitude >= 65536.0f) & 0x7f800000;
  return (ty_vf)((ty_vu)magnitude | infinite | (bits & 0x8000) << 16);
#endif
}

TY_INLINE ty_vh ty_vto_f16(ty_vf v) {
#if defined(TY_X86_WIDE)
  return (ty_vh)TY_X86(cvtps_ph)(v, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__aarch64__)
  return (ty_vh)vcvt_f16_f32((float32x4_t)v);
#else
  ty_vf magnitude = ty_vmin(ty_vabs(v), ty_vsplat(65536.0f)); /* which becomes infinity */
  ty_vu bits = (ty_vu)magnitude;
  ty_vu normal = (bits + 0xfff + (bits >> 13 & 1) - ((127 - 15) << 23)) >> 13;
  ty_vu subnormal = (ty_vu)(magnitude + 0.5f) - (ty_vu)ty_vsplat(0.5f);
  ty_vu half = (ty_vu)ty_vselect(magnitude < 0x1p-14f, (ty_vf)subnormal, (ty_vf)normal);
  return ty_vnarrow(half | ((ty_vu)ty_vis_nan(v) & 0x200) | ((ty_vu)v >> 16 & 0x8000));
#endif
}

/* Loads and stores need no alignment. */

TY_INLINE ty_vf ty_vload(const float *p) {
  ty_vf v;
  memcpy(&v, p, sizeof v);
  return v;
}

TY_INLINE ty_vh ty_vload_halves(const uint16_t *p) {
  ty_vh h;
  memcpy(&h, p, sizeof h);
  return h;
}

TY_INLINE void ty_vstore(float *p, ty_vf v) { memcpy(p, &v, sizeof v); }
TY_INLINE void ty_vstore_halves(uint16_t *p, ty_vh h) { memcpy(p, &h, sizeof h); }

TY_INLINE ty_vf ty_vload_bf16(const uint16_t *p) { return ty_vfrom_bf16(ty_vload_halves(p)); }
TY_INLINE ty_vf ty_vload_f16(const uint16_t *p) { return ty_vfrom_f16(ty_vload_halves(p)); }
TY_INLINE void ty_vstore_bf16(uint16_t *p, ty_vf v) { ty_vstore_halves(p, ty_vto_bf16(v)); }
TY_INLINE void ty_vstore_f16(uint16_t *p, ty_vf v) { ty_vstore_halves(p, ty_vto_f16(v)); }

/* Tails: only the first `n` lanes, from 0 to TY_LANES, touch memory. The others load as zeros. */

TY_INLINE ty_vi ty_vfirst(int64_t n) { return ty_vlanes() < (int32_t)n; }

/* `v` with `filler` in the lanes from `n` on. */
TY_INLINE ty_vf ty_vpad(ty_vf v, int64_t n, float filler) {
  return n >= TY_LANES ? v : ty_vselect(ty_vfirst(n), v, ty_vsplat(filler));
}

TY_INLINE ty_vf ty_vload_tail(const float *p, int64_t n) {
#if defined(TY_BUILD_AVX2)
  return _mm256_maskload_ps(p, (__m256i)ty_vfirst(n));
#elif defined(TY_X86_WIDE)
  return _mm512_maskz_loadu_ps((__mmask16)((1u << n) - 1), p);
#else
  ty_vf v = {0};
  for (int i = 0; i < TY_LANES; i++)
    if (i < n) v[i] = p[i];
  return v;
#endif
}

TY_INLINE void ty_vstore_tail(float *p, ty_vf v, int64_t n) {
#if defined(TY_BUILD_AVX2)
  _mm256_maskstore_ps(p, (__m256i)ty_vfirst(n), v);
#elif defined(TY_X86_WIDE)
  _mm512_mask_storeu_ps(p, (__mmask16)((1u << n) - 1), v);
#else
  for (int i = 0; i < TY_LANES; i++)
    if (i < n) p[i] = v[i];
#endif
}

TY_INLINE ty_vh ty_vload_halves_tail(const uint16_t *p, int64_t n) {
  ty_vh h = {0};
  memcpy(&h, p, (size_t)n * sizeof *p);
  return h;
}

TY_INLINE void ty_vstore_halves_tail(uint16_t *p, ty_vh h, int64_t n) {
  memcpy(p, &h, (size_t)n * sizeof *p);
}

/* Elements `at` to `at + n - 1` of an array in any format. `n` may exceed TY_LANES, so a loop can pass what
 * remains. A constant `format` or `n` costs no branch. */

TY_INLINE ty_vf ty_vread(ty_format format, const void *array, int64_t at, int64_t n) {
  if (format == TY_FORMAT_F32) {
    const float *p = (const float *)array + at;
    return n >= TY_LANES ? ty_vload(p) : ty_vload_tail(p, n);
  }
  const uint16_t *p = (const uint16_t *)array + at;
  ty_vh h = n >= TY_LANES ? ty_vload_halves(p) : ty_vload_halves_tail(p, n);
  return format == TY_FORMAT_BF16 ? ty_vfrom_bf16(h) : ty_vfrom_f16(h);
}

TY_INLINE void ty_vwrite(ty_format format, void *array, int64_t at, ty_vf v, int64_t n) {
  if (format == TY_FORMAT_F32) {
    float *p = (float *)array + at;
    n >= TY_LANES ? ty_vstore(p, v) : ty_vstore_tail(p, v, n);
    return;
  }
  uint16_t *p = (uint16_t *)array + at;
  ty_vh h = format == TY_FORMAT_BF16 ? ty_vto_bf16(v) : ty_vto_f16(v);
  n >= TY_LANES ? ty_vstore_halves(p, h) : ty_vstore_halves_tail(p, h, n);
}

/* The same for float32. */
TY_INLINE ty_vf ty_vget(const float *array, int64_t at, int64_t n) {
  return ty_vread(TY_FORMAT_F32, array, at, n);
}
TY_INLINE void ty_vput(float *array, int64_t at, ty_vf v, int64_t n) {
  ty_vwrite(TY_FORMAT_F32, array, at, v, n);
}

/* Runs the statements for each vector of `count` elements, with `at` its first element and `left` its length.
 * They are compiled twice, so that `left` is a constant for the whole vectors. */
#define TY_EACH_VECTOR(at, left, count, ...) \
  do { \
    int64_t at = 0; \
    for (const int64_t left = TY_LANES; at + left <= (count); at += left) { \
      __VA_ARGS__; \
    } \
    if (at < (count)) { \
      const int64_t left = (count) & (TY_LANES - 1); \
      __VA_ARGS__; \
    } \
  } while (0)

#endif
