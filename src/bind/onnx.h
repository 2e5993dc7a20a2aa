/* What the two files under ty.onnx share. */
#ifndef TY_BIND_ONNX_H
#define TY_BIND_ONNX_H

#include "bind/bind.h"
#include "formats/file.h"

/* A file from `core.open_file` that has not been closed. */
const ty_file *ty_lua_open_file_at(lua_State *L, int index);

#endif
