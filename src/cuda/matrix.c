/* MatMul, Linear and LinearGrad. */
#include "cuda/gemm.h"
#include "cuda/steps.h"
#include "cuda/tables.h"

enum { BIAS_ALIGNMENT = 16 };

/* Describes a [rows, columns] matrix to cuBLAS, which needs one stride of 1 and lines that do not overlap. */
static bool fits(const void *data, int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride,
                 ty_cuda_matrix *matrix) {
  bool by_rows = (columns == 1 || column_stride == 1) && (rows == 1 || row_stride >= columns);
  bool by_columns = (rows == 1 || row_stride == 1) && (columns == 1 || column_stride >= rows);
  int64_t lines = by_rows ? rows : columns, stride = by_rows ? row_stride : column_stride;
  *matrix = (ty_cuda_matrix){data, lines == 1 ? 0 : stride, .transposed = !by_rows};
  return (by_rows || by_columns) && matrix->stride <= INT32_MAX;
}

/* `t` as [all the leading axes, the last axis], copied if it must be. It is not empty. */
static ty_status as_rows(const ty_call *call, ty_tensor *t, ty_cuda_matrix *matrix) {
  int64_t columns = t->shape[t->rank - 1], strides[TY_MAX_RANK];
  const ty_spec flat = {t->dtype, 2, {t->numel / columns, columns}};
  if (ty_reshape_strides(t->shape, t->strides, t->rank, &flat, strides) &&
      fits(t->data, flat.shape[0], columns, strides[0], strides[1], matrix))
    return TY_OK;
  t = ty_dense(call, t);
  *matrix = (ty_cuda_matrix){t ? t->data : NULL};
  return t ? TY_OK : TY_FAILED;
}

static ty_cuda_matrix transposed(ty_cuda_matrix matrix) {
  matrix.transposed = !matrix.transposed;
  return matrix;
}

static ty_cuda_product product_into(const ty_tensor *out, int64_t m, int64_t n, int64_t k) {
  return (ty_cuda_product){1, m, n, k, out->dtype, out->dtype, .alpha = 1, .out = {out->data}};
}

static ty_status zero(const ty_tensor *t) {
  return t ? ty_cuda_zero(t->device, t->data, ty_byte_count(t)) : TY_OK;
}

/* One side of a batched product, whose matrices must lie a fixed distance apart. If they do not, it is
 * copied, broadcast to the `batch_rank` leading axes of the output. */
static ty_status as_batch(const ty_call *call, ty_tensor t, int batch_rank, ty_cuda_matrix *matrix) {
  const ty_tensor *out = call->outputs[0];
  int64_t shape[TY_MAX_RANK], strides[TY_MAX_RANK];
  int64_t rows = shape[batch_rank] = t.shape[t.rank - 2],
          columns = shape[batch_rank + 1] = t.shape[t.rank - 1];
  ty_broadcast_strides(&t, batch_rank + 2, strides);
  ty_strided batch = ty_cuda_walk();
  for (int axis = batch_rank - 1; axis >= 0; axis--) {
    shape[axis] = out->shape[axis];
    ty_cuda_walk_axis(&batch, shape[axis], (int64_t[TY_STRIDED_OPERANDS]){strides[axis]});
  }
  if (batch.rank == 1 && batch.strides[0][0] >= 0 &&
      fits(t.data, rows, columns, strides[batch_rank], strides[batch_rank + 1], matrix)) {
    matrix->batch_stride = batch.strides[0][0];
    return TY_OK;
  }

  int64_t count;
  ty_array array;
  TY_TRY(ty_shape_count(call->ctx, shape, batch_rank + 2, &count));
  TY_TRY(ty_cuda_scratch(call, t.dtype, count, &array));
  ty_tensor copy = ty_cuda_borrow(call->device, array, shape, batch_rank + 2);
  *matrix = (ty_cuda_matrix){array.data, .batch_stride = rows * columns};
  return ty_cuda_copy(&copy, &t);
}

/* A vector stands for a matrix in which it lies along `axis`. */
static ty_tensor as_matrices(const ty_tensor *t, int axis) {
  ty_tensor matrices = *t;
  if (t->rank > 1) return matrices;
  matrices.rank = 2;
  matrices.shape[axis] = t->shape[0];
  matrices.strides[axis] = t->strides[0];
  matrices.shape[!axis] = matrices.strides[!axis] = 1;
  return matrices;
}

static ty_status run_mat_mul(const ty_call *call) {
  const ty_tensor *out = call->outputs[0];
  ty_tensor a = as_matrices(call->inputs[0], 1), b = as_matrices(call->inputs[1], 0);
  ty_cuda_product p = product_into(out, a.shape[a.rank - 2], b.shape[b.rank - 1], a.shape[a.rank - 1]);
  if (p.k == 0) return zero(out);
  if (b.rank == 2) {
    p.m = out->numel / p.n;
    TY_TRY(as_rows(call, call->inputs[0], &p.a));
    TY_TRY(as_batch(call, b, 0, &p.b));
  } else {
    int batch_rank = (int)ty_max(a.rank, b.rank) - 2;
    p.out.batch_stride = p.m * p.n;
    p.batch = out->numel / p.out.batch_stride;
    TY_TRY(as_batch(call, a, batch_rank, &p.a));
    TY_TRY(as_batch(call, b, batch_rank, &p.b));
  }
  return ty_cuda_gemm(call->device, &p);
}

/* Whether cuBLAS is sure to have a kernel that adds this bias. */
static bool fuses(const ty_tensor *bias, const ty_cuda_product *p) {
  return bias->dense && (uintptr_t)bias->data % BIAS_ALIGNMENT == 0 && bias->dtype != TY_FLOAT64 &&
         p->n > 1 && p->k > 1;
}

static ty_status run_linear(const ty_call *call) {
  const ty_tensor *out = call->outputs[0], *bias = ty_input(call, 2);
  ty_tensor *weight = call->inputs[1];
  ty_cuda_product p = product_into(out, out->numel / weight->shape[0], weight->shape[0], weight->shape[1]);
  if (p.k == 0) return bias ? ty_cuda_copy(out, bias) : zero(out);
  TY_TRY(as_rows(call, call->inputs[0], &p.a));
  TY_TRY(as_rows(call, weight, &p.b));
  p.b = transposed(p.b);
  if (bias && fuses(bias, &p)) {
    p.bias = bias->data;
  } else if (bias) {
    TY_TRY(ty_cuda_copy(out, bias));
    p.beta = 1;
    p.c = p.out;
  }
  return ty_cuda_gemm(call->device, &p);
}

static ty_status run_linear_grad(const ty_call *call) {
  const ty_tensor *x_grad = ty_output(call, 0), *weight_grad = ty_output(call, 1);
  ty_tensor *x = call->inputs[1], *weight = call->inputs[2];
  int64_t rows = ty_dim_product(x->shape, x->rank - 1), outputs = weight->shape[0], inputs = weight->shape[1];
  ty_array grad;
  TY_TRY(ty_cuda_dense_input(call, 0, &grad));
  TY_TRY(ty_cuda_sum(call, grad, 1, rows, outputs, ty_cuda_array(ty_output(call, 2))));
  if (rows == 0 || outputs == 0 || inputs == 0) return zero(x_grad) == TY_OK ? zero(weight_grad) : TY_FAILED;

  if (x_grad) {
    ty_cuda_product p = product_into(x_grad, rows, inputs, outputs);
    p.a = (ty_cuda_matrix){grad.data};
    TY_TRY(as_rows(call, weight, &p.b));
    TY_TRY(ty_cuda_gemm(call->device, &p));
  }
  if (!weight_grad) return TY_OK;
  ty_cuda_product p = product_into(weight_grad, outputs, inputs, rows);
  p.a = (ty_cuda_matrix){grad.data, .transposed = true};
  TY_TRY(as_rows(call, x, &p.b));
  return ty_cuda_gemm(call->device, &p);
}

const ty_kernel ty_cuda_matrix_kernels[] = {
    {&ty_op_mat_mul, run_mat_mul, TY_FLOATS},
    {&ty_op_linear, run_linear, TY_FLOATS},
    {&ty_op_linear_grad, run_linear_grad, TY_FLOATS},
    {0},
};
