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

/* For SumSquares, MuonDirections and the updates: how many parameters the call has. */
int ty_update_count(const ty_call *call);

/* One of them, with its inputs in `slots`, in order. They must be dense. */
ty_update ty_update_of(const ty_call *call, int parameter);

/* Whether every input on the call's device is dense. */
bool ty_update_inputs_dense(const ty_call *call);

#endif
