/* The ops that make a tensor from nothing (constants, ranges and random draws), and Dropout. */
#include "cuda/create.h"

#include <string.h>

#include "cuda/arrays.h"
#include "cuda/copy.h"
#include "cuda/tables.h"
#include "ops/dropout.h"

enum { FILL_UNIT = 16 };

static ty_status run_constant(const ty_call *call) {
  const ty_tensor *out = call->outputs[0];
  ty_fill_params p = {out->data, (int64_t)ty_byte_count(out)};
  size_t size = (size_t)ty_dtype_size(out->dtype);
  for (size_t at = 0; call->attrs[0].given && at < sizeof p.pattern; at += size)
    memcpy((char *)&p.pattern + at, call->attrs[0].tensor->data, size);
  if (p.pattern == 0) return ty_cuda_zero(call->device, p.to, (size_t)p.bytes);
  return ty_cuda_launch(call->device, ty_cuda_cover(ty_ceil_div(p.bytes, FILL_UNIT), TY_CUDA_THREADS), &p,
                        "ty_fill");
}

static ty_status run_range(const ty_call *call) {
  ty_scalar start = ty_value_at(call->inputs[0], 0), step = ty_value_at(call->inputs[2], 0);
  ty_range_params p = {
      ty_cuda_array(call->outputs[0]), call->outputs[0]->numel, start.i, step.i, start.f, step.f};
  return ty_cuda_launch(call->device, ty_cuda_cover(p.count, TY_CUDA_THREADS), &p, "ty_range");
}

static ty_status run_random(const ty_call *call) {
  const ty_tensor *out = call->outputs[0];
  const ty_attr *a = &call->attrs[TY_RANDOM_A], *b = &call->attrs[TY_RANDOM_B];
  ty_random random = ty_random_of(call);
  ty_random_params p = {ty_cuda_array(out), out->numel, random.seed, random.stream};
  if (call->op == &ty_op_random_uniform) {
    p.distribution = TY_DRAW_UNIFORM;
    p.uniform = ty_uniform_between((int)out->dtype, a->f, b->f);
  } else if (call->op == &ty_op_random_normal) {
    p.distribution = TY_DRAW_NORMAL;
    p.mean = a->f;
    p.scale = b->f;
  } else {
    p.distribution = TY_DRAW_INTEGER;
    p.low = a->i;
    p.high = b->i;
  }
  bool narrow = ty_dtype_wide(out->dtype) == TY_FLOAT32;
  ty_cuda_grid grid = ty_cuda_cover(ty_ceil_div(p.count, narrow ? 4 : 2), TY_CUDA_THREADS);
  return ty_cuda_launch(call->device, grid, &p, "ty_random_%s", narrow ? "narrow" : "wide");
}

static ty_status run_dropout(const ty_call *call) {
  const ty_tensor *y = call->outputs[0], *mask = ty_output(call, 1);
  ty_random random = ty_dropout_random(call);
  double ratio = ty_dropout_ratio(call);
  ty_dropout_params p = {.y = ty_cuda_array(y),
                         .mask = mask ? mask->data : NULL,
                         .count = y->numel,
                         .seed = random.seed,
                         .stream = random.stream,
                         .ratio = (float)ratio,
                         .scale = (float)ty_dropout_scale(ratio)};
  TY_TRY(ty_cuda_dense_input(call, 0, &p.x));
  return ty_cuda_launch(call->device, ty_cuda_cover(ty_ceil_div(p.count, 4), TY_CUDA_THREADS), &p,
                        "ty_dropout");
}

static bool wants_values(const ty_call *call) { return ty_wanted(call, 0); }

const ty_kernel ty_cuda_create_kernels[] = {
    {&ty_op_constant_of_shape, run_constant},
    {&ty_op_range, run_range},
    {&ty_op_random_uniform, run_random},
    {&ty_op_random_normal, run_random},
    {&ty_op_random_int, run_random},
    {&ty_op_dropout, run_dropout, TY_ONLY(TY_FLOAT32) | TY_HALVES, wants_values},
    {0},
};
