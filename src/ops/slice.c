/* Taking a tensor apart along its axes, and putting it together. */
#include <inttypes.h>

#include "ops/rules.h"

#define BOUNDS \
  {"starts", TY_INDICES, TY_IN_HOST}, {"ends", TY_INDICES, TY_IN_HOST}, \
      {"axes", TY_INDICES, TY_IN_HOST | TY_IN_OPTIONAL}, { \
    "steps", TY_INDICES, TY_IN_HOST | TY_IN_OPTIONAL \
  }

/* What a slice takes along each axis. */
typedef struct window {
  int64_t start[TY_MAX_RANK], step[TY_MAX_RANK];
  ty_spec spec;
} window;

static int64_t clamp_position(int64_t position, int64_t length, int64_t low, int64_t high) {
  return ty_min(ty_max(position < 0 ? position + length : position, low), high);
}

static void cut(window *w, int axis, int64_t start, int64_t end, int64_t step) {
  int64_t *length = &w->spec.shape[axis], n = *length;
  if (n <= 0) {
    *length = ty_max(n, TY_DIM_UNKNOWN);
    return;
  }
  step = ty_min(ty_max(step, -n), n); /* a longer step takes the same one element, and could overflow */
  start = clamp_position(start, n, 0, step > 0 ? n : n - 1);
  end = step > 0 ? clamp_position(end, n, 0, n) : clamp_position(end, n, -1, n - 1);
  *length = step > 0 ? ty_ceil_div(ty_max(end - start, 0), step) : ty_ceil_div(ty_max(start - end, 0), -step);
  w->start[axis] = start;
  w->step[axis] = step;
}

/* Narrows `w->spec` by the call's BOUNDS, which start at input `first`. */
static ty_status read_window(const ty_call *call, int first, window *w) {
  enum { STARTS, ENDS, AXES, STEPS, LISTS };
  ty_list lists[LISTS];
  for (int i = 0; i < LISTS; i++) {
    TY_TRY(ty_read_list(call, first + i, &lists[i]));
    int count = lists[STARTS].count;
    if (ty_input(call, first + i) && lists[i].count != count)
      return ty_fail(call->ctx, TY_E_SHAPE, "expected as many %s as starts (%d), got %d",
                     call->op->inputs[first + i].name, count, lists[i].count);
    for (ty_list *left_out = &lists[i]; left_out->count < count; left_out->count++)
      left_out->at[left_out->count] = i == AXES ? left_out->count : 1;
  }
  uint32_t mask = 0;
  TY_TRY(ty_check_axis_list(call->ctx, lists[AXES].at, lists[AXES].count, w->spec.rank, &mask));
  for (int axis = 0; axis < w->spec.rank; axis++) w->start[axis] = 0, w->step[axis] = 1;
  for (int i = 0; i < lists[STARTS].count; i++) {
    if (lists[STEPS].at[i] == 0) return ty_fail(call->ctx, TY_E_VALUE, "a step cannot be 0");
    int axis = (int)lists[AXES].at[i];
    cut(w, axis < 0 ? axis + w->spec.rank : axis, lists[STARTS].at[i], lists[ENDS].at[i], lists[STEPS].at[i]);
  }
  return TY_OK;
}

static ty_status slice_shape(const ty_call *call, ty_spec *outputs) {
  window w;
  ty_spec_of(call->inputs[0], &w.spec);
  TY_TRY(read_window(call, 1, &w));
  *outputs = w.spec;
  return TY_OK;
}

static bool slice_view(const ty_call *call, int output, const ty_spec *spec, int64_t *strides,
                       int64_t *shift) {
  const ty_tensor *x = call->inputs[0];
  window w = {0};
  (void)output;
  ty_spec_of(x, &w.spec);
  (void)read_window(call, 1, &w); /* the shape rule has accepted it */
  *shift = 0;
  for (int i = 0; i < spec->rank; i++) {
    strides[i] = x->strides[i] * w.step[i];
    *shift += x->strides[i] * w.start[i];
  }
  return true;
}

static void slice_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  const ty_tensor *x = call->inputs[0];
  back->input_grads[0] = TY_EMIT(b, slice_grad, back->output_grads[0], ty_emit_ints(b, x->shape, x->rank),
                                 call->inputs[1], call->inputs[2], ty_input(call, 3), ty_input(call, 4));
}

TY_ONNX_OP(
    slice, "Slice", 10,
    .doc = "A view from starts up to ends, by steps, along axes. Positions outside an axis are clamped.",
    .inputs = {{"data", TY_ANY_DTYPE}, BOUNDS}, .n_outputs = 1, .shape = slice_shape, .view = slice_view,
    .gradient = slice_gradient);

static ty_status slice_grad_shape(const ty_call *call, ty_spec *outputs) {
  TY_TRY(ty_read_shape(call, 1, call->inputs[0]->dtype, outputs));
  window w = {.spec = *outputs};
  TY_TRY(read_window(call, 2, &w));
  return ty_expect_shape(call, 0, w.spec.shape, w.spec.rank);
}

/* The part of `whole` that a call of SliceGrad fills. */
static ty_tensor *filled_part(ty_builder *b, const ty_call *call, ty_tensor *whole) {
  return TY_EMIT(b, slice, whole, call->inputs[2], call->inputs[3], ty_input(call, 4), ty_input(call, 5));
}

static void slice_grad_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_spec spec;
  b->status = ty_read_shape(call, 1, call->inputs[0]->dtype, &spec);
  outputs[0] = ty_emit_full(b, call->device, &spec, ty_scalar_int(0));
  ty_emit_copy(b, filled_part(b, call, outputs[0]), call->inputs[0]);
}

static void slice_grad_gradient(ty_builder *b, const ty_backward *back) {
  back->input_grads[0] = filled_part(b, &back->forward, back->output_grads[0]);
}

TY_OWN_OP(slice_grad, "SliceGrad", .doc = "Zeros of a shape, with grad where Slice would look.",
          .inputs = {{"grad", TY_ANY_DTYPE}, {"shape", TY_ONLY(TY_INT64), TY_IN_HOST}, BOUNDS},
          .n_outputs = 1, .shape = slice_grad_shape, .composite = slice_grad_composite,
          .gradient = slice_grad_gradient);

enum { SPLIT_AXIS, SPLIT_NUM_OUTPUTS };

/* The total length of the outputs from `first` up to `end`. */
static int64_t split_length(const ty_call *call, int first, int end) {
  const ty_tensor *lengths = ty_input(call, 1);
  if (!lengths) {
    int64_t whole = call->inputs[0]->shape[ty_axis_attr(call, SPLIT_AXIS)];
    int64_t each = ty_ceil_div(whole, call->n_outputs);
    return whole < 0 ? TY_DIM_UNKNOWN : ty_min(each * end, whole) - ty_min(each * first, whole);
  }
  int64_t sum = 0;
  for (int i = first; i < end; i++) sum += ((const int64_t *)lengths->data)[i * lengths->strides[0]];
  return sum;
}

static ty_status check_split_lengths(const ty_call *call, int64_t whole) {
  const ty_tensor *lengths = call->inputs[1];
  if (call->attrs[SPLIT_NUM_OUTPUTS].given)
    return ty_fail(call->ctx, TY_E_VALUE, "give the lengths in split, or num_outputs, but not both");
  if (lengths->rank != 1 || lengths->numel != call->n_outputs)
    return ty_fail(call->ctx, TY_E_SHAPE,
                   "expected split to list a length for each of %d outputs, got shape %s", call->n_outputs,
                   TY_SHAPE(lengths));
  int64_t sum = 0;
  for (int i = 0; i < call->n_outputs; i++) {
    int64_t length = split_length(call, i, i + 1);
    if (length < 0)
      return ty_fail(call->ctx, TY_E_VALUE, "a length cannot be negative, got %" PRId64, length);
    sum = ty_dim_add(sum, length);
  }
  if (ty_dims_agree(sum, whole)) return TY_OK;
  return ty_fail(call->ctx, TY_E_SHAPE, "the lengths add up to %" PRId64 ", and the axis of %s has %" PRId64,
                 sum, TY_SHAPE(call->inputs[0]), whole);
}

static ty_status split_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  const ty_attr *parts = &call->attrs[SPLIT_NUM_OUTPUTS];
  int axis = 0;
  TY_TRY(ty_check_axis(call->ctx, call->attrs[SPLIT_AXIS].i, x->rank, &axis));
  if (call->n_outputs < 1) return ty_fail(call->ctx, TY_E_VALUE, "expected at least 1 output");
  if (ty_input(call, 1))
    TY_TRY(check_split_lengths(call, x->shape[axis]));
  else if (parts->given && parts->i != call->n_outputs)
    return ty_fail(call->ctx, TY_E_VALUE, "num_outputs is %" PRId64 ", and the call asks for %d", parts->i,
                   call->n_outputs);
  else if (!parts->given && x->shape[axis] > 0 && x->shape[axis] % call->n_outputs != 0)
    return ty_fail(call->ctx, TY_E_SHAPE,
                   "a length of %" PRId64 " does not split into %d equal parts; give split or num_outputs",
                   x->shape[axis], call->n_outputs);
  for (int i = 0; i < call->n_outputs; i++) {
    ty_spec_of(x, &outputs[i]);
    outputs[i].shape[axis] = split_length(call, i, i + 1);
  }
  return TY_OK;
}

static bool split_view(const ty_call *call, int output, const ty_spec *spec, int64_t *strides,
                       int64_t *shift) {
  const ty_tensor *x = call->inputs[0];
  for (int i = 0; i < spec->rank; i++) strides[i] = x->strides[i];
  *shift = split_length(call, 0, output) * x->strides[ty_axis_attr(call, SPLIT_AXIS)];
  return true;
}

/* One Concat, in which a stretched zero stands for each gradient that did not arrive. */
static void split_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  size_t bytes = (size_t)call->n_outputs * sizeof(ty_tensor *);
  ty_tensor **parts = ty_alloc(b->ctx, bytes), *zero = NULL;
  if (!parts) {
    b->status = TY_FAILED;
    return;
  }
  int axis = ty_axis_attr(call, SPLIT_AXIS);
  ty_spec part;
  ty_spec_of(call->inputs[0], &part);
  for (int i = 0; i < call->n_outputs; i++) {
    parts[i] = back->output_grads[i];
    if (parts[i]) continue;
    if (!zero) zero = ty_emit_number(b, call->inputs[0], 0);
    part.shape[axis] = split_length(call, i, i + 1);
    parts[i] = ty_emit_expand(b, zero, part.shape, part.rank);
  }
  back->input_grads[0] = ty_emit(b, &ty_op_concat, TY_ATTRS(TY_INT(axis)), parts, call->n_outputs);
  ty_free(b->ctx, parts, bytes);
}

static const ty_attr_rule split_attrs[] = {{"axis", TY_ATTR_INT, TY_INT(0)}, {"num_outputs", TY_ATTR_INT}};

TY_ONNX_OP(split, "Split", 13,
           .doc = "Views of consecutive parts along an axis: of the given lengths, or equal ones. With "
                  "num_outputs, the last may be shorter.",
           .flags = TY_OP_ANY_OUTPUTS,
           .inputs = {{"input", TY_ANY_DTYPE}, {"split", TY_ONLY(TY_INT64), TY_IN_HOST | TY_IN_OPTIONAL}},
           .n_outputs = 1, TY_ATTR_RULES(split_attrs), .shape = split_shape, .view = split_view,
           .gradient = split_gradient);

static ty_status concat_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *first = call->inputs[0];
  int axis = 0;
  TY_TRY(ty_check_axis(call->ctx, call->attrs[0].i, first->rank, &axis));
  ty_spec_of(first, outputs);
  for (int i = 1; i < call->n_inputs; i++) {
    const ty_tensor *x = call->inputs[i];
    bool fits = x->rank == first->rank;
    for (int other = 0; other < x->rank && fits; other++)
      fits = other == axis || ty_dims_agree(x->shape[other], first->shape[other]);
    if (!fits)
      return ty_fail(call->ctx, TY_E_SHAPE,
                     "input 1 is %s and input %d is %s; they may differ only along the axis that joins them",
                     TY_SHAPE(first), i + 1, TY_SHAPE(x));
    outputs->shape[axis] = ty_dim_add(outputs->shape[axis], x->shape[axis]);
  }
  return TY_OK;
}

static void concat_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  int axis = ty_axis_attr(call, 0);
  int64_t start = 0;
  for (int i = 0; i < call->n_inputs; i++) {
    int64_t length = call->inputs[i]->shape[axis];
    if (ty_needed(back, i))
      back->input_grads[i] = ty_emit_narrow(b, back->output_grads[0], axis, start, length);
    start += length;
  }
}

static const ty_attr_rule concat_attrs[] = {{"axis", TY_ATTR_INT, .required = true}};

TY_ONNX_OP(concat, "Concat", 4, .doc = "Joins the inputs along an axis.",
           .inputs = {{"inputs", TY_ANY_DTYPE, TY_IN_T}}, .repeated = 1, .n_outputs = 1,
           TY_ATTR_RULES(concat_attrs), .shape = concat_shape, .gradient = concat_gradient);
