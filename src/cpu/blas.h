/* Products of the dtypes that have no tiles: float64 through OpenBLAS, and integers by a plain loop. */
#ifndef TY_CPU_BLAS_H
#define TY_CPU_BLAS_H

#include "cpu/multiply.h"

/* C = A B for each product of the batch. Of `product` only the sizes, addresses and strides count, and C is
 * dense. Integers wrap. */
void ty_multiply_wide(ty_context *ctx, ty_dtype dtype, const ty_product *product, const ty_batch *batch);

#endif
