/* Functions that look at a tensor's elements anew. They return views, unless only a copy has the shape. */
#include <inttypes.h>

#include "bind/bind.h"

static int finish_reshaped(lua_State *L, ty_tensor *x, const int64_t *shape, int rank) {
  ty_tensor **place = NULL;
  ty_builder b = ty_lua_begin(L, &place);
  return ty_lua_finish(L, place, &b, ty_emit_reshape(&b, x, shape, rank));
}

/* One length may be -1, and is then what the others leave. */
static int reshape(lua_State *L) {
  ty_lua_take(L, 2);
  ty_tensor *x = ty_lua_tensor(L, 1, "the input");
  int64_t shape[TY_MAX_RANK], known = 0;
  int rank = ty_lua_integers(L, 2, "the shape", shape), open = 0;
  while (open < rank && shape[open] != -1) open++;
  if (open < rank) shape[open] = 1;
  if (ty_shape_count(ty_lua_context(L), shape, rank, &known) != TY_OK) ty_lua_raise_named(L);
  if (open < rank) shape[open] = -1;
  if (open < rank ? known == 0 || x->numel % known != 0 : known != x->numel)
    ty_lua_error(L, TY_E_SHAPE, "shape %s has %" PRId64 " elements, which do not fill the shape %s",
                 TY_SHAPE(x), x->numel, ty_format_shape(shape, rank).text);
  if (open < rank) shape[open] = x->numel / known;
  return finish_reshaped(L, x, shape, rank);
}

/* flatten(x, first, last) joins those axes, and by default all. */
static int flatten(lua_State *L) {
  ty_lua_take(L, 3);
  ty_tensor *x = ty_lua_tensor(L, 1, "the input");
  int first = lua_isnil(L, 2) ? 0 : ty_lua_axis(L, 2, x->rank);
  int last = lua_isnil(L, 3) ? x->rank - 1 : ty_lua_axis(L, 3, x->rank);
  if (x->rank > 0 && first > last)
    ty_lua_error(L, TY_E_VALUE, "the first axis (%d) comes after the last (%d)", first + 1, last + 1);
  int64_t shape[TY_MAX_RANK];
  int rank = 0;
  for (; rank < first; rank++) shape[rank] = x->shape[rank];
  shape[rank++] = ty_dim_product(x->shape + first, last + 1 - first);
  for (int i = last + 1; i < x->rank; i++) shape[rank++] = x->shape[i];
  return finish_reshaped(L, x, shape, rank);
}

/* Drops the axis if its length is 1, or without an axis all such. */
static int squeeze(lua_State *L) {
  ty_lua_take(L, 2);
  ty_tensor *x = ty_lua_tensor(L, 1, "the input");
  int axis = lua_isnil(L, 2) ? -1 : ty_lua_axis(L, 2, x->rank), rank = 0;
  int64_t shape[TY_MAX_RANK];
  for (int i = 0; i < x->rank; i++)
    if (x->shape[i] != 1 || (axis >= 0 && i != axis)) shape[rank++] = x->shape[i];
  return finish_reshaped(L, x, shape, rank);
}

static int unsqueeze(lua_State *L) {
  ty_lua_take(L, 2);
  ty_tensor *x = ty_lua_tensor(L, 1, "the input"), **place = NULL;
  int axis = ty_lua_axis(L, 2, x->rank + 1);
  ty_builder b = ty_lua_begin(L, &place);
  return ty_lua_finish(L, place, &b, ty_emit_unsqueeze(&b, x, axis));
}

/* A matrix needs no axes. */
static int transpose(lua_State *L) {
  ty_lua_take(L, 3);
  ty_tensor *x = ty_lua_tensor(L, 1, "the input"), **place = NULL;
  bool implied = x->rank == 2 && lua_isnil(L, 2) && lua_isnil(L, 3);
  int first = implied ? 0 : ty_lua_axis(L, 2, x->rank), second = implied ? 1 : ty_lua_axis(L, 3, x->rank);
  ty_builder b = ty_lua_begin(L, &place);
  return ty_lua_finish(L, place, &b, ty_emit_swap_axes(&b, x, first, second));
}

static int permute(lua_State *L) {
  ty_lua_take(L, 2);
  ty_tensor *x = ty_lua_tensor(L, 1, "the input"), **place = NULL;
  int64_t order[TY_MAX_RANK], count = ty_lua_list(L, 2, "the axes");
  if (count != x->rank)
    ty_lua_error(L, TY_E_SHAPE, "expected %d axes for shape %s, got %" PRId64, x->rank, TY_SHAPE(x), count);
  uint32_t seen = 0;
  for (int i = 0; i < x->rank; i++) {
    lua_rawgeti(L, 2, i + 1);
    order[i] = ty_lua_axis(L, -1, x->rank);
    if (seen >> order[i] & 1) ty_lua_error(L, TY_E_VALUE, "axis %d is given twice", (int)order[i] + 1);
    seen |= 1u << order[i];
    lua_pop(L, 1);
  }
  ty_builder b = ty_lua_begin(L, &place);
  return ty_lua_finish(L, place, &b, TY_EMIT_WITH(&b, transpose, TY_ATTRS(TY_INTS(order, x->rank)), x));
}

/* -1 keeps an axis as it is. */
static int expand(lua_State *L) {
  ty_lua_take(L, 2);
  ty_tensor *x = ty_lua_tensor(L, 1, "the input"), **place = NULL;
  int64_t shape[TY_MAX_RANK], numel = 0;
  int rank = ty_lua_integers(L, 2, "the shape", shape), extra = rank - x->rank;
  for (int i = extra; extra >= 0 && i < rank; i++)
    if (shape[i] == -1) shape[i] = x->shape[i - extra];
  if (ty_shape_count(ty_lua_context(L), shape, rank, &numel) != TY_OK) ty_lua_raise_named(L);
  if (!ty_shape_stretches(x->shape, x->rank, shape, rank))
    ty_lua_error(L, TY_E_SHAPE, "shape %s cannot be stretched to %s; only axes of length 1 can", TY_SHAPE(x),
                 ty_format_shape(shape, rank).text);
  ty_builder b = ty_lua_begin(L, &place);
  return ty_lua_finish(L, place, &b, TY_EMIT(&b, expand, x, ty_emit_ints(&b, shape, rank)));
}

/* narrow(x, axis, first, length) */
static int narrow(lua_State *L) {
  ty_lua_take(L, 4);
  ty_tensor *x = ty_lua_tensor(L, 1, "the input"), **place = NULL;
  int axis = ty_lua_axis(L, 2, x->rank);
  int64_t size = x->shape[axis], length = ty_lua_integer(L, 4, "the length");
  bool at_the_end = length == 0 && ty_lua_integer(L, 3, "the first position") == size + 1;
  int64_t start = at_the_end ? size : ty_lua_position(L, 3, size);
  if (length < 0 || length > size - start) {
    ty_context *ctx = ty_lua_context(L);
    ty_error_start(ctx, TY_E_INDEX,
                   "the length must be from 0 to %" PRId64 ", starting at %" PRId64
                   " on axis %d of shape %s, got %" PRId64,
                   size - start, start + 1, axis + 1, TY_SHAPE(x), length);
    ty_error_int(ctx, "index", length < 0 ? start + length : ty_dim_add(start, length)); /* the last one */
    ty_error_int(ctx, "length", size);
    ty_lua_raise_named(L);
  }
  ty_builder b = ty_lua_begin(L, &place);
  return ty_lua_finish(L, place, &b, ty_emit_narrow(&b, x, axis, start, length));
}

void ty_lua_open_reshape(lua_State *L) {
  static const ty_lua_function methods[] = {
      {"reshape", reshape},     {"flatten", flatten},     {"squeeze", squeeze},
      {"unsqueeze", unsqueeze}, {"transpose", transpose}, {"permute", permute},
      {"expand", expand},       {"narrow", narrow},       {0},
  };
  ty_lua_set_functions(L, TY_LUA_METHODS, methods);
}
