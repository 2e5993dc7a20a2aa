/* Attention and AttentionGrad on tensor cores. What these kernels decline, such as float32, is left to the
 * composites, which run on the device too. */
#include "cuda/attention_sm90a.h"
#include "cuda/steps.h"
#include "cuda/tables.h"

enum { BATCH, LENGTH, HEADS, DIM };
enum { ROW_ALIGNMENT = 8 }; /* elements */
enum { NARROW = 64, WIDE = 128, MOST_ROWS = 1 << 30 };

typedef enum pass { FORWARD, DQ, DKV } pass;
static const char *const pass_names[] = {"forward", "dq", "dkv"};

static ty_tensor *const *qkv_of(const ty_call *call) {
  return call->inputs + (call->op == &ty_op_attention_grad);
}

static bool accepts(const ty_call *call) {
  const ty_tensor *q = qkv_of(call)[0], *k = qkv_of(call)[1], *v = qkv_of(call)[2];
  int64_t dim = q->shape[DIM];
  return q->numel > 0 && k->numel > 0 && v->shape[DIM] == dim && dim % ROW_ALIGNMENT == 0 && dim <= WIDE &&
         q->numel / dim <= MOST_ROWS && k->numel / dim <= MOST_ROWS;
}

static ty_attention_view view_of(const ty_tensor *t) {
  return (ty_attention_view){t->data, t->strides[BATCH], t->strides[LENGTH], t->strides[HEADS]};
}

/* Memory for a dense tensor of the shape and dtype of `like`. */
static ty_status scratch_like(const ty_call *call, const ty_tensor *like, ty_tensor *scratch) {
  ty_array array;
  TY_TRY(ty_cuda_scratch(call, like->dtype, like->numel, &array));
  *scratch = ty_cuda_borrow(call->device, array, like->shape, like->rank);
  return TY_OK;
}

static ty_status input_view(const ty_call *call, const ty_tensor *t, ty_attention_view *view) {
  bool usable = t->strides[DIM] == 1 && (uintptr_t)t->data % (ROW_ALIGNMENT * sizeof(uint16_t)) == 0;
  for (int axis = 0; axis < DIM; axis++)
    usable &= t->strides[axis] > 0 && t->strides[axis] % ROW_ALIGNMENT == 0;
  *view = view_of(t);
  if (usable) return TY_OK;
  ty_tensor copy;
  TY_TRY(scratch_like(call, t, &copy));
  *view = view_of(&copy);
  return ty_cuda_copy(&copy, t);
}

/* The kernels write every output, so one that is not wanted goes to scratch. */
static ty_status output_view(const ty_call *call, int output, const ty_tensor *like,
                             ty_attention_view *view) {
  ty_tensor unwanted;
  if (!ty_output(call, output)) TY_TRY(scratch_like(call, like, &unwanted));
  *view = view_of(ty_output(call, output) ? call->outputs[output] : &unwanted);
  return TY_OK;
}

static ty_status describe(const ty_call *call, const ty_tensor *mask, ty_attention_params *p) {
  const ty_tensor *q = qkv_of(call)[0], *k = qkv_of(call)[1];
  *p = (ty_attention_params){.batch = q->shape[BATCH],
                             .heads = q->shape[HEADS],
                             .kv_heads = k->shape[HEADS],
                             .q_len = q->shape[LENGTH],
                             .kv_len = k->shape[LENGTH],
                             .dim = q->shape[DIM],
                             .causal = call->attrs[TY_ATTENTION_CAUSAL].i != 0,
                             .scale = ty_attention_scale(call)};
  if (mask) {
    int64_t s[4];
    ty_broadcast_strides(mask, 4, s);
    p->mask = (ty_attention_mask){mask->data, s[0], s[1], s[2], s[3], .additive = mask->dtype != TY_BOOL};
  }
  TY_TRY(input_view(call, q, &p->q));
  TY_TRY(input_view(call, k, &p->k));
  return input_view(call, qkv_of(call)[2], &p->v);
}

static ty_status launch_portable(const ty_call *call, const ty_attention_params *p, pass first, pass last) {
  int width = p->dim <= NARROW ? NARROW : WIDE;
  for (pass i = first; i <= last; i++) {
    int64_t tiles = ty_ceil_div(i == DKV ? p->kv_len : p->q_len, TY_ATTENTION_TILE);
    ty_cuda_grid grid =
        ty_cuda_blocks(tiles * p->batch * (i == DKV ? p->kv_heads : p->heads), TY_ATTENTION_THREADS);
    grid.shared_bytes = TY_ATTENTION_SHARED_BYTES(width);
    TY_TRY(ty_cuda_launch(call->device, grid, p, "ty_attention_%s_%s_%d", pass_names[i],
                          ty_dtype_name(call->inputs[0]->dtype), width));
  }
  return TY_OK;
}

static ty_status map_tiles(ty_device *device, const ty_attention_params *p, const ty_attention_view *view,
                           ty_tensor_map *map) {
  enum { UINT16 = 1, NO_INTERLEAVE = 0, SWIZZLE_128_BYTES = 3, FETCH_128_BYTES = 2, FILL_WITH_ZEROS = 0 };
  bool of_keys = view == &p->k || view == &p->v;
  const uint64_t shape[] = {p->dim, of_keys ? p->kv_len : p->q_len, of_keys ? p->kv_heads : p->heads,
                            p->batch};
  const uint64_t strides[] = {2 * view->row_stride, 2 * view->head_stride,
                              2 * view->batch_stride}; /* bytes */
  const uint32_t box[] = {TY_HOPPER_ATTENTION_WIDTH, TY_ATTENTION_TILE, 1, 1}, steps[] = {1, 1, 1, 1};
  int code = ty_cuda_enter(device)->driver.cuTensorMapEncodeTiled(
      map, UINT16, 4, view->data, shape, strides, box, steps, NO_INTERLEAVE, SWIZZLE_128_BYTES,
      FETCH_128_BYTES, FILL_WITH_ZEROS);
  return ty_cuda_leave(device, code, "describe a tensor to the copy engine");
}

static ty_status launch_hopper(const ty_call *call, const ty_attention_params *p, pass first, pass last) {
  static const int groups[] = {TY_HOPPER_FORWARD_GROUPS, TY_HOPPER_DQ_GROUPS, TY_HOPPER_DKV_GROUPS};
  ty_device *device = call->device;
  ty_hopper_attention_params h = {.attention = *p};
  TY_TRY(map_tiles(device, p, &p->q, &h.q));
  TY_TRY(map_tiles(device, p, &p->k, &h.k));
  TY_TRY(map_tiles(device, p, &p->v, &h.v));
  if (first != FORWARD) {
    TY_TRY(map_tiles(device, p, &p->out, &h.out));
    TY_TRY(map_tiles(device, p, &p->dout, &h.dout));
  }
  for (pass i = first; i <= last; i++) {
    ty_cuda_grid grid = ty_cuda_blocks(ty_cuda_of(device)->multiprocessors, TY_HOPPER_THREADS(groups[i]));
    grid.shared_bytes = TY_HOPPER_SHARED_BYTES;
    TY_TRY(ty_cuda_launch(device, grid, &h, "ty_hopper_attention_%s_%s", pass_names[i],
                          ty_dtype_name(call->inputs[0]->dtype)));
  }
  return TY_OK;
}

static ty_status launch(const ty_call *call, const ty_attention_params *p, pass first, pass last) {
  const ty_cuda *cuda = ty_cuda_of(call->device);
  bool on_hopper = cuda->capability == 90 && !cuda->simulated && cuda->driver.cuTensorMapEncodeTiled;
  bool suits_hopper = p->dim <= TY_HOPPER_ATTENTION_WIDTH && p->scale > 0 && !p->mask.data;
  return (on_hopper && suits_hopper ? launch_hopper : launch_portable)(call, p, first, last);
}

static ty_status run_attention(const ty_call *call) {
  ty_attention_params p;
  ty_array lse = ty_cuda_array(ty_output(call, 1));
  TY_TRY(describe(call, ty_input(call, 3), &p));
  TY_TRY(output_view(call, 0, call->inputs[0], &p.out));
  if (!lse.data) TY_TRY(ty_cuda_scratch(call, TY_FLOAT32, call->inputs[0]->numel / p.dim, &lse));
  p.lse = lse.data;
  return launch(call, &p, FORWARD, FORWARD);
}

static ty_status run_attention_grad(const ty_call *call) {
  ty_attention_params p;
  ty_array lse;
  TY_TRY(describe(call, ty_input(call, 6), &p));
  TY_TRY(input_view(call, call->inputs[0], &p.dout));
  TY_TRY(input_view(call, call->inputs[4], &p.out));
  TY_TRY(ty_cuda_dense_input(call, 5, &lse));
  p.lse = lse.data;
  p.stats =
      ty_scratch(call, (size_t)ty_round_up(p.q_len, TY_ATTENTION_TILE) * p.batch * p.heads * sizeof *p.stats);
  if (!p.stats) return TY_FAILED;
  TY_TRY(output_view(call, 0, call->inputs[1], &p.dq));
  if (!ty_output(call, 1) && !ty_output(call, 2)) return launch(call, &p, DQ, DQ);
  TY_TRY(output_view(call, 1, call->inputs[2], &p.dk));
  TY_TRY(output_view(call, 2, call->inputs[3], &p.dv));
  return launch(call, &p, DQ, DKV);
}

const ty_kernel ty_cuda_attention_kernels[] = {
    {&ty_op_attention, run_attention, TY_HALVES, accepts},
    {&ty_op_attention_grad, run_attention_grad, TY_HALVES, accepts},
    {0},
};
