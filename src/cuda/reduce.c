/* The Reduce ops, ArgMax and ArgMin. */
#include "cuda/reduce.h"

#include <math.h>
#include <string.h>

#include "cuda/steps.h"
#include "cuda/tables.h"

enum {
  WARP = 32,
  BLOCKS_TO_FILL = 8, /* a multiprocessor */
  LEAST_STEPS = 8,    /* that a thread takes along the axis, below which more threads do not pay */
};

static int32_t power_of_two_for(int64_t count, int32_t most) {
  int32_t power = 1;
  while (power < count && power < most) power *= 2;
  return power;
}

/* Chooses how a block's threads stand, and returns the blocks that one part needs. */
static int64_t arrange(ty_reduce_shape *shape, int64_t lanes) {
  int64_t packs = shape->inner / lanes;
  shape->across = power_of_two_for(packs, WARP / 2);
  shape->along = power_of_two_for(shape->length / 2, TY_CUDA_THREADS / shape->across);
  int64_t sheets = TY_CUDA_THREADS / (shape->across * shape->along);
  return ty_ceil_div(shape->outer, sheets) * ty_ceil_div(packs, shape->across);
}

static uint64_t identity_of(int fold, ty_dtype dtype) {
  if (fold == TY_FOLD_SUM) return 0;
  if (ty_is_float(dtype)) {
    double infinity = fold == TY_FOLD_MAX ? -INFINITY : INFINITY;
    uint64_t bits;
    memcpy(&bits, &infinity, sizeof bits);
    return bits;
  }
  bool is_signed = ty_dtype_in(dtype, TY_SIGNED);
  uint64_t highest = dtype == TY_BOOL ? 1 : UINT64_MAX >> (64 - 8 * ty_dtype_size(dtype) + is_signed);
  if (fold == TY_FOLD_MIN) return highest;
  return is_signed ? ~highest : 0;
}

static ty_cuda_flavor flavor_of(const ty_reduce_params *p) {
  ty_dtype dtype = (ty_dtype)p->in.dtype;
  if (ty_is_float(dtype)) return TY_CUDA_FLAVOR(p->shape.inner, p->in, p->out);
  return (ty_cuda_flavor){ty_cuda_exact_flavor(dtype), 1};
}

static ty_status launch(ty_device *device, ty_reduce_params p, int64_t parts) {
  ty_cuda_flavor flavor = flavor_of(&p);
  ty_cuda_grid grid = {.blocks = {arrange(&p.shape, flavor.lanes), parts}, .threads = {TY_CUDA_THREADS}};
  return ty_cuda_launch(device, grid, &p, "ty_reduce_%s", flavor.name);
}

static ty_dtype partial_dtype(ty_dtype dtype) {
  if (ty_is_float(dtype)) return ty_dtype_wide(dtype);
  return dtype == TY_UINT64 ? TY_UINT64 : TY_INT64;
}

/* Where the results are too few to fill the device, a first pass reduces parts of the axis. */
static ty_status reduce(const ty_call *call, ty_reduce_params p) {
  int64_t blocks = arrange(&p.shape, flavor_of(&p).lanes);
  if (blocks == 0) return TY_OK;
  int64_t room = (int64_t)BLOCKS_TO_FILL * ty_cuda_of(call->device)->multiprocessors;
  int64_t parts = ty_min(room / blocks, p.shape.length / p.shape.along / LEAST_STEPS);
  if (parts > 1) {
    ty_reduce_params first = p;
    first.divisor = 1;
    TY_TRY(ty_cuda_scratch(call, partial_dtype((ty_dtype)p.in.dtype), p.shape.outer * parts * p.shape.inner,
                           &first.out));
    TY_TRY(launch(call->device, first, parts));
    p.in = first.out;
    p.shape.length = parts;
  }
  return launch(call->device, p, 1);
}

ty_status ty_cuda_sum(const ty_call *call, ty_array in, int64_t outer, int64_t length, int64_t inner,
                      ty_array out) {
  if (!out.data) return TY_OK;
  return reduce(call, (ty_reduce_params){in, out, {outer, length, inner}, TY_FOLD_SUM, .divisor = 1});
}

/* Sees the first input as dense [outer, length, inner]. Reduced axes that lie apart are copied together. */
static ty_status line_up(const ty_call *call, uint32_t axes, ty_reduce_params *p) {
  const ty_tensor *x = call->inputs[0];
  int last = x->rank - 1;
  while (last >= 0 && !(axes >> last & 1)) last--;

  enum { OUTER, REDUCED, INNER, GROUPS };
  int64_t sizes[GROUPS] = {1, 1, 1};
  ty_tensor ordered = *x;
  int placed = 0, latest = -1;
  for (int group = OUTER; group < GROUPS; group++) {
    for (int axis = 0; axis < x->rank; axis++) {
      if (group != (axis > last ? INNER : (int)(axes >> axis & 1))) continue;
      sizes[group] *= x->shape[axis];
      ordered.shape[placed] = x->shape[axis];
      ordered.strides[placed++] = x->strides[axis];
      if (x->shape[axis] == 1) continue;
      ordered.dense &= axis > latest;
      latest = axis;
    }
  }
  p->shape = (ty_reduce_shape){sizes[OUTER], sizes[REDUCED], sizes[INNER]};
  p->in = ty_cuda_array(x);
  if (ordered.dense) return TY_OK;
  TY_TRY(ty_cuda_scratch(call, x->dtype, x->numel, &p->in));
  ty_tensor copy = ty_cuda_borrow(call->device, p->in, ordered.shape, ordered.rank);
  return ty_cuda_copy(&copy, &ordered);
}

typedef struct reduction {
  int fold;
  bool mean;
} reduction;

static ty_status run_reduce(const ty_call *call) {
  const reduction *how = ty_kernel_of(call)->detail;
  ty_reduce_params p = {.out = ty_cuda_array(call->outputs[0]),
                        .fold = how->fold,
                        .identity = identity_of(how->fold, call->inputs[0]->dtype)};
  TY_TRY(line_up(call, ty_reduced_axes(call), &p));
  p.divisor = how->mean ? p.shape.length : 1;
  return reduce(call, p);
}

static ty_status run_arg(const ty_call *call) {
  const reduction *how = ty_kernel_of(call)->detail;
  ty_reduce_params p = {
      .out = ty_cuda_array(call->outputs[0]), .fold = how->fold, .last = call->attrs[TY_ARG_LAST].i != 0};
  TY_TRY(line_up(call, 1u << ty_axis_attr(call, TY_ARG_AXIS), &p));
  ty_cuda_grid grid = ty_cuda_blocks(arrange(&p.shape, 1), TY_CUDA_THREADS);
  return ty_cuda_launch(call->device, grid, &p, "ty_arg_%s", ty_cuda_exact_flavor(call->inputs[0]->dtype));
}

static const reduction sum = {TY_FOLD_SUM}, mean = {TY_FOLD_SUM, true}, greatest = {TY_FOLD_MAX},
                       least = {TY_FOLD_MIN};

const ty_kernel ty_cuda_reduce_kernels[] = {
    {&ty_op_reduce_sum, run_reduce, .detail = &sum},
    {&ty_op_reduce_mean, run_reduce, .detail = &mean},
    {&ty_op_reduce_max, run_reduce, .detail = &greatest},
    {&ty_op_reduce_min, run_reduce, .detail = &least},
    {&ty_op_arg_max, run_arg, .detail = &greatest},
    {&ty_op_arg_min, run_arg, .detail = &least},
    {0},
};
