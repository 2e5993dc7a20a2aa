/* MaxPool and AveragePool, and their gradients. */
#include "ops/pooling.h"

#include "cuda/sliding.h"
#include "cuda/tables.h"
#include "ops/rules.h"

/* Sets all but the arrays. False for a call that is left to the composite. */
static bool describe(const ty_call *call, ty_pool_params *p) {
  ty_spec x;
  ty_window window;
  if (call->op == &ty_op_average_pool_grad)
    (void)ty_read_shape(call, 1, call->inputs[0]->dtype, &x); /* the shape rule has accepted both */
  else
    ty_spec_of(call->inputs[call->op == &ty_op_max_pool_grad], &x);
  (void)ty_pool_window(call, x.shape, x.rank, &window);
  *p = (ty_pool_params){.planes = x.shape[0] * x.shape[1],
                        .counts_padding = call->attrs[TY_POOL_COUNT_PADDING].i != 0};
  bool numbers_by_columns =
      call->op == &ty_op_max_pool && ty_wanted(call, 1) && call->attrs[TY_POOL_STORAGE_ORDER].i;
  return ty_cuda_sliding(&window, &p->window) && !numbers_by_columns;
}

static bool accepts(const ty_call *call) {
  ty_pool_params p;
  return describe(call, &p);
}

static ty_status pool(const ty_call *call, const char *name, int input, ty_pool_params *p) {
  TY_TRY(ty_cuda_dense_input(call, input, &p->x));
  return ty_cuda_slide(call->device, name, call->inputs[0]->dtype, p->planes * p->window.out_plane, p);
}

static ty_status run_pool(const ty_call *call) {
  ty_pool_params p;
  describe(call, &p);
  p.y = ty_cuda_array(ty_output(call, 0));
  p.places = ty_cuda_array(ty_output(call, 1)).data;
  return pool(call, call->op == &ty_op_max_pool ? "max_pool" : "average_pool", 0, &p);
}

static ty_status run_pool_grad(const ty_call *call) {
  const ty_tensor *x_grad = call->outputs[0];
  bool of_max = call->op == &ty_op_max_pool_grad;
  ty_pool_params p;
  describe(call, &p);
  if (of_max) {
    ty_array places;
    TY_TRY(ty_cuda_scratch(call, TY_INT64, call->inputs[0]->numel, &places));
    p.places = places.data;
    TY_TRY(pool(call, "max_pool", 1, &p));
  }
  p.x = ty_cuda_array(x_grad);
  TY_TRY(ty_cuda_dense_input(call, 0, &p.y));
  return ty_cuda_slide(call->device, of_max ? "max_pool_grad" : "average_pool_grad", x_grad->dtype,
                       x_grad->numel, &p);
}

const ty_kernel ty_cuda_pooling_kernels[] = {
    {&ty_op_max_pool, run_pool, TY_FLOATS, accepts},
    {&ty_op_average_pool, run_pool, TY_FLOATS, accepts},
    {&ty_op_max_pool_grad, run_pool_grad, TY_FLOATS, accepts},
    {&ty_op_average_pool_grad, run_pool_grad, TY_FLOATS, accepts},
    {0},
};
