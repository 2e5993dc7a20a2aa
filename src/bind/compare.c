/* Comparisons, logic, and choosing by a condition. */
#include <math.h>

#include "bind/operand.h"

typedef struct rule {
  const ty_op *op;
  bool negated;
  bool logical; /* any operand counts as true where it is not zero */
} rule;

/* A Lua number outside an integer dtype's range must not wrap into it. */
static ty_dtype comparison_dtype(const ty_operand *operands) {
  ty_dtype dtype = ty_result_dtype(operands, 2);
  for (int i = 0; i < 2; i++)
    if (!operands[i].tensor && !ty_scalar_fits(dtype, operands[i].value)) return TY_INT64;
  return dtype == TY_BOOL ? TY_UINT8 : dtype;
}

static int compare(lua_State *L) {
  const rule *r = ty_lua_self(L)->detail;
  ty_lua_take(L, 2);
  ty_operand operands[] = {ty_lua_operand(L, 1, "the first operand"),
                           ty_lua_operand(L, 2, "the second operand")};
  ty_device *device = ty_lua_operands_device(L, operands, 2);
  ty_dtype dtype = r->logical ? TY_BOOL : comparison_dtype(operands);
  ty_tensor **place = NULL;
  ty_builder b = ty_lua_begin(L, &place);
  ty_tensor *x = ty_emit_operand(&b, operands, device, dtype),
            *y = ty_emit_operand(&b, operands + 1, device, dtype);
  ty_tensor *result = ty_emit(&b, r->op, NULL, 0, TY_TENSORS(x, y));
  return ty_lua_finish(L, place, &b, r->negated ? TY_EMIT(&b, not, result) : result);
}

/* On integers these operators would mean bits, so they take only bools. */
static int logical_operator(lua_State *L) {
  for (int i = 1; i <= 2; i++)
    if (ty_lua_operand(L, i, "an operand").dtype != TY_BOOL)
      ty_lua_type_error(L, i, "an operand", "a bool tensor");
  return compare(L);
}

static int refuse_order(lua_State *L) {
  const char *method = ty_lua_self(L)->detail;
  ty_lua_error(L, TY_E_TYPE,
               "tensors have no order; compare their elements with t:lt(u)%s, or single values with t:item()",
               method);
}

/* where(condition, x, y) */
static int where(lua_State *L) {
  ty_lua_take(L, 3);
  ty_tensor *condition = ty_lua_tensor(L, 1, "the condition"), **place = NULL;
  ty_operand operands[] = {ty_lua_operand(L, 2, "the value where true"),
                           ty_lua_operand(L, 3, "the value where false")};
  ty_dtype dtype = ty_result_dtype(operands, 2);
  if (!operands[0].tensor && !operands[1].tensor && dtype != TY_BOOL) dtype = TY_FLOAT32;
  for (int i = 0; i < 2; i++)
    if (!operands[i].tensor) ty_lua_element(L, 2 + i, "a value", dtype);
  ty_builder b = ty_lua_begin(L, &place);
  ty_tensor *x = ty_emit_operand(&b, operands, condition->device, dtype);
  ty_tensor *y = ty_emit_operand(&b, operands + 1, condition->device, dtype);
  return ty_lua_finish(L, place, &b, TY_EMIT(&b, where, condition, x, y));
}

/* ---- Whole tensors. These return Lua booleans. ---- */

static int finish_all(lua_State *L, ty_tensor **place, ty_builder *b, ty_tensor *agree) {
  ty_lua_finish(L, place, b, ty_emit_reduce(b, &ty_op_reduce_min, agree, NULL, 0, false));
  ty_lua_push_scalar(L, TY_BOOL, ty_lua_on_host(L, *place)->data);
  return 1;
}

static int equal(lua_State *L) {
  ty_lua_take(L, 2);
  ty_tensor *pair[] = {ty_lua_tensor(L, 1, "the first argument"), ty_lua_tensor(L, 2, "the second argument")};
  if (!ty_same_shape(pair[0], pair[1])) {
    lua_pushboolean(L, false);
    return 1;
  }
  ty_tensor **place = ty_lua_new_tensor(L);
  ty_builder b = ty_eager_plain(ty_lua_context(L));
  ty_emit_promoted(&b, &ty_op_equal, pair, 2);
  return finish_all(L, place, &b, TY_EMIT(&b, equal, pair[0], pair[1]));
}

static double tolerance(lua_State *L, const char *key, double preset) {
  double value = ty_lua_number_setting(L, 3, key, preset);
  if (isnan(value) || value < 0) ty_lua_error(L, TY_E_VALUE, "%s must be at least 0, got %g", key, value);
  return value;
}

/* Whether |x - y| <= atol + rtol |y| everywhere. An infinity is close only to itself. */
static int allclose(lua_State *L) {
  ty_lua_take(L, 3);
  ty_tensor *x = ty_lua_tensor(L, 1, "the first argument"), *y = ty_lua_tensor(L, 2, "the second argument");
  ty_lua_settings(L, 3, TY_KEYS("rtol", "atol", "equal_nan"));
  double rtol = tolerance(L, "rtol", 1e-5), atol = tolerance(L, "atol", 1e-8);
  bool equal_nan = ty_lua_boolean_setting(L, 3, "equal_nan", false);

  ty_tensor **place = ty_lua_new_tensor(L);
  ty_builder builder = ty_eager_plain(ty_lua_context(L)), *b = &builder;
  x = ty_emit_cast(b, x, TY_FLOAT64);
  y = ty_emit_cast(b, y, TY_FLOAT64);
  ty_tensor *distance = TY_EMIT(b, abs, TY_EMIT(b, sub, x, y));
  ty_tensor *bound = TY_EMIT(b, add, ty_emit_scale(b, TY_EMIT(b, abs, y), rtol), ty_emit_number(b, y, atol));
  ty_tensor *near = TY_EMIT(b, and, TY_EMIT(b, less_or_equal, distance, bound),
                            TY_EMIT(b, not, TY_EMIT(b, is_inf, distance)));
  ty_tensor *agree = TY_EMIT(b, or, near, TY_EMIT(b, equal, x, y));
  if (equal_nan) agree = TY_EMIT(b, or, agree, TY_EMIT(b, and, TY_EMIT(b, is_nan, x), TY_EMIT(b, is_nan, y)));
  return finish_all(L, place, b, agree);
}

void ty_lua_open_compare(lua_State *L) {
  static const rule eq = {&ty_op_equal}, ne = {&ty_op_equal, .negated = true}, lt = {&ty_op_less},
                    le = {&ty_op_less_or_equal}, gt = {&ty_op_greater}, ge = {&ty_op_greater_or_equal},
                    both = {&ty_op_and, .logical = true}, either = {&ty_op_or, .logical = true},
                    one = {&ty_op_xor, .logical = true};
  static const ty_lua_function methods[] = {
      {"eq", compare, &eq},
      {"ne", compare, &ne},
      {"lt", compare, &lt},
      {"le", compare, &le},
      {"gt", compare, &gt},
      {"ge", compare, &ge},
      {"logical_and", compare, &both},
      {"logical_or", compare, &either},
      {"logical_xor", compare, &one},
      {"where", where},
      {"equal", equal},
      {"allclose", allclose},
      {0},
  };
  static const struct {
    const char *event;
    ty_lua_function function;
  } operators[] = {
      {"__band", {"&", logical_operator, &both}},    {"__bor", {"|", logical_operator, &either}},
      {"__bxor", {"~", logical_operator, &one}},     {"__lt", {"<", refuse_order, ""}},
      {"__le", {"<=", refuse_order, " or t:le(u)"}},
  };
  ty_lua_set_functions(L, TY_LUA_METHODS, methods);
  for (int i = 0; i < TY_COUNT(operators); i++) {
    ty_lua_push_function(L, &operators[i].function);
    lua_setfield(L, TY_LUA_OPERATORS, operators[i].event);
  }
}
