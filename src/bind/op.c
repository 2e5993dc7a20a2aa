/* ty.op, which runs any op by name. */
#include <inttypes.h>
#include <string.h>

#include "bind/attributes.h"
#include "ops/registry.h"

enum { NAME = 1, INPUTS, ATTRIBUTES, SETTINGS };

const char *ty_lua_domain(lua_State *L, int table) {
  const char *domain = ty_lua_setting(L, table, "domain") ? ty_lua_string(L, -1, "domain") : "";
  return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static int read_opset(lua_State *L, const char *domain) {
  int scoped = ty_lua_context(L)->modes.opset;
  int64_t opset = ty_lua_integer_setting(L, SETTINGS, "opset",
                                         *domain  ? 1
                                         : scoped ? scoped
                                                  : TY_DEFAULT_OPSET);
  if (ty_check_opset(ty_lua_context(L), domain, opset) != TY_OK) ty_lua_raise_named(L);
  return (int)opset;
}

/* One, unless the call says otherwise in its settings or, like Split, in an attribute. */
static int count_outputs(lua_State *L, const ty_call *call) {
  int64_t count = call->op->n_outputs > 0 || call->op->flags & TY_OP_ANY_OUTPUTS;
  for (int i = 0; i < call->n_attrs && call->op->flags & TY_OP_ANY_OUTPUTS; i++)
    if (call->attrs[i].given && call->op->id >= 0 && strcmp(call->op->attrs[i].name, "num_outputs") == 0)
      count = ty_min(ty_max(call->attrs[i].i, 1), TY_MAX_OUTPUTS);
  if (!ty_lua_setting(L, SETTINGS, "outputs")) return (int)count;
  count = ty_lua_integer(L, -1, "outputs");
  if (count < 1 || count > TY_MAX_OUTPUTS)
    ty_lua_error(L, TY_E_VALUE, "outputs must be from 1 to %d, got %" PRId64, TY_MAX_OUTPUTS, count);
  return (int)count;
}

/* A script's kernel then gets the very userdata that were passed. */
static void remember_inputs(lua_State *L, int count) {
  for (int i = 1; i <= count; i++) {
    lua_rawgeti(L, INPUTS, i);
    if (ty_lua_to_tensor(L, -1)) ty_lua_remember_tensor(L, -1);
    lua_pop(L, 1);
  }
}

static int dispatch(lua_State *L, ty_call *call) {
  call->outputs = ty_lua_scratch(L, (size_t)call->n_outputs, sizeof(ty_tensor *));
  ty_tensor ***places = ty_lua_new_tensors(L, call->n_outputs);
  int list = lua_gettop(L);
  luaL_checkstack(L, call->n_outputs + LUA_MINSTACK, "too many outputs");
  bool writes = false;
  for (int i = 0; i < ty_declared_inputs(call->op); i++)
    writes |= (call->op->inputs[i].flags & TY_IN_WRITTEN) != 0;
  call->ctx = writes ? ty_lua_context_to_write(L) : ty_lua_context(L);
  if (ty_dispatch(call) != TY_OK) ty_lua_raise(L);
  for (int i = 0; i < call->n_outputs; i++) {
    *places[i] = call->outputs[i];
    if (call->outputs[i])
      lua_rawgeti(L, list, i + 1);
    else
      lua_pushnil(L);
  }
  return call->n_outputs;
}

/* op(name, inputs, attributes, { domain, opset, outputs, device }) */
static int run_op(lua_State *L) {
  ty_lua_take(L, SETTINGS);
  const char *name = ty_lua_string(L, NAME, "the op's name");
  ty_call call = {ty_lua_context(L)};
  call.inputs = ty_lua_tensors(L, INPUTS, "the inputs", true, &call.n_inputs);
  ty_lua_settings(L, SETTINGS, TY_KEYS("domain", "opset", "outputs", "device"));
  const char *domain = ty_lua_domain(L, SETTINGS);
  int opset = read_opset(L, domain);
  if (ty_lua_setting(L, SETTINGS, "device")) call.device = ty_lua_device(L, -1);

  call.op = ty_op_find(call.ctx, domain, name, opset);
  if (ty_choose_device(&call, name) != TY_OK) ty_lua_raise(L);
  if (!call.op) {
    ty_fail_no_kernel(call.ctx, domain, name, call.device,
                      ty_explain_missing_op(call.ctx, domain, name, opset).text);
    ty_lua_raise(L);
  }
  ty_attr attrs[TY_MAX_ATTRS];
  ty_named_attr *named = NULL;
  int n_named = 0;
  if (ty_lua_read_attrs(L, ATTRIBUTES, &named, &n_named) != TY_OK ||
      ty_bind_attrs(call.ctx, call.op, named, n_named, attrs) != TY_OK) {
    ty_error_enclose(call.ctx, TY_E_IR, "%s", name);
    ty_lua_raise(L);
  }
  call.attrs = attrs;
  call.n_attrs = call.op->n_attrs;
  call.n_outputs = count_outputs(L, &call);
  if (call.op->id < 0) remember_inputs(L, call.n_inputs);
  return dispatch(L, &call);
}

void ty_lua_open_op(lua_State *L) {
  static const ty_lua_function functions[] = {{"op", run_op}, {0}};
  ty_lua_set_functions(L, TY_LUA_PUBLIC, functions);
}
