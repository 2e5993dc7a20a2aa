/* What the kernels of Conv and ConvGrad share with their records. */
#ifndef TY_OPS_CONV_H
#define TY_OPS_CONV_H

#include "ops/window.h"

/* Both ops have the window's attributes, and then this. */
enum { TY_CONV_GROUP = TY_WINDOW_ATTRS };

/* x is [batch, groups * inputs, ...], the weight [groups * outputs, inputs, ...], and the result
 * [batch, groups * outputs, ...]. */
typedef struct ty_conv {
  ty_tensor *x, *weight;
  ty_window window;
  int64_t batch, groups, inputs, outputs;
  int64_t taps, in_plane, out_plane; /* elements of a channel: in the weight, in x and in the result */
} ty_conv;

/* For a call of either op that its shape rule has accepted. */
ty_conv ty_conv_of(const ty_call *call);

#endif
