/* Normalising an array. Sums are in float64, whose range holds the square of every float. */
#ifndef TY_KERNELS_CPU_RESCALE_H
#define TY_KERNELS_CPU_RESCALE_H

#include <stdint.h>

#include "isa.h"

typedef struct ty_rescale_kernels {
  double (*sum_squares)(ty_format format, const void *in, int64_t count);
  void (*scale)(ty_format format, const void *in, int64_t count, double factor, float *out);
} ty_rescale_kernels;

TY_ISA_TABLES(ty_rescale_kernels, ty_rescale)

#endif
