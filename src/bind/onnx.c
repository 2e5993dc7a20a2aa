/* The mechanism under ty.onnx, apart from the wire format: files that hold tensors, and finding ops. The Lua
 * modules put the public function's name before these errors. */
#include "bind/onnx.h"

#include <errno.h>
#include <stdlib.h>

#include "formats/raw.h"
#include "ops/registry.h"

#define OPEN_FILE "tycho.OpenFile"

const ty_file *ty_lua_open_file_at(lua_State *L, int index) {
  const ty_file *file = luaL_testudata(L, index, OPEN_FILE);
  ty_lua_context(L); /* raises once the context is gone */
  if (!file || file->descriptor < 0) ty_lua_type_error(L, index, "the file", "an open file");
  return file;
}

static int close_file(lua_State *L) {
  ty_file *file = luaL_testudata(L, 1, OPEN_FILE);
  if (file) ty_file_close(file);
  return 0;
}

/* open_file(path) returns a file for a <close> variable, and its size. */
static int open_file(lua_State *L) {
  const char *path = ty_lua_string(L, 1, "the path");
  ty_file *file = lua_newuserdatauv(L, sizeof *file, 1);
  *file = (ty_file){.descriptor = -1};
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  luaL_setmetatable(L, OPEN_FILE);
  if (ty_file_open(ty_lua_context(L), path, file) != TY_OK) ty_lua_raise(L);
  lua_pushinteger(L, file->size);
  return 2;
}

/* read_raw(file, offset, dtype, shape) returns a tensor. */
static int read_raw(lua_State *L) {
  int64_t offset = ty_lua_integer(L, 2, "the offset");
  ty_spec spec = ty_lua_read_spec(L, 4, ty_lua_dtype(L, 3));
  ty_tensor **place = ty_lua_new_tensor(L);
  *place = ty_raw_read(ty_lua_open_file_at(L, 1), offset, &spec);
  if (!*place) ty_lua_raise(L);
  return 1;
}

static void read_pieces(lua_State *L, int index, ty_pieced_file *file) {
  file->count = (size_t)ty_lua_list(L, index, "the pieces");
  ty_piece *pieces = ty_lua_scratch(L, file->count, sizeof *pieces);
  for (size_t i = 0; i < file->count; i++, lua_pop(L, 1)) {
    pieces[i] = (ty_piece){0};
    if (lua_rawgeti(L, index, (lua_Integer)i + 1) == LUA_TSTRING)
      pieces[i].bytes = lua_tolstring(L, -1, &pieces[i].count);
    else
      pieces[i].tensor = ty_lua_tensor(L, -1, "a piece");
  }
  file->pieces = pieces;
}

/* write_raw(path, pieces, path, pieces) writes one or two files from lists of strings and tensors. */
static int write_raw(lua_State *L) {
  ty_lua_take(L, 4);
  int count = lua_isnil(L, 3) ? 1 : 2;
  ty_pieced_file *files = ty_lua_scratch(L, (size_t)count, sizeof *files);
  for (int i = 0; i < count; i++) {
    files[i].path = ty_lua_string(L, 2 * i + 1, "the path");
    read_pieces(L, 2 * i + 2, &files[i]);
  }
  if (ty_raw_write(ty_lua_context(L), files, count) != TY_OK) ty_lua_raise(L);
  return 0;
}

/* real_path(path) returns an absolute path without links, to something that exists. */
static int real_path(lua_State *L) {
  ty_file file = {.path = ty_lua_string(L, 1, "the path")};
  char *resolved = ty_lua_scratch(L, PATH_MAX, 1);
  file.ctx = ty_lua_context(L);
  if (!realpath(file.path, resolved)) {
    ty_file_fail_system(&file, "open it", errno);
    ty_lua_raise(L);
  }
  lua_pushstring(L, resolved);
  return 1;
}

/* has_op(domain, op_type, opset), which counts registered ops too. */
static int has_op(lua_State *L) {
  const char *domain = ty_lua_string(L, 1, "the domain"), *name = ty_lua_string(L, 2, "the op's name");
  int64_t opset = ty_lua_integer(L, 3, "the opset");
  lua_pushboolean(L,
                  opset > 0 && opset <= INT_MAX && ty_op_find(ty_lua_context(L), domain, name, (int)opset));
  return 1;
}

void ty_lua_open_onnx(lua_State *L) {
  static const ty_lua_function functions[] = {{"open_file", open_file}, {"read_raw", read_raw},
                                              {"write_raw", write_raw}, {"real_path", real_path},
                                              {"has_op", has_op},       {0}};
  static const luaL_Reg closers[] = {{"__close", close_file}, {"__gc", close_file}, {0}};
  ty_lua_set_functions(L, TY_LUA_PRIVATE, functions);
  luaL_newmetatable(L, OPEN_FILE);
  luaL_setfuncs(L, closers, 0);
  lua_pop(L, 1);
}
