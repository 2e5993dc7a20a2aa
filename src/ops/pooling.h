/* What the pooling records share with their kernels. A gradient op has the attributes of its forward op. */
#ifndef TY_OPS_POOLING_H
#define TY_OPS_POOLING_H

#include "ops/window.h"

enum {
  TY_POOL_CEIL_MODE = TY_WINDOW_ATTRS,
  TY_POOL_STORAGE_ORDER,
  TY_POOL_COUNT_PADDING = TY_POOL_STORAGE_ORDER
};

/* `shape` is that of the tensor that is pooled. */
static inline ty_status ty_pool_window(const ty_call *call, const int64_t *shape, int rank,
                                       ty_window *window) {
  return ty_window_read(call, shape, rank, NULL, call->attrs[TY_POOL_CEIL_MODE].i != 0, window);
}

/* Where the taps end that an average with `count_include_pad` divides by. With `ceil_mode` a window may hang
 * over the padding. PyTorch and ONNX Runtime leave that part out, and ONNX's own test, of a dilated window,
 * counts it. PyTorch has no dilated average, so each is followed where it applies. */
static inline int64_t ty_counted_end(const ty_window_axis *axis) {
  return axis->dilation > 1 ? INT64_MAX : axis->in + axis->after;
}

#endif
