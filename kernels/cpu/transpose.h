/* Transposes words of 32 bits. It goes by quads of four, because shuffles within 128 bits are the cheap ones.
 */
#ifndef TY_KERNELS_CPU_TRANSPOSE_H
#define TY_KERNELS_CPU_TRANSPOSE_H

#include "simd.h"

typedef float quad __attribute__((vector_size(16)));

/* The same choice from each quad of two vectors. TY_LANES and above choose from the second. */
#define QUAD(base, a, b, c, d) base + a, base + b, base + c, base + d
#if TY_LANES == 4
#define SHUFFLE(x, y, ...) __builtin_shufflevector(x, y, QUAD(0, __VA_ARGS__))
#elif TY_LANES == 8
#define SHUFFLE(x, y, ...) __builtin_shufflevector(x, y, QUAD(0, __VA_ARGS__), QUAD(4, __VA_ARGS__))
#else
#define SHUFFLE(x, y, ...) \
  __builtin_shufflevector(x, y, QUAD(0, __VA_ARGS__), QUAD(4, __VA_ARGS__), QUAD(8, __VA_ARGS__), \
                          QUAD(12, __VA_ARGS__))
#endif

TY_INLINE quad load_quad(const char *words) {
  quad q;
  memcpy(&q, words, sizeof q);
  return q;
}

/* A vector of quads that lie `step` bytes apart. */
TY_INLINE ty_vf load_quads(const char *words, int64_t step) {
#if TY_LANES == 16 && defined(TY_X86_WIDE)
  __m512 v = _mm512_insertf32x4(_mm512_castps128_ps512(load_quad(words)), load_quad(words + step), 1);
  return _mm512_insertf32x4(_mm512_insertf32x4(v, load_quad(words + 2 * step), 2),
                            load_quad(words + 3 * step), 3);
#elif defined(TY_X86_WIDE)
  return _mm256_set_m128(load_quad(words + step), load_quad(words));
#else
  quad quads[TY_LANES / 4];
  for (int i = 0; i < TY_LANES / 4; i++) quads[i] = load_quad(words + i * step);
  return ty_vload((const float *)quads);
#endif
}

/* TY_LANES lines of `words` words, a multiple of four, become so many lines of one vector. `line` is in
 * bytes, and `out_line` in words. */
TY_INLINE void ty_transpose_lines(const char *in, int64_t line, int64_t words, float *out, int64_t out_line) {
  enum { Y = TY_LANES };
  for (int64_t j = 0; j < words; j += 4, in += sizeof(quad), out += 4 * out_line) {
    ty_vf a = load_quads(in, 4 * line), b = load_quads(in + line, 4 * line);
    ty_vf c = load_quads(in + 2 * line, 4 * line), d = load_quads(in + 3 * line, 4 * line);
    ty_vf ab_low = SHUFFLE(a, b, 0, Y, 1, Y + 1), ab_high = SHUFFLE(a, b, 2, Y + 2, 3, Y + 3);
    ty_vf cd_low = SHUFFLE(c, d, 0, Y, 1, Y + 1), cd_high = SHUFFLE(c, d, 2, Y + 2, 3, Y + 3);
    ty_vstore(out, SHUFFLE(ab_low, cd_low, 0, 1, Y, Y + 1));
    ty_vstore(out + out_line, SHUFFLE(ab_low, cd_low, 2, 3, Y + 2, Y + 3));
    ty_vstore(out + 2 * out_line, SHUFFLE(ab_high, cd_high, 0, 1, Y, Y + 1));
    ty_vstore(out + 3 * out_line, SHUFFLE(ab_high, cd_high, 2, 3, Y + 2, Y + 3));
  }
}

#endif
