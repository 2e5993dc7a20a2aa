/* Conv and ConvGrad. They are computed in float32, to and from which 16-bit tensors are copied. */
#include "cpu/conv.h"

#include "cpu/convert.h"

#define MAX_SHARDS 16
#define MAX_SHARD_FLOATS (1 << 23) /* in all the sums, unless there are only two */

ty_status ty_shards_open(const ty_call *call, int64_t batch, int64_t least, int64_t floats,
                         ty_shards *shards) {
  int64_t most = floats ? ty_min(ty_max(MAX_SHARD_FLOATS / floats, 2), MAX_SHARDS) : batch;
  int64_t items = ty_round_up(ty_ceil_div(batch, most), least), count = ty_ceil_div(batch, items);
  *shards = (ty_shards){count, items, floats, ty_scratch(call, (size_t)(count * floats) * sizeof(float))};
  return shards->sums ? TY_OK : TY_FAILED;
}

ty_status ty_shards_total(const ty_call *call, const ty_shards *shards, float *total) {
  return ty_sum_rows(call, ty_floats(shards->sums, shards->floats), shards->count, shards->floats,
                     ty_floats(total, shards->floats));
}

/* An input or output that is left out gives NULL. */

static ty_status read_floats(const ty_call *call, int input, float **floats) {
  if (!ty_input(call, input)) return TY_OK;
  const ty_tensor *t = ty_dense_as(call, call->inputs[input], TY_FLOAT32);
  if (!t) return TY_FAILED;
  *floats = t->data;
  return TY_OK;
}

static ty_status stage_floats(const ty_call *call, int output, float **floats) {
  const ty_tensor *t = ty_output(call, output);
  if (!t) return TY_OK;
  *floats = t->dtype == TY_FLOAT32 ? t->data : ty_scratch(call, (size_t)t->numel * sizeof(float));
  return *floats ? TY_OK : TY_FAILED;
}

static void deliver(const ty_call *call, int output, const float *floats) {
  const ty_tensor *t = ty_output(call, output);
  if (t) ty_deliver(ty_cpu_isa(call->device), ty_dense_run(t->data, t->dtype), floats, TY_FLOAT32, t->numel);
}

static ty_status convolve(const ty_call *call) {
  ty_conv conv = ty_conv_of(call);
  ty_conv_arrays arrays = {.bf16 = conv.x->dtype == TY_BFLOAT16};
  TY_TRY(read_floats(call, 0, &arrays.x));
  TY_TRY(read_floats(call, 1, &arrays.weight));
  TY_TRY(read_floats(call, 2, &arrays.bias));
  TY_TRY(stage_floats(call, 0, &arrays.y));
  TY_TRY((ty_conv_suits_winograd(&conv) ? ty_conv_winograd : ty_conv_unfolded)(call, &conv, &arrays));
  deliver(call, 0, arrays.y);
  return TY_OK;
}

static ty_status differentiate(const ty_call *call) {
  ty_conv conv = ty_conv_of(call);
  ty_conv_arrays arrays = {.bf16 = conv.x->dtype == TY_BFLOAT16};
  TY_TRY(stage_floats(call, 0, &arrays.dx));
  TY_TRY(stage_floats(call, 1, &arrays.dweight));
  TY_TRY(read_floats(call, 0, &arrays.y));
  if (arrays.dweight) TY_TRY(read_floats(call, 1, &arrays.x));
  if (arrays.dx) TY_TRY(read_floats(call, 2, &arrays.weight));
  TY_TRY(
      (ty_conv_suits_winograd(&conv) ? ty_conv_winograd_grad : ty_conv_unfolded_grad)(call, &conv, &arrays));
  deliver(call, 0, arrays.dx);
  deliver(call, 1, arrays.dweight);
  return TY_OK;
}

/* The composites take the rest. */
static bool has_elements(const ty_call *call) {
  for (int i = 0; i < call->n_inputs; i++)
    if (call->inputs[i] && call->inputs[i]->numel == 0) return false;
  return true;
}

const ty_kernel ty_cpu_conv_kernels[] = {
    {&ty_op_conv, convolve, TY_TILE_DTYPES, has_elements},
    {&ty_op_conv_grad, differentiate, TY_TILE_DTYPES, has_elements},
    {0},
};
