// How kernels are told of the tensors that they work on.
#ifndef TY_KERNELS_CUDA_ARRAY_H
#define TY_KERNELS_CUDA_ARRAY_H

#include <stdint.h>

#define TY_CUDA_MAX_RANK 12
#define TY_CUDA_THREADS 256 // in a block, unless a kernel's header says otherwise
#define TY_PACK 8           // elements that a thread of a packed kernel takes at once

typedef struct {
  void *data;    // NULL for an operand that is left out
  int32_t dtype; // ONNX's code
} ty_array;

#define TY_STRIDED_OPERANDS 4

// A shape, and several operands' strides over it, in elements. The innermost axis comes first.
typedef struct {
  int64_t count;
  int32_t rank; // at least 1
  int64_t shape[TY_CUDA_MAX_RANK];
  int64_t strides[TY_STRIDED_OPERANDS][TY_CUDA_MAX_RANK];
} ty_strided;

#endif
