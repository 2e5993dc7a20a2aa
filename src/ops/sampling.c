/* Sampling an image at positions that a tensor holds. The positions get gradients too. */
#include <inttypes.h>

#include "ops/layer.h"

enum { LINEAR, NEAREST, CUBIC };
enum { ZEROS, BORDER, REFLECTION };
enum { MOST_TAPS = 4 };

typedef struct sampler {
  const ty_call *call;
  int64_t mode, padding;
  bool align_corners;
  int rank;
  const int64_t *lengths;
  int64_t shape[3]; /* of the samples: [images, channels, points] */
  ty_tensor *image; /* [images, channels, plane + 1], wide. Taps outside read the zero at the end */
  int taps;
  /* For each axis and tap, [images, 1, points]. A place is a distance into the plane. */
  ty_tensor *places[TY_WINDOW_AXES][MOST_TAPS], *weights[TY_WINDOW_AXES][MOST_TAPS];
} sampler;

static ty_tensor *whole(ty_builder *b, const sampler *s, int64_t value) {
  return ty_emit_index(b, s->call->device, value);
}

/* The place that an index along an axis reads, whether or not it lies within it. */
static ty_tensor *place_of(ty_builder *b, const sampler *s, int axis, ty_tensor *index) {
  int64_t length = s->lengths[axis];
  if (s->padding == REFLECTION) {
    int64_t period = s->align_corners ? ty_max(2 * (length - 1), 1) : 2 * length;
    index = TY_EMIT(b, mod, index, whole(b, s, period));
    index = TY_EMIT(b, min, index, TY_EMIT(b, sub, whole(b, s, period - !s->align_corners), index));
  }
  ty_tensor *held = TY_EMIT(b, clip, index, whole(b, s, 0), whole(b, s, length - 1));
  ty_tensor *place =
      TY_EMIT(b, mul, held, whole(b, s, ty_dim_product(s->lengths + axis + 1, s->rank - axis - 1)));
  if (s->padding != ZEROS) return place;
  return TY_EMIT(b, where, TY_EMIT(b, equal, held, index), place,
                 whole(b, s, ty_dim_product(s->lengths, s->rank)));
}

/* Keys's cubic filter, with a = -0.75, at each tap from -1 to 2: the coefficients of t^3, t^2, t and 1. */
static const double cubic_weights[MOST_TAPS][4] = {
    {-0.75, 1.5, -0.75, 0}, {1.25, -2.25, 0, 1}, {-1.25, 1.5, 0.75, 0}, {0.75, -0.75, 0, 0}};

static ty_tensor *weight_of(ty_builder *b, const sampler *s, int tap, ty_tensor *t) {
  if (s->mode == LINEAR) return tap ? t : TY_EMIT(b, sub, ty_emit_number(b, t, 1), t);
  ty_tensor *sum = ty_emit_number(b, t, cubic_weights[tap][0]);
  for (int i = 1; i < 4; i++) sum = ty_emit_plus(b, TY_EMIT(b, mul, sum, t), cubic_weights[tap][i]);
  return sum;
}

/* `position` counts elements along the axis. */
static void set_axis(ty_builder *b, sampler *s, int axis, ty_tensor *position) {
  position = ty_emit_reshape(b, position, TY_DIMS(s->shape[0], 1, s->shape[2]));
  position = ty_emit_bounded(b, position, -0x1p60, 0x1p60);
  ty_tensor *base = s->mode == NEAREST ? TY_EMIT(b, round, position) : TY_EMIT(b, floor, position);
  ty_tensor *fraction = TY_EMIT(b, sub, position, base), *index = ty_emit_cast(b, base, TY_INT64);
  s->taps = s->mode == NEAREST ? 1 : s->mode == LINEAR ? 2 : MOST_TAPS;
  for (int tap = 0; tap < s->taps; tap++) {
    s->places[axis][tap] =
        place_of(b, s, axis, TY_EMIT(b, add, index, whole(b, s, tap - (s->mode == CUBIC))));
    if (s->mode != NEAREST) s->weights[axis][tap] = weight_of(b, s, tap, fraction);
  }
}

static void set_image(ty_builder *b, sampler *s, ty_tensor *x) {
  s->rank = x->rank - 2;
  s->lengths = x->shape + 2;
  ty_tensor *planes = ty_emit_reshape(b, ty_emit_widened(b, x),
                                      TY_DIMS(s->shape[0], s->shape[1], ty_dim_product(s->lengths, s->rank)));
  ty_tensor *zeros = ty_emit_expand(b, ty_emit_number(b, planes, 0), TY_DIMS(s->shape[0], s->shape[1], 1));
  s->image = ty_emit_joined(b, 2, planes, zeros);
}

/* Sums over the taps of this axis and those after it. `place` is what the axes before it add up to. */
static ty_tensor *sample_from(ty_builder *outer, const sampler *s, int axis, ty_tensor *place) {
  if (ty_failed(outer)) return NULL;
  ty_builder inner = ty_builder_open(outer->ctx, outer->run), *b = &inner; /* frees the terms early */
  ty_tensor *sum = NULL;
  if (axis == s->rank) {
    place = TY_EMIT(b, min, place, whole(b, s, ty_dim_product(s->lengths, s->rank)));
    sum = TY_EMIT_WITH(b, gather_elements, TY_ATTRS(TY_INT(2)), s->image,
                       ty_emit_expand(b, place, s->shape, 3));
  }
  for (int tap = 0; axis < s->rank && tap < s->taps; tap++) {
    ty_tensor *own = s->places[axis][tap], *weight = s->weights[axis][tap];
    ty_tensor *term = sample_from(b, s, axis + 1, place ? TY_EMIT(b, add, place, own) : own);
    if (weight) term = TY_EMIT(b, mul, term, weight);
    sum = sum ? TY_EMIT(b, add, sum, term) : term;
  }
  return ty_keep(outer, ty_builder_finish(b, sum));
}

/* ---- GridSample ---- */

enum { IMAGE, GRID };
enum { MODE, PADDING, ALIGN_CORNERS };

static ty_status grid_sample_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[IMAGE], *grid = call->inputs[GRID];
  TY_TRY(ty_expect_rank(call, IMAGE, 3, TY_WINDOW_AXES + 2, "[batch, channels] and 1 to 3 more axes"));
  if (grid->rank != x->rank || grid->shape[0] != x->shape[0] || grid->shape[grid->rank - 1] != x->rank - 2)
    return ty_fail(call->ctx, TY_E_SHAPE,
                   "X of shape %s needs a grid of its rank and shape [%" PRId64 ", ..., %d], got %s",
                   TY_SHAPE(x), x->shape[0], x->rank - 2, TY_SHAPE(grid));
  if (ty_dim_product(x->shape + 2, x->rank - 2) == 0)
    return ty_fail(call->ctx, TY_E_SHAPE, "there is nothing to sample in X of shape %s", TY_SHAPE(x));
  ty_spec_of(x, outputs);
  for (int i = 2; i < x->rank; i++) outputs->shape[i] = grid->shape[i - 1];
  return TY_OK;
}

static void grid_sample_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[IMAGE];
  ty_spec y;
  b->status = grid_sample_shape(call, &y);
  if (ty_failed(b)) return;
  sampler s = {call, call->attrs[MODE].i, call->attrs[PADDING].i, call->attrs[ALIGN_CORNERS].i != 0,
               .shape = {y.shape[0], y.shape[1], ty_dim_product(y.shape + 2, y.rank - 2)}};
  set_image(b, &s, x);
  ty_tensor *grid = ty_emit_cast(b, call->inputs[GRID], ty_dtype_wide(x->dtype));
  for (int axis = 0; axis < s.rank; axis++) { /* the grid lists the last axis first */
    ty_tensor *from_start = ty_emit_plus(b, ty_emit_narrow(b, grid, -1, s.rank - 1 - axis, 1), 1);
    ty_tensor *position = ty_emit_scale(b, from_start, (double)(s.lengths[axis] - s.align_corners) / 2);
    set_axis(b, &s, axis, s.align_corners ? position : ty_emit_plus(b, position, -0.5));
  }
  outputs[0] = ty_emit_reshape(b, ty_emit_cast(b, sample_from(b, &s, 0, NULL), y.dtype), y.shape, y.rank);
}

#define ALIGN_CORNERS_RULE \
  { "align_corners", TY_ATTR_INT, TY_INT(0) }

#define GRID_SAMPLE_OP(c_name, first, linear, cubic, ...) \
  static const ty_attr_rule c_name##_attrs[] = { \
      TY_CHOICE_RULE("mode", linear, "nearest", cubic), \
      TY_CHOICE_RULE("padding_mode", "zeros", "border", "reflection"), ALIGN_CORNERS_RULE}; \
  TY_ONNX_OP(c_name, "GridSample", first, .flags = TY_OP_AUTOCAST_WIDEN, \
             .inputs = {{"X", TY_FLOATS}, {"grid", TY_FLOATS}}, .n_outputs = 1, \
             TY_ATTR_RULES(c_name##_attrs), .shape = grid_sample_shape, .composite = grid_sample_composite, \
             __VA_ARGS__)

GRID_SAMPLE_OP(grid_sample, 20, "linear", "cubic",
               .doc = "Interpolates X at the grid's points, whose coordinates run from -1 to 1.");
GRID_SAMPLE_OP(grid_sample_16, 16, "bilinear", "bicubic", .until = 19,
               .doc = "GridSample with the modes bilinear, nearest and bicubic.");

/* ---- AffineGrid ---- */

enum { THETA, SIZE };

static ty_status affine_grid_shape(const ty_call *call, ty_spec *outputs) {
  ty_spec image;
  TY_TRY(ty_read_shape(call, SIZE, call->inputs[THETA]->dtype, &image));
  if (image.rank != 4 && image.rank != 5)
    return ty_fail(call->ctx, TY_E_SHAPE, "size must be [batch, channels] and 2 or 3 more lengths, got %s",
                   TY_SHAPE(&image));
  *outputs = image;
  for (int i = 1; i < image.rank; i++)
    outputs->shape[i] = i + 1 < image.rank ? image.shape[i + 1] : image.rank - 2;
  return ty_expect_shape(call, THETA, TY_DIMS(image.shape[0], image.rank - 2, image.rank - 1));
}

/* The last column of theta, plus each other column times the coordinates along its axis. */
static void affine_grid_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_spec grid;
  b->status = affine_grid_shape(call, &grid);
  if (ty_failed(b)) return;
  int rank = grid.rank - 2;
  bool aligned = call->attrs[0].i != 0;
  int64_t column[] = {grid.shape[0], 1, 1, 1, 1};
  column[rank + 1] = rank;
  ty_tensor *theta = ty_emit_widened(b, call->inputs[THETA]);
  ty_tensor *sum = ty_emit_reshape(b, ty_emit_narrow(b, theta, 2, rank, 1), column, grid.rank);
  for (int axis = 1; axis <= rank; axis++) {
    int64_t length = grid.shape[axis];
    double step = 2 / (double)ty_max(length - aligned, 1);
    ty_tensor *counted = ty_emit_count_along(b, call->device, length, axis, grid.rank);
    ty_tensor *scaled = ty_emit_scale(b, ty_emit_cast(b, counted, ty_dtype_wide(grid.dtype)), step);
    ty_tensor *factor = ty_emit_reshape(b, ty_emit_narrow(b, theta, 2, rank - axis, 1), column, grid.rank);
    sum = TY_EMIT(b, add, sum, TY_EMIT(b, mul, factor, ty_emit_plus(b, scaled, aligned ? -1 : step / 2 - 1)));
  }
  outputs[0] = ty_emit_cast(b, sum, grid.dtype);
}

static const ty_attr_rule affine_grid_attrs[] = {ALIGN_CORNERS_RULE};

TY_ONNX_OP(affine_grid, "AffineGrid", 20,
           .doc = "A grid for GridSample: the points of an image of this size, moved by affine matrices.",
           .flags = TY_OP_AUTOCAST_WIDEN,
           .inputs = {{"theta", TY_FLOATS}, {"size", TY_ONLY(TY_INT64), TY_IN_HOST}}, .n_outputs = 1,
           TY_ATTR_RULES(affine_grid_attrs), .shape = affine_grid_shape, .composite = affine_grid_composite);

/* ---- DeformConv ---- */

enum { WEIGHT = IMAGE + 1, OFFSET, BIAS, MASK };
enum { OFFSET_GROUPS };

static ty_status deform_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[IMAGE], *weight = call->inputs[WEIGHT];
  ty_attr attrs[TY_CONV_GROUP + 1];
  ty_call conv = ty_as_conv(call, attrs);
  TY_TRY(ty_op_conv.shape(&conv, outputs));
  int64_t groups = call->attrs[OFFSET_GROUPS].i;
  if (groups < 1 || x->shape[1] % groups != 0)
    return ty_fail(call->ctx, TY_E_VALUE, "offset_group must divide the channels of %s, got %" PRId64,
                   TY_SHAPE(x), groups);
  ty_spec each = *outputs;
  each.shape[1] = ty_dim_product(TY_DIMS(groups, ty_dim_product(weight->shape + 2, x->rank - 2)));
  TY_TRY(ty_expect_spec(call, MASK, &each));
  each.shape[1] = ty_dim_product(TY_DIMS(each.shape[1], x->rank - 2));
  TY_TRY(ty_expect_spec(call, OFFSET, &each));
  return ty_expect_shape(call, BIAS, weight->shape, 1);
}

/* [taps, outputs]: where Conv would read along one axis. */
static ty_tensor *regular_positions(ty_builder *b, const ty_call *call, const ty_conv *conv, int axis) {
  const ty_window_axis *own = &conv->window.axes[axis];
  int rank = conv->window.rank;
  int64_t shape[2 * TY_WINDOW_AXES];
  for (int i = 0; i < rank; i++) {
    shape[i] = conv->window.axes[i].kernel;
    shape[rank + i] = conv->window.axes[i].out;
  }
  ty_tensor *taps = ty_emit_count_along(b, call->device, own->kernel, axis, 2 * rank);
  ty_tensor *starts = ty_emit_count_along(b, call->device, own->out, rank + axis, 2 * rank);
  ty_tensor *at = TY_EMIT(b, add, TY_EMIT(b, mul, taps, ty_emit_index(b, call->device, own->dilation)),
                          TY_EMIT(b, mul, starts, ty_emit_index(b, call->device, own->stride)));
  at = ty_emit_plus(b, ty_emit_cast(b, at, ty_dtype_wide(conv->x->dtype)), (double)-own->before);
  return ty_emit_reshape(b, ty_emit_expand(b, at, shape, 2 * rank), TY_DIMS(conv->taps, conv->out_plane));
}

/* Each group of channels that shares its offsets is sampled as an image of its own. */
static void deform_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_spec y;
  b->status = deform_shape(call, &y);
  if (ty_failed(b)) return;
  ty_attr attrs[TY_CONV_GROUP + 1];
  ty_call plain = ty_as_conv(call, attrs);
  ty_conv conv = ty_conv_of(&plain);
  int64_t groups = call->attrs[OFFSET_GROUPS].i, images = conv.batch * groups;
  sampler s = {call, LINEAR, ZEROS, .shape = {images, conv.x->shape[1] / groups, conv.taps * conv.out_plane}};
  set_image(b, &s, conv.x);
  ty_tensor *offsets = ty_emit_reshape(b, ty_emit_widened(b, call->inputs[OFFSET]),
                                       TY_DIMS(images, conv.taps, s.rank, conv.out_plane));
  for (int axis = 0; axis < s.rank; axis++) {
    ty_tensor *offset = ty_emit_squeeze(b, ty_emit_narrow(b, offsets, 2, axis, 1), 2);
    set_axis(b, &s, axis, TY_EMIT(b, add, offset, regular_positions(b, call, &conv, axis)));
  }
  ty_tensor *columns = sample_from(b, &s, 0, NULL), *mask = ty_input(call, MASK),
            *bias = ty_input(call, BIAS);
  if (mask)
    columns = TY_EMIT(b, mul, columns,
                      ty_emit_reshape(b, ty_emit_widened(b, mask), TY_DIMS(images, 1, s.shape[2])));
  int64_t depth = conv.inputs * conv.taps;
  ty_tensor *rows =
      ty_emit_reshape(b, ty_emit_widened(b, conv.weight), TY_DIMS(conv.groups, conv.outputs, depth));
  columns = ty_emit_reshape(b, columns, TY_DIMS(conv.batch, conv.groups, depth, conv.out_plane));
  ty_tensor *sums = ty_emit_reshape(b, ty_emit_product(b, rows, columns), y.shape, y.rank);
  if (bias) sums = TY_EMIT(b, add, sums, ty_emit_along(b, ty_emit_widened(b, bias), 1, y.rank));
  outputs[0] = ty_emit_cast(b, sums, y.dtype);
}

static const ty_attr_rule deform_attrs[] = {{"offset_group", TY_ATTR_INT, TY_INT(1)},
                                            {"group", TY_ATTR_INT, TY_INT(1)},
                                            {"kernel_shape", TY_ATTR_INTS},
                                            {"strides", TY_ATTR_INTS},
                                            {"dilations", TY_ATTR_INTS},
                                            {"pads", TY_ATTR_INTS}};

TY_ONNX_OP(
    deform_conv, "DeformConv", 19,
    .doc = "Conv whose taps are each moved by an offset, read by linear interpolation, and scaled by a mask.",
    .flags = TY_OP_AUTOCAST_WIDEN,
    .inputs = {TY_FLOAT_INPUT("X"), TY_FLOAT_INPUT("W"), TY_FLOAT_INPUT("offset"),
               TY_OPTIONAL_FLOAT_INPUT("B"), TY_OPTIONAL_FLOAT_INPUT("mask")},
    .n_outputs = 1, TY_ATTR_RULES(deform_attrs), .shape = deform_shape, .composite = deform_composite);
