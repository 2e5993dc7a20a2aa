#include "cast.h"

#include "simd.h"

#define CAST(name, to_format, from_format) \
  static void name(void *to, const void *from, int64_t n) { \
    TY_EACH_VECTOR(at, left, n, ty_vwrite(to_format, to, at, ty_vread(from_format, from, at, left), left)); \
  }

CAST(from_bf16, TY_FORMAT_F32, TY_FORMAT_BF16)
CAST(from_f16, TY_FORMAT_F32, TY_FORMAT_F16)
CAST(to_bf16, TY_FORMAT_BF16, TY_FORMAT_F32)
CAST(to_f16, TY_FORMAT_F16, TY_FORMAT_F32)

/* Compilers vectorise a loop of this fixed length well, and conversions between vectors of bytes badly. */
#define BYTES 32

static void from_byte(void *restrict to, const void *restrict from, int64_t n) {
  float *values = to;
  const uint8_t *bytes = from;
  for (; n >= BYTES; n -= BYTES, values += BYTES, bytes += BYTES)
    for (int i = 0; i < BYTES; i++) values[i] = bytes[i];
  for (int i = 0; i < n; i++) values[i] = bytes[i];
}

static void to_bool(void *restrict to, const void *restrict from, int64_t n) {
  uint8_t *truths = to;
  const float *values = from;
  for (; n >= BYTES; n -= BYTES, values += BYTES, truths += BYTES)
    for (int i = 0; i < BYTES; i++) truths[i] = values[i] != 0;
  for (int i = 0; i < n; i++) truths[i] = values[i] != 0;
}

const ty_float_casts TY_ISA_SYMBOL(ty_casts) = {from_bf16, from_f16, from_byte, to_bf16, to_f16, to_bool};
