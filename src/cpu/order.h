/* The order in which elements are sorted. */
#ifndef TY_CPU_ORDER_H
#define TY_CPU_ORDER_H

#include <math.h>
#include <string.h>

#include "core/dtype.h"

#define TY_SIGN_BIT ((uint64_t)1 << 63)

/* An unsigned integer that rises with the element. Both zeros are one, and NaN is the highest. */
static inline uint64_t ty_sort_key(const void *line, int64_t i, ty_dtype working) {
  if (!ty_is_float(working)) return ((const uint64_t *)line)[i] ^ (working == TY_INT64 ? TY_SIGN_BIT : 0);
  double value = (working == TY_FLOAT32 ? ((const float *)line)[i] : ((const double *)line)[i]) + 0.0;
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? UINT64_MAX : bits & TY_SIGN_BIT ? ~bits : bits | TY_SIGN_BIT;
}

#endif
