// Parameters of the kernels that make sequences and use random numbers. Arrays are dense.
#ifndef TY_KERNELS_CUDA_CREATE_H
#define TY_KERNELS_CUDA_CREATE_H

#include "array.h"
#include "philox.h"

// ty_range: a thread for each element. The dtype decides which pair is read.
typedef struct {
  ty_array out;
  int64_t count;
  int64_t integer_start, integer_step;
  double start, step;
} ty_range_params;

enum { TY_DRAW_UNIFORM, TY_DRAW_NORMAL, TY_DRAW_INTEGER };

// ty_random_narrow, for float32 and 16-bit floats, and ty_random_wide: a thread for each draw.
typedef struct {
  ty_array out;
  int64_t count;
  uint64_t seed, stream;
  int32_t distribution;
  ty_uniform uniform;
  double mean, scale;
  int64_t low, high;
} ty_random_params;

// ty_dropout, for float32 and 16-bit floats: a thread for each draw.
typedef struct {
  ty_array x, y;
  uint8_t *mask; // may be NULL
  int64_t count;
  uint64_t seed, stream;
  float ratio, scale;
} ty_dropout_params;

#endif
