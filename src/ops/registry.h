/* Finding an op's record by its name. */
#ifndef TY_OPS_REGISTRY_H
#define TY_OPS_REGISTRY_H

#include "ops/op.h"

/* By id. */
extern const ty_op *const ty_builtin_ops[TY_OP_COUNT];

/* A link of the context's list of custom ops, newest first. */
typedef struct ty_custom_op {
  ty_op op;
  struct ty_custom_op *next;
} ty_custom_op;

/* Puts `custom` ahead of all other records, so that it hides an earlier one for the same opsets. The caller
 * owns it, and keeps it as long as the context, since recorded calls may still use a hidden one. */
void ty_op_register(ty_context *ctx, ty_custom_op *custom);

/* The newest record at or below `opset`, custom ones first. NULL, with no error, if there is none. */
const ty_op *ty_op_find(const ty_context *ctx, const char *domain, const char *name, int opset);

/* For a message: why ty_op_find found nothing. */
typedef struct ty_explanation {
  char text[256];
} ty_explanation;
ty_explanation ty_explain_missing_op(const ty_context *ctx, const char *domain, const char *name, int opset);

ty_status ty_check_opset(ty_context *ctx, const char *domain, int64_t opset);

#endif
