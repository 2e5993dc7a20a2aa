// Parameters of the kernels that move bytes without reading them as numbers. A thread moves one unit.
#ifndef TY_KERNELS_CUDA_COPY_H
#define TY_KERNELS_CUDA_COPY_H

#include "array.h"

// ty_copy
typedef struct {
  void *to;
  const void *from;
  int32_t unit;    // bytes: 1, 2, 4, 8 or 16
  ty_strided walk; // over units: `to`, then `from`
} ty_copy_params;

// ty_fill, whose unit is 16 bytes
typedef struct {
  void *to; // aligned to 16 bytes
  int64_t bytes;
  uint64_t pattern;
} ty_fill_params;

#endif
