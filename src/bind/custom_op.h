/* Ops whose rules are Lua functions. custom_op.c makes their records, and custom_rules.c calls the functions.
 */
#ifndef TY_BIND_CUSTOM_OP_H
#define TY_BIND_CUSTOM_OP_H

#include "bind/state.h"
#include "ops/registry.h"

/* It is a userdata, which the state keeps until it closes. Its user value is a table that holds the
 * functions, by these keys or a provider's name, and whatever else the record points into. */
typedef struct ty_lua_op {
  ty_custom_op custom;
  ty_attr_rule attrs[TY_MAX_ATTRS];
  uint32_t providers; /* a bit for each of the context's providers that has a kernel */
} ty_lua_op;

#define TY_LUA_SHAPE "shape"
#define TY_LUA_GRADIENT "gradient"
#define TY_LUA_COMPOSITE "composite"

ty_status ty_lua_op_shape(const ty_call *call, ty_spec *outputs);
bool ty_lua_op_serves(const ty_op *op, const ty_device *device);
ty_status ty_lua_op_run(const ty_call *call, const ty_spec *specs);
void ty_lua_op_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs);
void ty_lua_op_gradient(ty_builder *b, const ty_backward *back);

#endif
