/* Conversions of dense arrays to and from float32. */
#ifndef TY_KERNELS_CPU_CAST_H
#define TY_KERNELS_CPU_CAST_H

#include <stdint.h>

#include "isa.h"

typedef void ty_cast(void *to, const void *from, int64_t n);

typedef struct ty_float_casts {
  ty_cast *from_bf16, *from_f16, *from_byte;
  ty_cast *to_bf16, *to_f16, *to_bool;
} ty_float_casts;

TY_ISA_TABLES(ty_float_casts, ty_casts)

#endif
