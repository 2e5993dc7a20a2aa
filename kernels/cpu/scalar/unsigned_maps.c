/* The elementwise functions of uint64. */
#include <stdint.h>

typedef uint64_t number;
#include "integer_maps.h"

MAP(abs, 1, a)
MAP(sign, 1, a > 0)
MAP(div, 2, a / b)
MAP(mod, 2, a % b)
MAP(fmod, 2, a % b)
MAP(pow, 2, power(a, b))

const ty_maps ty_unsigned_maps = {TY_COMMON_MAPS(TY_MAP_ENTRY) TY_FOLD_ENTRIES};
