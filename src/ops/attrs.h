/* Attributes as a script or a file gives them: by name, and of whatever type the value has. */
#ifndef TY_OPS_ATTRS_H
#define TY_OPS_ATTRS_H

#include "ops/op.h"

#define TY_E_NODE TY_KIND("ArgumentError", "MalformedNode") /* the source of an Ir error */

typedef struct ty_named_attr {
  const char *name;
  ty_attr_type type; /* never TY_ATTR_CHOICE */
  ty_attr value;     /* a list is in memory that may be rewritten */
} ty_named_attr;

/* By ty_attr_type: "int", "floats" and so on. */
extern const char *const ty_attr_type_names[];

/* The size of what an attribute's string or list takes up. */
size_t ty_attr_bytes(ty_attr_type type, const ty_attr *attr);

/* Sets `bound` to the value as `rule` wants it. Numbers, and the name of a dtype, are converted in place, so
 * that `given` has the rule's type from then on. */
ty_status ty_bind_attr(ty_context *ctx, const ty_attr_rule *rule, ty_named_attr *given, ty_attr *bound);

/* The same for all of a node's. `bound` is in the record's order, and without the defaults. */
ty_status ty_bind_attrs(ty_context *ctx, const ty_op *op, ty_named_attr *given, int count, ty_attr *bound);

/* The reverse, for one attribute of a call. */
ty_named_attr ty_name_attr(const ty_attr_rule *rule, const ty_attr *attr);

#endif
