/* The strided, broadcasting, threaded loop behind every elementwise op and copy. */
#ifndef TY_CPU_LOOP_H
#define TY_CPU_LOOP_H

#include "cpu/convert.h"
#include "cpu/elementwise.h"
#include "cpu/provider.h"

/* The functions of a working dtype. */
static inline const ty_maps *ty_maps_of(ty_isa isa, ty_dtype working) {
  if (working == TY_FLOAT32) return ty_float_maps(isa);
  if (working == TY_FLOAT64) return &ty_double_maps;
  return working == TY_INT64 ? &ty_signed_maps : &ty_unsigned_maps;
}

/* The bytes between neighbours along an axis. */
static inline int64_t ty_step(const ty_tensor *t, int axis) {
  return t->strides[axis] * ty_dtype_size(t->dtype);
}

/* Dense elements at `data` with the shape of `like`, as a tensor for the functions here. */
ty_tensor ty_cpu_array(const ty_tensor *like, void *data, ty_dtype dtype);

/* Where to compute the dense output `out` in `working`: in itself, or else in scratch memory. */
ty_status ty_cpu_workspace(const ty_call *call, const ty_tensor *out, ty_dtype working, ty_tensor *workspace);

/* Writes a function of the inputs, broadcast and converted to `working`, to `out`. An input shares the
 * output's memory exactly or not at all. Only a tensor's device, data, dtype and geometry are read. */
void ty_cpu_map(ty_map_id id, ty_dtype working, const ty_tensor *out, ty_tensor *const *inputs, int n_inputs);

/* The same with no function: it only broadcasts and converts. Copying a workspace to itself costs nothing. */
void ty_cpu_copy(const ty_tensor *out, const ty_tensor *in);

/* Sets every element of `out` to one value of `dtype`, converted. */
void ty_cpu_fill(const ty_tensor *out, const void *value, ty_dtype dtype);

#endif
