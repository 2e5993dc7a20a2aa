/* Dropout of dense floats, with the draws that philox.h gives a float32 tensor. */
#ifndef TY_KERNELS_CPU_DROPOUT_H
#define TY_KERNELS_CPU_DROPOUT_H

#include <stdint.h>

#include "isa.h"

typedef struct ty_dropout {
  uint64_t seed, stream;
  float ratio, scale;
} ty_dropout;

typedef struct ty_dropout_kernels {
  /* For `n` elements from position `first`, a multiple of 4: `kept` is 1 or 0, and `y` is x scale or 0. */
  void (*apply)(float *y, float *kept, const float *x, int64_t first, int64_t n, const ty_dropout *how);
} ty_dropout_kernels;

TY_ISA_TABLES(ty_dropout_kernels, ty_dropouts)

#endif
