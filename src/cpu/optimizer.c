/* The optimizers' ops on the CPU. A task is a chunk of one parameter. */
#include "cpu/optimizer.h"

#include "cpu/provider.h"
#include "ops/optimizer.h"

enum { CHUNK = 32768 };

typedef struct job {
  const ty_update_batch *batch;
  const ty_optimizer_kernels *float32;
  const ty_update_rule *rule; /* NULL for SumSquares */
} job;

static void run_chunk(void *arg, int64_t chunk, int thread) {
  (void)thread;
  const job *work = arg;
  const ty_update_batch *batch = work->batch;
  int i = 0;
  while (chunk >= batch->starts[i + 1]) i++;
  const ty_update *update = &batch->updates[i];
  const ty_optimizer_kernels *kernels = update->dtype == TY_FLOAT64 ? &ty_optimizer_float64 : work->float32;
  int64_t first = (chunk - batch->starts[i]) * CHUNK, end = ty_min(first + CHUNK, update->count);
  if (work->rule)
    kernels->rules[*work->rule](update, first, end);
  else
    batch->chunk_sums[chunk] = kernels->sum_squares(update, first, end);
}

static ty_status run_chunks(const ty_call *call, ty_update_batch *batch) {
  job work = {batch, ty_optimizer_float32(ty_cpu_isa(call->device)), ty_kernel_of(call)->detail};
  int64_t chunks = batch->starts[batch->count], elements = 0;
  for (int i = 0; i < batch->count; i++) elements += batch->updates[i].count;
  if (elements > CHUNK)
    ty_parallel(call->ctx, chunks, run_chunk, &work);
  else
    for (int64_t chunk = 0; chunk < chunks; chunk++) run_chunk(&work, chunk, 0);
  return TY_OK;
}

static ty_status sum_chunks(const ty_call *call, ty_update_batch *batch) {
  batch->chunk_sums = ty_scratch(call, (batch->starts[batch->count] + 1) * sizeof(double));
  if (!batch->chunk_sums) return TY_FAILED;
  TY_TRY(run_chunks(call, batch));
  for (int i = 0; i < batch->count; i++) {
    batch->sums[i] = 0;
    for (uint32_t chunk = batch->starts[i]; chunk < batch->starts[i + 1]; chunk++)
      batch->sums[i] += batch->chunk_sums[chunk];
  }
  return TY_OK;
}

static ty_status sum_squares(const ty_call *call) { return ty_run_batches(call, CHUNK, sum_chunks); }
static ty_status apply_rule(const ty_call *call) { return ty_run_batches(call, CHUNK, run_chunks); }

#define RULE_KERNEL(name) \
  {&ty_op_##name, apply_rule, .accepts = ty_update_inputs_dense, \
   .detail = &(const ty_update_rule){TY_RULE_##name}},

const ty_kernel ty_cpu_optimizer_kernels[] = {
    {&ty_op_sum_squares, sum_squares, .accepts = ty_update_inputs_dense},
    TY_UPDATE_RULES(RULE_KERNEL) /* and the end: */
    {0},
};
