/* A graph as Lua tables, from which Tycho's modules print, rewrite and export it. */
#include <string.h>

#include "bind/attributes.h"
#include "bind/graph.h"
#include "bind/table.h"
#include "graph/plan.h"

static void push_name(lua_State *L, const ty_graph *graph, int id) {
  lua_pushstring(L, id == TY_NO_VALUE ? "" : graph->values[id].name);
}

static void push_names(lua_State *L, const ty_graph *graph, const int *ids, size_t count) {
  lua_createtable(L, (int)count, 0);
  for (size_t i = 0; i < count; i++) {
    push_name(L, graph, ids[i]);
    ty_lua_append(L);
  }
}

void ty_lua_push_graph_field(lua_State *L, const ty_graph *graph, const char *key) {
  bool optional = strcmp(key, "optional_inputs") == 0;
  if (optional || strcmp(key, "inputs") == 0) {
    lua_newtable(L);
    for (size_t i = 0; i < graph->inputs.count; i++) {
      if ((graph->values[graph->inputs.at[i]].constant != NULL) != optional) continue;
      push_name(L, graph, graph->inputs.at[i]);
      ty_lua_append(L);
    }
  } else if (strcmp(key, "outputs") == 0) {
    push_names(L, graph, graph->outputs.at, graph->outputs.count);
  } else if (strcmp(key, "opset") == 0) {
    lua_pushinteger(L, ty_graph_opset(graph, ""));
  } else {
    lua_pushstring(L, strcmp(key, "name") == 0 ? graph->name : NULL);
  }
}

void ty_lua_push_type(lua_State *L, const ty_graph *graph, const ty_spec *type) {
  lua_createtable(L, 0, 2);
  if (type && type->dtype != TY_NO_DTYPE) ty_lua_set_text(L, "dtype", ty_dtype_name(type->dtype));
  if (!type || type->rank < 0) return;
  ty_lua_push_integers(L, type->shape, type->rank);
  for (int axis = 0; axis < type->rank; axis++) {
    if (type->shape[axis] >= TY_DIM_UNKNOWN) continue;
    push_name(L, graph, (int)ty_named_dim(type->shape[axis]));
    lua_rawseti(L, -2, axis + 1);
  }
  lua_setfield(L, -2, "shape");
}

static void set_ports(lua_State *L, const ty_graph *graph, const char *key, const ty_id_list *ids) {
  lua_newtable(L);
  for (size_t i = 0; i < ids->count; i++) {
    ty_lua_push_type(L, graph, graph->values[ids->at[i]].type);
    ty_lua_set_text(L, "name", graph->values[ids->at[i]].name);
    bool has_run = ids == &graph->inputs && graph->plan && graph->plan->checked[i].dtype != TY_NO_DTYPE;
    if (has_run) {
      ty_spec last = graph->plan->checked[i];
      ty_lua_push_type(L, graph, &last);
      lua_setfield(L, -2, "last_run");
    }
    ty_lua_append(L);
  }
  lua_setfield(L, -2, key);
}

static void push_node(lua_State *L, const ty_graph *graph, ty_graph_node node) {
  lua_createtable(L, 0, 8);
  ty_lua_set_text(L, "name", node.name);
  ty_lua_set_text(L, "domain", node.domain);
  ty_lua_set_text(L, "op_type", node.op_type);
  if (node.opset) {
    lua_pushinteger(L, node.opset);
    lua_setfield(L, -2, "opset");
  }
  push_names(L, graph, node.reads, (size_t)node.n_inputs);
  lua_setfield(L, -2, "inputs");
  push_names(L, graph, node.outputs, (size_t)node.n_outputs);
  lua_setfield(L, -2, "outputs");
  if (node.n_reads > node.n_inputs) {
    push_names(L, graph, node.reads + node.n_inputs, (size_t)(node.n_reads - node.n_inputs));
    lua_setfield(L, -2, "captures");
  }
  lua_newtable(L);
  for (int i = 0; i < node.n_attrs; i++) ty_lua_set_attr(L, &node.attrs[i]);
  lua_setfield(L, -2, "attributes");
  if (node.n_attrs == 0) return;
  lua_newtable(L);
  for (int i = 0; i < node.n_attrs; i++)
    ty_lua_set_text(L, node.attrs[i].name, ty_attr_type_names[node.attrs[i].type]);
  lua_setfield(L, -2, "attribute_types");
}

/* Returns a tycho.GraphDescription. Once the graph has been checked or run, its nodes are in running order.
 */
static int describe(lua_State *L) {
  const ty_graph *graph = ty_lua_graph(L, 1);
  lua_newtable(L);
  ty_lua_set_text(L, "name", graph->name);
  lua_newtable(L);
  for (int i = -1; i < graph->n_opsets; i++) {
    const char *domain = i < 0 ? "" : graph->opsets[i].domain;
    lua_pushinteger(L, ty_graph_opset(graph, domain));
    lua_setfield(L, -2, domain);
  }
  lua_setfield(L, -2, "opsets");
  set_ports(L, graph, "inputs", &graph->inputs);
  set_ports(L, graph, "outputs", &graph->outputs);

  lua_newtable(L);
  for (size_t id = 0; id < graph->n_values; id++) {
    if (!graph->values[id].constant) continue;
    lua_createtable(L, 0, 2);
    ty_lua_set_text(L, "name", graph->values[id].name);
    ty_lua_push_tensor(L, graph->values[id].constant);
    lua_setfield(L, -2, "tensor");
    ty_lua_append(L);
  }
  lua_setfield(L, -2, "constants");

  lua_createtable(L, (int)graph->n_nodes, 0);
  for (size_t i = 0; i < graph->n_nodes; i++) {
    push_node(L, graph, graph->plan ? *graph->plan->steps[i].node : graph->nodes[i]);
    ty_lua_append(L);
  }
  lua_setfield(L, -2, "nodes");
  return 1;
}

void ty_lua_open_graph_describe(lua_State *L) {
  static const ty_lua_function private[] = {{"graph_describe", describe}, {0}};
  ty_lua_set_functions(L, TY_LUA_PRIVATE, private);
}
