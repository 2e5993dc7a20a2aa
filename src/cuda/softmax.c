/* Softmax, LogSoftmax and cross-entropy. */
#include "cuda/softmax.h"

#include "cuda/steps.h"
#include "cuda/tables.h"

static ty_status run_softmax(const ty_call *call) {
  const ty_tensor *y = call->outputs[0];
  int axis = ty_axis_attr(call, 0);
  ty_softmax_params p = {.y = ty_cuda_array(y),
                         .rows = y->numel / y->shape[axis],
                         .width = y->shape[axis],
                         .inner = ty_dim_product(y->shape + axis + 1, y->rank - axis - 1),
                         .logarithm = call->op == &ty_op_log_softmax};
  TY_TRY(ty_cuda_dense_input(call, 0, &p.x));
  ty_cuda_flavor flavor = TY_CUDA_FLAVOR(p.inner == 1 ? p.width : 1, p.x, p.y);
  return ty_cuda_launch(call->device, ty_cuda_teams(p.rows, p.width / flavor.lanes), &p, "ty_softmax_%s",
                        flavor.name);
}

/* The logits are input `first`, and `targets` is a dense copy of the next. */
static ty_status describe_loss(const ty_call *call, int first, const ty_tensor *targets, ty_loss_params *p) {
  if (!targets) return TY_FAILED;
  *p = (ty_loss_params){.targets = targets->data,
                        .rows = call->inputs[first]->shape[0],
                        .width = call->inputs[first]->shape[1],
                        .ignored = call->attrs[TY_LOSS_IGNORE_INDEX].i,
                        .mean = call->attrs[TY_LOSS_REDUCTION].i == TY_LOSS_MEAN};
  return ty_cuda_dense_input(call, first, &p->logits);
}

static ty_status launch_rows(const ty_call *call, const ty_loss_params *p, const char *name) {
  ty_cuda_flavor flavor = TY_CUDA_FLAVOR(p->width, p->logits, p->logits_grad);
  return ty_cuda_launch(call->device, ty_cuda_teams(p->rows, p->width / flavor.lanes), p, "%s_%s", name,
                        flavor.name);
}

static ty_status run_cross_entropy(const ty_call *call) {
  const ty_tensor *targets = ty_dense(call, call->inputs[1]);
  ty_dtype wide = ty_dtype_wide(call->inputs[0]->dtype);
  ty_loss_params p;
  TY_TRY(describe_loss(call, 0, targets, &p));
  p.losses = ty_cuda_array(ty_output(call, 0));
  p.lse = ty_cuda_array(ty_output(call, 1));
  p.count = ty_cuda_array(ty_output(call, 2));
  if (call->attrs[TY_LOSS_REDUCTION].i != TY_LOSS_NONE) {
    p.total = p.losses;
    TY_TRY(ty_cuda_scratch(call, wide, p.rows, &p.losses));
  }
  TY_TRY(ty_cuda_check_indices(targets, TY_FAULT_LABEL, p.width, p.ignored));
  TY_TRY(launch_rows(call, &p, "ty_row_losses"));
  return ty_cuda_launch(call->device, ty_cuda_teams(1, p.rows), &p, "ty_total_loss_%s",
                        wide == TY_FLOAT64 ? "double" : "float");
}

static ty_status run_cross_entropy_grad(const ty_call *call) {
  const ty_tensor *grad = call->inputs[0], *targets = ty_dense(call, call->inputs[2]);
  ty_loss_params p;
  TY_TRY(describe_loss(call, 1, targets, &p));
  TY_TRY(ty_cuda_dense_input(call, 3, &p.lse));
  p.count = ty_cuda_array(call->inputs[4]);
  p.grad = ty_cuda_array(grad);
  p.grad_stride = grad->numel > 1 ? grad->strides[0] : 0;
  p.logits_grad = ty_cuda_array(call->outputs[0]);
  TY_TRY(ty_cuda_check_indices(targets, TY_FAULT_LABEL, p.width, p.ignored));
  return launch_rows(call, &p, "ty_loss_grad");
}

const ty_kernel ty_cuda_softmax_kernels[] = {
    {&ty_op_softmax, run_softmax},
    {&ty_op_log_softmax, run_softmax},
    {&ty_op_cross_entropy, run_cross_entropy},
    {&ty_op_cross_entropy_grad, run_cross_entropy_grad},
    {0},
};
