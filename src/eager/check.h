/* The checks that an op's record makes on a call, before its shape rule sees it. */
#ifndef TY_EAGER_CHECK_H
#define TY_EAGER_CHECK_H

#include "eager/dispatch.h"

/* Counts of inputs and outputs. Fails with the source of an Ir error. */
ty_status ty_check_arity(const ty_call *call);

/* Copies the call's attributes to `complete`, with the defaults filled in. Fails likewise. */
ty_status ty_complete_attrs(const ty_call *call, ty_attr *complete);

/* Dtypes, host inputs, and inputs that are written to. Fails with the source of a ShapeInferEngine error. */
ty_status ty_check_inputs(const ty_call *call);

/* Whether a result can be written to the call's destination. Fails likewise. */
ty_status ty_check_destination(const ty_call *call, const ty_spec *result);

#endif
