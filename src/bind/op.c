/* ty.op, which runs any op by name. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "bind/attributes.h"
#include "core/suggest.h"
#include "ops/registry.h"

enum { NAME = 1, INPUTS, ATTRIBUTES, SETTINGS };

const char *ty_lua_domain(lua_State *L, int table) {
  const char *domain = ty_lua_setting(L, table, "domain") ? ty_lua_string(L, -1, "domain") : "";
  return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static int read_opset(lua_State *L, const char *domain) {
  int scoped = ty_lua_context(L)->modes.opset, newest = *domain ? INT32_MAX : TY_DEFAULT_OPSET;
  int64_t opset = ty_lua_integer_setting(L, SETTINGS, "opset",
                                         *domain  ? 1
                                         : scoped ? scoped
                                                  : TY_DEFAULT_OPSET);
  if (opset < 1 || opset > newest)
    ty_lua_error(L, TY_E_VALUE, "the opset must be from 1 to %d, got %" PRId64, newest, opset);
  return (int)opset;
}

typedef struct search {
  const char *domain, *name;
  ty_suggestion nearest;
  const ty_op *namesake; /* in this domain if there is one, and then the oldest */
} search;

static void consider(search *s, const ty_op *op) {
  bool same_domain = strcmp(op->domain, s->domain) == 0;
  if (same_domain) ty_suggest(&s->nearest, op->name);
  if (strcmp(op->name, s->name) != 0) return;
  if (!s->namesake ||
      (same_domain && (op->since < s->namesake->since || strcmp(s->namesake->domain, s->domain) != 0)))
    s->namesake = op;
}

static _Noreturn void raise_unknown(lua_State *L, const ty_call *call, const char *domain, const char *name,
                                    int opset) {
  search s = {domain, name, {.given = name}};
  for (int id = 0; id < TY_OP_COUNT; id++) consider(&s, ty_builtin_ops[id]);
  for (const ty_custom_op *custom = call->ctx->custom_ops; custom; custom = custom->next)
    consider(&s, &custom->op);
  char why[TY_ERROR_TEXT / 2] = "no op has this name";
  if (s.namesake && strcmp(s.namesake->domain, domain) == 0)
    (void)snprintf(why, sizeof why, "the opset is %d, and it starts at %d", opset, s.namesake->since);
  else if (s.namesake)
    (void)snprintf(why, sizeof why, "it is in the domain \"%s\"", s.namesake->domain);
  else if (s.nearest.best && s.nearest.distance <= 2)
    (void)snprintf(why, sizeof why, "no op has this name; did you mean \"%s\"?", s.nearest.best);
  ty_fail_no_kernel(call->ctx, domain, name, call->device, why);
  ty_lua_raise(L);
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
  if (!lua_isnil(L, ATTRIBUTES) && !lua_istable(L, ATTRIBUTES))
    ty_lua_type_error(L, ATTRIBUTES, "the attributes", "a table");
  ty_lua_settings(L, SETTINGS, TY_KEYS("domain", "opset", "outputs", "device"));
  const char *domain = ty_lua_domain(L, SETTINGS);
  int opset = read_opset(L, domain);
  if (ty_lua_setting(L, SETTINGS, "device")) call.device = ty_lua_device(L, -1);

  call.op = ty_op_find(call.ctx, domain, name, opset);
  if (ty_choose_device(&call, name) != TY_OK) ty_lua_raise(L);
  if (!call.op) raise_unknown(L, &call, domain, name, opset);
  ty_attr attrs[TY_MAX_ATTRS];
  if (ty_lua_read_attrs(L, ATTRIBUTES, call.op, attrs) != TY_OK) {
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
