/* Joining a list of tensors along an axis, and cutting a tensor into one. The default axis is the first. */
#include <inttypes.h>

#include "bind/operand.h"

static int optional_axis(lua_State *L, int index, int rank) {
  if (lua_isnil(L, index)) {
    lua_pushinteger(L, 1);
    lua_replace(L, index);
  }
  return ty_lua_axis(L, index, rank);
}

static int join(lua_State *L, bool on_new_axis) {
  ty_lua_take(L, 2);
  int count = 0;
  ty_tensor **parts = ty_lua_tensors(L, 1, "the first argument", false, &count), **place = NULL;
  if (count == 0) ty_lua_error(L, TY_E_VALUE, "the list must have at least one tensor");
  int axis = optional_axis(L, 2, parts[0]->rank + on_new_axis);
  for (int i = 1; on_new_axis && i < count; i++)
    if (!ty_same_shape(parts[0], parts[i]))
      ty_lua_error(L, TY_E_SHAPE, "every tensor must have the first one's shape %s, and item %d has %s",
                   TY_SHAPE(parts[0]), i + 1, TY_SHAPE(parts[i]));
  ty_builder b = ty_lua_begin(L, &place);
  ty_emit_promoted(&b, &ty_op_concat, parts, count);
  for (int i = 0; on_new_axis && i < count; i++) parts[i] = ty_emit_unsqueeze(&b, parts[i], axis);
  return ty_lua_finish(L, place, &b, ty_emit(&b, &ty_op_concat, TY_ATTRS(TY_INT(axis)), parts, count));
}

static int cat(lua_State *L) { return join(L, false); }
static int stack(lua_State *L) { return join(L, true); }

static int64_t *push_sizes(lua_State *L, int64_t count) {
  if (count > TY_MAX_OUTPUTS)
    ty_lua_error(L, TY_E_OVERFLOW, "that is %" PRId64 " parts, and at most %d are possible", count,
                 TY_MAX_OUTPUTS);
  return ty_lua_scratch(L, (size_t)count, sizeof(int64_t));
}

/* Returns the list of parts. */
static int cut(lua_State *L, ty_tensor *x, int axis, const int64_t *sizes, int count) {
  ty_tensor **parts = ty_lua_scratch(L, (size_t)count, sizeof(ty_tensor *));
  ty_tensor ***places = ty_lua_new_tensors(L, count);
  ty_builder b = ty_eager(ty_lua_context(L));
  ty_tensor *inputs[] = {x, ty_emit_ints(&b, sizes, count)};
  ty_emit_call(&b, &(ty_call){b.ctx, &ty_op_split, inputs, 2, TY_ATTRS(TY_INT(axis)), parts, count});
  for (int i = 0; i < count; i++) *places[i] = ty_retain(parts[i]);
  if (ty_builder_close(&b) != TY_OK) ty_lua_raise(L);
  return 1;
}

/* The last part is shorter if `size` does not divide the axis. */
static int cut_evenly(lua_State *L, ty_tensor *x, int axis, int64_t size) {
  int64_t length = x->shape[axis], count = ty_max(ty_ceil_div(length, size), 1),
          *sizes = push_sizes(L, count);
  for (int64_t i = 0; i < count; i++) sizes[i] = ty_min(size, length - i * size);
  return cut(L, x, axis, sizes, (int)count);
}

static int64_t positive(lua_State *L, int index, const char *what) {
  int64_t value = ty_lua_integer(L, index, what);
  if (value < 1) ty_lua_error(L, TY_E_VALUE, "%s must be at least 1, got %" PRId64, what, value);
  return value;
}

/* split(x, size or list of sizes, axis) */
static int split(lua_State *L) {
  ty_lua_take(L, 3);
  ty_tensor *x = ty_lua_tensor(L, 1, "the input");
  int axis = optional_axis(L, 3, x->rank);
  if (!lua_istable(L, 2)) return cut_evenly(L, x, axis, positive(L, 2, "the size"));
  int64_t count = ty_lua_list(L, 2, "the sizes"), *sizes = push_sizes(L, count), left = x->shape[axis];
  for (int64_t i = 0; i < count; i++) {
    lua_rawgeti(L, 2, i + 1);
    sizes[i] = ty_lua_integer(L, -1, "a size");
    lua_pop(L, 1);
    left = sizes[i] < 0 || sizes[i] > left ? -1 : left - sizes[i];
  }
  if (left != 0 || count == 0)
    ty_lua_error(L, TY_E_SHAPE,
                 "the sizes must not be negative, and must add up to %" PRId64 ", the length of axis %d",
                 x->shape[axis], axis + 1);
  return cut(L, x, axis, sizes, (int)count);
}

/* chunk(x, count, axis) */
static int chunk(lua_State *L) {
  ty_lua_take(L, 3);
  ty_tensor *x = ty_lua_tensor(L, 1, "the input");
  int64_t count = positive(L, 2, "the count");
  int axis = optional_axis(L, 3, x->rank);
  return cut_evenly(L, x, axis, ty_max(ty_ceil_div(x->shape[axis], count), 1));
}

void ty_lua_open_join(lua_State *L) {
  static const ty_lua_function functions[] = {{"cat", cat}, {"stack", stack}, {0}};
  static const ty_lua_function methods[] = {{"split", split}, {"chunk", chunk}, {0}};
  ty_lua_set_functions(L, TY_LUA_PUBLIC, functions);
  ty_lua_set_functions(L, TY_LUA_METHODS, methods);
}
