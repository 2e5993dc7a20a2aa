/* The steps that the ops are made of. Each queues work on the device. */
#ifndef TY_CUDA_STEPS_H
#define TY_CUDA_STEPS_H

#include "cuda/arrays.h"

/* elementwise.c: writes `from`, broadcast and cast, into the elements of `to`. */
ty_status ty_cuda_copy(const ty_tensor *to, const ty_tensor *from);

/* reduce.c: sums a dense [outer, length, inner] array into [outer, inner], whose dtype may be narrower. It
 * does nothing if `out` is left out. */
ty_status ty_cuda_sum(const ty_call *call, ty_array in, int64_t outer, int64_t length, int64_t inner,
                      ty_array out);

/* index.c: has the next wait raise a fault of this `kind` for the first index that is out of range.
 * TY_FAULT_INDEX allows negative ones down to -limit, and TY_FAULT_LABEL allows `ignored`. `indices` is
 * dense. */
ty_status ty_cuda_check_indices(const ty_tensor *indices, int kind, int64_t limit, int64_t ignored);

#endif
