/* Resize and Upsample. One axis at a time is gathered and weighted, by tables that the host makes. */
#include <inttypes.h>
#include <math.h>

#include "ops/layer.h"

enum { X, ROI, SCALES, SIZES };
enum { MODE, MAPPING, ROUNDING, CUBIC_A, EXCLUDE_OUTSIDE, EXTRAPOLATION, ANTIALIAS, AXES, ASPECT };
enum { NEAREST, LINEAR, CUBIC };
enum { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, CROP, TF_NEAREST };
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL, CEIL_IF_SHRINKING /* only before opset 11 */ };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

#define LONGEST 0x1p52 /* a double holds every position along such an axis */

typedef struct resize_axis {
  int64_t in, out;
  double scale, start, end; /* the last two bound the region, from 0 to 1 */
} resize_axis;

typedef struct resize {
  int64_t mode, mapping, rounding;
  bool antialias, exclude_outside;
  double cubic_a, extrapolation;
  int count, listed[TY_MAX_RANK]; /* the axes that scales, sizes and the region speak of */
  resize_axis axes[TY_MAX_RANK];
} resize;

/* ---- Reading a call ---- */

/* Opsets 11 and 12 leave an input out by making it empty. */
static const ty_tensor *nonempty_input(const ty_call *call, int input) {
  const ty_tensor *t = ty_input(call, input);
  return t && t->numel > 0 ? t : NULL;
}

static ty_status list_axes(const ty_call *call, const ty_attr *axes, resize *r) {
  const ty_tensor *x = call->inputs[X];
  uint32_t bits = 0;
  if (axes->given) TY_TRY(ty_check_axis_list(call->ctx, axes->ints, axes->count, x->rank, &bits));
  r->count = axes->given ? axes->count : x->rank;
  for (int i = 0; i < r->count; i++)
    r->listed[i] = axes->given ? (int)(axes->ints[i] + x->rank) % x->rank : i;
  for (int i = 0; i < x->rank; i++) r->axes[i] = (resize_axis){x->shape[i], x->shape[i], 1, 0, 1};
  return TY_OK;
}

static ty_status set_length(ty_context *ctx, resize_axis *axis, double scale, double length) {
  if (!(length >= 0 && length <= LONGEST) || (axis->in == 0 && length >= 1))
    return ty_fail(ctx, TY_E_SHAPE, "an axis of %" PRId64 " cannot be resized to %g", axis->in, length);
  axis->scale = scale;
  axis->out = (int64_t)length;
  return TY_OK;
}

/* The product is rounded as a float32 scale's is where the model was made: 10 * 0.7 is 7. */
static ty_status apply_scale(ty_context *ctx, resize_axis *axis, double scale) {
  if (!(scale > 0 && scale <= LONGEST))
    return ty_fail(ctx, TY_E_VALUE, "a scale must be finite and above 0, got %g", scale);
  double length = scale * (double)axis->in;
  return set_length(ctx, axis, scale, length < 0x1p24 ? (float)length : length);
}

static ty_status read_scales(const ty_call *call, int input, resize *r) {
  TY_TRY(ty_expect_shape(call, input, TY_DIMS(r->count)));
  for (int i = 0; i < r->count; i++)
    TY_TRY(apply_scale(call->ctx, &r->axes[r->listed[i]], ty_value_at(call->inputs[input], i).f));
  return TY_OK;
}

static ty_status read_sizes(const ty_call *call, resize *r) {
  TY_TRY(ty_expect_shape(call, SIZES, TY_DIMS(r->count)));
  int64_t policy = call->attrs[ASPECT].i;
  double common = NAN;
  for (int i = 0; i < r->count; i++) {
    resize_axis *axis = &r->axes[r->listed[i]];
    double size = (double)ty_value_at(call->inputs[SIZES], i).i;
    TY_TRY(set_length(call->ctx, axis, axis->in ? size / (double)axis->in : 1, size));
    common = policy == NOT_LARGER ? fmin(common, axis->scale) : fmax(common, axis->scale);
  }
  for (int i = 0; policy != STRETCH && i < r->count; i++) {
    resize_axis *axis = &r->axes[r->listed[i]];
    TY_TRY(set_length(call->ctx, axis, common, common * (double)axis->in + 0.5));
  }
  return TY_OK;
}

static ty_status read_region(const ty_call *call, resize *r) {
  const ty_tensor *roi = nonempty_input(call, ROI);
  if (!roi) return ty_fail(call->ctx, TY_E_VALUE, "tf_crop_and_resize needs the input roi");
  TY_TRY(ty_expect_shape(call, ROI, TY_DIMS(2 * r->count)));
  for (int i = 0; i < r->count; i++) {
    r->axes[r->listed[i]].start = ty_value_at(roi, i).f;
    r->axes[r->listed[i]].end = ty_value_at(roi, r->count + i).f;
  }
  return TY_OK;
}

static ty_status read_old_form(const ty_call *call, resize *r) {
  *r = (resize){call->attrs[MODE].i, ASYMMETRIC, CEIL_IF_SHRINKING};
  TY_TRY(list_axes(call, &(ty_attr){.given = false}, r));
  if (call->op != &ty_op_upsample_7) return read_scales(call, 1, r);
  const ty_attr *scales = &call->attrs[MODE + 1];
  if (scales->count != r->count)
    return ty_fail(call->ctx, TY_E_VALUE, "scales must have %d items for this input, got %d", r->count,
                   scales->count);
  for (int i = 0; i < r->count; i++) TY_TRY(apply_scale(call->ctx, &r->axes[i], scales->floats[i]));
  return TY_OK;
}

static ty_status read_resize(const ty_call *call, resize *r) {
  if (call->op != &ty_op_resize) return read_old_form(call, r);
  const ty_attr *a = call->attrs;
  *r =
      (resize){a[MODE].i,    a[MAPPING].i,      a[ROUNDING].i, a[ANTIALIAS].i != 0, a[EXCLUDE_OUTSIDE].i != 0,
               a[CUBIC_A].f, a[EXTRAPOLATION].f};
  TY_TRY(list_axes(call, &a[AXES], r));
  if (r->mapping == CROP) TY_TRY(read_region(call, r));
  if (!nonempty_input(call, SCALES) == !nonempty_input(call, SIZES))
    return ty_fail(call->ctx, TY_E_VALUE, "exactly one of scales and sizes must be given");
  return nonempty_input(call, SCALES) ? read_scales(call, SCALES, r) : read_sizes(call, r);
}

static ty_status resized_spec(const ty_call *call, resize *r, ty_spec *spec) {
  int64_t numel = 0;
  ty_spec_of(call->inputs[X], spec);
  TY_TRY(read_resize(call, r));
  for (int i = 0; i < spec->rank; i++) spec->shape[i] = r->axes[i].out;
  return ty_shape_count(call->ctx, spec->shape, spec->rank, &numel);
}

static ty_status resize_shape(const ty_call *call, ty_spec *outputs) {
  resize r;
  return resized_spec(call, &r, outputs);
}

/* ---- The tables ---- */

/* A float32 scale is a little off, which must not move the nearest element: 3 / 0.6 is 5. */
static double unscaled(const resize *r, const resize_axis *axis, double position) {
  double exact = position / axis->scale;
  return r->mode == NEAREST && exact < 0x1p20 ? (float)exact : exact;
}

/* Where in the input an element of the output lies. */
static double source_of(const resize *r, const resize_axis *axis, int64_t output) {
  double at = (double)output, in = (double)axis->in, out = (double)axis->out;
  double centred = unscaled(r, axis, at + 0.5) - 0.5;
  switch (r->mapping) {
  case SYMMETRIC: return in / 2 * (1 - out / (axis->scale * in)) + centred;
  case PYTORCH: return axis->out > 1 ? centred : 0;
  case ALIGN_CORNERS: return axis->out > 1 ? at * (in - 1) / (out - 1) : 0;
  case ASYMMETRIC: return unscaled(r, axis, at);
  case TF_NEAREST: return centred + 0.5;
  case CROP:
    if (axis->out == 1) return (axis->start + axis->end) * (in - 1) / 2;
    return axis->start * (in - 1) + at * (axis->end - axis->start) * (in - 1) / (out - 1);
  default: return centred;
  }
}

static double nearest_to(const resize *r, const resize_axis *axis, double source) {
  switch (r->rounding) {
  case PREFER_FLOOR: return ceil(source - 0.5);
  case PREFER_CEIL: return floor(source + 0.5);
  case FLOOR: return floor(source);
  case CEIL: return ceil(source);
  default: return axis->scale < 1 ? ceil(source) : floor(source);
  }
}

static double filter(const resize *r, double distance) {
  double d = fabs(distance), a = r->cubic_a;
  if (r->mode == LINEAR) return fmax(1 - d, 0);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

/* Antialiasing widens the filter by the inverse of this. */
static double sharpness(const resize *r, const resize_axis *axis) {
  return r->antialias ? fmin(axis->scale, 1) : 1;
}

static int64_t taps_of(const resize *r, const resize_axis *axis) {
  return r->mode == NEAREST ? 1 : 2 * (int64_t)ceil((r->mode == CUBIC ? 2 : 1) / sharpness(r, axis));
}

/* Fills an output's row of both tables. A tap beyond an end reads that end. False if it is extrapolated. */
static bool describe_output(const resize *r, const resize_axis *axis, int64_t output, int64_t *places,
                            double *weights) {
  int64_t taps = taps_of(r, axis), before = taps / 2 - 1;
  double source = source_of(r, axis, output), last = (double)(axis->in - 1), sum = 0;
  bool inside = r->mapping != CROP || (source >= 0 && source <= last);
  if (!inside) source = 0;
  double first = r->mode == NEAREST ? nearest_to(r, axis, source) : floor(source) - (double)before;
  for (int64_t tap = 0; tap < taps; tap++) {
    double at = first + (double)tap, place = fmin(fmax(at, 0), last);
    places[tap] = (int64_t)place;
    weights[tap] = r->exclude_outside && at != place ? 0 : filter(r, (at - source) * sharpness(r, axis));
    sum += weights[tap];
  }
  for (int64_t tap = 0; tap < taps && sum != 0; tap++) weights[tap] /= sum;
  return inside;
}

/* ---- The composite ---- */

static bool leaves_alone(const resize_axis *axis) {
  return axis->in == axis->out && axis->scale == 1 && axis->start == 0 && axis->end == 1;
}

/* To an integer dtype a value is rounded, and held within its range. */
static ty_tensor *converted(ty_builder *b, ty_tensor *x, ty_dtype dtype) {
  if (ty_failed(b) || x->dtype == dtype || !ty_dtype_in(dtype, TY_INTEGERS)) return ty_emit_cast(b, x, dtype);
  return ty_emit_saturated(b, TY_EMIT(b, round, x), dtype);
}

static ty_tensor *resize_along(ty_builder *b, const ty_call *call, const resize *r, ty_tensor *x, int at) {
  const resize_axis *axis = &r->axes[at];
  const int64_t taps = taps_of(r, axis), table[] = {axis->out, taps};
  ty_tensor *places = ty_emit_table(b, TY_INT64, table, r->mode == NEAREST ? 1 : 2);
  ty_tensor *weights = ty_emit_table(b, TY_FLOAT64, table, 2), *inside = ty_emit_table(b, TY_BOOL, table, 1);
  if (ty_failed(b)) return NULL;
  for (int64_t i = 0; i < axis->out; i++)
    ((bool *)inside->data)[i] =
        describe_output(r, axis, i, (int64_t *)places->data + i * taps, (double *)weights->data + i * taps);
  ty_spec resized;
  ty_spec_of(x, &resized);
  resized.shape[at] = axis->out;
  int64_t outer = ty_dim_product(x->shape, at), inner = ty_dim_product(x->shape + at + 1, x->rank - at - 1);
  ty_tensor *y =
      TY_EMIT_WITH(b, gather, TY_ATTRS(TY_INT(1)), ty_emit_reshape(b, x, TY_DIMS(outer, axis->in, inner)),
                   ty_emit_transfer(b, places, call->device));
  if (r->mode != NEAREST) {
    weights = ty_emit_transfer(b, ty_emit_cast(b, weights, x->dtype), call->device);
    y = ty_emit_reduce_axis(b, &ty_op_reduce_sum, TY_EMIT(b, mul, y, ty_emit_unsqueeze(b, weights, 2)), 2,
                            false);
  }
  if (r->mapping == CROP) {
    ty_tensor *fill = ty_emit_scalar(b, call->device, TY_FLOAT64, ty_scalar_float(r->extrapolation));
    inside = ty_emit_unsqueeze(b, ty_emit_transfer(b, inside, call->device), 1);
    y = TY_EMIT(b, where, inside, y, converted(b, fill, x->dtype));
  }
  return ty_emit_reshape(b, y, resized.shape, resized.rank);
}

static void resize_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  resize r;
  ty_spec result;
  ty_tensor *x = call->inputs[X];
  b->status = resized_spec(call, &r, &result);
  if (ty_failed(b)) return;
  if (ty_dim_product(result.shape, result.rank) == 0) { /* a view keeps it joined to x's gradient */
    outputs[0] = ty_emit_reshape(b, ty_emit_narrow(b, x, 0, 0, 0), result.shape, result.rank);
    return;
  }
  if (r.mode != NEAREST) x = ty_emit_cast(b, x, ty_is_float(x->dtype) ? ty_dtype_wide(x->dtype) : TY_FLOAT64);
  for (int grows = 0; grows < 2; grows++) /* shrinking first keeps the steps no larger than the ends */
    for (int at = result.rank - 1; at >= 0; at--)
      if (!leaves_alone(&r.axes[at]) && (r.axes[at].out > r.axes[at].in) == grows)
        x = resize_along(b, call, &r, x, at);
  outputs[0] = converted(b, x, result.dtype);
}

/* ---- The records ---- */

static const ty_attr_rule resize_attrs[] = {
    TY_CHOICE_RULE("mode", "nearest", "linear", "cubic"),
    TY_CHOICE_RULE("coordinate_transformation_mode", "half_pixel", "half_pixel_symmetric",
                   "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize",
                   "tf_half_pixel_for_nn"),
    TY_CHOICE_RULE("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    {"cubic_coeff_a", TY_ATTR_FLOAT, TY_FLOAT(-0.75)},
    {"exclude_outside", TY_ATTR_INT, TY_INT(0)},
    {"extrapolation_value", TY_ATTR_FLOAT, TY_FLOAT(0)},
    {"antialias", TY_ATTR_INT, TY_INT(0)},
    {"axes", TY_ATTR_INTS},
    TY_CHOICE_RULE("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller"),
};

TY_ONNX_OP(resize, "Resize", 11,
           .doc = "Resamples to new lengths, given as scales or as sizes, from the nearest element or by "
                  "linear or cubic interpolation.",
           .inputs = {{"X", TY_ANY_DTYPE},
                      {"roi", TY_FLOATS, TY_IN_HOST | TY_IN_OPTIONAL},
                      {"scales", TY_ONLY(TY_FLOAT32), TY_IN_HOST | TY_IN_OPTIONAL},
                      {"sizes", TY_ONLY(TY_INT64), TY_IN_HOST | TY_IN_OPTIONAL}},
           .n_outputs = 1, TY_ATTR_RULES(resize_attrs), .shape = resize_shape, .composite = resize_composite);

static const ty_attr_rule old_attrs[] = {TY_CHOICE_RULE("mode", "nearest", "linear"),
                                         {"scales", TY_ATTR_FLOATS, .required = true}};

#define OLD_FORM(c_name, op_type, first, ...) \
  TY_ONNX_OP(c_name, op_type, first, .n_outputs = 1, .attrs = old_attrs, .shape = resize_shape, \
             .composite = resize_composite, __VA_ARGS__)
#define SCALES_INPUT \
  { "scales", TY_ONLY(TY_FLOAT32), TY_IN_HOST }

OLD_FORM(resize_10, "Resize", 10, .until = 10, .inputs = {{"X", TY_ANY_DTYPE}, SCALES_INPUT}, .n_attrs = 1,
         .doc = "Resize by scales, with asymmetric coordinates.");

OLD_FORM(upsample, "Upsample", 9, .inputs = {{"X", TY_ANY_DTYPE}, SCALES_INPUT}, .n_attrs = 1,
         .doc = "The older name of Resize by scales, with asymmetric coordinates.");

OLD_FORM(upsample_7, "Upsample", 7, .until = 8, .inputs = {{"X", TY_ANY_DTYPE}}, .n_attrs = 2,
         .doc = "Upsample with its scales in an attribute.");
