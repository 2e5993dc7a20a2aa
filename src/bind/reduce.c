/* Reductions, and the functions that normalise along an axis. */
#include "bind/bind.h"

typedef struct reduction {
  ty_tensor *x;
  int64_t axes[TY_MAX_RANK];
  int count; /* 0 for every axis */
  bool keep;
} reduction;

static void read_axes(lua_State *L, reduction *r) {
  int64_t count = ty_lua_list(L, 2, "the axes");
  for (uint32_t seen = 0; r->count < count; r->count++) {
    lua_rawgeti(L, 2, r->count + 1);
    int axis = ty_lua_axis(L, -1, r->x->rank);
    if (seen >> axis & 1) ty_lua_error(L, TY_E_VALUE, "axis %d is given twice", axis + 1);
    seen |= 1u << axis;
    r->axes[r->count] = axis;
    lua_pop(L, 1);
  }
}

/* Reads (x, axis or list of axes, settings). Without an axis the settings may come second. */
static reduction read_reduction(lua_State *L) {
  ty_lua_take(L, 3);
  reduction r = {ty_lua_tensor(L, 1, "the input")};
  if (lua_istable(L, 2) && lua_rawlen(L, 2) == 0 && lua_isnil(L, 3)) lua_rotate(L, 2, 1);
  if (lua_istable(L, 2))
    read_axes(L, &r);
  else if (!lua_isnil(L, 2))
    r.axes[r.count++] = ty_lua_axis(L, 2, r.x->rank);
  ty_lua_settings(L, 3, TY_KEYS("keepdim"));
  r.keep = ty_lua_boolean_setting(L, 3, "keepdim", false);
  return r;
}

static void refuse_empty(lua_State *L, const reduction *r) {
  bool empty = r->count == 0 && r->x->numel == 0;
  for (int i = 0; i < r->count; i++) empty |= r->x->shape[r->axes[i]] == 0;
  if (empty) ty_lua_error(L, TY_E_SHAPE, "there is no element to choose from in shape %s", TY_SHAPE(r->x));
}

/* Runs the entry's op on the input as `dtype`. */
static int reduce_as(lua_State *L, const reduction *r, ty_dtype dtype) {
  ty_tensor **place = NULL;
  ty_builder b = ty_lua_begin(L, &place);
  ty_tensor *x = ty_emit_cast(&b, r->x, dtype);
  return ty_lua_finish(L, place, &b,
                       ty_emit_reduce(&b, ty_lua_self(L)->detail, x, r->axes, r->count, r->keep));
}

static int sum(lua_State *L) {
  reduction r = read_reduction(L);
  return reduce_as(L, &r, ty_is_float(r.x->dtype) ? r.x->dtype : TY_INT64);
}

static int mean(lua_State *L) {
  reduction r = read_reduction(L);
  if (!ty_is_float(r.x->dtype))
    ty_lua_error(L, TY_E_DTYPE, "the input must be floating, got %s; convert it with :to(\"float32\")",
                 ty_dtype_name(r.x->dtype));
  return reduce_as(L, &r, r.x->dtype);
}

static int extreme(lua_State *L) {
  reduction r = read_reduction(L);
  refuse_empty(L, &r);
  return reduce_as(L, &r, r.x->dtype);
}

/* Any tensor is true to Lua, so a single answer is given as a boolean. */
static int truth(lua_State *L) {
  reduction r = read_reduction(L);
  reduce_as(L, &r, TY_BOOL);
  if (r.count == 0 && !r.keep)
    ty_lua_push_scalar(L, TY_BOOL, ty_lua_on_host(L, ty_lua_to_tensor(L, -1))->data);
  return 1;
}

static int position_of_extreme(lua_State *L) {
  reduction r = read_reduction(L);
  if (r.count > 1) ty_lua_error(L, TY_E_VALUE, "expected one axis or none, got %d", r.count);
  refuse_empty(L, &r);
  ty_tensor **place = NULL;
  ty_builder b = ty_lua_begin(L, &place);
  ty_tensor *x = r.x->dtype == TY_BOOL ? ty_emit_cast(&b, r.x, TY_UINT8) : r.x;
  if (r.count == 0) x = ty_emit_reshape(&b, x, &r.x->numel, 1);
  ty_tensor *found = ty_emit(&b, ty_lua_self(L)->detail, TY_ATTRS(TY_INT(r.axes[0]), TY_INT(r.keep)), &x, 1);
  if (r.count == 0 && r.keep) {
    for (int i = 0; i < r.x->rank; i++) r.axes[i] = 1;
    found = ty_emit_reshape(&b, found, r.axes, r.x->rank);
  }
  return ty_lua_finish(L, place, &b, found);
}

/* The last axis is the default. */
static int normalise(lua_State *L) {
  ty_lua_take(L, 2);
  ty_tensor *x = ty_lua_tensor(L, 1, "the input"), **place = NULL;
  int axis = lua_isnil(L, 2) ? -1 : ty_lua_axis(L, 2, x->rank);
  ty_builder b = ty_lua_begin(L, &place);
  return ty_lua_finish(L, place, &b, ty_emit(&b, ty_lua_self(L)->detail, TY_ATTRS(TY_INT(axis)), &x, 1));
}

void ty_lua_open_reduce(lua_State *L) {
  static const ty_lua_function methods[] = {
      {"sum", sum, &ty_op_reduce_sum},
      {"mean", mean, &ty_op_reduce_mean},
      {"max", extreme, &ty_op_reduce_max},
      {"min", extreme, &ty_op_reduce_min},
      {"any", truth, &ty_op_reduce_max},
      {"all", truth, &ty_op_reduce_min},
      {"argmax", position_of_extreme, &ty_op_arg_max},
      {"argmin", position_of_extreme, &ty_op_arg_min},
      {"softmax", normalise, &ty_op_softmax},
      {"log_softmax", normalise, &ty_op_log_softmax},
      {0},
  };
  ty_lua_set_functions(L, TY_LUA_METHODS, methods);
}
