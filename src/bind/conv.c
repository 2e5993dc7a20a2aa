/* ty.conv1d and ty.conv2d. */
#include "ops/conv.h"
#include "bind/operand.h"

enum { X = 1, WEIGHT, BIAS, SETTINGS };

/* Reads the setting on top of the stack, which is one integer for all the axes or a list, and pops it. */
static void read_per_axis(lua_State *L, const char *key, int rank, int64_t least, int64_t *values) {
  int top = lua_gettop(L);
  if (lua_istable(L, top)) {
    int count = ty_lua_integers(L, top, key, values);
    if (count != rank)
      ty_lua_error(L, TY_E_VALUE, "%s must be an integer or a list of %d, got a list of %d", key, rank,
                   count);
  } else {
    for (int i = 0; i < rank; i++) values[i] = ty_lua_integer(L, top, key);
  }
  for (int i = 0; i < rank; i++)
    if (values[i] < least)
      ty_lua_error(L, TY_E_VALUE, "%s must be at least %d, got %lld", key, (int)least, (long long)values[i]);
  lua_pop(L, 1);
}

static ty_attr read_steps(lua_State *L, const char *key, int rank, int64_t *values) {
  if (!ty_lua_setting(L, SETTINGS, key)) return (ty_attr){0};
  read_per_axis(L, key, rank, 1, values);
  return (ty_attr)TY_INTS(values, rank);
}

static void read_padding(lua_State *L, int rank, int64_t *pads, ty_attr *attrs) {
  static const char *const names[] = {"same", "valid", NULL};
  static const int modes[] = {TY_PAD_SAME_UPPER, TY_PAD_VALID};
  if (!ty_lua_setting(L, SETTINGS, "padding")) return;
  if (lua_type(L, -1) == LUA_TSTRING) {
    attrs[TY_WINDOW_AUTO_PAD] = (ty_attr)TY_INT(modes[ty_lua_choice(L, lua_gettop(L), "padding", names)]);
    lua_pop(L, 1);
    return;
  }
  read_per_axis(L, "padding", rank, 0, pads);
  for (int i = 0; i < rank; i++) pads[rank + i] = pads[i];
  attrs[TY_WINDOW_PADS] = (ty_attr)TY_INTS(pads, 2 * rank);
}

/* ONNX Runtime takes no SAME with dilations. Without strides the pads follow from the weight alone. */
static void spell_out_same(const ty_tensor *weight, int rank, int64_t *pads, ty_attr *attrs) {
  const ty_attr *dilations = &attrs[TY_WINDOW_DILATIONS];
  if (attrs[TY_WINDOW_AUTO_PAD].i != TY_PAD_SAME_UPPER || !dilations->given) return;
  for (int i = 0; i < rank; i++) {
    if (attrs[TY_WINDOW_STRIDES].given && attrs[TY_WINDOW_STRIDES].ints[i] != 1) return;
    int64_t total = ty_dim_product((int64_t[]){dilations->ints[i], ty_max(weight->shape[2 + i] - 1, 0)}, 2);
    pads[i] = total / 2;
    pads[rank + i] = total - pads[i];
  }
  attrs[TY_WINDOW_AUTO_PAD] = (ty_attr){0};
  attrs[TY_WINDOW_PADS] = (ty_attr)TY_INTS(pads, 2 * rank);
}

/* An input without the batch axis gives a result without it. */
static int convolve(lua_State *L, int rank) {
  static const char *const keys[] = {"stride", "padding", "dilation", "groups", NULL};
  ty_lua_at_most(L, SETTINGS);
  lua_settop(L, SETTINGS);
  ty_tensor *x = ty_lua_tensor(L, X, "x"), *weight = ty_lua_tensor(L, WEIGHT, "weight");
  ty_tensor *bias = ty_lua_optional_tensor(L, BIAS, "bias");
  ty_lua_settings(L, SETTINGS, keys);
  int64_t strides[TY_MAX_RANK], dilations[TY_MAX_RANK], pads[TY_MAX_RANK];
  ty_attr attrs[] = {[TY_CONV_GROUP] = TY_INT(ty_lua_integer_setting(L, SETTINGS, "groups", 1))};
  attrs[TY_WINDOW_STRIDES] = read_steps(L, "stride", rank, strides);
  attrs[TY_WINDOW_DILATIONS] = read_steps(L, "dilation", rank, dilations);
  read_padding(L, rank, pads, attrs);

  const char *axes = rank == 1 ? "length" : "height, width";
  if (weight->rank != rank + 2)
    ty_lua_error(L, TY_E_SHAPE, "weight must be [out, in, %s], got %s", axes, TY_SHAPE(weight));
  bool batched = x->rank == rank + 2;
  if (!batched && x->rank != rank + 1)
    ty_lua_error(L, TY_E_SHAPE, "x must be [batch, channels, %s], with or without the batch, got %s", axes,
                 TY_SHAPE(x));
  spell_out_same(weight, rank, pads, attrs);

  ty_tensor **result = ty_lua_new_tensor(L);
  ty_builder b = ty_eager(ty_lua_context(L));
  if (!batched) x = ty_emit_unsqueeze(&b, x, 0);
  ty_tensor *inputs[] = {x, weight, bias};
  ty_emit_promoted(&b, &ty_op_conv, inputs, TY_COUNT(inputs));
  ty_tensor *y = ty_emit(&b, &ty_op_conv, attrs, TY_COUNT(attrs), inputs, TY_COUNT(inputs));
  return ty_lua_finish(L, result, &b, batched ? y : ty_emit_squeeze(&b, y, 0));
}

static int conv1d(lua_State *L) { return convolve(L, 1); }
static int conv2d(lua_State *L) { return convolve(L, 2); }

void ty_lua_open_conv(lua_State *L) {
  static const ty_lua_function functions[] = {{"conv1d", conv1d}, {"conv2d", conv2d}, {0}};
  ty_lua_set_functions(L, TY_LUA_METHODS, functions);
}
