/* Matrix products on the context's threads. The bits do not depend on how many there are. */
#ifndef TY_CPU_MULTIPLY_H
#define TY_CPU_MULTIPLY_H

#include "cpu/product.h"
#include "cpu/provider.h"

/* The dtypes that the tiles read. */
#define TY_TILE_DTYPES (TY_ONLY(TY_FLOAT32) | TY_HALVES)

/* The leading axes of a batch of products. The results lie one after another. */
typedef struct ty_batch {
  int rank;
  int64_t count, shape[TY_MAX_RANK];
  int64_t a[TY_MAX_RANK], b[TY_MAX_RANK]; /* strides, in elements */
} ty_batch;

/* Elements from an operand's first matrix to that of product `index`. */
static inline int64_t ty_batch_offset(const ty_batch *batch, const int64_t *strides, int64_t index) {
  int64_t offset = 0;
  for (int axis = batch->rank - 1; axis >= 0; axis--) {
    offset += index % batch->shape[axis] * strides[axis];
    index /= batch->shape[axis];
  }
  return offset;
}

/* Runs products of at most the sizes that it was opened for. It lasts until the kernel returns. */
typedef struct ty_multiplier {
  ty_context *ctx;
  const ty_product_kernels *kernels;
  int threads; /* 1 keeps the work on the calling thread, so that a task may use it */
  char *scratch;
  size_t thread_bytes;
} ty_multiplier;

/* The time that `count` such products take, in multiply-adds. */
double ty_product_work(const ty_product *product, int64_t count);

/* `largest` gives the sizes and C's format. `work` is that of the whole kernel; little gets one thread. */
ty_status ty_multiplier_open(const ty_call *call, const ty_product *largest, double work, ty_multiplier *out);

/* Scratch with room for `floats` for each of the threads, `*stride` floats apart. NULL after a failure. */
float *ty_multiplier_floats(const ty_call *call, const ty_multiplier *multiplier, int64_t floats,
                            int64_t *stride);

/* ty_parallel on the multiplier's threads. */
void ty_multiplier_share(const ty_multiplier *multiplier, int64_t count, ty_task *task, void *arg);

/* The multiplier for a task that runs on `thread`, which must be below `all->threads`. */
static inline ty_multiplier ty_multiplier_of(const ty_multiplier *all, int thread) {
  return (ty_multiplier){all->ctx, all->kernels, 1, all->scratch + (size_t)thread * all->thread_bytes,
                         all->thread_bytes};
}

/* `batch` is NULL for a single product. */
void ty_multiply(const ty_multiplier *multiplier, const ty_product *product, const ty_batch *batch);

/* For a square float32 result that is known to be symmetric: computes one triangle and mirrors it. */
void ty_multiply_symmetric(const ty_multiplier *multiplier, ty_product product);

/* Opens a multiplier and runs these products on it. */
ty_status ty_run_product(const ty_call *call, const ty_product *product, const ty_batch *batch);

/* `sum` is one row. */
ty_status ty_sum_rows(const ty_call *call, ty_matrix x, int64_t rows, int64_t cols, ty_matrix sum);

#endif
