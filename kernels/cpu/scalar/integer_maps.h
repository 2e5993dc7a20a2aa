/* The elementwise functions that signed and unsigned integers share. The including file defines `number`.
 * Arithmetic is unsigned, so that it wraps. */
#include "cpu/elementwise.h"

static number plus(number a, number b) { return (number)((uint64_t)a + (uint64_t)b); }
static number larger(number a, number b) { return a > b ? a : b; }
static number smaller(number a, number b) { return a < b ? a : b; }

static uint64_t power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) result *= base;
  return result;
}

#include "common_maps.h"

MAP(neg, 1, -(uint64_t)a)
MAP(sub, 2, (uint64_t)a - (uint64_t)b)
MAP(mul, 2, ((uint64_t)a * (uint64_t)b))
