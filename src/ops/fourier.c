/* Fourier transforms. The last axis of a signal holds a real value, or a real and an imaginary part. */
#include <inttypes.h>
#include <math.h>

#include "ops/formulas.h"
#include "ops/rules.h"

static ty_status fourier_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  ty_spec_of(x, outputs);
  if (x->rank >= 2 && x->shape[x->rank - 1] == 2) return TY_OK;
  return ty_fail(call->ctx, TY_E_SHAPE, "expected [..., length, 2], got %s", TY_SHAPE(x));
}

/* Two products with matrices of length^2 elements, where there is no kernel. */
static void fourier_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = outputs[0] = call->inputs[0];
  if (x->numel == 0) return;
  int64_t n = x->shape[x->rank - 2];
  ty_tensor *steps =
      TY_EMIT(b, mul, ty_emit_count(b, x->device, n), ty_emit_count_along(b, x->device, n, 0, 2));
  steps = ty_emit_cast(b, TY_EMIT(b, mod, steps, ty_emit_index(b, x->device, n)), TY_FLOAT64);
  ty_tensor *angles = ty_emit_scale(b, steps, (call->attrs[0].i ? 2 : -2) * M_PI / (double)n);
  ty_tensor *wide = ty_emit_cast(b, x, TY_FLOAT64),
            *minus_imaginary = TY_EMIT(b, neg, ty_emit_narrow(b, wide, -1, 1, 1));
  ty_tensor *times_i =
      TY_EMIT_WITH(b, concat, TY_ATTRS(TY_INT(-1)), minus_imaginary, ty_emit_narrow(b, wide, -1, 0, 1));
  ty_tensor *y = TY_EMIT(b, add, TY_EMIT(b, mat_mul, TY_EMIT(b, cos, angles), wide),
                         TY_EMIT(b, mat_mul, TY_EMIT(b, sin, angles), times_i));
  outputs[0] = ty_emit_cast(b, y, x->dtype);
}

static void fourier_gradient(ty_builder *b, const ty_backward *back) {
  back->input_grads[0] =
      TY_EMIT_WITH(b, fourier, TY_ATTRS(TY_INT(!back->forward.attrs[0].i)), back->output_grads[0]);
}

static const ty_attr_rule fourier_attrs[] = {{"inverse", TY_ATTR_INT, TY_INT(0)}};

TY_OWN_OP(fourier, "Fourier",
          .doc = "The discrete transform of complex [..., length, 2], unscaled in both directions.",
          .inputs = {{"X", TY_FLOATS}}, .n_outputs = 1, TY_ATTR_RULES(fourier_attrs), .shape = fourier_shape,
          .composite = fourier_composite, .gradient = fourier_gradient);

/* ---- DFT ---- */

enum { DFT_INVERSE, DFT_ONESIDED, DFT_AXIS };

typedef struct transform {
  int axis;
  int64_t length;
  bool inverse, onesided;
} transform;

static ty_status read_transform(const ty_call *call, transform *t) {
  const ty_tensor *x = call->inputs[0];
  int64_t axis = call->op == &ty_op_dft ? -2 : call->attrs[DFT_AXIS].i,
          parts = x->rank < 2 ? 0 : x->shape[x->rank - 1];
  *t = (transform){.inverse = call->attrs[DFT_INVERSE].i, .onesided = call->attrs[DFT_ONESIDED].i};
  if (parts != 1 && parts != 2)
    return ty_fail(call->ctx, TY_E_SHAPE,
                   "expected a real [..., length, 1] or a complex [..., length, 2], got %s", TY_SHAPE(x));
  if (ty_input(call, 2)) TY_TRY(ty_read_int(call, 2, &axis));
  TY_TRY(ty_check_axis(call->ctx, axis, x->rank, &t->axis));
  if (t->axis == x->rank - 1)
    return ty_fail(call->ctx, TY_E_AXIS,
                   "the last axis holds the parts of a number, and cannot be transformed");
  t->length = t->inverse && t->onesided ? 2 * (x->shape[t->axis] - 1) : x->shape[t->axis];
  if (ty_input(call, 1)) TY_TRY(ty_read_int(call, 1, &t->length));
  if (t->length >= 1) return TY_OK;
  return ty_fail(call->ctx, TY_E_VALUE, "the transform's length must be at least 1, got %" PRId64, t->length);
}

static ty_status dft_shape(const ty_call *call, ty_spec *outputs) {
  transform t;
  TY_TRY(read_transform(call, &t));
  ty_spec_of(call->inputs[0], outputs);
  outputs->shape[t.axis] = t.onesided && !t.inverse ? t.length / 2 + 1 : t.length;
  outputs->shape[outputs->rank - 1] = t.onesided && t.inverse ? 1 : 2;
  return TY_OK;
}

/* Complex, and cut or padded with zeros to `length` steps. */
static ty_tensor *fitted(ty_builder *b, ty_tensor *x, int64_t length) {
  if (ty_failed(b)) return NULL;
  const int64_t pads[] = {0, 0, length - x->shape[x->rank - 2], 2 - x->shape[x->rank - 1]};
  return TY_EMIT(b, pad, x, ty_emit_ints(b, pads, 4), NULL, ty_emit_ints(b, (int64_t[]){-2, -1}, 2));
}

/* In the real part of an inverse transform, a bin counts twice if it has a mirror image. */
static ty_tensor *with_mirrors(ty_builder *b, ty_tensor *half, const ty_call *call, int64_t length) {
  half = fitted(b, half, length / 2 + 1);
  ty_tensor *bins = ty_emit_count_along(b, call->device, length / 2 + 1, 0, 2);
  ty_tensor *phase = TY_EMIT(b, mod, TY_EMIT(b, add, bins, bins), ty_emit_index(b, call->device, length));
  return TY_EMIT(b, where, ty_emit_cast(b, phase, TY_BOOL), TY_EMIT(b, add, half, half), half);
}

static void dft_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  transform t = {0};
  b->status = read_transform(call, &t);
  ty_tensor *x = ty_emit_swap_axes(b, ty_emit_widened(b, call->inputs[0]), t.axis, -2);
  if (t.onesided && t.inverse) x = with_mirrors(b, x, call, t.length);
  x = TY_EMIT_WITH(b, fourier, TY_ATTRS(TY_INT(t.inverse)), fitted(b, x, t.length));
  if (t.onesided)
    x = t.inverse ? ty_emit_narrow(b, x, -1, 0, 1) : ty_emit_narrow(b, x, -2, 0, t.length / 2 + 1);
  if (t.inverse) x = TY_EMIT(b, div, x, ty_emit_number(b, x, (double)t.length));
  outputs[0] = ty_emit_cast(b, ty_emit_swap_axes(b, x, t.axis, -2), call->inputs[0]->dtype);
}

static const ty_attr_rule dft_attrs[] = {{"inverse", TY_ATTR_INT, TY_INT(0)},
                                         {"onesided", TY_ATTR_INT, TY_INT(0)},
                                         {"axis", TY_ATTR_INT, TY_INT(1)}};

#define LENGTH(name, flags) \
  { name, TY_INDICES, TY_IN_HOST | (flags) }

TY_ONNX_OP(
    dft, "DFT", 20,
    .doc = "The discrete Fourier transform along an axis, or its inverse. With `onesided`, the spectrum "
           "is the first half of that of a real signal.",
    .inputs = {{"input", TY_FLOATS}, LENGTH("dft_length", TY_IN_OPTIONAL), LENGTH("axis", TY_IN_OPTIONAL)},
    .n_outputs = 1, .attrs = dft_attrs, .n_attrs = DFT_AXIS, .shape = dft_shape, .composite = dft_composite);

TY_ONNX_OP(dft_17, "DFT", 17, .until = 19, .doc = "DFT with its axis as an attribute.",
           .inputs = {{"input", TY_FLOATS}, LENGTH("dft_length", TY_IN_OPTIONAL)}, .n_outputs = 1,
           TY_ATTR_RULES(dft_attrs), .shape = dft_shape, .composite = dft_composite);

/* ---- STFT ---- */

enum { STFT_SIGNAL, STFT_STEP, STFT_WINDOW, STFT_LENGTH };

typedef struct framing {
  int64_t step, length, count;
} framing;

static ty_status read_framing(const ty_call *call, framing *f) {
  const ty_tensor *x = call->inputs[STFT_SIGNAL], *window = ty_input(call, STFT_WINDOW);
  if (x->rank != 3 || (x->shape[2] != 1 && x->shape[2] != 2))
    return ty_fail(call->ctx, TY_E_SHAPE,
                   "expected a real [batch, length, 1] or a complex [batch, length, 2], got %s", TY_SHAPE(x));
  f->length = window ? window->numel : x->shape[1];
  TY_TRY(ty_read_int(call, STFT_STEP, &f->step));
  if (ty_input(call, STFT_LENGTH)) TY_TRY(ty_read_int(call, STFT_LENGTH, &f->length));
  if (f->step < 1 || f->length < 1 || f->length > x->shape[1])
    return ty_fail(call->ctx, TY_E_VALUE,
                   "expected a step of at least 1 and a frame of 1 to %" PRId64 " samples, got %" PRId64
                   " and %" PRId64,
                   x->shape[1], f->step, f->length);
  f->count = (x->shape[1] - f->length) / f->step + 1;
  return ty_expect_shape(call, STFT_WINDOW, &f->length, 1);
}

static ty_status stft_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[STFT_SIGNAL];
  framing f;
  TY_TRY(read_framing(call, &f));
  *outputs =
      (ty_spec){x->dtype, 4, {x->shape[0], f.count, call->attrs[0].i ? f.length / 2 + 1 : f.length, 2}};
  return TY_OK;
}

static void stft_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[STFT_SIGNAL], *window = ty_emit_widened(b, ty_input(call, STFT_WINDOW));
  framing f = {0};
  if (!ty_failed(b)) b->status = read_framing(call, &f);
  ty_tensor *starts =
      TY_EMIT(b, mul, ty_emit_count_along(b, x->device, f.count, 0, 2), ty_emit_index(b, x->device, f.step));
  ty_tensor *frames = TY_EMIT_WITH(b, gather, TY_ATTRS(TY_INT(1)), ty_emit_widened(b, x),
                                   TY_EMIT(b, add, starts, ty_emit_count(b, x->device, f.length)));
  if (window) frames = TY_EMIT(b, mul, frames, ty_emit_unsqueeze(b, window, 1));
  outputs[0] = ty_emit_cast(b, TY_EMIT_WITH(b, dft, TY_ATTRS(TY_INT(0), call->attrs[0]), frames), x->dtype);
}

static const ty_attr_rule stft_attrs[] = {{"onesided", TY_ATTR_INT, TY_INT(1)}};

TY_ONNX_OP(stft, "STFT", 17, .doc = "The DFT of each frame of a signal, times a window.",
           .inputs = {{"signal", TY_FLOATS, TY_IN_T},
                      LENGTH("frame_step", 0),
                      {"window", TY_FLOATS, TY_IN_T | TY_IN_OPTIONAL},
                      LENGTH("frame_length", TY_IN_OPTIONAL)},
           .n_outputs = 1, TY_ATTR_RULES(stft_attrs), .shape = stft_shape, .composite = stft_composite);
