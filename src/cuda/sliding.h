/* Describes a window to the kernels of kernels/cuda/window.cu. */
#ifndef TY_CUDA_SLIDING_H
#define TY_CUDA_SLIDING_H

#include "cuda/steps.h"
#include "cuda/window.h"
#include "ops/window.h"

/* False for a window whose positions would overflow the kernels' 32 bits. */
bool ty_cuda_sliding(const ty_window *window, ty_sliding *sliding);

/* Launches ty_<name>_float or ty_<name>_double, whichever suits `dtype`, with `count` threads. */
ty_status ty_cuda_slide(ty_device *device, const char *name, ty_dtype dtype, int64_t count,
                        const void *params);

#endif
