/* The ops that follow indices. */
#include "cuda/index.h"

#include <string.h>

#include "cuda/steps.h"
#include "cuda/tables.h"

enum { LARGEST_UNIT = 16, MOST_CHECKING_BLOCKS = 256 };

_Static_assert((int)TY_COMBINE_ADD == TY_SCATTER_ADD && (int)TY_COMBINE_MUL == TY_SCATTER_MUL &&
                   (int)TY_COMBINE_MAX == TY_SCATTER_MAX && (int)TY_COMBINE_MIN == TY_SCATTER_MIN,
               "the kernels take ScatterElements' reductions as they are");

ty_status ty_cuda_check_indices(const ty_tensor *indices, int kind, int64_t limit, int64_t ignored) {
  ty_check_params p = {.indices = ty_cuda_array(indices),
                       .count = indices->numel,
                       .least = kind == TY_FAULT_INDEX ? -limit : 0,
                       .ignored = ignored,
                       .ignores = kind == TY_FAULT_LABEL,
                       .report = {.kind = kind, .rank = indices->rank, .limit = limit},
                       .fault = ty_cuda_of(indices->device)->fault};
  memcpy(p.report.shape, indices->shape, (size_t)indices->rank * sizeof *indices->shape);
  int64_t blocks = ty_min(ty_ceil_div(p.count, TY_CUDA_THREADS), MOST_CHECKING_BLOCKS);
  return ty_cuda_launch(indices->device, ty_cuda_blocks(blocks, TY_CUDA_THREADS), &p, "ty_check_indices");
}

/* Starts the parameters for following the call's second input along an axis of `table`, and checks it. */
static const ty_tensor *follow(const ty_call *call, const ty_tensor *values, const ty_tensor *table, int axis,
                               ty_index_params *p) {
  bool tokens = call->op == &ty_op_embedding || call->op == &ty_op_embedding_grad;
  const ty_tensor *indices = ty_dense(call, call->inputs[1]);
  *p = (ty_index_params){ty_cuda_array(values), ty_cuda_array(indices), ty_cuda_array(table),
                         table->shape[axis],    table->strides[axis],   .wraps = !tokens,
                         .walk = ty_cuda_walk()};
  if (!indices ||
      ty_cuda_check_indices(indices, tokens ? TY_FAULT_TOKEN : TY_FAULT_INDEX, p->length, 0) != TY_OK)
    return NULL;
  return indices;
}

/* Each index picks a slice of the table. `values` is dense. */
static ty_status walk_slices(const ty_call *call, const ty_tensor *values, const ty_tensor *table,
                             ty_index_params *p) {
  int axis = call->op->n_attrs ? (int)((call->attrs[0].i + table->rank) % table->rank) : 0;
  const ty_tensor *indices = follow(call, values, table, axis, p);
  if (!indices) return TY_FAILED;
  for (int i = table->rank - 1; i >= 0; i--) {
    int64_t strides[TY_STRIDED_OPERANDS] = {p->walk.count, i == axis, i == axis ? 0 : table->strides[i]};
    ty_cuda_walk_axis(&p->walk, i == axis ? indices->numel : table->shape[i], strides);
  }
  return TY_OK;
}

/* Each index picks one element. In a `run`, one thread takes the whole of the axis. */
static ty_status walk_elements(const ty_call *call, const ty_tensor *values, const ty_tensor *table, bool run,
                               ty_index_params *p) {
  int axis = ty_axis_attr(call, 0);
  const ty_tensor *indices = follow(call, values, table, axis, p);
  if (!indices) return TY_FAILED;
  for (int i = table->rank - 1; i >= 0; i--) {
    int64_t strides[TY_STRIDED_OPERANDS] = {values->strides[i], indices->strides[i],
                                            i == axis ? 0 : table->strides[i]};
    if (run && i == axis) {
      p->run = indices->shape[i];
      memcpy(p->run_strides, strides, sizeof p->run_strides);
    } else {
      ty_cuda_walk_axis(&p->walk, indices->shape[i], strides);
    }
  }
  return TY_OK;
}

static ty_status launch(const ty_call *call, const ty_index_params *p, const char *name, const char *flavor) {
  return ty_cuda_launch(call->device, ty_cuda_cover(p->walk.count, TY_CUDA_THREADS), p, "%s%s", name, flavor);
}

static bool moves_units(const ty_index_params *p, int64_t lanes, int64_t unit) {
  return p->walk.strides[TY_INDEX_INDICES][0] == 0 && p->table_stride % lanes == 0 &&
         ty_cuda_walk_packs(&p->walk, TY_INDEX_VALUES, p->values.data, lanes, unit) &&
         ty_cuda_walk_packs(&p->walk, TY_INDEX_TABLE, p->table.data, lanes, unit);
}

static ty_status gather(const ty_call *call, ty_index_params *p) {
  int64_t size = ty_dtype_size(call->outputs[0]->dtype), unit = LARGEST_UNIT;
  while (unit > size && !moves_units(p, unit / size, unit)) unit /= 2;
  p->unit = (int32_t)unit;
  p->table_stride /= unit / size;
  ty_cuda_walk_pack(&p->walk, unit / size);
  ty_cuda_walk_in_units(&p->walk, TY_INDEX_VALUES, unit / size);
  ty_cuda_walk_in_units(&p->walk, TY_INDEX_TABLE, unit / size);
  return launch(call, p, "ty_gather", "");
}

static ty_status run_gather(const ty_call *call) {
  ty_index_params p;
  TY_TRY(walk_slices(call, call->outputs[0], call->inputs[0], &p));
  return gather(call, &p);
}

static ty_status run_gather_elements(const ty_call *call) {
  ty_index_params p;
  TY_TRY(walk_elements(call, call->outputs[0], call->inputs[0], false, &p));
  return gather(call, &p);
}

/* 16-bit gradients are summed in float32. */
static ty_status run_gather_grad(const ty_call *call) {
  const ty_tensor *out = call->outputs[0], *grad = ty_dense(call, call->inputs[0]);
  if (!grad) return TY_FAILED;
  ty_array sums = ty_cuda_array(out);
  if (ty_dtype_in(out->dtype, TY_HALVES)) TY_TRY(ty_cuda_scratch(call, TY_FLOAT32, out->numel, &sums));
  ty_tensor table = ty_cuda_borrow(call->device, sums, out->shape, out->rank);
  ty_index_params p;
  TY_TRY(walk_slices(call, grad, &table, &p));
  TY_TRY(ty_cuda_zero(call->device, table.data, ty_byte_count(&table)));
  TY_TRY(launch(call, &p, "ty_add_at", ""));
  return table.data == out->data ? TY_OK : ty_cuda_copy(out, &table);
}

static ty_status run_scatter_elements(const ty_call *call) {
  const ty_tensor *out = call->outputs[0];
  int32_t combine = (int32_t)call->attrs[TY_SCATTER_REDUCTION].i;
  bool atomic = combine == TY_COMBINE_ADD && (out->dtype == TY_FLOAT32 || out->dtype == TY_FLOAT64);
  ty_index_params p;
  TY_TRY(walk_elements(call, call->inputs[2], out, !atomic, &p));
  TY_TRY(ty_cuda_copy(out, call->inputs[0]));
  p.combine = combine;
  return atomic ? launch(call, &p, "ty_add_at", "")
                : launch(call, &p, "ty_scatter_", ty_cuda_exact_flavor(out->dtype));
}

const ty_kernel ty_cuda_index_kernels[] = {
    {&ty_op_gather, run_gather},
    {&ty_op_embedding, run_gather},
    {&ty_op_gather_grad, run_gather_grad, TY_FLOATS},
    {&ty_op_embedding_grad, run_gather_grad, TY_FLOATS},
    {&ty_op_gather_elements, run_gather_elements},
    {&ty_op_scatter_elements, run_scatter_elements, .accepts = ty_scatters_in_one_pass},
    {0},
};
