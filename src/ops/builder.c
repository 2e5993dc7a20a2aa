#include "ops/builder.h"

#include <string.h>

ty_status ty_builder_close(ty_builder *b) {
  ty_context *ctx = b->ctx;
  while (ctx->temporaries.count > b->mark) ty_release(ctx->temporaries.items[--ctx->temporaries.count]);
  return b->status;
}

ty_tensor *ty_builder_finish(ty_builder *b, ty_tensor *value) {
  ty_tensor *result = ty_failed(b) ? NULL : ty_retain(value);
  ty_builder_close(b);
  return result;
}

ty_tensor *ty_keep(ty_builder *b, ty_tensor *t) {
  ty_context *ctx = b->ctx;
  if (!t) b->status = TY_FAILED;
  if (!ty_failed(b) && ctx->temporaries.count == ctx->temporaries.capacity)
    b->status =
        ty_grow(ctx, &ctx->temporaries.items, &ctx->temporaries.capacity, ctx->temporaries.count, sizeof t);
  if (ty_failed(b)) {
    ty_release(t);
    return NULL;
  }
  return ctx->temporaries.items[ctx->temporaries.count++] = t;
}

ty_tensor *ty_emit_call(ty_builder *b, ty_call *call) {
  call->ctx = b->ctx;
  if (!ty_failed(b)) b->status = b->run(call);
  if (!ty_failed(b))
    for (int i = 0; i < call->n_outputs; i++)
      if (call->outputs[i]) ty_keep(b, call->outputs[i]);
  if (ty_failed(b))
    for (int i = 0; i < call->n_outputs; i++) call->outputs[i] = NULL;
  return ty_output(call, 0);
}

/* `device` may be NULL when the inputs decide it. */
static ty_tensor *emit_on(ty_builder *b, ty_device *device, const ty_op *op, const ty_attr *attrs,
                          int n_attrs, ty_tensor *const *inputs, int n_inputs) {
  if (ty_failed(b)) return NULL;
  ty_tensor *output = NULL;
  b->status = b->run(&(ty_call){b->ctx, op, inputs, n_inputs, attrs, n_attrs, &output, 1, .device = device});
  return ty_failed(b) ? NULL : ty_keep(b, output);
}

ty_tensor *ty_emit(ty_builder *b, const ty_op *op, const ty_attr *attrs, int n_attrs,
                   ty_tensor *const *inputs, int n_inputs) {
  return emit_on(b, NULL, op, attrs, n_attrs, inputs, n_inputs);
}

ty_tensor *ty_emit_ints(ty_builder *b, const int64_t *values, int64_t count) {
  if (ty_failed(b)) return NULL;
  ty_tensor *t = ty_keep(b, ty_tensor_create(b->ctx->cpu, TY_INT64, &count, 1));
  if (t && count > 0) memcpy(t->data, values, ty_byte_count(t));
  return t;
}

static ty_tensor *host_scalar(ty_builder *b, ty_dtype dtype, ty_scalar value) {
  if (ty_failed(b)) return NULL;
  ty_tensor *t = ty_keep(b, ty_tensor_create(b->ctx->cpu, dtype, NULL, 0));
  if (t) ty_scalar_store(dtype, t->data, value);
  return t;
}

ty_tensor *ty_emit_full(ty_builder *b, ty_device *device, const ty_spec *spec, ty_scalar value) {
  ty_tensor *shape = ty_emit_ints(b, spec->shape, spec->rank), *element = host_scalar(b, spec->dtype, value);
  return emit_on(b, device, &ty_op_constant_of_shape, TY_ATTRS(TY_TENSOR(element)), &shape, 1);
}

/* Off the CPU a kernel writes it, because an upload would wait for the device. */
ty_tensor *ty_emit_scalar(ty_builder *b, ty_device *device, ty_dtype dtype, ty_scalar value) {
  if (device == b->ctx->cpu) return host_scalar(b, dtype, value);
  return ty_emit_full(b, device, &(ty_spec){.dtype = dtype}, value);
}

ty_tensor *ty_emit_number(ty_builder *b, const ty_tensor *like, double value) {
  return ty_failed(b) ? NULL : ty_emit_scalar(b, like->device, like->dtype, ty_scalar_float(value));
}

ty_tensor *ty_emit_zeros_like(ty_builder *b, const ty_tensor *like) {
  if (ty_failed(b)) return NULL;
  ty_spec spec;
  ty_spec_of(like, &spec);
  return ty_emit_full(b, like->device, &spec, ty_scalar_int(0));
}

ty_tensor *ty_emit_count(ty_builder *b, ty_device *device, int64_t count) {
  ty_tensor *start = host_scalar(b, TY_INT64, ty_scalar_int(0));
  ty_tensor *limit = host_scalar(b, TY_INT64, ty_scalar_int(count));
  ty_tensor *delta = host_scalar(b, TY_INT64, ty_scalar_int(1));
  return emit_on(b, device, &ty_op_range, NULL, 0, TY_TENSORS(start, limit, delta));
}

ty_tensor *ty_emit_cast(ty_builder *b, ty_tensor *x, ty_dtype dtype) {
  if (ty_failed(b)) return NULL;
  return x->dtype == dtype ? x : TY_EMIT_WITH(b, cast, TY_ATTRS(TY_INT(dtype)), x);
}

ty_tensor *ty_emit_transfer(ty_builder *b, ty_tensor *x, ty_device *device) {
  if (ty_failed(b)) return NULL;
  return x->device == device ? x : emit_on(b, device, &ty_op_transfer, NULL, 0, &x, 1);
}

ty_tensor *ty_emit_clone(ty_builder *b, ty_tensor *x) {
  return ty_failed(b) ? NULL : TY_EMIT_WITH(b, cast, TY_ATTRS(TY_INT(x->dtype)), x);
}

ty_tensor *ty_emit_dense(ty_builder *b, ty_tensor *x) {
  if (ty_failed(b)) return NULL;
  return x->dense ? x : ty_emit_clone(b, x);
}

void ty_emit_copy(ty_builder *b, ty_tensor *target, ty_tensor *value) {
  if (ty_failed(b)) return;
  ty_tensor *output = NULL;
  b->status = b->run(&(ty_call){b->ctx, &ty_op_cast, &value, 1, TY_ATTRS(TY_INT(target->dtype)), &output, 1,
                                .destination = target});
  ty_release(output);
}

ty_tensor *ty_emit_expand(ty_builder *b, ty_tensor *x, const int64_t *shape, int rank) {
  if (ty_failed(b)) return NULL;
  if (ty_shape_equal(x->shape, x->rank, shape, rank)) return x;
  ty_tensor *target = ty_emit_ints(b, shape, rank);
  return TY_EMIT(b, expand, x, target);
}

/* Reshape's `allowzero` is set, so that a 0 is a length and not "as before". */
ty_tensor *ty_emit_reshape(ty_builder *b, ty_tensor *x, const int64_t *shape, int rank) {
  ty_tensor *target = ty_emit_ints(b, shape, rank);
  return TY_EMIT_WITH(b, reshape, TY_ATTRS(TY_INT(1)), x, target);
}

ty_tensor *ty_emit_sum_to(ty_builder *b, ty_tensor *x, const int64_t *shape, int rank) {
  if (ty_failed(b)) return NULL;
  int64_t axes[TY_MAX_RANK];
  int count = 0, extra = x->rank - rank;
  for (int i = 0; i < x->rank; i++)
    if (i < extra || (shape[i - extra] == 1 && x->shape[i] != 1)) axes[count++] = i;
  if (count == 0) return x;
  bool keep = count > extra;
  x = ty_emit_reduce(b, &ty_op_reduce_sum, x, axes, count, keep);
  return keep && extra > 0 ? ty_emit_reshape(b, x, shape, rank) : x;
}

ty_tensor *ty_emit_rows(ty_builder *b, ty_tensor *x) {
  if (ty_failed(b)) return NULL;
  int last = x->rank - 1;
  const int64_t shape[] = {ty_dim_product(x->shape, last), last < 0 ? 1 : x->shape[last]};
  return ty_emit_reshape(b, x, shape, 2);
}

ty_tensor *ty_emit_swap_axes(ty_builder *b, ty_tensor *x, int first, int second) {
  if (ty_failed(b)) return NULL;
  if (first < 0) first += x->rank;
  if (second < 0) second += x->rank;
  int64_t order[TY_MAX_RANK];
  for (int i = 0; i < x->rank; i++) order[i] = i == first ? second : i == second ? first : i;
  return TY_EMIT_WITH(b, transpose, TY_ATTRS(TY_INTS(order, x->rank)), x);
}

static ty_tensor *one_int(ty_builder *b, int64_t value) { return ty_emit_ints(b, &value, 1); }

ty_tensor *ty_emit_narrow(ty_builder *b, ty_tensor *x, int axis, int64_t start, int64_t length) {
  return TY_EMIT(b, slice, x, one_int(b, start), one_int(b, start + length), one_int(b, axis));
}

ty_tensor *ty_emit_reverse(ty_builder *b, ty_tensor *x, int axis) {
  ty_tensor *minus_one = one_int(b, -1);
  return TY_EMIT(b, slice, x, minus_one, one_int(b, INT64_MIN), one_int(b, axis), minus_one);
}

ty_tensor *ty_emit_squeeze(ty_builder *b, ty_tensor *x, int axis) {
  return TY_EMIT(b, squeeze, x, one_int(b, axis));
}

ty_tensor *ty_emit_unsqueeze(ty_builder *b, ty_tensor *x, int axis) {
  return TY_EMIT(b, unsqueeze, x, one_int(b, axis));
}

/* 16 bits would round the factor itself. */
ty_tensor *ty_emit_scale(ty_builder *b, ty_tensor *x, double factor) {
  if (ty_failed(b)) return NULL;
  ty_tensor *wide = ty_emit_cast(b, x, ty_dtype_wide(x->dtype));
  return ty_emit_cast(b, TY_EMIT(b, mul, wide, ty_emit_number(b, wide, factor)), x->dtype);
}

ty_tensor *ty_emit_reduce(ty_builder *b, const ty_op *op, ty_tensor *x, const int64_t *axes, int count,
                          bool keep) {
  ty_tensor *list = count > 0 ? ty_emit_ints(b, axes, count) : NULL;
  return ty_emit(b, op, TY_ATTRS(TY_INT(keep)), TY_TENSORS(x, list));
}

ty_tensor *ty_emit_reduce_axis(ty_builder *b, const ty_op *op, ty_tensor *x, int64_t axis, bool keep) {
  return ty_emit_reduce(b, op, x, &axis, 1, keep);
}
