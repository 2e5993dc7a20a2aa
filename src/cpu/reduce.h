/* Sums for the kernels of other ops. They are cut up by shape alone, so they give the same bits on any
 * threads. */
#ifndef TY_CPU_REDUCE_H
#define TY_CPU_REDUCE_H

#include "cpu/loop.h"

/* Sets the dense `out` to the sum of `count` arrays of its size, of a working dtype, that start `stride`
 * elements apart. */
ty_status ty_cpu_sum_arrays(const ty_call *call, const ty_tensor *out, void *arrays, ty_dtype working,
                            int64_t count, int64_t stride);

#endif
