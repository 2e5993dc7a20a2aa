/* The windows and filter banks of signal processing, computed in float64 on the call's device. */
#include <inttypes.h>
#include <math.h>

#include "ops/formulas.h"
#include "ops/rules.h"

enum { FILTER_DTYPE, WINDOW_PERIODIC };

static const ty_attr_rule filter_attrs[] = {{"output_datatype", TY_ATTR_INT, TY_INT(TY_FLOAT32)},
                                            {"periodic", TY_ATTR_INT, TY_INT(1)}};

#define COUNT(name) \
  { name, TY_INDICES, TY_IN_HOST }

static ty_status read_count(const ty_call *call, int input, int64_t least, int64_t *count) {
  TY_TRY(ty_read_int(call, input, count));
  if (*count >= least) return TY_OK;
  return ty_fail(call->ctx, TY_E_VALUE, "\"%s\" must be at least %" PRId64 ", got %" PRId64,
                 call->op->inputs[input].name, least, *count);
}

static ty_tensor *real_count(ty_builder *b, const ty_call *call, int64_t count) {
  return ty_emit_cast(b, ty_emit_count(b, call->device, count), TY_FLOAT64);
}

/* ---- Windows ---- */

static ty_status window_shape(const ty_call *call, ty_spec *outputs) {
  outputs->rank = 1;
  TY_TRY(read_count(call, 0, 0, outputs->shape));
  return ty_read_dtype(call, FILTER_DTYPE, TY_NUMBERS, &outputs->dtype);
}

/* mean - first cos(t) + second cos(2 t), over one period. */
static ty_tensor *cosine_sum(ty_builder *b, const ty_call *call, double mean, double first, double second) {
  int64_t size = ty_value_at(call->inputs[0], 0).i, period = call->attrs[WINDOW_PERIODIC].i ? size : size - 1;
  ty_tensor *t = ty_emit_scale(b, real_count(b, call, size), 2 * M_PI / (double)ty_max(period, 1));
  ty_tensor *waves = TY_EMIT(b, sub, ty_emit_scale(b, TY_EMIT(b, cos, TY_EMIT(b, add, t, t)), second),
                             ty_emit_scale(b, TY_EMIT(b, cos, t), first));
  return ty_emit_cast(b, ty_emit_plus(b, waves, mean), (ty_dtype)call->attrs[FILTER_DTYPE].i);
}

#define WINDOW_OP(c_name, whose, ...) \
  static void c_name##_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) { \
    outputs[0] = cosine_sum(b, call, __VA_ARGS__); \
  } \
  TY_ONNX_OP(c_name, whose "Window", 17, \
             .doc = "The " whose " window: symmetric, or one period of a repeating one.", \
             .inputs = {COUNT("size")}, .n_outputs = 1, TY_ATTR_RULES(filter_attrs), .shape = window_shape, \
             .composite = c_name##_composite)

WINDOW_OP(hann_window, "Hann", 0.5, 0.5, 0);
WINDOW_OP(hamming_window, "Hamming", 25.0 / 46, 21.0 / 46, 0);
WINDOW_OP(blackman_window, "Blackman", 0.42, 0.5, 0.08);

/* ---- MelWeightMatrix ---- */

enum { MEL_BANDS, MEL_LENGTH, MEL_RATE, MEL_LOW, MEL_HIGH };

/* The mel scale is proportional to log(1 + hertz / MEL_CORNER). */
#define MEL_CORNER 700.0

static double number_at(const ty_call *call, int input) {
  return ty_scalar_to_double(ty_value_at(call->inputs[input], 0));
}

static ty_status mel_shape(const ty_call *call, ty_spec *outputs) {
  int64_t length = 0, rate = 0, numel = 0;
  TY_TRY(read_count(call, MEL_BANDS, 0, &outputs->shape[1]));
  TY_TRY(read_count(call, MEL_LENGTH, 1, &length));
  TY_TRY(read_count(call, MEL_RATE, 1, &rate));
  if (call->inputs[MEL_LOW]->numel != 1 || call->inputs[MEL_HIGH]->numel != 1)
    return ty_fail(call->ctx, TY_E_SHAPE, "each edge must be one element");
  double low = number_at(call, MEL_LOW), high = number_at(call, MEL_HIGH);
  if (!(0 <= low && low <= high && isfinite(high)))
    return ty_fail(call->ctx, TY_E_VALUE, "expected finite edges with 0 <= lower <= upper, got %g and %g",
                   low, high);
  outputs->rank = 2;
  outputs->shape[0] = length / 2 + 1;
  TY_TRY(ty_shape_count(call->ctx, outputs->shape, 2, &numel));
  return ty_read_dtype(call, FILTER_DTYPE, TY_NUMBERS, &outputs->dtype);
}

/* The bins at which the triangles have their corners. As in ONNX's reference, the last is one step short of
 * the upper edge. */
static ty_tensor *mel_corners(ty_builder *b, const ty_call *call, int64_t count) {
  double low = log1p(number_at(call, MEL_LOW) / MEL_CORNER),
         high = log1p(number_at(call, MEL_HIGH) / MEL_CORNER);
  ty_tensor *mels =
      ty_emit_plus(b, ty_emit_scale(b, real_count(b, call, count), (high - low) / (double)count), low);
  double bins_per_hertz = (number_at(call, MEL_LENGTH) + 1) / number_at(call, MEL_RATE);
  return TY_EMIT(b, floor, ty_emit_scale(b, ty_emit_expm1(b, mels), MEL_CORNER * bins_per_hertz));
}

/* 1 at the peak, and falling by 1 over the distance to the foot, or over one bin if that is 0. */
static ty_tensor *flank(ty_builder *b, ty_tensor *past_peak, ty_tensor *width) {
  width = TY_EMIT(b, max, width, ty_emit_number(b, width, 1));
  return TY_EMIT(b, div, TY_EMIT(b, sub, width, past_peak), width);
}

static void mel_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_spec spec = {0};
  b->status = mel_shape(call, &spec);
  int64_t bands = spec.shape[1];
  ty_tensor *corners = mel_corners(b, call, bands + 2), *peaks = ty_emit_narrow(b, corners, 0, 1, bands);
  ty_tensor *bins = ty_emit_unsqueeze(b, real_count(b, call, spec.shape[0]), 1);
  ty_tensor *rising =
      flank(b, TY_EMIT(b, sub, peaks, bins), TY_EMIT(b, sub, peaks, ty_emit_narrow(b, corners, 0, 0, bands)));
  ty_tensor *falling =
      flank(b, TY_EMIT(b, sub, bins, peaks), TY_EMIT(b, sub, ty_emit_narrow(b, corners, 0, 2, bands), peaks));
  outputs[0] = ty_emit_cast(b, TY_EMIT(b, relu, TY_EMIT(b, min, rising, falling)), spec.dtype);
}

TY_ONNX_OP(mel_weight_matrix, "MelWeightMatrix", 17,
           .doc = "Triangles that turn the bins of a one-sided spectrum into bands of the mel scale.",
           .flags = TY_OP_DETACHES,
           .inputs = {COUNT("num_mel_bins"),
                      COUNT("dft_length"),
                      COUNT("sample_rate"),
                      {"lower_edge_hertz", TY_FLOATS, TY_IN_HOST},
                      {"upper_edge_hertz", TY_FLOATS, TY_IN_HOST}},
           .n_outputs = 1, .attrs = filter_attrs, .n_attrs = 1, .shape = mel_shape,
           .composite = mel_composite);
