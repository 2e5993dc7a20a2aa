// Parameters of the batch norm kernels, which see x as [batch, channels, run].
//
// ty_batch_norm_sums has `parts` blocks for each channel, and each writes its share of that channel's sums:
//
//   given             sums                 weighted_sums
//   x                 the mean
//   x, mean           the variance
//   and y_grad, too   the bias's gradient  the weight's gradient
//
// ty_batch_norm and ty_batch_norm_grad have a thread for each pack. The second reads the whole sums.
#ifndef TY_KERNELS_CUDA_BATCH_NORM_H
#define TY_KERNELS_CUDA_BATCH_NORM_H

#include "array.h"

typedef struct {
  int64_t batch, channels, run, parts;
  double epsilon;
  ty_array x, y_grad, out; // out is y, or x's gradient
  ty_array weight, bias;   // may be left out
  ty_array mean, variance;
  ty_array sums, weighted_sums; // [parts, channels], or [channels] once whole
} ty_batch_norm_params;

#endif
