/* Batched matrix products on cuBLASLt. Sums are kept in float32, or in float64 for float64. */
#ifndef TY_CUDA_GEMM_H
#define TY_CUDA_GEMM_H

#include "cuda/device.h"

/* Row-major matrices on the device. Strides are in elements. */
typedef struct ty_cuda_matrix {
  const void *data;
  int64_t stride;       /* between stored rows; 0 for dense rows */
  int64_t batch_stride; /* 0 uses one matrix throughout */
  bool transposed;      /* it is stored as its transpose; only `a` and `b` may be */
} ty_cuda_matrix;

/* out = alpha a b + beta c + bias, with a [m, k], b [k, n], c and out [m, n], and bias [n]. */
typedef struct ty_cuda_product {
  int64_t batch, m, n, k; /* none is zero */
  ty_dtype dtype;         /* of a and b; floating */
  ty_dtype out_dtype;     /* of c, out and bias: `dtype`, or float32 for 16-bit operands */
  double alpha, beta;
  ty_cuda_matrix a, b, out;
  ty_cuda_matrix c; /* ignored when beta is 0; it may be `out` itself */
  const void *bias; /* may be NULL; not for float64 */
} ty_cuda_product;

ty_status ty_cuda_gemm(ty_device *device, const ty_cuda_product *product);

#endif
