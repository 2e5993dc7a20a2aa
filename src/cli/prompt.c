#include <stdio.h>
#include <string.h>

#include "cli/cli.h"

#define CHUNK_NAME "=stdin"
#define UNFINISHED "<eof>" /* how Lua's message ends for a statement that may go on */

/* Pushes a line without its line break. False, with nothing pushed, at the end of the input. */
static bool push_line(lua_State *L, const char *prompt) {
  fputs(prompt, stdout);
  fflush(stdout);
  luaL_Buffer line;
  luaL_buffinit(L, &line);
  int c;
  while ((c = getchar()) != EOF && c != '\n') luaL_addchar(&line, (char)c);
  bool ended = c == EOF && luaL_bufflen(&line) == 0;
  luaL_pushresult(&line);
  if (ended) lua_pop(L, 1);
  return !ended;
}

static int load_text(lua_State *L, int index) {
  size_t length;
  const char *text = lua_tolstring(L, index, &length);
  return luaL_loadbufferx(L, text, length, CHUNK_NAME, "t");
}

static bool is_unfinished(lua_State *L, int status) {
  if (status != LUA_ERRSYNTAX) return false;
  size_t length, tail = strlen(UNFINISHED);
  const char *message = lua_tolstring(L, -1, &length);
  return length >= tail && strcmp(message + length - tail, UNFINISHED) == 0;
}

/* Compiles the text at the top as an expression, or else as statements, reading on while they are unfinished.
 * Leaves the function or the error at the top. */
static int load_entry(lua_State *L) {
  int text = lua_gettop(L);
  for (;;) {
    lua_pushliteral(L, "return ");
    lua_pushvalue(L, text);
    lua_concat(L, 2);
    if (load_text(L, -1) == LUA_OK) return LUA_OK;
    lua_settop(L, text);

    int status = load_text(L, text);
    if (!is_unfinished(L, status) || !push_line(L, ">> ")) return status;
    lua_pushliteral(L, "\n");
    lua_replace(L, text + 1);
    lua_concat(L, 3);
  }
}

static void print_results(lua_State *L, int count) {
  if (count == 0) return;
  luaL_checkstack(L, LUA_MINSTACK, "too many results to print");
  lua_getglobal(L, "print");
  lua_insert(L, -count - 1);
  ty_cli_call(L, count, 0);
}

void ty_cli_prompt(lua_State *L) {
  int base = lua_gettop(L);
  while (push_line(L, "> ")) {
    if (ty_cli_loaded(L, load_entry(L))) {
      int below = lua_gettop(L) - 1;
      if (ty_cli_call(L, 0, LUA_MULTRET)) print_results(L, lua_gettop(L) - below);
    }
    lua_settop(L, base);
  }
  putchar('\n');
}
