/* Finding a provider's kernels. */
#ifndef TY_EAGER_KERNELS_H
#define TY_EAGER_KERNELS_H

#include "eager/kernel.h"

/* Builds the device's index from op to first entry. */
ty_status ty_index_kernels(ty_device *device);

static inline const ty_kernel *ty_first_kernel(const ty_device *device, const ty_op *op) {
  return op->id < 0 ? NULL : device->kernels[op->id];
}

/* The first entry that takes a checked call, or NULL. */
const ty_kernel *ty_choose_kernel(const ty_call *call);

/* Runs the entry, and releases what it borrowed. */
ty_status ty_run_kernel(const ty_kernel *kernel, const ty_call *call);

#endif
