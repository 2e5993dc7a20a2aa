/* Softmax, LogSoftmax and cross-entropy. */
#include <string.h>

#include "cpu/lines.h"

static void softmax_line(const void *kernels, const ty_line *line) {
  ((const ty_row_kernels *)kernels)->softmax(line->out, line->in[0], line->length);
}

static void log_softmax_line(const void *kernels, const ty_line *line) {
  ((const ty_row_kernels *)kernels)->log_softmax(line->out, line->in[0], line->length);
}

static void softmax_grad_line(const void *kernels, const ty_line *line) {
  ((const ty_row_kernels *)kernels)->softmax_grad(line->out, line->in[0], line->in[1], line->length);
}

static void log_softmax_grad_line(const void *kernels, const ty_line *line) {
  ((const ty_row_kernels *)kernels)->log_softmax_grad(line->out, line->in[0], line->in[1], line->length);
}

/* An entry's detail holds its visitor. */
#define VISITOR(function) (&(const ty_lines){.visit = (function)})

static ty_status along_axis(const ty_call *call) {
  const ty_lines *visitor = ty_kernel_of(call)->detail;
  const ty_tensor *x = call->inputs[0];
  ty_lines lines = {call->outputs[0],
                    {x, ty_input(call, 1)},
                    ty_axis_attr(call, 0),
                    .visit = visitor->visit,
                    .arg = ty_row_kernels_of(x)};
  return ty_visit_lines(call, &lines);
}

/* Where lines would have to be gathered from far apart, the composite is faster. */
static bool has_near_lines(const ty_call *call) {
  const ty_tensor *x = call->inputs[0];
  int axis = ty_axis_attr(call, 0);
  return ty_dim_product(x->shape + axis + 1, x->rank - axis - 1) < 16;
}

typedef struct loss {
  const ty_row_kernels *kernels;
  ty_dtype working;
  const int64_t *targets;
  int64_t ignored, count; /* the label to skip, and how many rows have another */
  ty_tensor *lse;         /* may be NULL going forward */
  double *losses;         /* forward: of each row */
  ty_tensor *grad;        /* backward: one for all the rows, or for each */
  double divisor;
} loss;

static ty_status read_targets(const ty_call *call, const ty_tensor *logits, ty_tensor *targets, loss *job) {
  TY_TRY(ty_make_dense(call, &targets, TY_INT64));
  *job = (loss){ty_row_kernels_of(logits), ty_working_dtype(logits->dtype), targets->data,
                call->attrs[TY_LOSS_IGNORE_INDEX].i};
  int64_t classes = logits->shape[logits->rank - 1];
  for (int64_t i = 0; i < targets->numel; i++) {
    int64_t label = job->targets[i];
    if (label == job->ignored) continue;
    if (label < 0 || label >= classes)
      return ty_fail_vocabulary(call->ctx, "cross_entropy", "label", targets, label, i, classes);
    job->count++;
  }
  return TY_OK;
}

static void loss_of_line(const void *arg, const ty_line *line) {
  const loss *job = arg;
  double greatest = 0, rest = job->kernels->log_sum_exp(line->in[0], line->length, &greatest);
  if (job->lse) ty_set_real(job->lse, line->index, greatest + rest);
  int64_t label = job->targets[line->index];
  job->losses[line->index] = 0;
  if (label == job->ignored) return;
  double logit =
      job->working == TY_FLOAT64 ? ((const double *)line->in[0])[label] : ((const float *)line->in[0])[label];
  job->losses[line->index] = greatest - logit + rest;
}

static ty_status cross_entropy(const ty_call *call) {
  const ty_tensor *logits = call->inputs[0], *out = ty_output(call, 0), *count = ty_output(call, 2);
  int64_t rows = call->inputs[1]->numel, reduction = call->attrs[TY_LOSS_REDUCTION].i;
  loss job;
  TY_TRY(read_targets(call, logits, call->inputs[1], &job));
  job.lse = ty_output(call, 1);
  job.losses = ty_scratch(call, (size_t)(rows + 1) * sizeof(double));
  if (!job.losses) return TY_FAILED;
  TY_TRY(ty_visit_lines(
      call, &(ty_lines){.in = {logits}, .axis = logits->rank - 1, .visit = loss_of_line, .arg = &job}));
  if (count) ty_cpu_fill(count, &job.count, TY_INT64);
  if (!out) return TY_OK;
  if (reduction != TY_LOSS_NONE) {
    double total = 0;
    for (int64_t i = 0; i < rows; i++) total += job.losses[i];
    job.losses[0] = reduction == TY_LOSS_MEAN ? total / (double)job.count : total;
  }
  ty_tensor losses = ty_cpu_array(out, job.losses, TY_FLOAT64);
  ty_cpu_copy(out, &losses);
  return TY_OK;
}

static void gradient_of_line(const void *arg, const ty_line *line) {
  const loss *job = arg;
  int64_t label = job->targets[line->index];
  if (label == job->ignored) {
    memset(line->out, 0, (size_t)(line->length * ty_dtype_size(job->working)));
    return;
  }
  double scale = ty_real_at(job->grad, job->grad->numel == 1 ? 0 : line->index) / job->divisor;
  job->kernels->cross_entropy_grad(line->out, line->in[0], line->length, ty_real_at(job->lse, line->index),
                                   label, scale);
}

static ty_status cross_entropy_grad(const ty_call *call) {
  const ty_tensor *logits = call->inputs[1];
  loss job;
  TY_TRY(read_targets(call, logits, call->inputs[2], &job));
  job.grad = call->inputs[0];
  job.lse = call->inputs[3];
  TY_TRY(ty_make_dense(call, &job.grad, job.working));
  TY_TRY(ty_make_dense(call, &job.lse, job.working));
  bool averaged = call->attrs[TY_LOSS_REDUCTION].i == TY_LOSS_MEAN;
  job.divisor = averaged ? ty_scalar_to_double(ty_value_at(call->inputs[4], 0)) : 1;
  return ty_visit_lines(call, &(ty_lines){.out = call->outputs[0],
                                          .in = {logits},
                                          .axis = logits->rank - 1,
                                          .visit = gradient_of_line,
                                          .arg = &job});
}

const ty_kernel ty_cpu_softmax_kernels[] = {
    {&ty_op_softmax, along_axis, 0, has_near_lines, VISITOR(softmax_line)},
    {&ty_op_log_softmax, along_axis, 0, has_near_lines, VISITOR(log_softmax_line)},
    {&ty_op_softmax_grad, along_axis, 0, has_near_lines, VISITOR(softmax_grad_line)},
    {&ty_op_log_softmax_grad, along_axis, 0, has_near_lines, VISITOR(log_softmax_grad_line)},
    {&ty_op_cross_entropy, cross_entropy},
    {&ty_op_cross_entropy_grad, cross_entropy_grad},
    {0},
};
