/* cuBLAS is column-major, so it is asked for the transposed product: out' = b' a'. */
#include "cuda/gemm.h"

#define WORKSPACE_BYTES ((size_t)32 << 20) /* what cuBLAS recommends for Hopper */

/* cuBLASLt's constants. */
enum { R_32F = 0, R_64F = 1, R_16F = 2, R_16BF = 14 };
enum { COMPUTE_32F = 68, COMPUTE_64F = 70 };
enum { DESC_TRANSA = 3, DESC_TRANSB = 4, DESC_EPILOGUE = 7, DESC_BIAS_POINTER = 8, EPILOGUE_BIAS = 4 };
enum { LAYOUT_BATCH_COUNT = 5, LAYOUT_BATCH_OFFSET = 6 };
enum { PREF_WORKSPACE_BYTES = 1, PREF_REDUCTION_MASK = 3, PREF_ALIGNMENT_A = 5, REDUCE_IN_COMPUTE_TYPE = 2 };
enum { STATUS_ALLOC_FAILED = 3, STATUS_NOT_SUPPORTED = 15 };

enum { A, B, C, D, OPERANDS }; /* as cuBLAS sees them */

typedef struct plan {
  const ty_cuda_driver *lt;
  int code; /* the first failure, after which nothing more is set */
  void *product, *preference, *layouts[OPERANDS];
} plan;

typedef int setter(void *object, int attribute, const void *value, size_t bytes);

static void set(plan *p, setter *function, void *object, int attribute, const void *value, size_t bytes) {
  if (!p->code) p->code = function(object, attribute, value, bytes);
}

#define SET(p, kind, object, attribute, type, value) \
  set(p, (p)->lt->cublasLt##kind##SetAttribute, object, attribute, &(type){value}, sizeof(type))

static int type_code(ty_dtype dtype) {
  static const int codes[TY_DTYPE_END] = {
      [TY_FLOAT32] = R_32F, [TY_FLOAT64] = R_64F, [TY_FLOAT16] = R_16F, [TY_BFLOAT16] = R_16BF};
  return codes[dtype];
}

/* The largest power of two, up to 256, that divides the address of every matrix of the batch. */
static uint32_t alignment(const ty_cuda_matrix *matrix, ty_dtype dtype) {
  uintptr_t bits = (uintptr_t)matrix->data | (uintptr_t)(matrix->batch_stride * ty_dtype_size(dtype)) | 256;
  return (uint32_t)(bits & -bits);
}

static void describe_operand(plan *p, int operand, const ty_cuda_matrix *matrix, ty_dtype dtype,
                             int64_t batch, int64_t rows, int64_t columns) {
  int64_t line = matrix->transposed ? rows : columns, lines = matrix->transposed ? columns : rows;
  void **layout = &p->layouts[operand];
  if (!p->code)
    p->code = p->lt->cublasLtMatrixLayoutCreate(layout, type_code(dtype), (uint64_t)line, (uint64_t)lines,
                                                matrix->stride ? matrix->stride : line);
  if (batch > 1) {
    SET(p, MatrixLayout, *layout, LAYOUT_BATCH_COUNT, int32_t, (int32_t)batch);
    SET(p, MatrixLayout, *layout, LAYOUT_BATCH_OFFSET, int64_t, matrix->batch_stride);
  }
  SET(p, MatmulPreference, p->preference, PREF_ALIGNMENT_A + operand, uint32_t, alignment(matrix, dtype));
}

static const ty_cuda_matrix *addend(const ty_cuda_product *g) { return g->beta != 0 ? &g->c : &g->out; }

static void describe(plan *p, const ty_cuda_product *g) {
  bool wide = g->dtype == TY_FLOAT64;
  p->code =
      p->lt->cublasLtMatmulDescCreate(&p->product, wide ? COMPUTE_64F : COMPUTE_32F, wide ? R_64F : R_32F);
  SET(p, MatmulDesc, p->product, DESC_TRANSA, int32_t, g->b.transposed);
  SET(p, MatmulDesc, p->product, DESC_TRANSB, int32_t, g->a.transposed);
  if (g->bias) {
    SET(p, MatmulDesc, p->product, DESC_EPILOGUE, uint32_t, EPILOGUE_BIAS);
    SET(p, MatmulDesc, p->product, DESC_BIAS_POINTER, const void *, g->bias);
  }

  if (!p->code) p->code = p->lt->cublasLtMatmulPreferenceCreate(&p->preference);
  SET(p, MatmulPreference, p->preference, PREF_WORKSPACE_BYTES, uint64_t, WORKSPACE_BYTES);
  SET(p, MatmulPreference, p->preference, PREF_REDUCTION_MASK, uint32_t, REDUCE_IN_COMPUTE_TYPE);
  describe_operand(p, A, &g->b, g->dtype, g->batch, g->k, g->n);
  describe_operand(p, B, &g->a, g->dtype, g->batch, g->m, g->k);
  describe_operand(p, C, addend(g), g->out_dtype, g->batch, g->m, g->n);
  describe_operand(p, D, &g->out, g->out_dtype, g->batch, g->m, g->n);
}

static int multiply(const plan *p, ty_cuda *cuda, const ty_cuda_product *g) {
  void *const *layouts = p->layouts;
  ty_lt_choice choice;
  int found = 0;
  int code = p->lt->cublasLtMatmulAlgoGetHeuristic(cuda->blas, p->product, layouts[A], layouts[B], layouts[C],
                                                   layouts[D], p->preference, 1, &choice, &found);
  if (code || !found) return code ? code : STATUS_NOT_SUPPORTED;

  float narrow_alpha = (float)g->alpha, narrow_beta = (float)g->beta;
  const void *alpha = g->dtype == TY_FLOAT64 ? (const void *)&g->alpha : &narrow_alpha;
  const void *beta = g->dtype == TY_FLOAT64 ? (const void *)&g->beta : &narrow_beta;
  return p->lt->cublasLtMatmul(cuda->blas, p->product, alpha, g->b.data, layouts[A], g->a.data, layouts[B],
                               beta, addend(g)->data, layouts[C], (void *)g->out.data, layouts[D],
                               choice.algorithm, cuda->workspace, WORKSPACE_BYTES, cuda->stream);
}

static void discard(plan *p) {
  for (int operand = 0; operand < OPERANDS; operand++)
    if (p->layouts[operand]) p->lt->cublasLtMatrixLayoutDestroy(p->layouts[operand]);
  if (p->preference) p->lt->cublasLtMatmulPreferenceDestroy(p->preference);
  if (p->product) p->lt->cublasLtMatmulDescDestroy(p->product);
}

static int start_blas(ty_cuda *cuda) {
  if (!cuda->workspace && cuda->driver.cuMemAlloc_v2(&cuda->workspace, WORKSPACE_BYTES) != 0)
    return STATUS_ALLOC_FAILED;
  return cuda->blas ? 0 : cuda->driver.cublasLtCreate(&cuda->blas);
}

static ty_status fail_product(ty_device *device, int code) {
  const ty_cuda *cuda = ty_cuda_of(device);
  if (code == STATUS_ALLOC_FAILED)
    return ty_fail(device->ctx, TY_E_OUT_OF_MEMORY, "cuBLAS ran out of memory on %s", device->name);
  return ty_fail(device->ctx, TY_E_DRIVER, "cuBLAS could not multiply the matrices (status %d)%s%s", code,
                 cuda->simulated ? ": " : "", cuda->simulated ? cuda->driver.simulator_fault() : "");
}

ty_status ty_cuda_gemm(ty_device *device, const ty_cuda_product *product) {
  if (ty_max(ty_max(product->batch, product->m), ty_max(product->n, product->k)) > INT32_MAX)
    return ty_fail(device->ctx, TY_E_OVERFLOW, "cuBLAS takes no dimension above %d", INT32_MAX);
  ty_cuda *cuda = ty_cuda_enter(device);
  plan p = {.lt = &cuda->driver, .code = start_blas(cuda)};
  if (!p.code) describe(&p, product);
  if (!p.code) p.code = multiply(&p, cuda, product);
  ty_status status = p.code ? fail_product(device, p.code) : TY_OK;
  discard(&p);
  ty_cuda_leave(device, 0, NULL);
  return status;
}
