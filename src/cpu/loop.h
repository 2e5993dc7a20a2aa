/* The strided, broadcasting, threaded loop behind every elementwise op and copy. */
#ifndef TY_CPU_LOOP_H
#define TY_CPU_LOOP_H

#include "cpu/convert.h"
#include "cpu/elementwise.h"
#include "cpu/provider.h"

/* The function that computes `id` in a working dtype. */
static inline ty_map *ty_find_map(ty_isa isa, ty_dtype working, ty_map_id id) {
  if (working == TY_FLOAT32) return ty_float_maps(isa)->map[id];
  if (working == TY_FLOAT64) return ty_double_maps.map[id];
  return working == TY_INT64 ? ty_signed_maps.map[id] : ty_unsigned_maps.map[id];
}

/* Writes a function of the inputs, broadcast and converted to `working`, to `out`. An input shares the output's
 * memory exactly or not at all. Only a tensor's device, data, dtype and geometry are read. */
void ty_cpu_map(ty_map_id id, ty_dtype working, const ty_tensor *out, ty_tensor *const *inputs, int n_inputs);

/* The same with no function: it only broadcasts and converts. */
void ty_cpu_copy(const ty_tensor *out, const ty_tensor *in);

/* Sets every element of `out` to one value of `dtype`, converted. */
void ty_cpu_fill(const ty_tensor *out, const void *value, ty_dtype dtype);

#endif
