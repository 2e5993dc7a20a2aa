/* The elementwise functions that signed and unsigned integers share. The including file defines `integer`.
 * Arithmetic is unsigned, so that it wraps. */
#include "cpu/elementwise.h"

#define MAP(...) TY_SCALAR_MAP(integer, __VA_ARGS__)

static integer larger(integer a, integer b) { return a > b ? a : b; }
static integer smaller(integer a, integer b) { return a < b ? a : b; }

static uint64_t power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) result *= base;
  return result;
}

#include "order_maps.h"

MAP(neg, 1, -(uint64_t)a)
MAP(add, 2, (uint64_t)a + (uint64_t)b)
MAP(sub, 2, (uint64_t)a - (uint64_t)b)
MAP(mul, 2, ((uint64_t)a * (uint64_t)b))
