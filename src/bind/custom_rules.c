/* Calls a custom op's Lua functions for the dispatcher and autograd, and checks what they return. */
#include "bind/attributes.h"
#include "bind/custom_op.h"
#include "graph/graph.h"

typedef struct request {
  const ty_call *call;
  const char *key; /* of the function */
  bool records;    /* whether autograd and autocast see the ops that it runs */
  ty_spec *specs;
  const ty_backward *back;
  ty_builder *keeper; /* takes the tensors that it returns */
  ty_tensor **results;
} request;

static void push_function(lua_State *L, const request *r) {
  ty_modes modes = ty_lua_context(L)->modes;
  if (!r->records) {
    modes.no_grad = true;
    modes.autocast = TY_NO_DTYPE;
    ty_lua_set_modes(L, modes);
  }
  ty_lua_push_slot(L, TY_SLOT_OPS);
  lua_rawgetp(L, -1, r->call->op);
  lua_getiuservalue(L, -1, 1);
  lua_getfield(L, -1, r->key);
  lua_replace(L, 1);
  lua_settop(L, 1);
}

/* Calls fn(inputs, attrs). Its results are then the whole stack. */
static void call_on_inputs(lua_State *L, const request *r) {
  push_function(L, r);
  lua_createtable(L, r->call->n_inputs, 0);
  for (int i = 0; i < r->call->n_inputs; i++) {
    if (r->call->inputs[i])
      ty_lua_push_tensor(L, r->call->inputs[i]);
    else
      lua_pushboolean(L, false);
    lua_rawseti(L, -2, i + 1);
  }
  ty_lua_push_attrs(L, r->call);
  lua_call(L, 2, r->call->n_outputs <= 1 ? 1 : LUA_MULTRET);
  luaL_checkstack(L, r->call->n_outputs + LUA_MINSTACK, "too many outputs");
  lua_settop(L, r->call->n_outputs);
}

/* ---- Shapes ---- */

/* Whatever the rule leaves open becomes an unknown dimension, which the dispatcher refuses. */
static void read_spec(lua_State *L, int index, ty_spec *spec) {
  *spec = (ty_spec){TY_FLOAT32, 1, {TY_DIM_UNKNOWN}};
  if (lua_isnil(L, index)) return;
  if (!lua_istable(L, index) && !ty_lua_to_tensor(L, index))
    ty_lua_type_error(L, index, "its result", "a table with a shape and a dtype");
  int top = lua_gettop(L);
  if (lua_getfield(L, index, "shape") != LUA_TNIL) {
    int64_t rank = ty_lua_list(L, top + 1, "the shape");
    if (rank > TY_MAX_RANK) ty_lua_error(L, TY_E_SHAPE, "a tensor has at most %d axes", TY_MAX_RANK);
    for (spec->rank = 0; spec->rank < rank; spec->rank++) {
      bool known = lua_rawgeti(L, top + 1, spec->rank + 1) == LUA_TNUMBER;
      spec->shape[spec->rank] = known ? ty_lua_integer(L, -1, "a dimension") : TY_DIM_UNKNOWN;
      lua_pop(L, 1);
    }
    lua_getfield(L, index, "dtype");
    spec->dtype = ty_lua_dtype(L, -1);
  }
  lua_settop(L, top);
}

static void ask_shapes(lua_State *L, void *arg) {
  const request *r = arg;
  call_on_inputs(L, r);
  for (int i = 0; i < r->call->n_outputs; i++) read_spec(L, i + 1, &r->specs[i]);
}

ty_status ty_lua_op_shape(const ty_call *call, ty_spec *outputs) {
  return ty_lua_protect(call->ctx, "the shape rule", ask_shapes,
                        &(request){call, TY_LUA_SHAPE, .specs = outputs});
}

/* ---- Kernels and composites ---- */

static ty_tensor *keep_result(lua_State *L, const request *r, ty_tensor *t) {
  ty_lua_context(L);
  if (!ty_keep(r->keeper, ty_retain(t))) ty_lua_raise(L);
  return t;
}

static void ask_outputs(lua_State *L, void *arg) {
  const request *r = arg;
  call_on_inputs(L, r);
  for (int i = 0; i < r->call->n_outputs; i++) {
    ty_tensor *t = ty_lua_to_tensor(L, i + 1);
    if (!t) {
      const char *found = ty_lua_describe(L, i + 1);
      ty_error_start(r->call->ctx, TY_E_NOT_TENSOR, "output %d must be a tensor, got %s", i + 1, found);
      ty_error_text(r->call->ctx, "op_type", r->call->op->name);
      r->keeper->status =
          TY_FAILED; /* not raised, so that a graph's walker can tell it from a script's error */
      return;
    }
    r->results[i] = keep_result(L, r, t);
  }
}

bool ty_lua_op_serves(const ty_op *op, const ty_device *device) {
  const ty_provider *const *providers = device->ctx->providers;
  for (int i = 0; providers[i]; i++)
    if (providers[i] == device->provider) return ((const ty_lua_op *)op)->providers >> i & 1;
  return false;
}

static ty_status check_output(const ty_call *call, int i, const ty_spec *spec) {
  const ty_tensor *t = call->outputs[i];
  if (t->device != call->device)
    return ty_fail(call->ctx, TY_E_VALUE, "the kernel for %s returned output %d on %s", call->device->name,
                   i + 1, t->device->name);
  if (!call->op->shape ||
      (t->dtype == spec->dtype && ty_shape_equal(t->shape, t->rank, spec->shape, spec->rank)))
    return TY_OK;
  return ty_fail(call->ctx, TY_E_SHAPE,
                 "the shape rule says that output %d is %s %s, and the kernel returned %s %s", i + 1,
                 ty_dtype_name(spec->dtype), TY_SHAPE(spec), ty_dtype_name(t->dtype), TY_SHAPE(t));
}

/* The script still holds the tensor that it returned, and autograd is about to mark the output. */
static ty_tensor *emit_own(ty_builder *b, const ty_call *call, ty_tensor *t) {
  bool shared = !t->dense;
  for (int i = 0; i < call->n_inputs; i++)
    shared |= call->inputs[i] && call->inputs[i]->storage == t->storage;
  return shared ? ty_emit_clone(b, t) : ty_keep(b, ty_tensor_alias(t));
}

ty_status ty_lua_op_run(const ty_call *call, const ty_spec *specs) {
  ty_builder b = ty_eager_plain(call->ctx);
  request r = {call, call->device->provider->name, .keeper = &b, .results = call->outputs};
  if (ty_lua_protect(call->ctx, "the kernel", ask_outputs, &r) != TY_OK) b.status = TY_FAILED;
  for (int i = 0; i < call->n_outputs; i++) {
    if (!ty_failed(&b)) b.status = check_output(call, i, &specs[i]);
    call->outputs[i] = ty_failed(&b) ? NULL : ty_retain(emit_own(&b, call, call->outputs[i]));
  }
  return ty_builder_close(&b);
}

void ty_lua_op_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  request r = {call, TY_LUA_COMPOSITE, .records = b->run == ty_dispatch, .keeper = b, .results = outputs};
  if (ty_lua_protect(call->ctx, "the composite", ask_outputs, &r) != TY_OK) b->status = TY_FAILED;
}

/* ---- Gradients ---- */

/* The script gets aliases, so that nothing it does to a tensor's fields reaches what the node saved. Where an
 * item is missing it gets zeros like the item of `like`, or else false. */
static void push_aliases(lua_State *L, ty_tensor *const *tensors, int count, ty_tensor *const *like) {
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    if (tensors[i] || (like && like[i])) {
      ty_tensor **place = ty_lua_new_tensor(L);
      ty_builder b = ty_eager_plain(ty_lua_context(L));
      ty_lua_finish(L, place, &b,
                    tensors[i] ? ty_keep(&b, ty_tensor_alias(tensors[i])) : ty_emit_zeros_like(&b, like[i]));
    } else {
      lua_pushboolean(L, false);
    }
    lua_rawseti(L, -2, i + 1);
  }
}

/* The rule returns a gradient for each input, or false for none. nil is refused, lest one be forgotten. */
static void ask_gradients(lua_State *L, void *arg) {
  const request *r = arg;
  const ty_call *call = r->call;
  push_function(L, r);
  push_aliases(L, r->back->output_grads, call->n_outputs, call->outputs);
  push_aliases(L, call->inputs, call->n_inputs, NULL);
  push_aliases(L, call->outputs, call->n_outputs, NULL);
  ty_lua_push_attrs(L, call);
  lua_call(L, 4, LUA_MULTRET);
  luaL_checkstack(L, call->n_inputs + LUA_MINSTACK, "too many inputs");
  lua_settop(L, call->n_inputs);
  for (int i = 0; i < call->n_inputs; i++) {
    if (!r->back->needed[i] || (lua_isboolean(L, i + 1) && !lua_toboolean(L, i + 1))) continue;
    ty_tensor *grad = ty_lua_to_tensor(L, i + 1);
    if (!grad)
      ty_lua_type_error(L, i + 1, lua_pushfstring(L, "the gradient of input %d", i + 1),
                        "a tensor, or false for none");
    r->back->input_grads[i] = keep_result(L, r, grad);
  }
}

void ty_lua_op_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  request r = {call, TY_LUA_GRADIENT, .back = back, .keeper = b};
  if (ty_lua_protect(call->ctx, "its result", ask_gradients, &r) == TY_OK) return;
  b->status = ty_wrap(call->ctx, TY_E_BAD_GRADIENT, "the gradient rule of %s failed", call->op->name);
  ty_error_text(call->ctx, "op_type", call->op->name);
}
