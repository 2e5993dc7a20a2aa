// Parameters and launch geometry of the Hopper attention kernels: the passes of attention.h for heads of
// up to 64 elements, a positive scale and no mask but the causal one.
#ifndef TY_KERNELS_CUDA_ATTENTION_SM90A_H
#define TY_KERNELS_CUDA_ATTENTION_SM90A_H

#include "attention.h"

#include <stdalign.h>

#define TY_HOPPER_ATTENTION_WIDTH 64

// The grid has one block for each multiprocessor. A block has one warpgroup that copies, and these many that
// compute.
#define TY_HOPPER_FORWARD_GROUPS 2
#define TY_HOPPER_DQ_GROUPS 2
#define TY_HOPPER_DKV_GROUPS 2
#define TY_HOPPER_THREADS(groups) (128 * ((groups) + 1))
#define TY_HOPPER_SHARED_BYTES (227 * 1024)

// A CUtensorMap with the axes dim, length, heads, batch; a box of 64 x 64 x 1 x 1; and the 128-byte swizzle.
typedef struct {
  alignas(64) uint64_t opaque[16];
} ty_tensor_map;

typedef struct {
  ty_tensor_map q, k, v;
  ty_tensor_map out, dout; // backward only
  ty_attention_params attention;
} ty_hopper_attention_params;

#endif
