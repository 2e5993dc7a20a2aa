/* Conv and ConvGrad as matrix products, one for each group, with a run of samples side by side:
 *
 *   result [outputs, samples * out_plane] = weight [outputs, inputs * taps] columns [inputs * taps, the same]
 */
#include "ops/conv.h"

#include "cuda/gemm.h"
#include "cuda/sliding.h"
#include "cuda/tables.h"

#define RUN_ELEMENTS ((int64_t)1 << 26) /* of scratch, unless one sample needs more */

typedef struct job {
  const ty_call *call;
  ty_conv conv;
  ty_sliding window;
  ty_dtype dtype;
  int64_t depth, most; /* inputs * taps; the samples in a full run */
  ty_array x, weight, columns, result;
  int64_t first, samples; /* the present run */
} job;

static bool accepts(const ty_call *call) {
  ty_conv conv = ty_conv_of(call);
  ty_sliding window;
  return conv.x->numel > 0 && conv.weight->numel > 0 && ty_cuda_sliding(&conv.window, &window) &&
         conv.groups * conv.inputs * conv.taps <= INT32_MAX;
}

static ty_status start(const ty_call *call, int x_input, job *j) {
  *j = (job){call, ty_conv_of(call), .dtype = call->inputs[0]->dtype};
  ty_cuda_sliding(&j->conv.window, &j->window);
  j->depth = j->conv.inputs * j->conv.taps;
  int64_t positions = j->conv.groups * j->conv.out_plane;
  j->most = ty_min(ty_max(RUN_ELEMENTS / (j->depth + j->conv.outputs) / positions, 1), j->conv.batch);
  TY_TRY(ty_cuda_dense_input(call, x_input, &j->x));
  TY_TRY(ty_cuda_dense_input(call, x_input + 1, &j->weight));
  TY_TRY(ty_cuda_scratch(call, j->dtype, j->depth * positions * j->most, &j->columns));
  return ty_cuda_scratch(call, j->dtype, j->conv.outputs * positions * j->most, &j->result);
}

static bool next_run(job *j) {
  j->first += j->samples;
  j->samples = ty_min(j->most, j->conv.batch - j->first);
  return j->samples > 0;
}

/* The run's part of a dense [batch, channels, plane] array. */
static ty_array run_of(const job *j, ty_array all, int64_t sample_size) {
  return (ty_array){(char *)all.data + j->first * sample_size * ty_dtype_size(j->dtype), all.dtype};
}

/* Unfolds the run's planes into the columns, or folds the columns into them. */
static ty_status move_columns(const job *j, const char *kernel, ty_array planes, int64_t threads_per_plane) {
  int64_t channels = j->conv.groups * j->conv.inputs;
  ty_columns_params p = {j->window, j->samples, channels, run_of(j, planes, channels * j->conv.in_plane),
                         j->columns};
  return ty_cuda_slide(j->call->device, kernel, j->dtype, j->samples * channels * threads_per_plane, &p);
}

/* The run's part of the op's result or its gradient, and `j->result`, both as [samples, channels, plane]. */
typedef struct layouts {
  ty_tensor by_sample, by_channel;
} layouts;

static layouts layouts_of(const job *j, ty_array y) {
  const int64_t plane = j->conv.out_plane, shape[] = {j->samples, j->conv.groups * j->conv.outputs, plane};
  layouts both = {ty_cuda_borrow(j->call->device, run_of(j, y, shape[1] * plane), shape, 3),
                  ty_cuda_borrow(j->call->device, j->result, shape, 3)};
  both.by_channel.strides[0] = plane;
  both.by_channel.strides[1] = j->samples * plane;
  both.by_channel.dense = false;
  return both;
}

/* out = a b for each group, where each operand is dense. */
static ty_cuda_product product(const job *j, int64_t m, int64_t n, int64_t k, ty_array a, ty_array b,
                               ty_array out) {
  ty_cuda_product p = {j->conv.groups, m, n, k, j->dtype, (ty_dtype)out.dtype, .alpha = 1};
  p.a = (ty_cuda_matrix){a.data, .batch_stride = m * k};
  p.b = (ty_cuda_matrix){b.data, .batch_stride = k * n};
  p.out = p.c = (ty_cuda_matrix){out.data, .batch_stride = m * n};
  return p;
}

static ty_status run_conv(const ty_call *call) {
  job j;
  ty_array bias;
  TY_TRY(start(call, 0, &j));
  TY_TRY(ty_cuda_dense_input(call, 2, &bias));
  ty_tensor bias_column = ty_cuda_borrow(call->device, bias, (int64_t[]){j.conv.weight->shape[0], 1}, 2);
  while (next_run(&j)) {
    layouts y = layouts_of(&j, ty_cuda_array(call->outputs[0]));
    ty_cuda_product p =
        product(&j, j.conv.outputs, j.samples * j.conv.out_plane, j.depth, j.weight, j.columns, j.result);
    p.beta = bias.data != NULL;
    if (bias.data) TY_TRY(ty_cuda_copy(&y.by_channel, &bias_column));
    TY_TRY(move_columns(&j, "unfold", j.x, j.conv.out_plane));
    TY_TRY(ty_cuda_gemm(call->device, &p));
    TY_TRY(ty_cuda_copy(&y.by_sample, &y.by_channel));
  }
  return TY_OK;
}

static ty_status find_x_grad(const job *j, const ty_tensor *x_grad) {
  ty_cuda_product p =
      product(j, j->depth, j->samples * j->conv.out_plane, j->conv.outputs, j->weight, j->result, j->columns);
  p.a.transposed = true;
  TY_TRY(ty_cuda_gemm(j->call->device, &p));
  return move_columns(j, "fold", ty_cuda_array(x_grad), j->conv.in_plane);
}

static ty_status add_weight_grad(const job *j, ty_array sums) {
  ty_cuda_product p =
      product(j, j->conv.outputs, j->depth, j->samples * j->conv.out_plane, j->result, j->columns, sums);
  p.b.transposed = true;
  p.beta = j->first > 0;
  TY_TRY(move_columns(j, "unfold", j->x, j->conv.out_plane));
  return ty_cuda_gemm(j->call->device, &p);
}

static ty_status run_conv_grad(const ty_call *call) {
  const ty_tensor *x_grad = ty_output(call, 0), *weight_grad = ty_output(call, 1);
  job j;
  ty_array grad, sums = ty_cuda_array(weight_grad);
  TY_TRY(start(call, 1, &j));
  TY_TRY(ty_cuda_dense_input(call, 0, &grad));
  bool sums_apart = weight_grad && j.most < j.conv.batch && ty_dtype_wide(j.dtype) != j.dtype;
  if (sums_apart) TY_TRY(ty_cuda_scratch(call, TY_FLOAT32, weight_grad->numel, &sums));
  while (next_run(&j)) {
    layouts y = layouts_of(&j, grad);
    TY_TRY(ty_cuda_copy(&y.by_channel, &y.by_sample));
    if (x_grad) TY_TRY(find_x_grad(&j, x_grad));
    if (weight_grad) TY_TRY(add_weight_grad(&j, sums));
  }
  if (!sums_apart) return TY_OK;
  ty_tensor wide = ty_cuda_borrow(call->device, sums, weight_grad->shape, weight_grad->rank);
  return ty_cuda_copy(weight_grad, &wide);
}

const ty_kernel ty_cuda_conv_kernels[] = {
    {&ty_op_conv, run_conv, TY_FLOATS, accepts},
    {&ty_op_conv_grad, run_conv_grad, TY_FLOATS, accepts},
    {0},
};
