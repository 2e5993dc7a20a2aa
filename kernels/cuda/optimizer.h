// The optimizers' kernels. Each takes a ty_update_batch, and runs a block of TY_CUDA_THREADS for each chunk.
#ifndef TY_KERNELS_CUDA_OPTIMIZER_H
#define TY_KERNELS_CUDA_OPTIMIZER_H

#include "array.h"
#include "update.h"

#define TY_CUDA_UPDATE_CHUNK (4 * TY_PACK * TY_CUDA_THREADS)

#endif
