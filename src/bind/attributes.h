/* An op's attributes, between Lua values and C. */
#ifndef TY_BIND_ATTRIBUTES_H
#define TY_BIND_ATTRIBUTES_H

#include "bind/bind.h"

/* Sets the type and value of an attribute that has its name. What it points into stays on the stack. A
 * failure is the source of an Ir error. */
ty_status ty_lua_read_attr(lua_State *L, int index, ty_named_attr *attr);

/* The same for a table of them, which may be nil. They come sorted by name. */
ty_status ty_lua_read_attrs(lua_State *L, int index, ty_named_attr **attrs, int *count);

/* The `domain` of a table that may be nil. It stays on the stack. "ai.onnx" is another name for "". */
const char *ty_lua_domain(lua_State *L, int table);

/* Sets the attribute as a field of the table at the top. */
void ty_lua_set_attr(lua_State *L, const ty_named_attr *attr);

/* Pushes a table of the call's attributes. */
void ty_lua_push_attrs(lua_State *L, const ty_call *call);

#endif
