// Parameters of the softmax and cross-entropy kernels. A team takes each row.
#ifndef TY_KERNELS_CUDA_SOFTMAX_H
#define TY_KERNELS_CUDA_SOFTMAX_H

#include "array.h"

// ty_softmax_*: over the middle axis of dense [rows / inner, width, inner] arrays. Packed only if inner is 1.
typedef struct {
  ty_array x, y;
  int64_t rows, width, inner;
  int32_t logarithm;
} ty_softmax_params;

// ty_row_losses_*, ty_total_loss_{float,double}, which is one team, and ty_loss_grad_*. A row whose target is
// ignored or out of range has no loss and no gradient.
typedef struct {
  ty_array logits;        // [rows, width]
  const int64_t *targets; // [rows]
  int64_t rows, width, ignored;
  int32_t mean;
  ty_array losses, lse;  // [rows]
  ty_array total, count; // one element each
  ty_array grad;         // of the loss
  int64_t grad_stride;   // from row to row
  ty_array logits_grad;
} ty_loss_params;

#endif
