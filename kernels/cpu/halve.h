/* The commonest pooling: the greatest or the mean of each 2 by 2 block. `x` is `2 * rows` dense rows of
 * `width`. An odd last column is neither read nor written. */
#ifndef TY_KERNELS_CPU_HALVE_H
#define TY_KERNELS_CPU_HALVE_H

#include <stdbool.h>
#include <stdint.h>

#include "isa.h"

typedef struct ty_halve_kernels {
  void (*forward)(float *y, const float *x, int64_t rows, int64_t width, bool averages);
  /* A block's gradient goes to the first of its greatest elements, or of its NaNs. Without `x` it is shared
   * out. */
  void (*backward)(float *dx, const float *dy, const float *x, int64_t rows, int64_t width);
} ty_halve_kernels;

TY_ISA_TABLES(ty_halve_kernels, ty_halve)

#endif
