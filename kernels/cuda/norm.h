// Parameters of the layer norm and RMS norm kernels. Arrays are dense, and a team takes a row at a time.
#ifndef TY_KERNELS_CUDA_NORM_H
#define TY_KERNELS_CUDA_NORM_H

#include "array.h"

// ty_norm_*, with a team for each row, and ty_norm_grad_*, with any number of teams up to that.
typedef struct {
  int64_t rows, width;
  int32_t centered; // whether the mean is taken away
  double epsilon;
  ty_array x, y;         // [rows, width]
  ty_array weight, bias; // [width]
  ty_array mean, rstd;   // [rows]
  ty_array y_grad, x_grad;
  ty_array weight_grads, bias_grads; // [teams, width]: each team's sums over its rows
} ty_norm_params;

#endif
