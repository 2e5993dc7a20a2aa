/* `t[key]` for keys that are not strings. The tensor is at 1 on the stack, the key at 2 and a new value at 3.
 */
#ifndef TY_BIND_INDEX_H
#define TY_BIND_INDEX_H

#include "bind/bind.h"

int ty_lua_get_index(lua_State *L, ty_tensor *t);
int ty_lua_set_index(lua_State *L, ty_tensor *t);

#endif
