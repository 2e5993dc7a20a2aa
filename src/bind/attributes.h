/* An op's attributes, between Lua tables and the record's order. */
#ifndef TY_BIND_ATTRIBUTES_H
#define TY_BIND_ATTRIBUTES_H

#include "bind/bind.h"

/* What Lua calls each ty_attr_type. Ends with NULL. */
extern const char *const ty_attr_type_names[];

/* Reads the value at `index` for `rule`. What it points into stays on the stack. A failure is the source of
 * an Ir error. */
ty_status ty_lua_read_attr(lua_State *L, int index, const ty_attr_rule *rule, ty_attr *attr);

/* The same for a table of them, which may be nil. */
ty_status ty_lua_read_attrs(lua_State *L, int index, const ty_op *op, ty_attr *attrs);

/* The `domain` of a table that may be nil. It stays on the stack. "ai.onnx" is another name for "". */
const char *ty_lua_domain(lua_State *L, int table);

/* Pushes a table of the call's attributes. */
void ty_lua_push_attrs(lua_State *L, const ty_call *call);

#endif
