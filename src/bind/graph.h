/* Graphs as userdata. graph.c builds them, graph_run.c runs and traces them, and graph_describe.c reads them.
 */
#ifndef TY_BIND_GRAPH_H
#define TY_BIND_GRAPH_H

#include "bind/bind.h"
#include "graph/graph.h"

/* NULL if the value is no graph. */
ty_graph *ty_lua_to_graph(lua_State *L, int index);
ty_graph *ty_lua_graph(lua_State *L, int index);

/* Pushes a new, empty graph. */
ty_graph *ty_lua_new_graph(lua_State *L, const char *name);

/* Pushes another userdata for a graph. */
void ty_lua_push_graph(lua_State *L, ty_graph *graph);

/* Adds methods, for a part's opening function. */
void ty_lua_set_graph_methods(lua_State *L, const ty_lua_function *methods);

/* Pushes a field of the graph, or nil. */
void ty_lua_push_graph_field(lua_State *L, const ty_graph *graph, const char *key);

/* Pushes `{ dtype, shape }`, without what is left open. */
void ty_lua_push_type(lua_State *L, const ty_graph *graph, const ty_spec *type);

#endif
