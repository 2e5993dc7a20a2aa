/* Arithmetic on two operands, as operators and as functions, and clamping. */
#include "bind/handle.h"
#include "bind/operand.h"

typedef struct rule {
  const ty_op *op;
  const ty_op *on_bools;                                            /* if it differs */
  bool floating;                                                    /* integers become float32 */
  ty_tensor *(*formula)(ty_builder *b, ty_tensor *x, ty_tensor *y); /* instead of `op` */
} rule;

/* The quotient cut toward zero, less one where the two kinds of remainder differ. Taking the floor of x / y
 * instead would give 10 for 1 // 0.1, where Lua and PyTorch give 9. */
static ty_tensor *floor_divide(ty_builder *b, ty_tensor *x, ty_tensor *y) {
  ty_tensor *cut_remainder = TY_EMIT_WITH(b, mod, TY_ATTRS(TY_INT(1)), x, y);
  ty_tensor *differ = TY_EMIT(b, not, TY_EMIT(b, equal, cut_remainder, TY_EMIT(b, mod, x, y)));
  ty_tensor *quotient = TY_EMIT(b, div, x, y);
  if (ty_failed(b)) return NULL;
  ty_tensor *correction = ty_emit_cast(b, differ, x->dtype);
  if (!ty_is_float(x->dtype)) return TY_EMIT(b, sub, quotient, correction);
  ty_tensor *whole = TY_EMIT(b, round, TY_EMIT(b, div, TY_EMIT(b, sub, x, cut_remainder), y));
  return TY_EMIT(b, where, TY_EMIT(b, is_nan, cut_remainder), TY_EMIT(b, floor, quotient),
                 TY_EMIT(b, sub, whole, correction));
}

static int apply(lua_State *L, const rule *r, const ty_operand *operands) {
  ty_device *device = ty_lua_operands_device(L, operands, 2);
  ty_dtype dtype = operands[0].dtype;
  if (!operands[0].tensor || dtype != operands[1].dtype) dtype = ty_result_dtype(operands, 2);
  if (r->floating && !ty_is_float(dtype)) dtype = TY_FLOAT32;
  ty_dtype working = dtype;
  if (ty_dtype_in(dtype, TY_HALVES))
    working = r->formula ? TY_FLOAT32 : ty_dtype_holding(ty_dtype_holding(dtype, operands), operands + 1);

  ty_tensor **place = NULL;
  ty_builder b = ty_lua_begin(L, &place);
  ty_tensor *x = ty_emit_operand(&b, operands, device, working);
  ty_tensor *y = ty_emit_operand(&b, operands + 1, device, working);
  const ty_op *op = dtype == TY_BOOL && r->on_bools ? r->on_bools : r->op;
  ty_tensor *result = r->formula ? r->formula(&b, x, y) : ty_emit(&b, op, NULL, 0, TY_TENSORS(x, y));
  return ty_lua_finish(L, place, &b, working == dtype ? result : ty_emit_cast(&b, result, dtype));
}

static void read_pair(lua_State *L, ty_operand *operands) {
  ty_lua_take(L, 2);
  operands[0] = ty_lua_operand(L, 1, "the first operand");
  operands[1] = ty_lua_operand(L, 2, "the second operand");
}

/* Two tensors of one floating dtype need no conversion, and so no builder. False if the operands are others.
 */
static bool apply_directly(lua_State *L, const ty_op *op) {
  ty_lua_state *state = ty_lua_state_of(L);
  const ty_lua_handle *x = ty_lua_to_handle(L, state, 1), *y = ty_lua_to_handle(L, state, 2);
  if (!x || !y || !x->tensor || !y->tensor || x->tensor->dtype != y->tensor->dtype ||
      !ty_is_float(x->tensor->dtype) || state->ctx->watcher || lua_gettop(L) != 2)
    return false;
  ty_lua_handle *result = ty_lua_new_handle(L, state);
  if (state->thread != L) ty_lua_switch_thread(state, L);
  ty_call call = {state->ctx, op, TY_TENSORS(x->tensor, y->tensor), .outputs = &result->tensor,
                  .n_outputs = 1};
  if (ty_dispatch(&call) != TY_OK) ty_lua_raise(L);
  return true;
}

static int binary(lua_State *L) {
  const rule *r = ty_lua_self(L)->detail;
  if (r->op && apply_directly(L, r->op)) return 1;
  ty_operand operands[2];
  read_pair(L, operands);
  return apply(L, r, operands);
}

static const rule multiplication = {&ty_op_mul, &ty_op_and};

static int power(lua_State *L) {
  static const rule general = {&ty_op_pow};
  ty_operand operands[2];
  read_pair(L, operands);
  bool squares = operands[0].tensor && ty_is_float(operands[0].dtype) && !operands[1].tensor &&
                 ty_scalar_to_double(operands[1].value) == 2 && !ty_lua_context(L)->modes.autocast;
  if (squares) operands[1] = operands[0];
  return apply(L, squares ? &multiplication : &general, operands);
}

/* clamp(x, low, high), where one bound may be nil. */
static int clamp(lua_State *L) {
  ty_lua_take(L, 3);
  ty_tensor *x = ty_lua_tensor(L, 1, "the input");
  ty_operand operands[3] = {{x, x->dtype}};
  int count = 1, at[2] = {0, 0};
  for (int side = 0; side < 2; side++) {
    if (lua_isnil(L, 2 + side)) continue;
    at[side] = count;
    operands[count++] = ty_lua_operand(L, 2 + side, side ? "the upper bound" : "the lower bound");
  }
  if (count == 1) ty_lua_error(L, TY_E_TYPE, "expected a lower bound, an upper bound or both");
  ty_dtype dtype = ty_result_dtype(operands, count);
  for (int side = 0; side < 2; side++)
    if (at[side] && !operands[at[side]].tensor) ty_lua_element(L, 2 + side, "a bound", dtype);

  ty_tensor **place = NULL;
  ty_builder b = ty_lua_begin(L, &place);
  ty_tensor *bounds[2] = {NULL, NULL}, *result = ty_emit_cast(&b, x, dtype);
  for (int side = 0; side < 2; side++) {
    const ty_operand *bound = &operands[at[side]];
    if (at[side]) bounds[side] = ty_emit_operand(&b, bound, x->device, dtype);
  }
  if (!operands[1].tensor && !operands[2].tensor)
    return ty_lua_finish(L, place, &b, TY_EMIT(&b, clip, result, bounds[0], bounds[1]));
  /* As in PyTorch, an element that ties with a tensor shares the gradient with it. */
  if (bounds[0]) result = TY_EMIT(&b, max, result, bounds[0]);
  return ty_lua_finish(L, place, &b, bounds[1] ? TY_EMIT(&b, min, result, bounds[1]) : result);
}

void ty_lua_open_arithmetic(lua_State *L) {
  static const rule add = {&ty_op_add, &ty_op_or}, sub = {&ty_op_sub}, div = {&ty_op_div, .floating = true},
                    mod = {&ty_op_mod}, floored = {.formula = floor_divide}, max = {&ty_op_max, &ty_op_or},
                    min = {&ty_op_min, &ty_op_and};
  static const ty_lua_function methods[] = {
      {"add", binary, &add},
      {"sub", binary, &sub},
      {"mul", binary, &multiplication},
      {"div", binary, &div},
      {"remainder", binary, &mod},
      {"floor_divide", binary, &floored},
      {"maximum", binary, &max},
      {"minimum", binary, &min},
      {"pow", power},
      {"clamp", clamp},
      {0},
  };
  static const char *const operators[][2] = {
      {"__add", "add"}, {"__sub", "sub"},       {"__mul", "mul"},          {"__div", "div"},
      {"__pow", "pow"}, {"__mod", "remainder"}, {"__idiv", "floor_divide"}};
  ty_lua_set_functions(L, TY_LUA_METHODS, methods);
  for (int i = 0; i < TY_COUNT(operators); i++) ty_lua_set_operator(L, operators[i][0], operators[i][1]);
}
