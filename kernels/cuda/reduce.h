// Parameters of the kernels that reduce a dense [outer, length, inner] array along its middle axis.
#ifndef TY_KERNELS_CUDA_REDUCE_H
#define TY_KERNELS_CUDA_REDUCE_H

#include "array.h"

enum { TY_FOLD_SUM, TY_FOLD_MAX, TY_FOLD_MIN };

// A block's TY_CUDA_THREADS threads stand `across` packs wide and `along` positions deep, both powers of two,
// and any that remain take further outer indices. A long axis is cut into parts, one for each blockIdx.y.
typedef struct {
  int64_t outer, length, inner;
  int32_t across, along;
} ty_reduce_shape;

// ty_reduce_{packed,float,double,signed,unsigned}, and ty_arg_{double,signed,unsigned}, which take one part
typedef struct {
  ty_array in, out; // `out` is [outer, parts, inner]
  ty_reduce_shape shape;
  int32_t fold;
  int32_t last;      // ty_arg: of equal values the last wins
  uint64_t identity; // of the fold, as the bits of a double or of a 64-bit integer
  int64_t divisor;   // of each result
} ty_reduce_params;

#endif
