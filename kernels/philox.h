/* Philox4x32-10 (Salmon et al., 2011), and how the random ops turn its draws into elements. It compiles as C
 * and as CUDA, so every device draws the same numbers.
 *
 * Draw `d` of a stream is four words. It gives elements 4d to 4d + 3 (row-major) of a float32 or 16-bit
 * tensor, and elements 2d and 2d + 1 of a float64 or integer one. */
#ifndef TY_KERNELS_PHILOX_H
#define TY_KERNELS_PHILOX_H

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#define TY_PHILOX_FUNCTION static __host__ __device__ inline
#else
#define TY_PHILOX_FUNCTION static inline
#endif

#define TY_PHILOX_ROUNDS 10
#define TY_PHILOX_FACTOR_0 0xd2511f53u
#define TY_PHILOX_FACTOR_1 0xcd9e8d57u
#define TY_PHILOX_STEP_0 0x9e3779b9u
#define TY_PHILOX_STEP_1 0xbb67ae85u

typedef struct ty_draw {
  uint32_t words[4];
} ty_draw;

TY_PHILOX_FUNCTION ty_draw ty_philox(uint64_t seed, uint64_t stream, uint64_t draw) {
  uint32_t c0 = (uint32_t)draw, c1 = (uint32_t)(draw >> 32), c2 = (uint32_t)stream,
           c3 = (uint32_t)(stream >> 32);
  uint32_t k0 = (uint32_t)seed, k1 = (uint32_t)(seed >> 32);
  for (int round = 0; round < TY_PHILOX_ROUNDS; round++) {
    uint64_t p0 = (uint64_t)c0 * TY_PHILOX_FACTOR_0, p1 = (uint64_t)c2 * TY_PHILOX_FACTOR_1;
    c0 = (uint32_t)(p1 >> 32) ^ c1 ^ k0;
    c1 = (uint32_t)p1;
    c2 = (uint32_t)(p0 >> 32) ^ c3 ^ k1;
    c3 = (uint32_t)p0;
    k0 += TY_PHILOX_STEP_0;
    k1 += TY_PHILOX_STEP_1;
  }
  ty_draw result = {{c0, c1, c2, c3}};
  return result;
}

/* The first or second 64 bits. */
TY_PHILOX_FUNCTION uint64_t ty_draw_half(ty_draw draw, int half) {
  return (uint64_t)draw.words[2 * half + 1] << 32 | draw.words[2 * half];
}

/* In [0, 1). */
TY_PHILOX_FUNCTION float ty_unit_float(uint32_t word) { return (float)(word >> 8) * (1.0f / 16777216.0f); }
TY_PHILOX_FUNCTION double ty_unit_double(uint64_t bits) { return (double)(bits >> 11) / 9007199254740992.0; }

/* The values that a uniform draw may take: from `low`, across `span`, and kept between `least` and
 * `greatest`, the outermost values of the dtype in [low, high). So rounding to the dtype never reaches
 * `high`. */
typedef struct ty_uniform {
  double low, span, least, greatest;
} ty_uniform;

/* The greatest value not above `x` in a format of `digits` significant bits whose normal exponents, as frexp
 * counts them, start at `least_exponent`. */
static inline double ty_round_down(double x, int digits, int least_exponent) {
  int exponent;
  frexp(x, &exponent);
  double spacing = ldexp(1.0, (exponent > least_exponent ? exponent : least_exponent) - digits);
  return floor(x / spacing) * spacing;
}

/* On the host. `dtype` is the ONNX code of a floating type. Where it has no value in the range, all is `low`.
 */
static inline ty_uniform ty_uniform_between(int dtype, double low, double high) {
  enum { FLOAT16 = 10, FLOAT64 = 11, BFLOAT16 = 16 };
  int digits = dtype == FLOAT64 ? 53 : dtype == FLOAT16 ? 11 : dtype == BFLOAT16 ? 8 : 24;
  int least_exponent = dtype == FLOAT64 ? -1021 : dtype == FLOAT16 ? -13 : -125;
  ty_uniform range = {low, high - low, -ty_round_down(-low, digits, least_exponent),
                      ty_round_down(nextafter(high, -INFINITY), digits, least_exponent)};
  if (range.greatest < range.least) range.greatest = range.least = low;
  return range;
}

TY_PHILOX_FUNCTION double ty_uniform_value(ty_uniform range, double unit) {
#ifdef __CUDA_ARCH__
  double value = __dadd_rn(range.low, __dmul_rn(range.span, unit)); /* not fused, as on the CPU */
#else
  double value = range.low + range.span * unit;
#endif
  if (value > range.greatest) return range.greatest;
  return value < range.least ? range.least : value;
}

/* In [low, high). The bias is below (high - low) / 2^64. */
TY_PHILOX_FUNCTION int64_t ty_random_integer(int64_t low, int64_t high, uint64_t bits) {
  return (int64_t)((uint64_t)low + bits % ((uint64_t)high - (uint64_t)low));
}

/* Box-Muller: two standard normal values from two words, or two halves, in order. Devices agree only to
 * within the rounding of their logarithm, sine and cosine. */
TY_PHILOX_FUNCTION void ty_normal_floats(uint32_t first, uint32_t second, float *pair) {
  float radius = sqrtf(-2.0f * logf(1.0f - ty_unit_float(first)));
  float angle = 6.2831853071795865f * ty_unit_float(second);
  pair[0] = radius * cosf(angle);
  pair[1] = radius * sinf(angle);
}

TY_PHILOX_FUNCTION void ty_normal_doubles(uint64_t first, uint64_t second, double *pair) {
  double radius = sqrt(-2.0 * log(1.0 - ty_unit_double(first)));
  double angle = 6.2831853071795865 * ty_unit_double(second);
  pair[0] = radius * cos(angle);
  pair[1] = radius * sin(angle);
}

#endif
