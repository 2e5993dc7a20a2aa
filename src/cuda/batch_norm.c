/* BatchNorm and its gradient. */
#include "cuda/batch_norm.h"

#include "cuda/steps.h"
#include "cuda/tables.h"

enum { BLOCKS_PER_MULTIPROCESSOR = 8, PER_THREAD = 32 };

static const ty_tensor *x_of(const ty_call *call) { return call->inputs[call->op == &ty_op_batch_norm_grad]; }

static bool accepts(const ty_call *call) { return x_of(call)->numel > 0; }

static ty_batch_norm_params describe(const ty_call *call) {
  const ty_tensor *x = x_of(call);
  ty_batch_norm_params p = {x->shape[0], x->shape[1], ty_dim_product(x->shape + 2, x->rank - 2)};
  int64_t resident = BLOCKS_PER_MULTIPROCESSOR * ty_cuda_of(call->device)->multiprocessors;
  p.parts =
      ty_min(ty_ceil_div(resident, p.channels), ty_ceil_div(p.batch * p.run, PER_THREAD * TY_CUDA_THREADS));
  p.epsilon = call->attrs[0].f;
  p.out = ty_cuda_array(ty_output(call, 0));
  return p;
}

static ty_status wide_scratch(const ty_call *call, int64_t count, ty_array *array) {
  return ty_cuda_scratch(call, ty_dtype_wide(x_of(call)->dtype), count, array);
}

/* Finds each channel's whole sums, as kernels/cuda/batch_norm.h describes them. */
static ty_status sum_channels(const ty_call *call, ty_batch_norm_params p, ty_array sums,
                              ty_array weighted_sums) {
  p.sums = sums;
  p.weighted_sums = weighted_sums;
  if (p.parts > 1) TY_TRY(wide_scratch(call, p.parts * p.channels, &p.sums));
  if (p.parts > 1 && weighted_sums.data) TY_TRY(wide_scratch(call, p.parts * p.channels, &p.weighted_sums));
  TY_TRY(ty_cuda_launch(call->device, ty_cuda_blocks(p.parts * p.channels, TY_CUDA_THREADS), &p,
                        "ty_batch_norm_sums_%s", TY_CUDA_FLAVOR(p.run, p.x, p.y_grad).name));
  if (p.parts == 1) return TY_OK;
  TY_TRY(ty_cuda_sum(call, p.sums, 1, p.parts, p.channels, sums));
  return ty_cuda_sum(call, p.weighted_sums, 1, p.parts, p.channels, weighted_sums);
}

static ty_status write_out(const ty_call *call, const ty_batch_norm_params *p, const char *name) {
  if (!p->out.data) return TY_OK;
  ty_cuda_flavor flavor = TY_CUDA_FLAVOR(p->run, p->x, p->y_grad);
  return ty_cuda_launch(call->device, ty_cuda_cover(x_of(call)->numel / flavor.lanes, TY_CUDA_THREADS), p,
                        "%s_%s", name, flavor.name);
}

static ty_status run_batch_norm(const ty_call *call) {
  ty_batch_norm_params p = describe(call);
  TY_TRY(ty_cuda_dense_input(call, 0, &p.x));
  TY_TRY(ty_cuda_dense_input(call, 1, &p.weight));
  TY_TRY(ty_cuda_dense_input(call, 2, &p.bias));
  ty_array *statistics[] = {&p.mean, &p.variance};
  for (int i = 0; i < TY_COUNT(statistics); i++) {
    ty_array statistic = ty_cuda_array(ty_output(call, i + 1));
    if (!statistic.data) TY_TRY(wide_scratch(call, p.channels, &statistic));
    TY_TRY(sum_channels(call, p, statistic, (ty_array){0}));
    *statistics[i] = statistic;
  }
  return write_out(call, &p, "ty_batch_norm");
}

static ty_status run_batch_norm_grad(const ty_call *call) {
  ty_batch_norm_params p = describe(call);
  ty_array *inputs[] = {&p.y_grad, &p.x, &p.weight, &p.mean, &p.variance};
  for (int i = 0; i < TY_COUNT(inputs); i++) TY_TRY(ty_cuda_dense_input(call, i, inputs[i]));
  TY_TRY(wide_scratch(call, p.channels, &p.sums));
  TY_TRY(wide_scratch(call, p.channels, &p.weighted_sums));
  TY_TRY(sum_channels(call, p, p.sums, p.weighted_sums));
  for (int i = 1; i <= 2; i++) {
    ty_tensor wide = ty_cuda_borrow(call->device, i == 1 ? p.weighted_sums : p.sums, &p.channels, 1);
    if (ty_output(call, i)) TY_TRY(ty_cuda_copy(call->outputs[i], &wide));
  }
  return write_out(call, &p, "ty_batch_norm_grad");
}

const ty_kernel ty_cuda_batch_norm_kernels[] = {
    {&ty_op_batch_norm, run_batch_norm, TY_FLOATS, accepts},
    {&ty_op_batch_norm_grad, run_batch_norm_grad, TY_FLOATS, accepts},
    {0},
};
