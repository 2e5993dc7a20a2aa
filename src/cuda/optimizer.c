/* The optimizers' ops on a GPU. The tensors' addresses and rates travel as the kernel's parameter. */
#include "cuda/optimizer.h"

#include "cuda/launch.h"
#include "cuda/tables.h"
#include "ops/optimizer.h"

static ty_status launch(const ty_call *call, const ty_update_batch *batch, int64_t blocks, const char *name) {
  return ty_cuda_launch(call->device, ty_cuda_blocks(blocks, TY_CUDA_THREADS), batch, "ty_%s", name);
}

static ty_status launch_rule(const ty_call *call, ty_update_batch *batch) {
  return launch(call, batch, batch->starts[batch->count], ty_kernel_of(call)->detail);
}

static ty_status launch_sums(const ty_call *call, ty_update_batch *batch) {
  int64_t chunks = batch->starts[batch->count];
  batch->chunk_sums = ty_scratch(call, (size_t)(chunks + 1) * sizeof(double));
  if (!batch->chunk_sums) return TY_FAILED;
  TY_TRY(launch(call, batch, chunks, "sum_squares_chunks"));
  return launch(call, batch, batch->count, "sum_squares_totals");
}

static ty_status apply_rule(const ty_call *call) {
  return ty_run_batches(call, TY_CUDA_UPDATE_CHUNK, launch_rule);
}
static ty_status sum_squares(const ty_call *call) {
  return ty_run_batches(call, TY_CUDA_UPDATE_CHUNK, launch_sums);
}

#define RULE_KERNEL(name) {&ty_op_##name, apply_rule, .accepts = ty_update_inputs_dense, .detail = #name},

const ty_kernel ty_cuda_optimizer_kernels[] = {
    {&ty_op_sum_squares, sum_squares, .accepts = ty_update_inputs_dense},
    TY_UPDATE_RULES(RULE_KERNEL) /* and the end: */
    {0},
};
