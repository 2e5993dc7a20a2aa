/* LayerNorm and RmsNorm, and their gradients. */
#include "cuda/norm.h"

#include "cuda/steps.h"
#include "cuda/tables.h"

/* The gradient's threads that a multiprocessor runs at once. More would only add partial sums. */
enum { RESIDENT_THREADS = 768 };

static ty_norm_params describe(const ty_tensor *x, bool centered) {
  return (ty_norm_params){ty_dim_product(x->shape, x->rank - 1), x->shape[x->rank - 1], centered};
}

static ty_status run_norm(const ty_call *call) {
  ty_norm_params p = describe(call->inputs[0], call->op == &ty_op_layer_norm);
  p.epsilon = call->attrs[0].f;
  p.y = ty_cuda_array(ty_output(call, 0));
  p.mean = ty_cuda_array(p.centered ? ty_output(call, 1) : NULL);
  p.rstd = ty_cuda_array(ty_output(call, p.centered ? 2 : 1));
  TY_TRY(ty_cuda_dense_input(call, 0, &p.x));
  TY_TRY(ty_cuda_dense_input(call, 1, &p.weight));
  TY_TRY(ty_cuda_dense_input(call, 2, &p.bias));
  ty_cuda_flavor flavor = TY_CUDA_FLAVOR(p.width, p.x, p.weight, p.bias);
  return ty_cuda_launch(call->device, ty_cuda_teams(p.rows, p.width / flavor.lanes), &p, "ty_norm_%s",
                        flavor.name);
}

static ty_status run_norm_grad(const ty_call *call) {
  ty_norm_params p = describe(call->inputs[1], call->op == &ty_op_layer_norm_grad);
  TY_TRY(ty_cuda_dense_input(call, 0, &p.y_grad));
  TY_TRY(ty_cuda_dense_input(call, 1, &p.x));
  TY_TRY(ty_cuda_dense_input(call, 2, &p.weight));
  if (p.centered) TY_TRY(ty_cuda_dense_input(call, 3, &p.mean));
  TY_TRY(ty_cuda_dense_input(call, p.centered ? 4 : 3, &p.rstd));
  p.x_grad = ty_cuda_array(ty_output(call, 0));

  ty_cuda_flavor flavor = TY_CUDA_FLAVOR(p.width, p.x, p.y_grad, p.weight);
  ty_cuda_grid grid = ty_cuda_teams(p.rows, p.width / flavor.lanes);
  int64_t teams_per_block = ty_max(grid.threads[1], 1);
  int64_t resident = RESIDENT_THREADS / (grid.threads[0] * teams_per_block);
  grid.blocks[0] = ty_min(grid.blocks[0], resident * ty_cuda_of(call->device)->multiprocessors);
  int64_t teams = ty_min(p.rows, grid.blocks[0] * teams_per_block);

  ty_array weight_grad = ty_cuda_array(ty_output(call, 1)), bias_grad = ty_cuda_array(ty_output(call, 2));
  ty_dtype wide = ty_dtype_wide(call->inputs[1]->dtype);
  if (weight_grad.data) TY_TRY(ty_cuda_scratch(call, wide, teams * p.width, &p.weight_grads));
  if (bias_grad.data) TY_TRY(ty_cuda_scratch(call, wide, teams * p.width, &p.bias_grads));
  TY_TRY(ty_cuda_launch(call->device, grid, &p, "ty_norm_grad_%s", flavor.name));
  TY_TRY(ty_cuda_sum(call, p.weight_grads, 1, teams, p.width, weight_grad));
  return ty_cuda_sum(call, p.bias_grads, 1, teams, p.width, bias_grad);
}

const ty_kernel ty_cuda_norm_kernels[] = {
    {&ty_op_layer_norm, run_norm},
    {&ty_op_rms_norm, run_norm},
    {&ty_op_layer_norm_grad, run_norm_grad},
    {&ty_op_rms_norm_grad, run_norm_grad},
    {0},
};
