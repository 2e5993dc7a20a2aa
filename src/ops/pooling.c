/* Pooling. The composites gather every window by a table of positions, and reduce that. */
#include "ops/pooling.h"

#include "ops/fused.h"
#include "ops/rules.h"

static ty_status pooled_spec(const ty_call *call, const ty_spec *x, ty_spec *y) {
  ty_window window;
  TY_TRY(ty_pool_window(call, x->shape, x->rank, &window));
  *y = *x;
  for (int i = 0; i < window.rank; i++) {
    const ty_window_axis *axis = &window.axes[i];
    bool straddles = axis->before > 0 && axis->in > 0 && axis->dilation > axis->in;
    if (ty_max(axis->before, axis->after) >= ty_window_span(axis) || straddles)
      return ty_fail(call->ctx, TY_E_VALUE,
                     "with %lld and %lld of padding, a window of %lld could hold nothing else",
                     (long long)axis->before, (long long)axis->after, (long long)ty_window_span(axis));
    y->shape[2 + i] = axis->out;
  }
  return TY_OK;
}

static ty_status pool_shape(const ty_call *call, ty_spec *outputs) {
  ty_spec x;
  ty_spec_of(call->inputs[0], &x);
  TY_TRY(pooled_spec(call, &x, outputs));
  if (call->op->n_outputs == 1) return TY_OK;
  outputs[1] = outputs[0];
  outputs[1].dtype = TY_INT64;
  return TY_OK;
}

static ty_status pool_grad_shape(const ty_call *call, ty_spec *outputs) {
  if (call->op == &ty_op_max_pool_grad)
    ty_spec_of(call->inputs[1], outputs);
  else
    TY_TRY(ty_read_shape(call, 1, call->inputs[0]->dtype, outputs));
  ty_spec y;
  TY_TRY(pooled_spec(call, outputs, &y));
  return ty_expect_shape(call, 0, y.shape, y.rank);
}

/* The windows of a plane, which is one channel of one sample. */
typedef struct windows {
  ty_spec x, y;
  int64_t flat_x[2], flat_y[2]; /* as [planes, positions] */
  ty_tensor *places; /* [outputs, taps]. A tap in the padding has the place of the window's first other tap */
  ty_tensor *counts; /* the same shape, on the CPU: what an average divides by, and 0 in the padding */
} windows;

static void describe_window(const ty_window *window, bool counts_padding, int64_t output, int64_t taps,
                            int64_t *places, float *counts) {
  int64_t first = -1, count = 0;
  for (int64_t tap = 0; tap < taps; tap++) {
    bool inside = true, counted = true;
    int64_t place = 0, step = 1;
    for (int64_t i = window->rank - 1, o = output, k = tap; i >= 0; i--) {
      const ty_window_axis *axis = &window->axes[i];
      int64_t at = o % axis->out * axis->stride + k % axis->kernel * axis->dilation - axis->before;
      inside = inside && at >= 0 && at < axis->in;
      counted = counted && at < ty_counted_end(axis);
      if (inside) place += at * step;
      step *= axis->in;
      o /= axis->out;
      k /= axis->kernel;
    }
    places[tap] = inside ? place : -1;
    if (first < 0) first = places[tap];
    count += counts_padding ? counted : inside;
  }
  for (int64_t tap = 0; tap < taps; tap++) {
    counts[tap] = places[tap] < 0 ? 0 : (float)count;
    if (places[tap] < 0) places[tap] = first;
  }
}

/* `w->x` is set. False after a failure. */
static bool list_windows(ty_builder *b, const ty_call *call, bool counts_padding, windows *w) {
  ty_window window;
  if (pooled_spec(call, &w->x, &w->y) != TY_OK ||
      ty_pool_window(call, w->x.shape, w->x.rank, &window) != TY_OK) {
    b->status = TY_FAILED;
    return false;
  }
  w->flat_x[0] = w->flat_y[0] = w->x.shape[0] * w->x.shape[1];
  w->flat_x[1] = ty_dim_product(w->x.shape + 2, window.rank);
  w->flat_y[1] = ty_dim_product(w->y.shape + 2, window.rank);
  const int64_t taps = ty_dim_product(call->attrs[TY_WINDOW_KERNEL].ints, window.rank),
                shape[] = {w->flat_y[1], taps};
  ty_tensor *places = ty_keep(b, ty_tensor_create(b->ctx->cpu, TY_INT64, shape, 2));
  ty_tensor *counts = places ? ty_keep(b, ty_tensor_create(b->ctx->cpu, TY_FLOAT32, shape, 2)) : NULL;
  if (!counts) return false;
  for (int64_t i = 0; i < shape[0]; i++)
    describe_window(&window, counts_padding, i, taps, (int64_t *)places->data + i * taps,
                    (float *)counts->data + i * taps);
  w->places = ty_emit_transfer(b, places, call->device);
  w->counts = counts;
  return !ty_failed(b);
}

/* [planes, outputs, taps] */
static ty_tensor *gather_windows(ty_builder *b, const windows *w, ty_tensor *x) {
  return TY_EMIT_WITH(b, gather, TY_ATTRS(TY_INT(1)), ty_emit_reshape(b, x, w->flat_x, 2), w->places);
}

/* [planes, outputs]: where in its plane each window's first greatest element is. */
static ty_tensor *find_greatest(ty_builder *b, const windows *w, ty_tensor *x) {
  const int64_t shape[] = {w->flat_y[0], w->flat_y[1], w->places->shape[1]};
  ty_tensor *taps = TY_EMIT_WITH(b, arg_max, TY_ATTRS(TY_INT(2)), gather_windows(b, w, x));
  return ty_emit_squeeze(
      b, TY_EMIT_WITH(b, gather_elements, TY_ATTRS(TY_INT(2)), ty_emit_expand(b, w->places, shape, 3), taps),
      2);
}

/* The number that MaxPool's `Indices` gives each element, as [planes, positions]. */
static ty_tensor *number_elements(ty_builder *b, const ty_call *call, const windows *w) {
  ty_tensor *numbers = ty_emit_count(b, call->device, call->inputs[0]->numel);
  if (call->attrs[TY_POOL_STORAGE_ORDER].i) { /* column-major within a plane */
    ty_spec reversed = w->x;
    for (int i = 2; i < w->x.rank; i++) reversed.shape[i] = w->x.shape[w->x.rank + 1 - i];
    numbers = ty_emit_swap_axes(b, ty_emit_reshape(b, numbers, reversed.shape, reversed.rank), 2, -1);
  }
  return ty_emit_reshape(b, numbers, w->flat_x, 2);
}

static void max_pool_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  windows w;
  ty_spec_of(call->inputs[0], &w.x);
  if (!list_windows(b, call, false, &w)) return;
  ty_tensor *places = find_greatest(b, &w, call->inputs[0]);
  for (int i = 0; i < 2; i++) {
    if (!ty_wanted(call, i)) continue;
    ty_tensor *source =
        i == 0 ? ty_emit_reshape(b, call->inputs[0], w.flat_x, 2) : number_elements(b, call, &w);
    outputs[i] = ty_emit_reshape(b, TY_EMIT_WITH(b, gather_elements, TY_ATTRS(TY_INT(1)), source, places),
                                 w.y.shape, w.y.rank);
  }
}

static void max_pool_grad_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  windows w;
  ty_spec_of(call->inputs[1], &w.x);
  if (!list_windows(b, call, false, &w)) return;
  ty_tensor *grad = ty_emit_widened(b, ty_emit_reshape(b, call->inputs[0], w.flat_y, 2));
  ty_tensor *zeros = ty_emit_expand(b, ty_emit_number(b, grad, 0), w.flat_x, 2);
  ty_tensor *places = find_greatest(b, &w, call->inputs[1]);
  ty_tensor *sums =
      TY_EMIT_WITH(b, scatter_elements, TY_ATTRS(TY_INT(1), TY_INT(TY_SCATTER_ADD)), zeros, places, grad);
  outputs[0] = ty_emit_reshape(b, ty_emit_cast(b, sums, w.x.dtype), w.x.shape, w.x.rank);
}

/* Each tap's share of its window's average: `values` divided by the count, and 0 in the padding. */
static ty_tensor *share_out(ty_builder *b, const ty_call *call, const windows *w, ty_tensor *values) {
  ty_tensor *counts =
      ty_emit_cast(b, ty_emit_transfer(b, w->counts, call->device), ty_dtype_wide(w->x.dtype));
  ty_tensor *zero = ty_emit_number(b, counts, 0), *padding = TY_EMIT(b, equal, counts, zero);
  ty_tensor *inside = TY_EMIT(b, where, padding, zero, ty_emit_widened(b, values));
  return TY_EMIT(b, div, inside, TY_EMIT(b, max, counts, ty_emit_number(b, counts, 1)));
}

static void average_pool_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  windows w;
  ty_spec_of(call->inputs[0], &w.x);
  if (!list_windows(b, call, call->attrs[TY_POOL_COUNT_PADDING].i != 0, &w)) return;
  ty_tensor *shares = share_out(b, call, &w, gather_windows(b, &w, call->inputs[0]));
  ty_tensor *sums = ty_emit_reduce_axis(b, &ty_op_reduce_sum, shares, 2, false);
  outputs[0] = ty_emit_reshape(b, ty_emit_cast(b, sums, w.x.dtype), w.y.shape, w.y.rank);
}

static void average_pool_grad_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  windows w;
  b->status = ty_read_shape(call, 1, call->inputs[0]->dtype, &w.x);
  if (ty_failed(b) || !list_windows(b, call, call->attrs[TY_POOL_COUNT_PADDING].i != 0, &w)) return;
  ty_tensor *shares =
      share_out(b, call, &w, ty_emit_unsqueeze(b, ty_emit_reshape(b, call->inputs[0], w.flat_y, 2), 2));
  ty_tensor *shape = ty_emit_ints(b, w.flat_x, 2);
  ty_tensor *sums = TY_EMIT_WITH(b, gather_grad, TY_ATTRS(TY_INT(1)), shares, w.places, shape);
  outputs[0] = ty_emit_reshape(b, ty_emit_cast(b, sums, w.x.dtype), w.x.shape, w.x.rank);
}

static void max_pool_gradient(ty_builder *b, const ty_backward *back) {
  ty_emit_input_grads(b, back, 1, &ty_op_max_pool_grad,
                      TY_TENSORS(back->output_grads[0], back->forward.inputs[0]));
}

static void average_pool_gradient(ty_builder *b, const ty_backward *back) {
  ty_tensor *shape = ty_emit_ints(b, back->forward.inputs[0]->shape, back->forward.inputs[0]->rank);
  ty_emit_input_grads(b, back, 1, &ty_op_average_pool_grad, TY_TENSORS(back->output_grads[0], shape));
}

static const ty_attr_rule max_attrs[] = {TY_WINDOW_ATTR_RULES(true),
                                         {"ceil_mode", TY_ATTR_INT, TY_INT(0)},
                                         {"storage_order", TY_ATTR_INT, TY_INT(0)}};
static const ty_attr_rule average_attrs[] = {TY_WINDOW_ATTR_RULES(true),
                                             {"ceil_mode", TY_ATTR_INT, TY_INT(0)},
                                             {"count_include_pad", TY_ATTR_INT, TY_INT(0)}};

TY_ONNX_OP(max_pool, "MaxPool", 1,
           .doc = "The greatest element of each window, and its position in X. Of equals the first counts.",
           .inputs = {{"X", TY_NUMBERS, 0, TY_READS_INPUT(0)}}, .n_outputs = 2, TY_ATTR_RULES(max_attrs),
           .shape = pool_shape, .composite = max_pool_composite, .gradient = max_pool_gradient);

TY_OWN_OP(max_pool_grad, "MaxPoolGrad", .doc = "The gradient of MaxPool, from its input.",
          .inputs = {{"grad", TY_FLOATS, TY_IN_T}, {"X", TY_FLOATS, TY_IN_T}}, .n_outputs = 1,
          TY_ATTR_RULES(max_attrs), .shape = pool_grad_shape, .composite = max_pool_grad_composite);

TY_ONNX_OP(average_pool, "AveragePool", 1, .doc = "The mean of each window.", .inputs = {{"X", TY_FLOATS}},
           .n_outputs = 1, TY_ATTR_RULES(average_attrs), .shape = pool_shape,
           .composite = average_pool_composite, .gradient = average_pool_gradient);

TY_OWN_OP(average_pool_grad, "AveragePoolGrad",
          .doc = "The gradient of AveragePool, for an input of a shape.",
          .inputs = {{"grad", TY_FLOATS}, {"shape", TY_ONLY(TY_INT64), TY_IN_HOST}}, .n_outputs = 1,
          TY_ATTR_RULES(average_attrs), .shape = pool_grad_shape, .composite = average_pool_grad_composite);
