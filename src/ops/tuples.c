/* Indexing by tuples and by sequence positions, in terms of the ops that index one axis. */
#include <inttypes.h>

#include "ops/formulas.h"
#include "ops/rules.h"

/* ---- GatherND and ScatterND ---- */

static int tuple_length(const ty_call *call) {
  const ty_tensor *indices = call->inputs[1];
  return (int)indices->shape[indices->rank - 1];
}

/* The slices that the tuples name, after `batch` axes that the data and the indices share. */
static ty_status slices_spec(const ty_call *call, int64_t batch, ty_spec *spec) {
  const ty_tensor *data = call->inputs[0], *indices = call->inputs[1];
  if (batch < 0 || batch >= indices->rank || batch > data->rank ||
      !ty_shape_equal(data->shape, (int)batch, indices->shape, (int)batch) ||
      indices->shape[indices->rank - 1] > data->rank - batch)
    return ty_fail(call->ctx, TY_E_SHAPE,
                   "indices of shape %s do not fit data of shape %s: they share %" PRId64
                   " batch axes, and their last axis lists a position in at most each other axis of the data",
                   TY_SHAPE(indices), TY_SHAPE(data), batch);
  int indexed = (int)batch + tuple_length(call), leading = indices->rank - 1;
  *spec = (ty_spec){data->dtype, leading + data->rank - indexed};
  if (spec->rank > TY_MAX_RANK)
    return ty_fail(call->ctx, TY_E_SHAPE, "the slices would have %d axes, and a tensor has at most %d",
                   spec->rank, TY_MAX_RANK);
  for (int i = 0; i < spec->rank; i++)
    spec->shape[i] = i < leading ? indices->shape[i] : data->shape[indexed + i - leading];
  return TY_OK;
}

/* The data as a matrix with one slice in each row. */
static ty_tensor *as_table(ty_builder *b, ty_tensor *data, int indexed) {
  const int64_t shape[] = {ty_dim_product(data->shape, indexed),
                           ty_dim_product(data->shape + indexed, data->rank - indexed)};
  return ty_emit_reshape(b, data, shape, 2);
}

/* The row of that matrix for each tuple, as [batches, tuples, 1]. Looking a position up in a count checks its
 * range, and turns a negative one around. */
static ty_tensor *rows_of_tuples(ty_builder *b, const ty_call *call, int batch) {
  const ty_tensor *data = call->inputs[0];
  ty_tensor *indices = call->inputs[1];
  int length = tuple_length(call);
  const int64_t shape[] = {ty_dim_product(indices->shape, batch),
                           ty_dim_product(indices->shape + batch, indices->rank - 1 - batch), length};
  ty_tensor *tuples = ty_emit_reshape(b, indices, shape, 3);
  ty_tensor *rows = ty_emit_count_along(b, data->device, shape[0], 0, 3);
  for (int i = 0; i < length; i++) {
    int64_t extent = data->shape[batch + i];
    ty_tensor *position =
        TY_EMIT(b, gather, ty_emit_count(b, data->device, extent), ty_emit_narrow(b, tuples, 2, i, 1));
    rows = TY_EMIT(b, add, TY_EMIT(b, mul, rows, ty_emit_index(b, data->device, extent)), position);
  }
  return ty_emit_expand(b, rows, (int64_t[]){shape[0], shape[1], 1}, 3);
}

static ty_status gather_nd_shape(const ty_call *call, ty_spec *outputs) {
  return slices_spec(call, call->attrs[0].i, outputs);
}

static void gather_nd_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  int batch = (int)call->attrs[0].i;
  ty_spec spec = {0};
  b->status = gather_nd_shape(call, &spec);
  ty_tensor *table = as_table(b, call->inputs[0], batch + tuple_length(call));
  outputs[0] =
      ty_emit_reshape(b, TY_EMIT(b, gather, table, rows_of_tuples(b, call, batch)), spec.shape, spec.rank);
}

static const ty_attr_rule gather_nd_attrs[] = {{"batch_dims", TY_ATTR_INT, TY_INT(0)}};

TY_ONNX_OP(gather_nd, "GatherND", 11,
           .doc = "The slices of data that the tuples along the last axis of indices name.",
           .inputs = {{"data", TY_ANY_DTYPE}, {"indices", TY_INDICES}}, .n_outputs = 1,
           TY_ATTR_RULES(gather_nd_attrs), .shape = gather_nd_shape, .composite = gather_nd_composite);

static ty_status scatter_nd_shape(const ty_call *call, ty_spec *outputs) {
  ty_spec slices;
  TY_TRY(slices_spec(call, 0, &slices));
  ty_spec_of(call->inputs[0], outputs);
  return ty_expect_shape(call, 2, slices.shape, slices.rank);
}

static void scatter_nd_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *data = call->inputs[0], *table = as_table(b, data, tuple_length(call));
  ty_tensor *updates = as_table(b, call->inputs[2], call->inputs[1]->rank - 1);
  ty_tensor *rows = ty_emit_squeeze(b, rows_of_tuples(b, call, 0), 0);
  if (ty_failed(b)) return;
  table = TY_EMIT_WITH(b, scatter_elements, TY_ATTRS(TY_INT(0), call->attrs[0]), table,
                       ty_emit_expand(b, rows, updates->shape, 2), updates);
  outputs[0] = ty_emit_reshape(b, table, data->shape, data->rank);
}

static const ty_attr_rule scatter_nd_attrs[] = {
    {"reduction", TY_ATTR_CHOICE, TY_INT(TY_SCATTER_NONE), .choices = ty_scatter_reductions}};

TY_ONNX_OP(scatter_nd, "ScatterND", 11,
           .doc = "A copy of data with each update written, or reduced, where GatherND would look.",
           .inputs = {{"data", TY_ANY_DTYPE, TY_IN_T},
                      {"indices", TY_INDICES},
                      {"updates", TY_ANY_DTYPE, TY_IN_T}},
           .n_outputs = 1, TY_ATTR_RULES(scatter_nd_attrs), .shape = scatter_nd_shape,
           .composite = scatter_nd_composite);

/* ---- Batches of sequences ---- */

/* A vector along one of `rank` axes. */
static ty_tensor *laid_along(ty_builder *b, ty_tensor *vector, int axis, int rank) {
  int64_t shape[TY_MAX_RANK];
  for (int i = 0; i < rank; i++) shape[i] = i == axis ? -1 : 1;
  return ty_emit_reshape(b, vector, shape, rank);
}

enum { CACHE_AXIS, CACHE_CIRCULAR };

static ty_status tensor_scatter_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *cache = call->inputs[0], *update = call->inputs[1];
  int axis = 0;
  TY_TRY(ty_check_axis(call->ctx, call->attrs[CACHE_AXIS].i, cache->rank, &axis));
  if (axis == 0)
    return ty_fail(call->ctx, TY_E_AXIS, "the sequence's axis cannot be the first, which is the batch's");
  ty_spec_of(cache, outputs);
  ty_spec fitting = *outputs;
  if (update->rank == cache->rank) fitting.shape[axis] = ty_min(update->shape[axis], cache->shape[axis]);
  TY_TRY(ty_expect_spec(call, 1, &fitting));
  return ty_expect_shape(call, 2, cache->shape, 1);
}

static void tensor_scatter_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *cache = outputs[0] = call->inputs[0], *update = call->inputs[1], *starts = ty_input(call, 2);
  if (update->numel == 0) return;
  int axis = ty_axis_attr(call, CACHE_AXIS);
  ty_tensor *places = ty_emit_count_along(b, cache->device, update->shape[axis], axis, cache->rank);
  if (starts) places = TY_EMIT(b, add, places, laid_along(b, starts, 0, cache->rank));
  if (call->attrs[CACHE_CIRCULAR].i)
    places = TY_EMIT(b, mod, places, ty_emit_index(b, cache->device, cache->shape[axis]));
  outputs[0] = TY_EMIT_WITH(b, scatter_elements, TY_ATTRS(TY_INT(axis)), cache,
                            ty_emit_expand(b, places, update->shape, update->rank), update);
}

static const ty_attr_rule tensor_scatter_attrs[] = {
    {"axis", TY_ATTR_INT, TY_INT(-2)},
    {"mode", TY_ATTR_CHOICE, TY_INT(0), .choices = (const char *const[]){"linear", "circular", NULL}}};

TY_ONNX_OP(tensor_scatter, "TensorScatter", 24,
           .doc = "A copy of a cache with an update written along an axis, from each sample's own index on.",
           .inputs = {{"past_cache", TY_ANY_DTYPE, TY_IN_T},
                      {"update", TY_ANY_DTYPE, TY_IN_T},
                      {"write_indices", TY_ONLY(TY_INT64), TY_IN_OPTIONAL}},
           .n_outputs = 1, TY_ATTR_RULES(tensor_scatter_attrs), .shape = tensor_scatter_shape,
           .composite = tensor_scatter_composite);

enum { SEQUENCE_BATCH, SEQUENCE_TIME };

static ty_status reverse_sequence_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0], *lengths = call->inputs[1];
  int64_t batch = call->attrs[SEQUENCE_BATCH].i, time = call->attrs[SEQUENCE_TIME].i;
  if (x->rank < 2)
    return ty_fail(call->ctx, TY_E_SHAPE, "expected at least 2 axes, got shape %s", TY_SHAPE(x));
  if ((batch != 0 && batch != 1) || time != 1 - batch)
    return ty_fail(call->ctx, TY_E_AXIS,
                   "batch_axis and time_axis must be 0 and 1 in either order, got %" PRId64 " and %" PRId64,
                   batch, time);
  TY_TRY(ty_expect_shape(call, 1, &x->shape[batch], 1));
  for (int64_t i = 0; i < lengths->numel; i++) {
    int64_t length = ty_value_at(lengths, i).i;
    if (length < 0 || length > x->shape[time])
      return ty_fail(call->ctx, TY_E_VALUE, "a sequence's length must be from 0 to %" PRId64 ", got %" PRId64,
                     x->shape[time], length);
  }
  ty_spec_of(x, outputs);
  return TY_OK;
}

static void reverse_sequence_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0], *lengths = ty_emit_transfer(b, call->inputs[1], x->device);
  int time = (int)call->attrs[SEQUENCE_TIME].i;
  ty_tensor *steps = ty_emit_count_along(b, x->device, x->shape[time], time, x->rank);
  ty_tensor *last = ty_emit_plus(b, laid_along(b, lengths, 1 - time, x->rank), -1);
  ty_tensor *sources =
      TY_EMIT(b, where, TY_EMIT(b, greater, steps, last), steps, TY_EMIT(b, sub, last, steps));
  outputs[0] = TY_EMIT_WITH(b, gather_elements, TY_ATTRS(TY_INT(time)), x,
                            ty_emit_expand(b, sources, x->shape, x->rank));
}

static const ty_attr_rule reverse_sequence_attrs[] = {{"batch_axis", TY_ATTR_INT, TY_INT(1)},
                                                      {"time_axis", TY_ATTR_INT, TY_INT(0)}};

TY_ONNX_OP(reverse_sequence, "ReverseSequence", 10,
           .doc = "Reverses the first steps of each sample, as many as its length says.",
           .inputs = {{"input", TY_ANY_DTYPE}, {"sequence_lens", TY_ONLY(TY_INT64), TY_IN_HOST}},
           .n_outputs = 1, TY_ATTR_RULES(reverse_sequence_attrs), .shape = reverse_sequence_shape,
           .composite = reverse_sequence_composite);
