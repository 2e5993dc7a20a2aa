/* BatchNorm. A task takes one channel, which is a run in each sample, and which its later passes find in the
 * cache. */
#include "cpu/lines.h"
#include "cpu/walk.h"
#include "ops/builder.h"

/* With shorter runs the composite is faster, since its sums go across the channels. */
#define LEAST_RUN 8

typedef struct batch_norm {
  const ty_row_kernels *kernels;
  int64_t samples, channels, run, per_task;
  double epsilon;
  ty_tensor *x, *dy, *weight, *bias, *mean, *variance; /* dense, of the working dtype; NULL where absent */
  ty_tensor out, dw, db; /* workspaces; `out` is y or dx. No data where unwanted */
} batch_norm;

static void *run_of(const batch_norm *job, const ty_tensor *t, int64_t sample, int64_t channel) {
  return (char *)t->data + (sample * job->channels + channel) * job->run * ty_dtype_size(t->dtype);
}

static double value_or(const ty_tensor *t, int64_t channel, double preset) {
  return t ? ty_real_at(t, channel) : preset;
}

static void normalise_channel(const batch_norm *job, int64_t c) {
  double count = (double)(job->samples * job->run), mean = 0, variance = 0;
  for (int64_t i = 0; i < job->samples; i++) mean += job->kernels->sum(run_of(job, job->x, i, c), job->run);
  mean /= count;
  for (int64_t i = 0; i < job->samples; i++)
    variance += job->kernels->deviation(run_of(job, job->x, i, c), job->run, mean);
  variance /= count;
  if (job->mean) ty_set_real(job->mean, c, mean);
  if (job->variance) ty_set_real(job->variance, c, variance);
  ty_affine f = {mean, value_or(job->weight, c, 1) / sqrt(variance + job->epsilon),
                 value_or(job->bias, c, 0)};
  for (int64_t i = 0; job->out.data && i < job->samples; i++)
    job->kernels->affine(run_of(job, &job->out, i, c), run_of(job, job->x, i, c), NULL, job->run, &f);
}

/* With z the normalised x, dx = weight rstd (dy - mean(dy) - z mean(dy z)). */
static void differentiate_channel(const batch_norm *job, int64_t c) {
  double count = (double)(job->samples * job->run), mean = ty_real_at(job->mean, c), sums[2] = {0, 0};
  double rstd = 1 / sqrt(ty_real_at(job->variance, c) + job->epsilon),
         gain = value_or(job->weight, c, 1) * rstd;
  for (int64_t i = 0; i < job->samples; i++)
    job->kernels->correlate(sums, run_of(job, job->dy, i, c), run_of(job, job->x, i, c), job->run, mean);
  if (job->db.data) ty_set_real(&job->db, c, sums[0]);
  if (job->dw.data) ty_set_real(&job->dw, c, sums[1] * rstd);
  ty_affine f = {mean, -gain * rstd * rstd * sums[1] / count, -gain * sums[0] / count, gain};
  for (int64_t i = 0; job->out.data && i < job->samples; i++)
    job->kernels->affine(run_of(job, &job->out, i, c), run_of(job, job->x, i, c), run_of(job, job->dy, i, c),
                         job->run, &f);
}

static void run_task(void *arg, int64_t task, int thread) {
  (void)thread;
  const batch_norm *job = arg;
  for (int64_t c = task * job->per_task, end = ty_min(c + job->per_task, job->channels); c < end; c++)
    job->dy ? differentiate_channel(job, c) : normalise_channel(job, c);
}

/* The call's first `count` outputs are computed in `workspaces`. */
static ty_status run(const ty_call *call, batch_norm *job, ty_tensor **workspaces, int count) {
  ty_dtype working = ty_working_dtype(job->x->dtype);
  ty_tensor **inputs[] = {&job->x, &job->dy, &job->weight, &job->bias, &job->mean, &job->variance};
  for (int i = 0; i < TY_COUNT(inputs); i++) TY_TRY(ty_make_dense(call, inputs[i], working));
  for (int i = 0; i < count; i++)
    if (ty_output(call, i)) TY_TRY(ty_cpu_workspace(call, call->outputs[i], working, workspaces[i]));
  job->kernels = ty_row_kernels_of(job->x);
  job->epsilon = call->attrs[0].f;
  job->samples = job->x->shape[0];
  job->channels = job->x->shape[1];
  job->run = job->x->numel / job->samples / job->channels;
  job->per_task = ty_ceil_div(TY_GRAIN, job->samples * job->run);
  ty_parallel(call->ctx, ty_ceil_div(job->channels, job->per_task), run_task, job);
  for (int i = 0; i < count; i++)
    if (ty_output(call, i)) ty_cpu_copy(call->outputs[i], workspaces[i]);
  return TY_OK;
}

static ty_status normalise(const ty_call *call) {
  batch_norm job = {.x = call->inputs[0],
                    .weight = ty_input(call, 1),
                    .bias = ty_input(call, 2),
                    .mean = ty_output(call, 1),
                    .variance = ty_output(call, 2)};
  return run(call, &job, TY_TENSORS(&job.out));
}

static ty_status differentiate(const ty_call *call) {
  batch_norm job = {.dy = call->inputs[0],
                    .x = call->inputs[1],
                    .weight = call->inputs[2],
                    .mean = call->inputs[3],
                    .variance = call->inputs[4]};
  return run(call, &job, TY_TENSORS(&job.out, &job.dw, &job.db));
}

static bool has_long_runs(const ty_call *call) {
  const ty_tensor *x = call->inputs[0];
  return x->numel > 0 && ty_dim_product(x->shape + 2, x->rank - 2) >= LEAST_RUN;
}

const ty_kernel ty_cpu_batch_norm_kernels[] = {
    {&ty_op_batch_norm, normalise, .accepts = has_long_runs},
    {&ty_op_batch_norm_grad, differentiate, .accepts = has_long_runs},
    {0},
};
