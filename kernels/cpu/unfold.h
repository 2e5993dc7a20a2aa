/* Copies what one tap of a convolution sees along one line of outputs into columns, and back. */
#ifndef TY_KERNELS_CPU_UNFOLD_H
#define TY_KERNELS_CPU_UNFOLD_H

#include <stdint.h>

#include "isa.h"

/* The same line in each channel. Outputs `first` to `end - 1` see `image`, `step` apart, and the others of
 * the `count` see padding. */
typedef struct ty_tap_line {
  float *image, *columns;
  int64_t channels, image_stride, column_stride;
  int64_t count, first, end, step;
  /* NULL, or with a step of 1: for each output, and 15 more, all ones or else 0 if it sees padding after all.
   */
  const int32_t *keep;
} ty_tap_line;

typedef struct ty_unfold_kernels {
  /* It may overwrite 15 floats after each line of columns. */
  void (*unfold)(const ty_tap_line *line);
  /* Adds to the image. */
  void (*fold)(const ty_tap_line *line);
} ty_unfold_kernels;

TY_ISA_TABLES(ty_unfold_kernels, ty_unfold)

#endif
