/* What the kernels of the optimizers' ops share with their records. kernels/update.h has the layout. */
#ifndef TY_OPS_OPTIMIZER_H
#define TY_OPS_OPTIMIZER_H

#include "ops/op.h"
#include "update.h"

/* Orthogonalize's attributes. COEFFICIENTS holds a, b and c for each step. */
enum { TY_ORTHOGONALIZE_COEFFICIENTS, TY_ORTHOGONALIZE_EPS, TY_ORTHOGONALIZE_PRECISION };
enum { TY_PRECISION_AUTO, TY_PRECISION_FLOAT32, TY_PRECISION_BFLOAT16 };
#define TY_ORTHOGONALIZE_MAX_STEPS 99
#define TY_JORDAN_TRIPLE 3.4445, -4.7750, 2.0315

/* By TY_PRECISION_*, ending with NULL. */
extern const char *const ty_precision_names[];

/* Orthogonalize's `eps`, brought into the normal range of the input's wide dtype. */
double ty_orthogonalize_eps(const ty_call *call);

typedef ty_status ty_batch_runner(const ty_call *call, ty_update_batch *batch);

/* For SumSquares, MuonDirections and the updates, on dense inputs: runs the call's parameters in batches, cut
 * into chunks of `chunk` elements. Slots hold the inputs in order, and `sums` or TY_BLEND_OUT their part of
 * the output. */
ty_status ty_run_batches(const ty_call *call, int64_t chunk, ty_batch_runner *run);

/* Whether every input on the call's device is dense. */
bool ty_update_inputs_dense(const ty_call *call);

#endif
