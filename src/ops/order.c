/* Sorting and running sums along an axis. Their composites take a logarithmic number of whole-tensor steps,
 * which suits a GPU. */
#include <inttypes.h>

#include "ops/fused.h"
#include "ops/rules.h"

static ty_status top_k_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  int64_t k = 0;
  int axis = 0;
  TY_TRY(ty_check_axis(call->ctx, call->attrs[TY_TOP_AXIS].i, x->rank, &axis));
  TY_TRY(ty_read_int(call, 1, &k));
  if (k < 0 || (x->shape[axis] >= 0 && k > x->shape[axis]))
    return ty_fail(call->ctx, TY_E_VALUE,
                   "k must be from 0 to the axis's length of %" PRId64 ", got %" PRId64, x->shape[axis], k);
  ty_spec_of(x, outputs);
  outputs[0].shape[axis] = k;
  outputs[1] = outputs[0];
  outputs[1].dtype = TY_INT64;
  return TY_OK;
}

/* Lines that are being sorted, padded to a power of two. */
typedef struct sorting {
  ty_tensor *lines; /* [lines, length] */
  int64_t padded;
  bool largest;
} sorting;

/* The elements at positions of shape [lines, blocks, 1, half]. The padding repeats the last one. */
static ty_tensor *elements_at(ty_builder *b, const sorting *s, ty_tensor *positions, ty_tensor *last) {
  if (ty_failed(b)) return NULL;
  ty_tensor *flat =
      ty_emit_reshape(b, TY_EMIT(b, min, positions, last), (int64_t[]){s->lines->shape[0], -1}, 2);
  return ty_emit_reshape(b, TY_EMIT_WITH(b, gather_elements, TY_ATTRS(TY_INT(1)), s->lines, flat),
                         positions->shape, positions->rank);
}

/* NaN is above everything else. */
static ty_tensor *is_above(ty_builder *b, ty_tensor *x, ty_tensor *y) {
  return TY_EMIT(b, and, TY_EMIT(b, not, TY_EMIT(b, less_or_equal, x, y)), TY_EMIT(b, equal, y, y));
}

/* Whether position `p` belongs before `q`. Equal elements keep their order, and the padding comes last. */
static ty_tensor *precedes(ty_builder *b, const sorting *s, ty_tensor *p, ty_tensor *q) {
  ty_tensor *last = ty_emit_scalar(b, s->lines->device, TY_INT64, ty_scalar_int(s->lines->shape[1] - 1));
  ty_tensor *x = elements_at(b, s, s->largest ? p : q, last),
            *y = elements_at(b, s, s->largest ? q : p, last);
  ty_tensor *wins = is_above(b, x, y), *differ = TY_EMIT(b, or, wins, is_above(b, y, x));
  ty_tensor *real = TY_EMIT(b, less_or_equal, TY_EMIT(b, max, p, q), last);
  return TY_EMIT(b, where, TY_EMIT(b, and, real, differ), wins, TY_EMIT(b, less, p, q));
}

/* One step of a bitonic network: in each block, the earlier of every pair goes to the first half. The step
 * that starts a merge pairs the halves as `mirrored`. It releases `order`, and returns a new reference or
 * NULL. */
static ty_tensor *exchange(const ty_builder *outer, const sorting *s, ty_tensor *order, int64_t half,
                           bool mirrored) {
  ty_builder inner = ty_builder_open(outer->ctx, outer->run), *b = &inner;
  const int64_t blocks[] = {s->lines->shape[0], s->padded / (2 * half), 2, half};
  order = ty_emit_reshape(b, ty_keep(b, order), blocks, 4);
  ty_tensor *first = ty_emit_narrow(b, order, 2, 0, 1), *second = ty_emit_narrow(b, order, 2, 1, 1);
  if (mirrored) second = ty_emit_reverse(b, second, 3);
  ty_tensor *stays = precedes(b, s, first, second);
  ty_tensor *earlier = TY_EMIT(b, where, stays, first, second),
            *later = TY_EMIT(b, where, stays, second, first);
  return ty_builder_finish(b, TY_EMIT_WITH(b, concat, TY_ATTRS(TY_INT(2)), earlier, later));
}

/* The positions of each line's elements in sorted order, with the padding's after them. */
static ty_tensor *sorted_order(ty_builder *b, ty_tensor *lines, bool largest) {
  if (ty_failed(b)) return NULL;
  sorting s = {lines, 1, largest};
  while (s.padded < lines->shape[1]) s.padded *= 2;
  const int64_t shape[] = {lines->shape[0], s.padded};
  ty_tensor *order = ty_retain(ty_emit_expand(b, ty_emit_count(b, lines->device, s.padded), shape, 2));
  for (int64_t merged = 1; merged < s.padded && lines->numel > 0; merged *= 2)
    for (int64_t half = merged; half > 0 && order; half /= 2)
      order = exchange(b, &s, order, half, half == merged);
  return ty_emit_reshape(b, ty_keep(b, order), shape, 2);
}

static void top_k_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  int axis = ty_axis_attr(call, TY_TOP_AXIS);
  ty_tensor *x = ty_emit_swap_axes(b, call->inputs[0], axis, -1);
  ty_tensor *order = sorted_order(b, ty_emit_rows(b, x), call->attrs[TY_TOP_LARGEST].i);
  if (ty_failed(b)) return;
  ty_spec top;
  ty_spec_of(x, &top);
  int64_t k = top.shape[top.rank - 1] = ty_value_at(call->inputs[1], 0).i;
  order = ty_emit_reshape(b, ty_emit_narrow(b, order, 1, 0, k), top.shape, top.rank);
  outputs[1] = ty_emit_clone(b, ty_emit_swap_axes(b, order, axis, -1));
  outputs[0] = TY_EMIT_WITH(b, gather_elements, TY_ATTRS(TY_INT(axis)), call->inputs[0], outputs[1]);
}

static void top_k_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  const ty_tensor *x = call->inputs[0];
  ty_tensor *zeros = ty_emit_expand(b, ty_emit_number(b, x, 0), x->shape, x->rank);
  back->input_grads[0] = TY_EMIT_WITH(b, scatter_elements, TY_ATTRS(call->attrs[TY_TOP_AXIS]), zeros,
                                      call->outputs[1], back->output_grads[0]);
}

static const ty_attr_rule top_k_attrs[] = {{"axis", TY_ATTR_INT, TY_INT(-1)},
                                           {"largest", TY_ATTR_INT, TY_INT(1)},
                                           {"sorted", TY_ATTR_INT, TY_INT(1)}};

TY_ONNX_OP(top_k, "TopK", 10,
           .doc =
               "The K largest or smallest elements along an axis, in order, and their positions. Equal ones "
               "keep their order, and NaN counts as the largest.",
           .inputs = {{"X", TY_NUMBERS, 0, TY_READS_OUTPUT(1)}, {"K", TY_ONLY(TY_INT64), TY_IN_HOST}},
           .n_outputs = 2, TY_ATTR_RULES(top_k_attrs), .shape = top_k_shape, .composite = top_k_composite,
           .gradient = top_k_gradient);

static ty_status running_shape(const ty_call *call, ty_spec *outputs) {
  int64_t axis = 0;
  TY_TRY(ty_read_int(call, 1, &axis));
  ty_spec_of(call->inputs[0], outputs);
  return ty_check_axis(call->ctx, axis, outputs->rank, NULL);
}

/* `x` moved on along an axis, behind elements that `op` ignores. */
static ty_tensor *delayed(ty_builder *b, const ty_op *op, ty_tensor *x, int axis, int64_t distance) {
  ty_tensor *pads = ty_emit_ints(b, (int64_t[]){distance, -distance}, 2);
  return TY_EMIT(b, pad, x, pads, ty_emit_number(b, x, op == &ty_op_mul),
                 ty_emit_ints(b, (int64_t[]){axis}, 1));
}

/* After each step, an element combines twice as many as before. Products take float64 for its range. */
static void running_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0];
  const ty_op *op = call->op == &ty_op_cum_sum ? &ty_op_add : &ty_op_mul;
  int axis = ty_axis_input(call, 1);
  bool reverse = call->attrs[TY_SCAN_REVERSE].i;
  ty_tensor *runs =
      op == &ty_op_mul && ty_is_float(x->dtype) ? ty_emit_cast(b, x, TY_FLOAT64) : ty_emit_widened(b, x);
  if (reverse) runs = ty_emit_reverse(b, runs, axis);
  if (call->attrs[TY_SCAN_EXCLUSIVE].i && x->numel > 0) runs = delayed(b, op, runs, axis, 1);
  if (ty_failed(b)) return;
  ty_retain(runs);
  for (int64_t distance = 1; distance < x->shape[axis] && runs; distance *= 2) {
    ty_builder step = ty_builder_open(b->ctx, b->run);
    runs = ty_keep(&step, runs);
    runs = ty_builder_finish(
        &step, ty_emit(&step, op, NULL, 0, TY_TENSORS(runs, delayed(&step, op, runs, axis, distance))));
  }
  runs = ty_keep(b, runs);
  outputs[0] = ty_emit_cast(b, reverse ? ty_emit_reverse(b, runs, axis) : runs, x->dtype);
}

static void cum_sum_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  const ty_attr attrs[] = {call->attrs[TY_SCAN_EXCLUSIVE], TY_INT(!call->attrs[TY_SCAN_REVERSE].i)};
  back->input_grads[0] =
      ty_emit(b, &ty_op_cum_sum, attrs, 2, TY_TENSORS(back->output_grads[0], call->inputs[1]));
}

static const ty_attr_rule running_attrs[] = {{"exclusive", TY_ATTR_INT, TY_INT(0)},
                                             {"reverse", TY_ATTR_INT, TY_INT(0)}};

TY_ONNX_OP(
    cum_sum, "CumSum", 11,
    .doc = "The running sum along an axis: without each element itself if `exclusive`, and from the end if "
           "`reverse`.",
    .flags = TY_OP_AUTOCAST_WIDEN, .inputs = {{"x", TY_NUMBERS}, {"axis", TY_INDICES, TY_IN_HOST}},
    .n_outputs = 1, TY_ATTR_RULES(running_attrs), .shape = running_shape, .composite = running_composite,
    .gradient = cum_sum_gradient);

TY_ONNX_OP(cum_prod, "CumProd", 26,
           .doc = "The running product along an axis, with the attributes of CumSum.",
           .flags = TY_OP_AUTOCAST_WIDEN, .inputs = {{"x", TY_NUMBERS}, {"axis", TY_INDICES, TY_IN_HOST}},
           .n_outputs = 1, TY_ATTR_RULES(running_attrs), .shape = running_shape,
           .composite = running_composite);
