// Parameters of the kernels that divide each matrix of a dense stack by its Frobenius norm.
#ifndef TY_KERNELS_CUDA_NORMALIZE_H
#define TY_KERNELS_CUDA_NORMALIZE_H

#include "array.h"

// ty_measure_*, then ty_normalize_*: a block, which is one team, for each part of each matrix.
typedef struct {
  ty_array x, y;
  int64_t size;      // elements in a matrix
  int64_t part_size; // a multiple of TY_PACK
  int32_t parts;     // of a matrix
  double eps;        // the least divisor; a normal number
  void *measures;    // two values of the arithmetic's type for each block
} ty_normalize_params;

#endif
