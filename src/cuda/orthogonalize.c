/* The Newton-Schulz iteration on a stack of matrices: three batched products a step. */
#include "cuda/gemm.h"
#include "cuda/normalize.h"
#include "cuda/steps.h"
#include "cuda/tables.h"
#include "ops/optimizer.h"

enum {
  PART_SIZE = 32768, /* elements that a block normalises, */
  MOST_PARTS = 256,  /* unless a matrix would have more parts than this */
  /* Smaller products take as long as their launch, so lowering their precision would gain nothing. */
  LEAST_SIDE_FOR_BFLOAT16 = 128,
};

static ty_dtype iteration_dtype(const ty_call *call) {
  const ty_tensor *x = call->inputs[0];
  int64_t precision = call->attrs[TY_ORTHOGONALIZE_PRECISION].i;
  if (precision != TY_PRECISION_AUTO) return precision == TY_PRECISION_FLOAT32 ? TY_FLOAT32 : TY_BFLOAT16;
  if (x->dtype == TY_FLOAT64) return TY_FLOAT64;
  return ty_min(x->shape[1], x->shape[2]) < LEAST_SIDE_FOR_BFLOAT16 ? TY_FLOAT32 : TY_BFLOAT16;
}

static ty_status normalize(const ty_call *call, ty_array normalized) {
  const ty_tensor *x = call->inputs[0];
  ty_normalize_params p = {
      .y = normalized, .size = x->shape[1] * x->shape[2], .eps = ty_orthogonalize_eps(call)};
  p.part_size = ty_max(PART_SIZE, ty_round_up(ty_ceil_div(p.size, MOST_PARTS), TY_PACK));
  p.parts = (int32_t)ty_ceil_div(p.size, p.part_size);
  int64_t blocks = x->shape[0] * p.parts;
  p.measures = ty_scratch(call, (size_t)blocks * 2 * sizeof(double));
  if (!p.measures) return TY_FAILED;
  TY_TRY(ty_cuda_dense_input(call, 0, &p.x));
  ty_cuda_flavor flavor = TY_CUDA_FLAVOR(p.size, p.x);
  ty_cuda_grid grid = ty_cuda_blocks(blocks, TY_CUDA_THREADS);
  TY_TRY(ty_cuda_launch(call->device, grid, &p, "ty_measure_%s", flavor.name));
  return ty_cuda_launch(call->device, grid, &p, "ty_normalize_%s", flavor.name);
}

typedef struct iteration {
  ty_device *device;
  ty_dtype dtype;
  int64_t count, rows, cols;
  ty_array x, next;   /* [count, rows, cols] */
  ty_array gram, mix; /* [count, side, side], of the shorter side */
} iteration;

/* A tall X is never transposed: its Gram matrix is X'X, and the mix multiplies it from the right. */
static ty_status step(const iteration *it, const double *triple) {
  bool tall = it->rows > it->cols;
  int64_t side = ty_min(it->rows, it->cols);
  ty_cuda_matrix x = {it->x.data, .batch_stride = it->rows * it->cols}, x_transposed = x, next = x;
  ty_cuda_matrix gram = {it->gram.data, .batch_stride = side * side}, mix = gram;
  x_transposed.transposed = true;
  next.data = it->next.data;
  mix.data = it->mix.data;

  const ty_cuda_product products[] = {
      {it->count, side, side, ty_max(it->rows, it->cols), it->dtype, it->dtype, 1, 0, tall ? x_transposed : x,
       tall ? x : x_transposed, gram},
      {it->count, side, side, side, it->dtype, it->dtype, triple[2], triple[1], gram, gram, mix, .c = gram},
      {it->count, it->rows, it->cols, side, it->dtype, it->dtype, 1, triple[0], tall ? x : mix,
       tall ? mix : x, next, .c = x},
  };
  for (int i = 0; i < TY_COUNT(products); i++) TY_TRY(ty_cuda_gemm(it->device, &products[i]));
  return TY_OK;
}

static ty_status run_orthogonalize(const ty_call *call) {
  const ty_tensor *out = call->outputs[0];
  iteration it = {call->device, iteration_dtype(call), out->shape[0], out->shape[1], out->shape[2]};
  int64_t side = ty_min(it.rows, it.cols);
  TY_TRY(ty_cuda_scratch(call, it.dtype, out->numel, &it.x));
  TY_TRY(ty_cuda_scratch(call, it.dtype, out->numel, &it.next));
  TY_TRY(ty_cuda_scratch(call, it.dtype, it.count * side * side, &it.gram));
  TY_TRY(ty_cuda_scratch(call, it.dtype, it.count * side * side, &it.mix));
  TY_TRY(normalize(call, it.x));

  const ty_attr *coefficients = &call->attrs[TY_ORTHOGONALIZE_COEFFICIENTS];
  for (int i = 0; i < coefficients->count; i += 3) {
    TY_TRY(step(&it, coefficients->floats + i));
    ty_array spent = it.x;
    it.x = it.next;
    it.next = spent;
  }
  ty_tensor result = ty_cuda_borrow(call->device, it.x, out->shape, out->rank);
  return ty_cuda_copy(out, &result);
}

const ty_kernel ty_cuda_orthogonalize_kernels[] = {{&ty_op_orthogonalize, run_orthogonalize}, {0}};
