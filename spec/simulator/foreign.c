// A Lua module that calls C functions whose arguments are all integers or pointers, as the driver's are.
#include <dlfcn.h>
#include <lauxlib.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ARGUMENTS = 24 };

// On x86-64 and AArch64 Linux, a callee ignores extra arguments and reads a narrow one from a full slot.
#define EIGHT_WORDS intptr_t, intptr_t, intptr_t, intptr_t, intptr_t, intptr_t, intptr_t, intptr_t
#define EIGHT_FROM(a) (a)[0], (a)[1], (a)[2], (a)[3], (a)[4], (a)[5], (a)[6], (a)[7]
typedef intptr_t any_function(EIGHT_WORDS, EIGHT_WORDS, EIGHT_WORDS);

// A string or a buffer passes as the address of its bytes.
static intptr_t word_at(lua_State *L, int index) {
  if (lua_type(L, index) == LUA_TSTRING) return (intptr_t)lua_tostring(L, index);
  if (lua_isuserdata(L, index)) return (intptr_t)lua_touserdata(L, index);
  return (intptr_t)luaL_optinteger(L, index, 0);
}

static int call(lua_State *L) {
  any_function *function = (any_function *)lua_touserdata(L, lua_upvalueindex(1));
  intptr_t words[MOST_ARGUMENTS] = {0};
  luaL_argcheck(L, lua_gettop(L) <= MOST_ARGUMENTS, MOST_ARGUMENTS + 1, "too many arguments");
  for (int i = 0; i < lua_gettop(L); i++) words[i] = word_at(L, i + 1);
  lua_pushinteger(L, function(EIGHT_FROM(words), EIGHT_FROM(words + 8), EIGHT_FROM(words + 16)));
  return 1;
}

// symbol(library, name) gives a function that returns the whole result register.
static int symbol(lua_State *L) {
  const char *name = luaL_checkstring(L, 2);
  void *library = dlopen(luaL_checkstring(L, 1), RTLD_NOW | RTLD_NODELETE);
  void *function = library ? dlsym(library, name) : NULL;
  if (!function) return luaL_error(L, "%s", dlerror());
  lua_pushlightuserdata(L, function);
  lua_pushcclosure(L, call, 1);
  return 1;
}

// buffer(bytes) gives a copy that C may write to.
static int buffer(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 1, &size);
  memcpy(lua_newuserdatauv(L, size, 0), bytes, size);
  return 1;
}

// read(pointer, size?) gives the bytes there, by default up to a zero.
static int read_bytes(lua_State *L) {
  const char *bytes = (const char *)word_at(L, 1);
  if (!bytes) return luaL_argerror(L, 1, "NULL");
  lua_pushlstring(L, bytes, lua_isnoneornil(L, 2) ? strlen(bytes) : (size_t)luaL_checkinteger(L, 2));
  return 1;
}

static int address(lua_State *L) {
  lua_pushinteger(L, word_at(L, 1));
  return 1;
}

// setenv(name, value?) sets or removes an environment variable.
static int set_environment(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  const char *value = luaL_optstring(L, 2, NULL);
  return luaL_fileresult(L, !(value ? setenv(name, value, 1) : unsetenv(name)), name);
}

__attribute__((visibility("default"))) int luaopen_foreign(lua_State *L);

int luaopen_foreign(lua_State *L) {
  static const luaL_Reg functions[] = {{"symbol", symbol},          {"buffer", buffer},
                                       {"read", read_bytes},        {"address", address},
                                       {"setenv", set_environment}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
