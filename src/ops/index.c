/* Reading and writing at positions that a tensor holds. */
#include <inttypes.h>

#include "ops/fused.h"
#include "ops/rules.h"

#define SHAPE \
  { "shape", TY_ONLY(TY_INT64), TY_IN_HOST }

static const ty_attr_rule axis_attrs[] = {{"axis", TY_ATTR_INT, TY_INT(0)}};

static ty_tensor *scatter(ty_builder *b, ty_tensor *data, ty_tensor *indices, ty_tensor *updates, int axis,
                          int reduction) {
  return TY_EMIT_WITH(b, scatter_elements, TY_ATTRS(TY_INT(axis), TY_INT(reduction)), data, indices, updates);
}

static ty_tensor *pick(ty_builder *b, ty_tensor *data, ty_tensor *indices, int axis) {
  return TY_EMIT_WITH(b, gather_elements, TY_ATTRS(TY_INT(axis)), data, indices);
}

/* `value` in the shape of `like`, without memory for it. */
static ty_tensor *stretched(ty_builder *b, const ty_tensor *like, double value) {
  return ty_failed(b) ? NULL : ty_emit_expand(b, ty_emit_number(b, like, value), like->shape, like->rank);
}

/* `data` with its `axis` replaced by the axes of `indices`. */
static ty_status gathered_spec(ty_context *ctx, const ty_spec *data, const ty_tensor *indices, int axis,
                               ty_spec *result) {
  *result = (ty_spec){data->dtype, data->rank - 1 + indices->rank};
  if (result->rank > TY_MAX_RANK)
    return ty_fail(ctx, TY_E_SHAPE, "the result would have %d axes, and a tensor has at most %d",
                   result->rank, TY_MAX_RANK);
  int64_t *next = result->shape;
  for (int i = 0; i < axis; i++) *next++ = data->shape[i];
  for (int i = 0; i < indices->rank; i++) *next++ = indices->shape[i];
  for (int i = axis + 1; i < data->rank; i++) *next++ = data->shape[i];
  return TY_OK;
}

static ty_status gather_shape(const ty_call *call, ty_spec *outputs) {
  ty_spec data;
  int axis = 0;
  ty_spec_of(call->inputs[0], &data);
  TY_TRY(ty_check_axis(call->ctx, call->attrs[0].i, data.rank, &axis));
  return gathered_spec(call->ctx, &data, call->inputs[1], axis, outputs);
}

static void gather_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  ty_tensor *shape = ty_emit_ints(b, call->inputs[0]->shape, call->inputs[0]->rank);
  back->input_grads[0] = TY_EMIT_WITH(b, gather_grad, TY_ATTRS(TY_INT(ty_axis_attr(call, 0))),
                                      back->output_grads[0], call->inputs[1], shape);
}

TY_ONNX_OP(gather, "Gather", 1,
           .doc = "The slices of data along an axis that indices name. A negative index counts from the end.",
           .inputs = {{"data", TY_ANY_DTYPE, 0, TY_READS_INPUT(1)}, {"indices", TY_INDICES}}, .n_outputs = 1,
           TY_ATTR_RULES(axis_attrs), .shape = gather_shape, .gradient = gather_gradient);

/* For GatherGrad and EmbeddingGrad, once `data` has been read from their `shape`. */
static ty_status check_gathered_grad(const ty_call *call, const ty_spec *data, int64_t axis) {
  ty_spec gathered;
  if (axis < 0 || axis >= data->rank)
    return ty_fail(call->ctx, TY_E_AXIS, "expected an axis of %s, counted from 0, got %" PRId64,
                   TY_SHAPE(data), axis);
  TY_TRY(gathered_spec(call->ctx, data, call->inputs[1], (int)axis, &gathered));
  return ty_expect_shape(call, 0, gathered.shape, gathered.rank);
}

static ty_status gather_grad_shape(const ty_call *call, ty_spec *outputs) {
  TY_TRY(ty_read_shape(call, 2, call->inputs[0]->dtype, outputs));
  return check_gathered_grad(call, outputs, call->attrs[0].i);
}

static void gather_grad_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *grad = call->inputs[0], *indices = call->inputs[1];
  int axis = (int)call->attrs[0].i;
  ty_spec data;
  b->status = ty_read_shape(call, 2, grad->dtype, &data);
  if (ty_failed(b)) return;
  int64_t outer = ty_dim_product(data.shape, axis);
  int64_t inner = ty_dim_product(data.shape + axis + 1, data.rank - axis - 1);
  const int64_t taken[] = {outer, indices->numel, inner}, whole[] = {outer, data.shape[axis], inner};
  indices = ty_emit_expand(b, ty_emit_reshape(b, indices, (int64_t[]){1, indices->numel, 1}, 3), taken, 3);
  ty_tensor *updates = ty_emit_reshape(b, ty_emit_widened(b, grad), taken, 3);
  ty_tensor *zero = ty_emit_scalar(b, grad->device, ty_dtype_wide(grad->dtype), ty_scalar_int(0));
  ty_tensor *sums = scatter(b, ty_emit_expand(b, zero, whole, 3), indices, updates, 1, TY_SCATTER_ADD);
  outputs[0] = ty_emit_reshape(b, ty_emit_cast(b, sums, grad->dtype), data.shape, data.rank);
}

TY_OWN_OP(gather_grad, "GatherGrad", .doc = "Zeros of a shape, with grad added where Gather would look.",
          .inputs = {{"grad", TY_FLOATS}, {"indices", TY_INDICES}, SHAPE}, .n_outputs = 1,
          TY_ATTR_RULES(axis_attrs), .shape = gather_grad_shape, .composite = gather_grad_composite);

static ty_status check_table(ty_context *ctx, const ty_spec *table) {
  if (table->rank == 2) return TY_OK;
  return ty_fail(ctx, TY_E_SHAPE, "expected a table of shape [vocabulary, width], got %s", TY_SHAPE(table));
}

static ty_status embedding_shape(const ty_call *call, ty_spec *outputs) {
  ty_spec table;
  ty_spec_of(call->inputs[0], &table);
  TY_TRY(check_table(call->ctx, &table));
  if (table.shape[1] == 0) /* no kernel would run, so no id would be checked */
    return ty_fail(call->ctx, TY_E_SHAPE, "expected a table with a width of at least 1, got %s",
                   TY_SHAPE(&table));
  return gathered_spec(call->ctx, &table, call->inputs[1], 0, outputs);
}

static void embedding_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_emit_check_ids(b, "embedding", "token id", call->inputs[1], call->inputs[0]->shape[0], NULL);
  outputs[0] = TY_EMIT(b, gather, call->inputs[0], call->inputs[1]);
}

static void embedding_gradient(ty_builder *b, const ty_backward *back) {
  ty_tensor *shape = ty_emit_ints(b, back->forward.inputs[0]->shape, 2);
  back->input_grads[0] = TY_EMIT(b, embedding_grad, back->output_grads[0], back->forward.inputs[1], shape);
}

TY_OWN_OP(embedding, "Embedding", .doc = "The rows of a table that ids name. An id outside it is an error.",
          .inputs = {{"table", TY_FLOATS, 0, TY_READS_INPUT(1)}, {"ids", TY_ONLY(TY_INT64)}}, .n_outputs = 1,
          .shape = embedding_shape, .composite = embedding_composite, .gradient = embedding_gradient);

static ty_status embedding_grad_shape(const ty_call *call, ty_spec *outputs) {
  TY_TRY(ty_read_shape(call, 2, call->inputs[0]->dtype, outputs));
  TY_TRY(check_table(call->ctx, outputs));
  return check_gathered_grad(call, outputs, 0);
}

static void embedding_grad_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_emit_check_ids(b, "embedding", "token id", call->inputs[1], ty_value_at(call->inputs[2], 0).i, NULL);
  outputs[0] = ty_emit(b, &ty_op_gather_grad, NULL, 0, call->inputs, 3);
}

TY_OWN_OP(embedding_grad, "EmbeddingGrad", .doc = "A table of zeros, with each row of grad added at its id.",
          .inputs = {{"grad", TY_FLOATS}, {"ids", TY_ONLY(TY_INT64)}, SHAPE}, .n_outputs = 1,
          .shape = embedding_grad_shape, .composite = embedding_grad_composite);

/* For GatherElements and ScatterElements. */
static ty_status check_element_indices(const ty_call *call) {
  const ty_tensor *data = call->inputs[0], *indices = call->inputs[1];
  int axis = 0;
  TY_TRY(ty_check_axis(call->ctx, call->attrs[0].i, data->rank, &axis));
  bool fits = indices->rank == data->rank;
  for (int i = 0; i < data->rank && fits; i++)
    fits = i == axis || data->shape[i] < 0 || indices->shape[i] <= data->shape[i];
  if (fits) return TY_OK;
  return ty_fail(
      call->ctx, TY_E_SHAPE,
      "indices of shape %s do not fit data of shape %s: they need its rank, and may be longer only "
      "along the axis that they index",
      TY_SHAPE(indices), TY_SHAPE(data));
}

static ty_status gather_elements_shape(const ty_call *call, ty_spec *outputs) {
  ty_spec_of(call->inputs[1], outputs);
  outputs->dtype = call->inputs[0]->dtype;
  return check_element_indices(call);
}

static void gather_elements_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  ty_tensor *grad = ty_emit_widened(b, back->output_grads[0]);
  if (ty_failed(b)) return;
  ty_tensor *zeros = ty_emit_expand(b, ty_emit_number(b, grad, 0), call->inputs[0]->shape, grad->rank);
  back->input_grads[0] = scatter(b, zeros, call->inputs[1], grad, ty_axis_attr(call, 0), TY_SCATTER_ADD);
}

TY_ONNX_OP(gather_elements, "GatherElements", 11,
           .doc = "For each index, the element of data at its place, but at that index along the axis.",
           .inputs = {{"data", TY_ANY_DTYPE, 0, TY_READS_INPUT(1)}, {"indices", TY_INDICES}}, .n_outputs = 1,
           TY_ATTR_RULES(axis_attrs), .shape = gather_elements_shape, .gradient = gather_elements_gradient);

static ty_status scatter_elements_shape(const ty_call *call, ty_spec *outputs) {
  ty_spec_of(call->inputs[0], outputs);
  TY_TRY(check_element_indices(call));
  if (outputs->dtype == TY_BOOL && !ty_scatters_in_one_pass(call))
    return ty_fail(call->ctx, TY_E_DTYPE, "bool elements have no mean");
  return ty_expect_shape(call, 2, call->inputs[1]->shape, call->inputs[1]->rank);
}

/* How many values make each element of a mean: its own, and its updates. */
static ty_tensor *mean_counts(ty_builder *b, const ty_call *call, ty_dtype dtype) {
  const ty_tensor *data = call->inputs[0];
  ty_tensor *indices = call->inputs[1], *one = ty_emit_scalar(b, data->device, dtype, ty_scalar_int(1));
  return scatter(b, ty_emit_expand(b, one, data->shape, data->rank), indices,
                 ty_emit_expand(b, one, indices->shape, indices->rank), ty_axis_attr(call, 0),
                 TY_SCATTER_ADD);
}

/* Integers round down. Each is divided first, so that no sum overflows. */
static void scatter_mean_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_dtype dtype = call->inputs[0]->dtype;
  ty_dtype wide = ty_is_float(dtype) ? TY_FLOAT64 : dtype == TY_UINT64 ? dtype : TY_INT64;
  int axis = ty_axis_attr(call, 0);
  ty_tensor *indices = call->inputs[1], *counts = mean_counts(b, call, wide), *shares[2], *rests[2];
  for (int i = 0; i < 2; i++) {
    ty_tensor *x = ty_emit_cast(b, call->inputs[i ? 2 : 0], wide),
              *n = i ? pick(b, counts, indices, axis) : counts;
    shares[i] = TY_EMIT(b, div, x, n);
    rests[i] = ty_is_float(dtype) ? NULL : TY_EMIT(b, sub, x, TY_EMIT(b, mul, shares[i], n));
  }
  ty_tensor *mean = scatter(b, shares[0], indices, shares[1], axis, TY_SCATTER_ADD);
  if (!ty_is_float(dtype)) {
    ty_tensor *rest = scatter(b, rests[0], indices, rests[1], axis, TY_SCATTER_ADD);
    mean =
        TY_EMIT(b, add, mean, TY_EMIT(b, div, TY_EMIT(b, sub, rest, TY_EMIT(b, mod, rest, counts)), counts));
  }
  outputs[0] = ty_emit_cast(b, mean, dtype);
}

/* Each factor's gradient is the product of the others, found without dividing by a zero. */
static void scatter_product_gradient(ty_builder *b, const ty_backward *back, int axis) {
  ty_tensor *data = back->forward.inputs[0], *indices = back->forward.inputs[1];
  ty_tensor *updates = back->forward.inputs[2], *grad = back->output_grads[0];
  ty_tensor *zero = ty_emit_number(b, data, 0), *is_zero = TY_EMIT(b, equal, updates, zero);
  ty_tensor *own_zero = ty_emit_cast(b, is_zero, data->dtype), *nonzero = TY_EMIT(b, add, updates, own_zero);
  ty_tensor *zeros = scatter(b, stretched(b, data, 0), indices, own_zero, axis, TY_SCATTER_ADD);
  ty_tensor *product = scatter(b, TY_EMIT(b, mul, data, grad), indices, nonzero, axis, TY_SCATTER_MUL);
  ty_tensor *no_other_zero = TY_EMIT(b, equal, pick(b, zeros, indices, axis), own_zero);
  back->input_grads[0] = scatter(b, grad, indices, updates, axis, TY_SCATTER_MUL);
  back->input_grads[2] =
      TY_EMIT(b, where, no_other_zero, TY_EMIT(b, div, pick(b, product, indices, axis), nonzero), zero);
}

/* Values that tie for the extreme share its gradient equally. */
static void scatter_extreme_gradient(ty_builder *b, const ty_backward *back, int axis, int reduction) {
  ty_tensor *data = back->forward.inputs[0], *indices = back->forward.inputs[1];
  ty_tensor *updates = back->forward.inputs[2];
  ty_tensor *result = scatter(b, data, indices, updates, axis, reduction);
  ty_tensor *data_wins = ty_emit_cast(b, TY_EMIT(b, equal, data, result), data->dtype);
  ty_tensor *update_wins =
      ty_emit_cast(b, TY_EMIT(b, equal, updates, pick(b, result, indices, axis)), data->dtype);
  ty_tensor *winners = scatter(b, data_wins, indices, update_wins, axis, TY_SCATTER_ADD);
  ty_tensor *share = TY_EMIT(b, div, back->output_grads[0], winners);
  back->input_grads[0] = TY_EMIT(b, mul, data_wins, share);
  back->input_grads[2] = TY_EMIT(b, mul, update_wins, pick(b, share, indices, axis));
}

static void scatter_elements_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  ty_tensor *grad = back->output_grads[0], *indices = call->inputs[1];
  int axis = ty_axis_attr(call, TY_SCATTER_AXIS), reduction = (int)call->attrs[TY_SCATTER_REDUCTION].i;
  if (reduction == TY_SCATTER_MEAN)
    grad = TY_EMIT(b, div, ty_emit_widened(b, grad), mean_counts(b, call, ty_dtype_wide(grad->dtype)));
  if (reduction == TY_SCATTER_MUL) {
    scatter_product_gradient(b, back, axis);
  } else if (reduction == TY_SCATTER_MAX || reduction == TY_SCATTER_MIN) {
    scatter_extreme_gradient(b, back, axis, reduction);
  } else {
    bool overwrites = reduction == TY_SCATTER_NONE && ty_needed(back, 0);
    back->input_grads[0] =
        overwrites ? scatter(b, grad, indices, stretched(b, call->inputs[2], 0), axis, reduction) : grad;
    if (ty_needed(back, 2)) back->input_grads[2] = pick(b, grad, indices, axis);
  }
}

static const ty_attr_rule scatter_attrs[] = {
    {"axis", TY_ATTR_INT, TY_INT(0)},
    {"reduction", TY_ATTR_CHOICE, TY_INT(TY_SCATTER_NONE), .choices = ty_scatter_reductions},
};

#define SCATTER_READS (TY_READS_INPUT(0) | TY_READS_INPUT(1) | TY_READS_INPUT(2))

TY_ONNX_OP(scatter_elements, "ScatterElements", 11,
           .doc = "A copy of data with each update written, or reduced, where GatherElements would look.",
           .inputs = {{"data", TY_ANY_DTYPE, TY_IN_T, SCATTER_READS},
                      {"indices", TY_INDICES},
                      {"updates", TY_ANY_DTYPE, TY_IN_T, SCATTER_READS}},
           .n_outputs = 1, TY_ATTR_RULES(scatter_attrs), .shape = scatter_elements_shape,
           .composite = scatter_mean_composite, .gradient = scatter_elements_gradient);
