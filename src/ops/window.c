#include "ops/window.h"

/* It keeps every product of two of a window's numbers within 64 bits. */
#define LARGEST INT32_MAX

const char *const ty_auto_pad_names[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", NULL};

ty_status ty_window_check_list(const ty_call *call, int index, int count, int64_t least) {
  const ty_attr *attr = &call->attrs[index];
  const char *name = call->op->attrs[index].name;
  if (!attr->given) return TY_OK;
  if (attr->count != count)
    return ty_fail(call->ctx, TY_E_VALUE, "%s must have %d items for this input, got %d", name, count,
                   attr->count);
  for (int i = 0; i < count; i++)
    if (attr->ints[i] < least || attr->ints[i] > LARGEST)
      return ty_fail(call->ctx, TY_E_VALUE, "%s must be from %lld to %d, got %s", name, (long long)least,
                     LARGEST, ty_format_shape(attr->ints, count).text);
  return TY_OK;
}

static int64_t item(const ty_call *call, int index, int i, int64_t preset) {
  return call->attrs[index].given ? call->attrs[index].ints[i] : preset;
}

static void pad_to_same(ty_window_axis *axis, bool more_after) {
  int64_t total =
      ty_max(0, (ty_ceil_div(axis->in, axis->stride) - 1) * axis->stride + ty_window_span(axis) - axis->in);
  axis->after = more_after ? total - total / 2 : total / 2;
  axis->before = total - axis->after;
}

static ty_status count_outputs(ty_context *ctx, ty_window_axis *axis, bool round_up) {
  int64_t padded = axis->in + axis->before + axis->after, room = padded - ty_window_span(axis);
  if (axis->in == 0 || room <= (round_up ? -axis->stride : -1))
    return ty_fail(ctx, TY_E_SHAPE, "a window of %lld does not fit an axis of %lld, with %lld of padding",
                   (long long)ty_window_span(axis), (long long)axis->in, (long long)(padded - axis->in));
  axis->out = (round_up ? room + axis->stride - 1 : room) / axis->stride + 1;
  bool starts_in_padding = (axis->out - 1) * axis->stride >= axis->in + axis->before;
  if (round_up && starts_in_padding) axis->out--;
  return TY_OK;
}

ty_status ty_window_read(const ty_call *call, const int64_t *shape, int rank, const int64_t *kernel,
                         bool round_up, ty_window *window) {
  int n = window->rank = rank - 2;
  if (n < 1 || n > TY_WINDOW_AXES)
    return ty_fail(call->ctx, TY_E_SHAPE, "the input must be [batch, channels] and 1 to %d more axes, got %s",
                   TY_WINDOW_AXES, ty_format_shape(shape, rank).text);
  TY_TRY(ty_window_check_list(call, TY_WINDOW_KERNEL, n, 1));
  TY_TRY(ty_window_check_list(call, TY_WINDOW_STRIDES, n, 1));
  TY_TRY(ty_window_check_list(call, TY_WINDOW_DILATIONS, n, 1));
  TY_TRY(ty_window_check_list(call, TY_WINDOW_PADS, 2 * n, 0));
  int64_t mode = call->attrs[TY_WINDOW_AUTO_PAD].i;
  if (mode != TY_PAD_NOTSET && call->attrs[TY_WINDOW_PADS].given)
    return ty_fail(call->ctx, TY_E_VALUE, "pads and auto_pad cannot both be given");
  for (int i = 0; i < n; i++) {
    ty_window_axis *axis = &window->axes[i];
    *axis = (ty_window_axis){.in = shape[2 + i],
                             .out = TY_DIM_UNKNOWN,
                             .kernel = kernel ? kernel[i] : item(call, TY_WINDOW_KERNEL, i, 1),
                             .stride = item(call, TY_WINDOW_STRIDES, i, 1),
                             .dilation = item(call, TY_WINDOW_DILATIONS, i, 1),
                             .before = item(call, TY_WINDOW_PADS, i, 0),
                             .after = item(call, TY_WINDOW_PADS, n + i, 0)};
    if (axis->in < 0 || axis->kernel < 0) continue;
    if (axis->kernel == 0 || axis->kernel > LARGEST)
      return ty_fail(call->ctx, TY_E_SHAPE, "a kernel's length must be from 1 to %d, got %lld", LARGEST,
                     (long long)axis->kernel);
    if (mode == TY_PAD_SAME_UPPER || mode == TY_PAD_SAME_LOWER) pad_to_same(axis, mode == TY_PAD_SAME_UPPER);
    TY_TRY(count_outputs(call->ctx, axis, round_up && mode == TY_PAD_NOTSET));
  }
  return TY_OK;
}
