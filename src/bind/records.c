/* The built-in op records as Lua tables, for the specs and the op reference. */
#include "bind/attributes.h"
#include "bind/table.h"
#include "ops/registry.h"

static void set_flag(lua_State *L, const char *key, bool value) {
  lua_pushboolean(L, value);
  lua_setfield(L, -2, key);
}

static void push_input(lua_State *L, const ty_input_rule *rule) {
  lua_newtable(L);
  ty_lua_set_text(L, "name", rule->name);
  set_flag(L, "host", rule->flags & TY_IN_HOST);
  set_flag(L, "optional", rule->flags & TY_IN_OPTIONAL);
  set_flag(L, "written", rule->flags & TY_IN_WRITTEN);
  lua_newtable(L);
  for (int code = 0; code < TY_DTYPE_END; code++) {
    if (!ty_dtype_exists(code) || !ty_dtype_in((ty_dtype)code, rule->dtypes)) continue;
    lua_pushstring(L, ty_dtype_name((ty_dtype)code));
    ty_lua_append(L);
  }
  lua_setfield(L, -2, "dtypes");
}

static void push_record(lua_State *L, const ty_op *op) {
  lua_newtable(L);
  ty_lua_set_text(L, "domain", op->domain);
  ty_lua_set_text(L, "op_type", op->name);
  ty_lua_set_text(L, "doc", op->doc);
  ty_lua_set_integer(L, "since", op->since);
  if (op->until) ty_lua_set_integer(L, "until", op->until);
  ty_lua_set_integer(L, "repeated", op->repeated);
  ty_lua_set_integer(L, "outputs", op->n_outputs);
  set_flag(L, "gradient", op->gradient != NULL);
  set_flag(L, "composite", op->composite != NULL);
  lua_newtable(L);
  for (int i = 0; i < ty_declared_inputs(op); i++) {
    push_input(L, &op->inputs[i]);
    ty_lua_append(L);
  }
  lua_setfield(L, -2, "inputs");
  lua_newtable(L);
  for (int i = 0; i < op->n_attrs; i++)
    ty_lua_set_text(L, op->attrs[i].name, ty_attr_type_names[op->attrs[i].type]);
  lua_setfield(L, -2, "attributes");
  lua_newtable(L);
  for (int i = 0; i < op->n_attrs; i++) {
    if (!op->attrs[i].preset.given) continue;
    ty_named_attr preset = ty_name_attr(&op->attrs[i], &op->attrs[i].preset);
    ty_lua_set_attr(L, &preset);
  }
  lua_setfield(L, -2, "defaults");
}

static int list_ops(lua_State *L) {
  lua_createtable(L, TY_OP_COUNT, 0);
  for (int id = 0; id < TY_OP_COUNT; id++) {
    push_record(L, ty_builtin_ops[id]);
    ty_lua_append(L);
  }
  return 1;
}

void ty_lua_open_records(lua_State *L) {
  static const ty_lua_function functions[] = {{"ops", list_ops}, {0}};
  ty_lua_set_functions(L, TY_LUA_PRIVATE, functions);
}
