// The record in which kernels leave the first bad value that they meet. They go on without using the value,
// and the host raises the error at its next wait.
#ifndef TY_KERNELS_CUDA_FAULT_H
#define TY_KERNELS_CUDA_FAULT_H

#include "array.h"

enum { TY_FAULT_NONE, TY_FAULT_TOKEN, TY_FAULT_LABEL, TY_FAULT_INDEX, TY_FAULT_DIVISION };

// All zeros when nothing is wrong.
typedef struct {
  int32_t kind;
  int32_t rank; // of the tensor of indices
  int64_t shape[TY_CUDA_MAX_RANK];
  int64_t value, position, limit;
  // How the blocks of ty_check_indices agree on the first offender.
  unsigned long long most_left; // the most elements from an offender to the end
  unsigned blocks_done;
} ty_fault;

#endif
