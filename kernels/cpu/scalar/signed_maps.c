/* The elementwise functions of int64. */
#include <stdint.h>

typedef int64_t number;
#include "integer_maps.h"

/* Dividing INT64_MIN by -1 would trap. */
static int64_t truncated_remainder(int64_t a, int64_t b) { return b == -1 ? 0 : a % b; }

static int64_t floored_remainder(int64_t a, int64_t b) {
  int64_t rest = truncated_remainder(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

MAP(abs, 1, a < 0 ? -(uint64_t)a : (uint64_t)a)
MAP(sign, 1, (a > 0) - (a < 0))
MAP(div, 2, b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b)
MAP(mod, 2, floored_remainder(a, b))
MAP(fmod, 2, truncated_remainder(a, b))
/* A negative power is cut to 0, unless the base is 1 or -1. */
MAP(pow, 2, b < 0 && a != 1 && a != -1 ? 0 : power((uint64_t)a, (uint64_t)b))

const ty_maps ty_signed_maps = {TY_COMMON_MAPS(TY_MAP_ENTRY) TY_FOLD_ENTRIES};
