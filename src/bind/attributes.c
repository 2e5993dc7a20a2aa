#include "bind/attributes.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "bind/state.h"
#include "core/suggest.h"

const char *const ty_attr_type_names[] = {
    [TY_ATTR_INT] = "int",       [TY_ATTR_FLOAT] = "float",
    [TY_ATTR_STRING] = "string", [TY_ATTR_CHOICE] = "choice",
    [TY_ATTR_INTS] = "ints",     [TY_ATTR_FLOATS] = "floats",
    [TY_ATTR_TENSOR] = "tensor", NULL,
};

static const char *const expectations[] = {
    [TY_ATTR_INT] = "an integer",           [TY_ATTR_FLOAT] = "a number",
    [TY_ATTR_STRING] = "a string",          [TY_ATTR_INTS] = "a list of integers",
    [TY_ATTR_FLOATS] = "a list of numbers", [TY_ATTR_TENSOR] = "a tensor on cpu",
};

static bool read_number(lua_State *L, int index, bool whole, ty_attr *attr) {
  int exact = lua_type(L, index) == LUA_TNUMBER;
  if (exact && whole) attr->i = lua_tointegerx(L, index, &exact);
  if (exact && !whole) attr->f = lua_tonumber(L, index);
  return exact;
}

/* ONNX has integers for booleans, and for the dtypes that `to` and `dtype` name. */
static bool read_integer(lua_State *L, int index, const ty_attr_rule *rule, ty_attr *attr) {
  attr->i = lua_toboolean(L, index);
  if (lua_isboolean(L, index) || read_number(L, index, true, attr)) return true;
  ty_dtype dtype = TY_NO_DTYPE;
  if (lua_type(L, index) == LUA_TSTRING &&
      (strcmp(rule->name, "to") == 0 || strcmp(rule->name, "dtype") == 0))
    ty_dtype_parse(ty_lua_context(L), lua_tostring(L, index), &dtype);
  attr->i = dtype;
  return dtype != TY_NO_DTYPE;
}

static bool read_list(lua_State *L, int index, bool whole, ty_attr *attr) {
  if (!lua_istable(L, index)) return false;
  size_t count = 0;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) count++;
  if (count > INT_MAX) return false;
  int64_t *items = ty_lua_scratch(L, count, sizeof *items);
  attr->ints = items;
  for (; (size_t)attr->count < count; attr->count++) {
    ty_attr item;
    lua_rawgeti(L, index, attr->count + 1);
    if (!read_number(L, -1, whole, &item)) return false;
    memcpy(&items[attr->count], &item, sizeof *items); /* either kind of number */
    lua_pop(L, 1);
  }
  return true;
}

static bool read_value(lua_State *L, int index, const ty_attr_rule *rule, ty_attr *attr) {
  const char *text = lua_type(L, index) == LUA_TSTRING ? lua_tostring(L, index) : NULL;
  switch (rule->type) {
  case TY_ATTR_INT: return read_integer(L, index, rule, attr);
  case TY_ATTR_FLOAT: return read_number(L, index, false, attr);
  case TY_ATTR_STRING: attr->s = text; return text && strlen(text) == lua_rawlen(L, index);
  case TY_ATTR_CHOICE:
    while (text && rule->choices[attr->i] && strcmp(rule->choices[attr->i], text) != 0) attr->i++;
    return text && rule->choices[attr->i];
  case TY_ATTR_INTS:
  case TY_ATTR_FLOATS: return read_list(L, index, rule->type == TY_ATTR_INTS, attr);
  case TY_ATTR_TENSOR:
    attr->tensor = ty_lua_to_tensor(L, index);
    if (attr->tensor) ty_lua_remember_tensor(L, index);
    return attr->tensor && ty_on_cpu(attr->tensor);
  }
  return false;
}

ty_status ty_lua_read_attr(lua_State *L, int index, const ty_attr_rule *rule, ty_attr *attr) {
  index = lua_absindex(L, index);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  *attr = (ty_attr){.given = true};
  if (read_value(L, index, rule, attr)) return TY_OK;
  char expected[TY_ERROR_TEXT / 2] = "";
  for (int i = 0; rule->type == TY_ATTR_CHOICE && rule->choices[i]; i++) {
    size_t used = strlen(expected);
    (void)snprintf(expected + used, sizeof expected - used, "%s\"%s\"", i ? " or " : "", rule->choices[i]);
  }
  const char *found = ty_lua_describe(L, index);
  return ty_fail(ty_lua_context(L), TY_E_NODE, "the attribute \"%s\" must be %s, got %s", rule->name,
                 *expected ? expected : expectations[rule->type], found);
}

static ty_status check_names(lua_State *L, int index, const ty_op *op) {
  const char *names[TY_MAX_ATTRS + 1] = {NULL};
  for (int i = 0; i < op->n_attrs; i++) names[i] = op->attrs[i].name;
  ty_suggestion nearest = {.given = ty_lua_unknown_key(L, index, names)};
  if (!nearest.given) return TY_OK;
  ty_context *ctx = ty_lua_context(L);
  if (!*nearest.given) return ty_fail(ctx, TY_E_NODE, "every attribute needs a name");
  if (op->n_attrs == 0)
    return ty_fail(ctx, TY_E_NODE, "there is no attribute \"%s\", since the op declares none", nearest.given);
  for (int i = 0; i < op->n_attrs; i++) ty_suggest(&nearest, names[i]);
  return ty_fail(ctx, TY_E_NODE, "there is no attribute \"%s\"; did you mean \"%s\"?", nearest.given,
                 nearest.best);
}

ty_status ty_lua_read_attrs(lua_State *L, int index, const ty_op *op, ty_attr *attrs) {
  if (lua_istable(L, index)) TY_TRY(check_names(L, index, op));
  for (int i = 0; i < op->n_attrs; i++) {
    attrs[i] = (ty_attr){.given = false};
    if (ty_lua_setting(L, index, op->attrs[i].name))
      TY_TRY(ty_lua_read_attr(L, -1, &op->attrs[i], &attrs[i]));
  }
  return TY_OK;
}

static void push_attr(lua_State *L, const ty_attr_rule *rule, const ty_attr *attr) {
  switch (rule->type) {
  case TY_ATTR_INT: lua_pushinteger(L, attr->i); break;
  case TY_ATTR_FLOAT: lua_pushnumber(L, attr->f); break;
  case TY_ATTR_STRING: lua_pushstring(L, attr->s); break;
  case TY_ATTR_CHOICE: lua_pushstring(L, rule->choices[attr->i]); break;
  case TY_ATTR_INTS: ty_lua_push_integers(L, attr->ints, attr->count); break;
  case TY_ATTR_TENSOR: ty_lua_push_tensor(L, attr->tensor); break;
  case TY_ATTR_FLOATS:
    lua_createtable(L, attr->count, 0);
    for (int i = 0; i < attr->count; i++) {
      lua_pushnumber(L, attr->floats[i]);
      lua_rawseti(L, -2, i + 1);
    }
  }
}

void ty_lua_push_attrs(lua_State *L, const ty_call *call) {
  lua_createtable(L, 0, call->n_attrs);
  for (int i = 0; i < call->n_attrs; i++) {
    if (!call->attrs[i].given) continue;
    push_attr(L, &call->op->attrs[i], &call->attrs[i]);
    lua_setfield(L, -2, call->op->attrs[i].name);
  }
}
