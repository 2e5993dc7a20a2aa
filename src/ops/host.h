/* For rare ops that have a kernel on the CPU alone. */
#ifndef TY_OPS_HOST_H
#define TY_OPS_HOST_H

#include "ops/builder.h"

/* A composite that copies the inputs to the CPU, runs the op there, and copies its outputs back. The CPU's
 * kernel must take every call. The record needs a shape rule, and a gradient rule or TY_OP_DETACHES. */
void ty_on_host(ty_builder *b, const ty_call *call, ty_tensor **outputs);

/* The gradient rule of an op that has a composite and no gradient. It fails. */
void ty_no_gradient(ty_builder *b, const ty_backward *back);

#endif
