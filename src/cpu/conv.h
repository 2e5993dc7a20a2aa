/* The ways in which the CPU computes a convolution and its gradients. */
#ifndef TY_CPU_CONV_H
#define TY_CPU_CONV_H

#include "cpu/multiply.h"
#include "ops/conv.h"

/* Dense arrays, none of them empty. Going forward `y` is the result. Going back it is the result's gradient,
 * and `dx` and `dweight` are to be filled, where they are not NULL. */
typedef struct ty_conv_arrays {
  float *x, *weight, *bias, *y;
  float *dx, *dweight;
  bool bf16; /* the operands came from bfloat16 */
} ty_conv_arrays;

typedef ty_status ty_conv_method(const ty_call *call, const ty_conv *conv, const ty_conv_arrays *arrays);

/* For every convolution. */
ty_conv_method ty_conv_unfolded, ty_conv_unfolded_grad;

/* For filters of 3 by 3, where they are faster. */
bool ty_conv_suits_winograd(const ty_conv *conv);
ty_conv_method ty_conv_winograd, ty_conv_winograd_grad;

/* The weight's gradient is a sum over the batch. Each shard of the batch adds up its own, and the shards
 * follow from the shapes alone, which keeps the bits the same on any number of threads. */
typedef struct ty_shards {
  int64_t count, items; /* of the batch, in each shard but the last */
  int64_t floats;       /* of each sum */
  float *sums;          /* uninitialised */
} ty_shards;

/* A shard has a multiple of `least` items. */
ty_status ty_shards_open(const ty_call *call, int64_t batch, int64_t least, int64_t floats,
                         ty_shards *shards);

/* Adds the shards' sums up. */
ty_status ty_shards_total(const ty_call *call, const ty_shards *shards, float *total);

#endif
