// Parameters of the kernels that slide a window over planes. A plane is one channel of one sample.
#ifndef TY_KERNELS_CUDA_WINDOW_H
#define TY_KERNELS_CUDA_WINDOW_H

#include "array.h"

// Tap k of output o reads input o * stride + k * dilation - before.
typedef struct {
  int32_t in, out, kernel, stride, dilation, before, after;
} ty_sliding_axis;

// A window of fewer axes starts with ones of length 1.
typedef struct {
  ty_sliding_axis depth, height, width;
  int32_t in_plane, out_plane, taps;
} ty_sliding;

// ty_unfold has a thread for each output position of each plane, and ty_fold one for each input position.
typedef struct {
  ty_sliding window;
  int64_t samples, channels;
  ty_array planes;  // [samples, channels, in_plane]
  ty_array columns; // [channels, taps, samples, out_plane]
} ty_columns_params;

// Each pooling kernel has a thread for each element that it writes.
typedef struct {
  ty_sliding window;
  int64_t planes;
  int32_t counts_padding; // in an average
  ty_array x, y;          // or their gradients
  int64_t *places;        // where in x each maximum lies; may be NULL in the forward pass
} ty_pool_params;

#endif
