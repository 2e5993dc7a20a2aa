#include "cpu/convert.h"

#include <math.h>
#include <string.h>

#include "cpu/cast.h"
#include "half.h"

/* With a constant `size` each memcpy is one move. */
static inline __attribute__((always_inline)) void copy_each(ty_run to, ty_run from, int64_t n, size_t size) {
  if (from.step == 0 && to.step == (int64_t)size) {
    char pattern[32];
    for (size_t at = 0; at < sizeof pattern; at += size) memcpy(pattern + at, from.data, size);
    for (int64_t each = sizeof pattern / size; n >= each; n -= each, to.data += sizeof pattern)
      memcpy(to.data, pattern, sizeof pattern);
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < n; i++) memmove(to.data + i * to.step, from.data + i * from.step, size);
}

static void copy(ty_run to, ty_run from, int64_t n) {
  int64_t size = ty_dtype_size(to.dtype);
  if (to.step == size && from.step == size) {
    memmove(to.data, from.data, (size_t)(n * size));
    return;
  }
  switch (size) {
  case 1: copy_each(to, from, n, 1); break;
  case 2: copy_each(to, from, n, 2); break;
  case 4: copy_each(to, from, n, 4); break;
  default: copy_each(to, from, n, 8); break;
  }
}

/* A value between two floats becomes the odd one, so that a second rounding is as good as the only one. */
static float round_to_odd(double value) {
  float nearest = (float)value;
  if ((double)nearest == value || isnan(value)) return nearest;
  return ty_float_from_bits((ty_float_bits(nearest) - (fabsf(nearest) > fabs(value))) | 1);
}

#define SATURATE(type, x, least, greatest) \
  (isnan(x) ? 0 : (x) <= (double)(least) ? (least) : (x) >= (double)(greatest) ? (greatest) : (type)(x))

#define INTEGER_DTYPES(X) \
  X(TY_INT8, int8_t, INT8_MIN, INT8_MAX) \
  X(TY_INT16, int16_t, INT16_MIN, INT16_MAX) \
  X(TY_INT32, int32_t, INT32_MIN, INT32_MAX) \
  X(TY_INT64, int64_t, INT64_MIN, INT64_MAX) \
  X(TY_UINT8, uint8_t, 0, UINT8_MAX) \
  X(TY_UINT16, uint16_t, 0, UINT16_MAX) \
  X(TY_UINT32, uint32_t, 0, UINT32_MAX) \
  X(TY_UINT64, uint64_t, 0, UINT64_MAX)

/* A case that converts dense arrays. `formula` is of x. */
#define CASE(dtype, to_type, from_type, formula) \
  case dtype: \
    for (int64_t i = 0; i < n; i++) { \
      from_type x = ((const from_type *)from)[i]; \
      ((to_type *)to)[i] = (to_type)(formula); \
    } \
    break;

#define WIDEN_INTEGER(dtype, type, least, greatest) CASE(dtype, uint64_t, type, x)
#define WRAP_INTEGER(dtype, type, least, greatest) CASE(dtype, type, uint64_t, x)
#define SATURATE_INTEGER(dtype, type, least, greatest) \
  CASE(dtype, type, double, SATURATE(type, x, least, greatest))

#define FLOAT_CASES(from_type) \
  CASE(TY_BOOL, uint8_t, from_type, x != 0) \
  CASE(TY_FLOAT32, float, from_type, x) \
  CASE(TY_FLOAT64, double, from_type, x) \
  CASE(TY_FLOAT16, uint16_t, from_type, ty_float_to_f16(round_to_odd((double)x))) \
  CASE(TY_BFLOAT16, uint16_t, from_type, ty_float_to_bf16(round_to_odd((double)x)))

/* To the widest dtype of `dtype`'s kind. */
static void widen(void *restrict to, const void *restrict from, ty_dtype dtype, int64_t n) {
  switch (dtype) {
    INTEGER_DTYPES(WIDEN_INTEGER) /* NOLINT(bugprone-signed-char-misuse) */
    CASE(TY_BOOL, double, uint8_t, x)
    CASE(TY_FLOAT32, double, float, x)
    CASE(TY_FLOAT16, double, uint16_t, ty_f16_to_float(x))
    CASE(TY_BFLOAT16, double, uint16_t, ty_bf16_to_float(x))
  default: break;
  }
}

static void narrow_double(void *restrict to, ty_dtype dtype, const void *restrict from, int64_t n) {
  switch (dtype) {
    INTEGER_DTYPES(SATURATE_INTEGER)
    FLOAT_CASES(double)
  default: break;
  }
}

static void narrow_unsigned(void *restrict to, ty_dtype dtype, const void *restrict from, int64_t n) {
  switch (dtype) {
    INTEGER_DTYPES(WRAP_INTEGER)
    FLOAT_CASES(uint64_t)
  default: break;
  }
}

static void narrow_signed(void *restrict to, ty_dtype dtype, const void *restrict from, int64_t n) {
  switch (dtype) {
    FLOAT_CASES(int64_t)
  default: narrow_unsigned(to, dtype, from, n);
  }
}

static ty_cast *vector_cast(ty_isa isa, ty_dtype to, ty_dtype from) {
  const ty_float_casts *casts = ty_casts(isa);
  if (to == TY_FLOAT32 && from == TY_BFLOAT16) return casts->from_bf16;
  if (to == TY_FLOAT32 && from == TY_FLOAT16) return casts->from_f16;
  if (to == TY_FLOAT32 && (from == TY_BOOL || from == TY_UINT8)) return casts->from_byte;
  if (from == TY_FLOAT32 && to == TY_BFLOAT16) return casts->to_bf16;
  if (from == TY_FLOAT32 && to == TY_FLOAT16) return casts->to_f16;
  if (from == TY_FLOAT32 && to == TY_BOOL) return casts->to_bool;
  return NULL;
}

/* At most a chunk, between dense arrays. */
static void convert_by_widest(void *to, ty_dtype to_dtype, const void *from, ty_dtype from_dtype, int64_t n) {
  ty_chunk wide;
  ty_dtype widest = ty_widest_dtype(from_dtype);
  if (from_dtype != widest) {
    widen(to_dtype == widest ? to : &wide, from, from_dtype, n);
    if (to_dtype == widest) return;
    from = &wide;
  }
  if (widest == TY_FLOAT64) narrow_double(to, to_dtype, from, n);
  if (widest == TY_INT64) narrow_signed(to, to_dtype, from, n);
  if (widest == TY_UINT64) narrow_unsigned(to, to_dtype, from, n);
}

static void convert_in_chunks(ty_cast *cast, ty_run to, ty_run from, int64_t n) {
  ty_chunk gathered, converted;
  for (int64_t at = 0; at < n; at += TY_CHUNK) {
    int64_t count = ty_min(TY_CHUNK, n - at);
    ty_run source = ty_run_after(from, at), target = ty_run_after(to, at);
    if (!ty_run_is(source, from.dtype)) {
      copy(ty_dense_run(&gathered, from.dtype), source, count);
      source.data = (char *)&gathered;
    }
    void *results = ty_staging(target, to.dtype, &converted);
    if (cast) cast(results, source.data, count);
    if (!cast) convert_by_widest(results, to.dtype, source.data, from.dtype, count);
    if (results != target.data) copy(target, ty_dense_run(results, to.dtype), count);
  }
}

void ty_convert(ty_isa isa, ty_run to, ty_run from, int64_t n) {
  if (n == 0) return;
  if (to.dtype == from.dtype) {
    copy(to, from, n);
    return;
  }
  ty_cast *cast = vector_cast(isa, to.dtype, from.dtype);
  if (cast && ty_run_is(to, to.dtype) && ty_run_is(from, from.dtype))
    cast(to.data, from.data, n);
  else
    convert_in_chunks(cast, to, from, n);
}
