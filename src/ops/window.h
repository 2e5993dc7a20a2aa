/* A window that slides over the trailing axes of a [batch, channels, ...] tensor, as ONNX's attributes
 * describe it. */
#ifndef TY_OPS_WINDOW_H
#define TY_OPS_WINDOW_H

#include "ops/op.h"

#define TY_WINDOW_AXES 3

/* A record that has a window starts its attributes with TY_WINDOW_ATTR_RULES. */
enum {
  TY_WINDOW_KERNEL,
  TY_WINDOW_STRIDES,
  TY_WINDOW_DILATIONS,
  TY_WINDOW_PADS,
  TY_WINDOW_AUTO_PAD,
  TY_WINDOW_ATTRS
};
enum { TY_PAD_NOTSET, TY_PAD_SAME_UPPER, TY_PAD_SAME_LOWER, TY_PAD_VALID };

extern const char *const ty_auto_pad_names[];

#define TY_WINDOW_ATTR_RULES(kernel_required) \
  {"kernel_shape", TY_ATTR_INTS, .required = (kernel_required)}, {"strides", TY_ATTR_INTS}, \
      {"dilations", TY_ATTR_INTS}, {"pads", TY_ATTR_INTS}, { \
    "auto_pad", TY_ATTR_CHOICE, TY_INT(TY_PAD_NOTSET), .choices = ty_auto_pad_names \
  }

/* Tap `k` of output `o` reads input `o * stride + k * dilation - before`. */
typedef struct ty_window_axis {
  int64_t in, out; /* lengths; `out` is unknown where `in` is */
  int64_t kernel, stride, dilation;
  int64_t before, after; /* padding */
} ty_window_axis;

typedef struct ty_window {
  int rank;
  ty_window_axis axes[TY_WINDOW_AXES];
} ty_window;

/* Checks the call's attributes against an input's shape. `kernel` has a length for each axis of the window,
 * and is NULL to take `kernel_shape`. With `round_up` the last window may hang over the padding, as in ONNX's
 * `ceil_mode`. */
ty_status ty_window_read(const ty_call *call, const int64_t *shape, int rank, const int64_t *kernel,
                         bool round_up, ty_window *window);

/* Refuses a list attribute unless it has `count` items from `least` to INT32_MAX, or is not given. */
ty_status ty_window_check_list(const ty_call *call, int index, int count, int64_t least);

/* The inputs from a window's first tap to its last. */
static inline int64_t ty_window_span(const ty_window_axis *axis) {
  return (axis->kernel - 1) * axis->dilation + 1;
}

#endif
