#include "dropout.h"

#include "philox.h"
#include "simd.h"

/* They interleave two vectors of 64-bit lanes. */
#if TY_LANES == 4
#define FIRST_PAIRS 0, 2
#define LAST_PAIRS 1, 3
#elif TY_LANES == 8
#define FIRST_PAIRS 0, 4, 1, 5
#define LAST_PAIRS 2, 6, 3, 7
#else
#define FIRST_PAIRS 0, 8, 1, 9, 2, 10, 3, 11
#define LAST_PAIRS 4, 12, 5, 13, 6, 14, 7, 15
#endif

/* Each lane holds a word of another draw in its lower half. The upper half is never read. */
typedef uint64_t wide_words __attribute__((vector_size(TY_LANES * 4)));

#define DRAWS (TY_LANES / 2) /* in a vector */
#define STREAMS 2            /* of instructions, which hide the latency of a product */
#define BLOCK (4 * DRAWS * STREAMS)

TY_INLINE wide_words multiply(wide_words words, uint64_t factor) {
#if defined(TY_X86)
  typedef long long x86_words __attribute__((vector_size(TY_LANES * 4)));
  return (wide_words)TY_X86(mul_epu32)((x86_words)words, (x86_words)((wide_words){0} + factor));
#else
  return (words & 0xffffffffu) * factor;
#endif
}

/* ty_philox for the BLOCK words from draw `first` on. */
TY_INLINE void draw_block(uint32_t *words, const ty_dropout *how, uint64_t first) {
  wide_words c[STREAMS][4], none = {0}, lanes = none;
  for (int i = 0; i < DRAWS; i++) lanes[i] = (uint64_t)i;
  for (int s = 0; s < STREAMS; s++) {
    c[s][0] = lanes + (first + (uint64_t)s * DRAWS);
    c[s][1] = c[s][0] >> 32;
    c[s][2] = none + how->stream;
    c[s][3] = c[s][2] >> 32;
  }
  wide_words k0 = none + how->seed, k1 = k0 >> 32;
  for (int round = 0; round < TY_PHILOX_ROUNDS; round++, k0 += TY_PHILOX_STEP_0, k1 += TY_PHILOX_STEP_1) {
#pragma GCC unroll 2
    for (int s = 0; s < STREAMS; s++) {
      wide_words p0 = multiply(c[s][0], TY_PHILOX_FACTOR_0), p1 = multiply(c[s][2], TY_PHILOX_FACTOR_1);
      c[s][0] = p1 >> 32 ^ c[s][1] ^ k0;
      c[s][1] = p1;
      c[s][2] = p0 >> 32 ^ c[s][3] ^ k1;
      c[s][3] = p0;
    }
  }
#pragma GCC unroll 2
  for (int s = 0; s < STREAMS; s++) {
    wide_words low = (c[s][0] & 0xffffffffu) | c[s][1] << 32, high = (c[s][2] & 0xffffffffu) | c[s][3] << 32;
    wide_words in_order[] = {__builtin_shufflevector(low, high, FIRST_PAIRS),
                             __builtin_shufflevector(low, high, LAST_PAIRS)};
    memcpy(words + s * 4 * DRAWS, in_order, sizeof in_order);
  }
}

static void apply(float *y, float *kept, const float *x, int64_t first, int64_t n, const ty_dropout *how) {
  ty_vf ratio = ty_vsplat(how->ratio), scale = ty_vsplat(how->scale);
  for (int64_t done = 0; done < n; done += BLOCK) {
    uint32_t words[BLOCK];
    draw_block(words, how, (uint64_t)(first + done) / 4);
    int64_t count = n - done < BLOCK ? n - done : BLOCK;
    TY_EACH_VECTOR(at, left, count, {
      ty_vu bits;
      memcpy(&bits, words + at, sizeof bits);
      ty_vi keep = __builtin_convertvector((ty_vi)(bits >> 8), ty_vf) * 0x1p-24f >= ratio;
      ty_vput(y, done + at, ty_vkeep(keep, ty_vget(x, done + at, left) * scale), left);
      ty_vput(kept, done + at, ty_vkeep(keep, ty_vsplat(1)), left);
    });
  }
}

const ty_dropout_kernels TY_ISA_SYMBOL(ty_dropouts) = {apply};
