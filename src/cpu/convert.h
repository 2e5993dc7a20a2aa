/* Moves runs of elements between dtypes and strides. Kernels compute on dense arrays of four working dtypes,
 * and everything else passes through here on its way. */
#ifndef TY_CPU_CONVERT_H
#define TY_CPU_CONVERT_H

#include "core/dtype.h"
#include "cpu/isa.h"

/* So many elements are staged at a time, which keeps a few buffers within the first-level cache. */
#define TY_CHUNK 512

typedef union ty_chunk {
  _Alignas(64) float floats[TY_CHUNK];
  double doubles[TY_CHUNK];
  int64_t signeds[TY_CHUNK];
  uint64_t unsigneds[TY_CHUNK];
} ty_chunk;

/* Elements `step` bytes apart. */
typedef struct ty_run {
  char *data;
  int64_t step;
  ty_dtype dtype;
} ty_run;

static inline ty_run ty_dense_run(const void *data, ty_dtype dtype) {
  return (ty_run){(char *)data, ty_dtype_size(dtype), dtype};
}

static inline ty_run ty_run_shifted(ty_run run, int64_t bytes) {
  run.data += bytes;
  return run;
}

/* The rest of a run, after `n` elements. */
static inline ty_run ty_run_after(ty_run run, int64_t n) { return ty_run_shifted(run, n * run.step); }

/* Whether a kernel for `dtype` can use the run where it lies. */
static inline bool ty_run_is(ty_run run, ty_dtype dtype) {
  return run.dtype == dtype && run.step == ty_dtype_size(dtype);
}

/* float64, int64 or uint64: whichever holds every value of `dtype`. */
static inline ty_dtype ty_widest_dtype(ty_dtype dtype) {
  if (ty_dtype_in(dtype, TY_SIGNED)) return TY_INT64;
  return ty_dtype_in(dtype, TY_UNSIGNED) ? TY_UINT64 : TY_FLOAT64;
}

/* The dtype that kernels compute `dtype` in. */
static inline ty_dtype ty_working_dtype(ty_dtype dtype) {
  bool narrow = ty_dtype_in(dtype, TY_ONLY(TY_FLOAT32) | TY_HALVES | TY_ONLY(TY_BOOL));
  return narrow ? TY_FLOAT32 : ty_widest_dtype(dtype);
}

/* Floats round to nearest even. Integers wrap. A float becomes an integer by being cut toward zero and
 * saturating, and NaN gives 0. The runs are the same or apart. */
void ty_convert(ty_isa isa, ty_run to, ty_run from, int64_t n);

/* `n` elements as a dense array of `dtype`: where they lie if they are one, or else copied to `buffer`. */
static inline const void *ty_stage(ty_isa isa, ty_run from, int64_t n, ty_dtype dtype, void *buffer) {
  if (ty_run_is(from, dtype)) return from.data;
  ty_convert(isa, ty_dense_run(buffer, dtype), from, n);
  return buffer;
}

/* Where to compute results in `dtype` that are bound for `to`. Pass them to ty_deliver afterwards. */
static inline void *ty_staging(ty_run to, ty_dtype dtype, void *buffer) {
  return ty_run_is(to, dtype) ? to.data : buffer;
}

static inline void ty_deliver(ty_isa isa, ty_run to, const void *results, ty_dtype dtype, int64_t n) {
  if (results != to.data) ty_convert(isa, to, ty_dense_run(results, dtype), n);
}

#endif
