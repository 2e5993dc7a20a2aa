/* Launches kernels on a device's stream: those of kernels/cuda/ by name, and others from PTX text. */
#ifndef TY_CUDA_LAUNCH_H
#define TY_CUDA_LAUNCH_H

#include "cuda/device.h"

/* An extent along y or z that is left at 0 counts as 1. A grid with no blocks along x launches nothing. */
typedef struct ty_cuda_grid {
  int64_t blocks[3], threads[3];
  int64_t shared_bytes; /* dynamic */
} ty_cuda_grid;

static inline ty_cuda_grid ty_cuda_blocks(int64_t blocks, int64_t threads) {
  return (ty_cuda_grid){.blocks = {blocks}, .threads = {threads}};
}

/* A thread for each of `count` items. */
static inline ty_cuda_grid ty_cuda_cover(int64_t count, int64_t threads) {
  return ty_cuda_blocks(ty_ceil_div(count, threads), threads);
}

/* Launches the built-in kernel that `name_format` spells, whose one parameter is `*params`. Its module is
 * loaded on first use. */
ty_status ty_cuda_launch(ty_device *device, ty_cuda_grid grid, const void *params, const char *name_format,
                         ...) TY_PRINTF(4, 5);

/* Compiles PTX text. A failure's message holds the compiler's. Unloading waits for the queued work, and must
 * come before the device closes. */
ty_status ty_cuda_load_ptx(ty_device *device, const char *ptx, void **module);
void ty_cuda_unload(ty_device *device, void *module);

/* `function` lasts as long as the module and `name` do. */
ty_status ty_cuda_find(ty_device *device, void *module, const char *name, ty_cuda_function *function);

/* `arguments` points to the value of each of the kernel's parameters. */
ty_status ty_cuda_launch_function(ty_device *device, ty_cuda_function *function, ty_cuda_grid grid,
                                  void **arguments);

#endif
