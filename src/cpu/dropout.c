/* Dropout, in one pass. */
#include "ops/dropout.h"

#include "cpu/dropout.h"
#include "cpu/loop.h"
#include "cpu/walk.h"

typedef struct dropping {
  ty_dropout how;
  const ty_tensor *x, *y, *mask; /* dense; the mask may be NULL */
} dropping;

static ty_run run_from(const ty_tensor *t, int64_t first) {
  return ty_run_after(ty_dense_run(t->data, t->dtype), first);
}

static void run_task(void *arg, int64_t task, int thread) {
  (void)thread;
  const dropping *job = arg;
  ty_isa isa = ty_cpu_isa(job->x->device);
  ty_chunk staged, kept;
  for (int64_t first = task * TY_GRAIN, end = ty_min(first + TY_GRAIN, job->x->numel); first < end;
       first += TY_CHUNK) {
    int64_t n = ty_min(TY_CHUNK, end - first);
    ty_run out = run_from(job->y, first);
    float *y = ty_staging(out, TY_FLOAT32, &staged);
    ty_dropouts(isa)->apply(y, kept.floats, ty_stage(isa, run_from(job->x, first), n, TY_FLOAT32, &staged),
                            first, n, &job->how);
    ty_deliver(isa, out, y, TY_FLOAT32, n);
    if (job->mask) ty_deliver(isa, run_from(job->mask, first), &kept, TY_FLOAT32, n);
  }
}

static ty_status dropout(const ty_call *call) {
  double ratio = ty_dropout_ratio(call);
  ty_random random = ty_dropout_random(call);
  dropping job = {{random.seed, random.stream, (float)ratio, (float)ty_dropout_scale(ratio)},
                  ty_dense(call, call->inputs[0]),
                  call->outputs[0],
                  ty_output(call, 1)};
  if (!job.x) return TY_FAILED;
  ty_parallel(call->ctx, ty_ceil_div(job.x->numel, TY_GRAIN), run_task, &job);
  return TY_OK;
}

static bool wants_values(const ty_call *call) { return ty_wanted(call, 0); }

const ty_kernel ty_cpu_dropout_kernels[] = {
    {&ty_op_dropout, dropout, TY_ONLY(TY_FLOAT32) | TY_HALVES, wants_values}, {0}};
