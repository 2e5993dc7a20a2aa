/* The modules under lua/, which scripts/embed.lua turns into C. */
#ifndef TY_BIND_EMBEDDED_H
#define TY_BIND_EMBEDDED_H

#include <stddef.h>

/* The chunk names of Tycho's own modules start with this. */
#define TY_LUA_CHUNK_PREFIX "@tycho/"

typedef struct ty_lua_module {
  const char *name, *chunk_name;
  const unsigned char *text;
  size_t size;
} ty_lua_module;

/* Ends with a nameless entry. */
extern const ty_lua_module ty_lua_modules[];

#endif
