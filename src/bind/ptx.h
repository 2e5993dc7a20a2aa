/* What the two halves of the PTX builder's binding share. Their functions are private: lua/tycho/ptx/ makes
 * the builder from them. Each takes a module and, where it needs one, the index of a kernel. */
#ifndef TY_BIND_PTX_H
#define TY_BIND_PTX_H

#include "bind/bind.h"
#include "cuda/program.h"

typedef struct ty_lua_ptx {
  ty_ptx_module module;
  ty_cuda_program *programs;
} ty_lua_ptx;

/* Argument 1. */
ty_lua_ptx *ty_lua_ptx_module(lua_State *L);

/* Argument 2. */
size_t ty_lua_ptx_kernel(lua_State *L, const ty_lua_ptx *ptx);

/* Reads the setting "threads" of the table at `settings`, if it is there. */
bool ty_lua_ptx_threads(lua_State *L, int settings, int64_t threads[3]);

#endif
