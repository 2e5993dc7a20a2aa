#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"

/* A signal handler has no argument through which to reach it. */
static lua_State *volatile running;

static void raise_interrupt(lua_State *L, lua_Debug *event) {
  (void)event;
  lua_sethook(L, NULL, 0, 0);
  luaL_error(L, "interrupted!");
}

/* A second Ctrl-C ends the process, in case no Lua code is running to notice the first. */
static void on_interrupt(int number) {
  signal(number, SIG_DFL);
  /* NOLINTNEXTLINE(bugprone-signal-handler): Lua makes this one function safe in a handler. */
  lua_sethook(running, raise_interrupt, LUA_MASKCALL | LUA_MASKRET | LUA_MASKLINE | LUA_MASKCOUNT, 1);
}

static bool is_error_object(lua_State *L, int index) {
  int top = lua_gettop(L);
  bool found = false;
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  if (lua_getfield(L, -1, "tycho") == LUA_TTABLE && lua_getfield(L, -1, "is_error") == LUA_TFUNCTION) {
    lua_pushvalue(L, index);
    lua_call(L, 1, 1);
    found = lua_toboolean(L, -1);
  }
  lua_settop(L, top);
  return found;
}

static const char *push_text_field(lua_State *L, int index, const char *key) {
  return lua_getfield(L, index, key) == LUA_TSTRING ? lua_tostring(L, -1) : "";
}

/* A bad file or option is the user's to mend and not the script's, so it gets the message alone. */
static void push_error_object_text(lua_State *L, int index) {
  const char *family = push_text_field(L, index, "family");
  if (strcmp(family, "UsageError") == 0 || strcmp(family, "FileError") == 0) {
    push_text_field(L, index, "message");
    return;
  }
  const char *kind = push_text_field(L, index, "kind");
  const char *traceback = push_text_field(L, index, "traceback");
  lua_pushfstring(L, "%s (%s.%s)\n%s", luaL_tolstring(L, index, NULL), family, kind, traceback);
}

/* The message handler: it turns any raised value into the text to print. */
static int describe_error(lua_State *L) {
  if (lua_isstring(L, 1)) {
    luaL_traceback(L, L, lua_tostring(L, 1), 1);
  } else if (is_error_object(L, 1)) {
    push_error_object_text(L, 1);
  } else if (!luaL_callmeta(L, 1, "__tostring") || lua_type(L, -1) != LUA_TSTRING) {
    luaL_traceback(L, L, lua_pushfstring(L, "(error object is a %s value)", luaL_typename(L, 1)), 1);
  }
  return 1;
}

bool ty_cli_loaded(lua_State *L, int status) {
  if (status == LUA_OK) return true;
  fflush(stdout);
  fprintf(stderr, TY_PROGRAM ": %s\n", lua_isstring(L, -1) ? lua_tostring(L, -1) : "(an error without text)");
  lua_pop(L, 1);
  return false;
}

bool ty_cli_call(lua_State *L, int n_args, int n_results) {
  int handler = lua_gettop(L) - n_args;
  lua_pushcfunction(L, describe_error);
  lua_insert(L, handler);
  running = L;
  signal(SIGINT, on_interrupt);
  int status = lua_pcall(L, n_args, n_results, handler);
  signal(SIGINT, SIG_DFL);
  lua_remove(L, handler);
  return ty_cli_loaded(L, status);
}
