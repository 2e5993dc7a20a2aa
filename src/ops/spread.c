/* Ops that run a window backwards, spreading each element over a larger output. */
#include <inttypes.h>

#include "ops/layer.h"

#define LONGEST ((int64_t)1 << 60) /* of an axis, so that sums of a few lengths cannot overflow */

/* Sets `in` to the length that the axis's `out` windows cover, padding and all. */
static ty_status cover(ty_context *ctx, ty_window_axis *axis) {
  int64_t starts = ty_dim_product(TY_DIMS(axis->out, axis->stride));
  if (axis->out < 1 || axis->kernel < 1 || axis->kernel > INT32_MAX || starts > LONGEST ||
      ty_window_span(axis) > LONGEST)
    return ty_fail(ctx, TY_E_SHAPE,
                   "a kernel of %" PRId64 " cannot spread an axis of %" PRId64 " with a stride of %" PRId64,
                   axis->kernel, axis->out, axis->stride);
  axis->in = starts - axis->stride + ty_window_span(axis);
  return TY_OK;
}

/* That length without the padding. */
static ty_status crop(ty_context *ctx, const ty_window_axis *axis, int64_t *length) {
  *length = axis->in - axis->before - axis->after;
  if (*length > 0 && axis->before < axis->in) return TY_OK;
  return ty_fail(ctx, TY_E_SHAPE,
                 "%" PRId64 " and %" PRId64 " of padding leave nothing of an axis of %" PRId64, axis->before,
                 axis->after, axis->in);
}

/* ---- ConvTranspose ---- */

enum { X, W, BIAS };
enum { OUTPUT_PADDING = TY_CONV_GROUP + 1, OUTPUT_SHAPE };

static ty_status read_item(const ty_call *call, int index, int axis, int64_t *value) {
  const ty_attr *list = &call->attrs[index];
  int rank = call->inputs[X]->rank - 2;
  if (!list->given) return TY_OK;
  bool has_all_axes = index == OUTPUT_SHAPE && list->count == rank + 2; /* as some exporters write it */
  if (list->count == rank || has_all_axes) *value = list->ints[list->count - rank + axis];
  if ((list->count == rank || has_all_axes) && *value >= 0 && *value <= LONGEST) return TY_OK;
  return ty_fail(call->ctx, TY_E_VALUE, "%s must have %d items for this input, from 0 to 2^60",
                 call->op->attrs[index].name, rank);
}

/* Afterwards a negative `after` stands for zeros to add. */
static ty_status choose_padding(const ty_call *call, int i, ty_window_axis *axis) {
  int64_t mode = call->attrs[TY_WINDOW_AUTO_PAD].i, extra = 0, length = axis->out * axis->stride;
  TY_TRY(read_item(call, OUTPUT_PADDING, i, &extra));
  TY_TRY(read_item(call, OUTPUT_SHAPE, i, &length));
  if (call->attrs[OUTPUT_SHAPE].given || mode == TY_PAD_SAME_UPPER || mode == TY_PAD_SAME_LOWER) {
    int64_t total = ty_max(axis->in + extra - length, 0);
    axis->before = mode == TY_PAD_SAME_UPPER ? total / 2 : total - total / 2;
    axis->after = axis->in - axis->before - length;
  } else {
    axis->after -= extra;
  }
  return TY_OK;
}

static ty_status read_transposed(const ty_call *call, ty_window *window, ty_spec *result) {
  const ty_tensor *x = call->inputs[X], *weight = call->inputs[W];
  const ty_attr *kernel = &call->attrs[TY_WINDOW_KERNEL];
  int64_t groups = call->attrs[TY_CONV_GROUP].i;
  static const int64_t unknown[TY_WINDOW_AXES + 2] = {-1, -1, -1, -1, -1};
  TY_TRY(ty_expect_rank(call, X, 3, TY_WINDOW_AXES + 2, "[batch, channels] and 1 to 3 more axes"));
  TY_TRY(ty_expect_rank(call, W, x->rank, x->rank, "[in, out / group, ...], of X's rank"));
  TY_TRY(ty_window_read(call, unknown, x->rank, weight->shape + 2, false, window));
  TY_TRY(ty_expect_int_attr(call, TY_CONV_GROUP, 1, INT32_MAX));
  if (weight->shape[0] != x->shape[1] || x->shape[1] % groups != 0)
    return ty_fail(call->ctx, TY_E_SHAPE,
                   "W of shape %s, in %" PRId64 " group(s), does not fit X of shape %s", TY_SHAPE(weight),
                   groups, TY_SHAPE(x));
  if (kernel->given && !ty_shape_equal(kernel->ints, kernel->count, weight->shape + 2, window->rank))
    return ty_fail(call->ctx, TY_E_SHAPE, "kernel_shape is %s, but the weight has the shape %s",
                   ty_format_shape(kernel->ints, kernel->count).text, TY_SHAPE(weight));
  *result = (ty_spec){x->dtype, x->rank, {x->shape[0], ty_dim_product(TY_DIMS(groups, weight->shape[1]))}};
  for (int i = 0; i < window->rank; i++) {
    ty_window_axis *axis = &window->axes[i];
    axis->out = x->shape[2 + i];
    TY_TRY(cover(call->ctx, axis));
    TY_TRY(choose_padding(call, i, axis));
    TY_TRY(crop(call->ctx, axis, &result->shape[2 + i]));
  }
  return TY_OK;
}

static ty_status transposed_shape(const ty_call *call, ty_spec *outputs) {
  ty_window window;
  TY_TRY(read_transposed(call, &window, outputs));
  return ty_expect_shape(call, BIAS, &outputs->shape[1], 1);
}

/* Adds the padding with a `sign` of 1, and takes it away with -1. */
static ty_tensor *repadded(ty_builder *b, const ty_window *window, ty_tensor *t, int sign) {
  int64_t pads[2 * (TY_WINDOW_AXES + 2)] = {0};
  int rank = window->rank + 2;
  bool any = false;
  for (int i = 2; i < rank; i++) {
    pads[i] = sign * window->axes[i - 2].before;
    pads[rank + i] = sign * window->axes[i - 2].after;
    any = any || pads[i] || pads[rank + i];
  }
  return any ? TY_EMIT(b, pad, t, ty_emit_ints(b, pads, 2 * rank)) : t;
}

/* The attributes of the Conv, without padding, whose gradient this op is. */
#define UNPADDED(call) \
  TY_ATTRS([TY_WINDOW_STRIDES] = (call)->attrs[TY_WINDOW_STRIDES], \
           [TY_WINDOW_DILATIONS] = (call)->attrs[TY_WINDOW_DILATIONS], \
           [TY_CONV_GROUP] = (call)->attrs[TY_CONV_GROUP])

static void transposed_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_window window;
  ty_spec covered;
  b->status = read_transposed(call, &window, &covered);
  if (ty_failed(b)) return;
  for (int i = 0; i < window.rank; i++) covered.shape[2 + i] = window.axes[i].in;
  ty_tensor *outline = ty_emit_zeros(b, call, covered.dtype, covered.shape, covered.rank),
            *bias = ty_input(call, BIAS);
  ty_tensor *y = TY_EMIT_WITH(b, conv_grad, UNPADDED(call), call->inputs[X], outline, call->inputs[W]);
  y = repadded(b, &window, y, -1);
  outputs[0] = bias ? TY_EMIT(b, add, y, ty_emit_along(b, bias, 1, covered.rank)) : y;
}

static void transposed_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  ty_window window;
  ty_spec result;
  b->status = read_transposed(call, &window, &result);
  if (ty_failed(b)) return;
  ty_tensor *grad = back->output_grads[0], *covered = repadded(b, &window, grad, 1), *of_conv[2] = {0};
  ty_tensor *weight = ty_emit_saved_or_zeros(b, call->inputs[W]);
  if (ty_needed(back, X)) back->input_grads[X] = TY_EMIT_WITH(b, conv, UNPADDED(call), covered, weight);
  if (ty_needed(back, W))
    ty_emit_call(b, &(ty_call){b->ctx, &ty_op_conv_grad, TY_TENSORS(call->inputs[X], covered, weight),
                               UNPADDED(call), of_conv, 2, .unwanted = 1});
  back->input_grads[W] = of_conv[1];
  if (ty_needed(back, BIAS))
    back->input_grads[BIAS] =
        ty_emit_reduce(b, &ty_op_reduce_sum, grad, (int64_t[]){0, 2, 3, 4}, result.rank - 1, false);
}

static const ty_attr_rule transposed_attrs[] = {TY_WINDOW_ATTR_RULES(false),
                                                {"group", TY_ATTR_INT, TY_INT(1)},
                                                {"output_padding", TY_ATTR_INTS},
                                                {"output_shape", TY_ATTR_INTS}};

TY_ONNX_OP(
    conv_transpose, "ConvTranspose", 1,
    .doc = "Adds up filters of shape [in, out / group, ...], one for each element of [batch, in, ...], and "
           "a bias. It is the gradient of Conv's input.",
    .flags = TY_OP_AUTOCAST_LOWER,
    .inputs = {{"X", TY_FLOATS, TY_IN_T, TY_READS_INPUT(W)},
               {"W", TY_FLOATS, TY_IN_T, TY_READS_INPUT(X)},
               TY_OPTIONAL_FLOAT_INPUT("B")},
    .n_outputs = 1, TY_ATTR_RULES(transposed_attrs), .shape = transposed_shape,
    .composite = transposed_composite, .gradient = transposed_gradient);

/* ---- Col2Im ---- */

enum { COLUMNS, IMAGE_SHAPE, BLOCK_SHAPE };

static ty_status read_blocks(const ty_call *call, ty_window *window, ty_spec *image) {
  const ty_tensor *columns = call->inputs[COLUMNS];
  ty_spec plane, block;
  ty_attr attrs[TY_CONV_GROUP + 1];
  ty_call conv = ty_as_conv(call, attrs);
  TY_TRY(ty_expect_rank(call, COLUMNS, 3, 3, "[batch, channels * elements of a block, blocks]"));
  TY_TRY(ty_read_shape(call, IMAGE_SHAPE, columns->dtype, &plane));
  TY_TRY(ty_read_shape(call, BLOCK_SHAPE, columns->dtype, &block));
  if (plane.rank < 1 || plane.rank > TY_WINDOW_AXES || block.rank != plane.rank)
    return ty_fail(call->ctx, TY_E_SHAPE,
                   "the image and a block must have one rank, from 1 to %d, got %s and %s", TY_WINDOW_AXES,
                   TY_SHAPE(&plane), TY_SHAPE(&block));
  *image = (ty_spec){columns->dtype, plane.rank + 2, {columns->shape[0]}};
  for (int i = 0; i < plane.rank; i++) image->shape[2 + i] = plane.shape[i];
  TY_TRY(ty_window_read(&conv, image->shape, image->rank, block.shape, false, window));
  int64_t taps = ty_dim_product(block.shape, block.rank), blocks = 1;
  for (int i = 0; i < window->rank; i++) blocks = ty_dim_product(TY_DIMS(blocks, window->axes[i].out));
  image->shape[1] = columns->shape[1] / taps;
  return ty_expect_shape(call, COLUMNS, TY_DIMS(columns->shape[0], image->shape[1] * taps, blocks));
}

static ty_status col2im_shape(const ty_call *call, ty_spec *outputs) {
  ty_window window;
  return read_blocks(call, &window, outputs);
}

/* Where in the plane a tap of a block lies, or `outside`. */
static int64_t place_of(const ty_window *window, int64_t tap, int64_t block, int64_t outside) {
  int64_t place = 0, step = 1;
  for (int i = window->rank - 1; i >= 0; i--) {
    const ty_window_axis *axis = &window->axes[i];
    int64_t at = block % axis->out * axis->stride + tap % axis->kernel * axis->dilation - axis->before;
    if (at < 0 || at >= axis->in) return outside;
    place += at * step;
    step *= axis->in;
    block /= axis->out;
    tap /= axis->kernel;
  }
  return place;
}

/* The padding falls on an extra element after each plane. */
static void col2im_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_window window;
  ty_spec image;
  b->status = read_blocks(call, &window, &image);
  if (ty_failed(b)) return;
  ty_tensor *columns = call->inputs[COLUMNS];
  int64_t planes = image.shape[0] * image.shape[1], plane = ty_dim_product(image.shape + 2, window.rank);
  int64_t blocks = columns->shape[2], each = planes ? columns->numel / planes : 0;
  ty_tensor *places = ty_emit_table(b, TY_INT64, &each, 1);
  for (int64_t i = 0; places && i < each; i++)
    ((int64_t *)places->data)[i] = place_of(&window, i / blocks, i % blocks, plane);
  places = ty_emit_expand(b, ty_emit_transfer(b, places, call->device), TY_DIMS(planes, each));
  ty_tensor *zeros = ty_emit_zeros(b, call, ty_dtype_wide(image.dtype), TY_DIMS(planes, plane + 1));
  ty_tensor *sums =
      TY_EMIT_WITH(b, scatter_elements, TY_ATTRS(TY_INT(1), TY_INT(TY_SCATTER_ADD)), zeros, places,
                   ty_emit_reshape(b, ty_emit_widened(b, columns), TY_DIMS(planes, each)));
  outputs[0] = ty_emit_reshape(b, ty_emit_cast(b, ty_emit_narrow(b, sums, 1, 0, plane), image.dtype),
                               image.shape, image.rank);
}

static const ty_attr_rule col2im_attrs[] = {
    {"strides", TY_ATTR_INTS}, {"dilations", TY_ATTR_INTS}, {"pads", TY_ATTR_INTS}};

TY_ONNX_OP(col2im, "Col2Im", 18,
           .doc = "Puts sliding blocks back into an image, and adds where they overlap.",
           .inputs = {{"input", TY_NUMBERS},
                      {"image_shape", TY_ONLY(TY_INT64), TY_IN_HOST},
                      {"block_shape", TY_ONLY(TY_INT64), TY_IN_HOST}},
           .n_outputs = 1, TY_ATTR_RULES(col2im_attrs), .shape = col2im_shape, .composite = col2im_composite);

/* ---- MaxUnpool ---- */

enum { INDICES = X + 1, UNPOOLED_SHAPE };
enum { KERNEL, STRIDES, PADS };

/* It reads its lists itself, since it takes more axes than a ty_window has. */
static ty_status unpool_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[X];
  const ty_attr *kernel = &call->attrs[KERNEL], *strides = &call->attrs[STRIDES], *pads = &call->attrs[PADS];
  int rank = x->rank - 2;
  TY_TRY(ty_expect_rank(call, X, 3, TY_MAX_RANK, "[batch, channels, length, ...]"));
  for (int i = KERNEL; i <= PADS; i++)
    TY_TRY(ty_window_check_list(call, i, i == PADS ? 2 * rank : rank, i != PADS));
  TY_TRY(ty_expect_shape(call, INDICES, x->shape, x->rank));
  TY_TRY(ty_expect_shape(call, UNPOOLED_SHAPE, TY_DIMS(x->rank)));
  if (ty_input(call, UNPOOLED_SHAPE)) return ty_read_shape(call, UNPOOLED_SHAPE, x->dtype, outputs);
  ty_spec_of(x, outputs);
  for (int i = 0; i < rank; i++) {
    ty_window_axis axis = {.out = x->shape[2 + i],
                           .kernel = kernel->ints[i],
                           .stride = strides->given ? strides->ints[i] : 1,
                           .dilation = 1,
                           .before = pads->given ? pads->ints[i] : 0,
                           .after = pads->given ? pads->ints[rank + i] : 0};
    TY_TRY(cover(call->ctx, &axis));
    TY_TRY(crop(call->ctx, &axis, &outputs->shape[2 + i]));
  }
  return TY_OK;
}

static void unpool_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_spec y;
  b->status = unpool_shape(call, &y);
  if (ty_failed(b)) return;
  const int64_t *count = &call->inputs[X]->numel;
  ty_tensor *flat = TY_EMIT(
      b, scatter_elements, ty_emit_zeros(b, call, y.dtype, TY_DIMS(ty_dim_product(y.shape, y.rank))),
      ty_emit_reshape(b, call->inputs[INDICES], count, 1), ty_emit_reshape(b, call->inputs[X], count, 1));
  outputs[0] = ty_emit_reshape(b, flat, y.shape, y.rank);
}

static const ty_attr_rule unpool_attrs[] = {
    {"kernel_shape", TY_ATTR_INTS, .required = true}, {"strides", TY_ATTR_INTS}, {"pads", TY_ATTR_INTS}};

TY_ONNX_OP(
    max_unpool, "MaxUnpool", 9,
    .doc = "Zeros in the shape that MaxPool took, with each element of X at the position that it gave.",
    .inputs = {{"X", TY_FLOATS},
               {"I", TY_ONLY(TY_INT64)},
               {"output_shape", TY_ONLY(TY_INT64), TY_IN_HOST | TY_IN_OPTIONAL}},
    .n_outputs = 1, TY_ATTR_RULES(unpool_attrs), .shape = unpool_shape, .composite = unpool_composite);
