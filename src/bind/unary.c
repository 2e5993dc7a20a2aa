/* Elementwise functions of one tensor. */
#include "bind/bind.h"

typedef struct rule {
  const ty_op *op;
  enum { AS_IT_IS, FLOATING, ROUNDING, BOOLEAN } input; /* integers are already rounded */
} rule;

static int apply(lua_State *L, const rule *r) {
  ty_tensor *x = ty_lua_tensor(L, 1, "the input"), **place = NULL;
  ty_builder b = ty_lua_begin(L, &place);
  bool floating = ty_is_float(x->dtype);
  if (r->input == ROUNDING && !floating) return ty_lua_finish(L, place, &b, ty_emit_clone(&b, x));
  if (r->input == FLOATING && !floating) x = ty_emit_cast(&b, x, TY_FLOAT32);
  if (r->input == BOOLEAN) x = ty_emit_cast(&b, x, TY_BOOL);
  return ty_lua_finish(L, place, &b, ty_emit(&b, r->op, NULL, 0, &x, 1));
}

static int unary(lua_State *L) {
  ty_lua_take(L, 1);
  return apply(L, ty_lua_self(L)->detail);
}

/* Lua passes a unary operator its operand twice. */
static int unary_operator(lua_State *L) { return apply(L, ty_lua_self(L)->detail); }

static int is_finite(lua_State *L) {
  ty_lua_take(L, 1);
  ty_tensor *x = ty_lua_tensor(L, 1, "the input"), **place = NULL;
  ty_builder b = ty_lua_begin(L, &place);
  if (!ty_is_float(x->dtype)) x = ty_emit_cast(&b, x, TY_FLOAT32);
  ty_tensor *special = TY_EMIT(&b, or, TY_EMIT(&b, is_nan, x), TY_EMIT(&b, is_inf, x));
  return ty_lua_finish(L, place, &b, TY_EMIT(&b, not, special));
}

static int gelu(lua_State *L) {
  ty_lua_take(L, 2);
  ty_tensor *x = ty_lua_tensor(L, 1, "the input"), **place = NULL;
  ty_lua_settings(L, 2, TY_KEYS("approximate"));
  int form = ty_lua_choice_setting(L, 2, "approximate", TY_KEYS("none", "tanh"));
  ty_builder b = ty_lua_begin(L, &place);
  return ty_lua_finish(L, place, &b, TY_EMIT_WITH(&b, gelu, TY_ATTRS(TY_INT(form)), x));
}

/* clang-format off */
#define FUNCTIONS(X) \
  X(neg, neg, AS_IT_IS) X(abs, abs, AS_IT_IS) X(sign, sign, AS_IT_IS) X(relu, relu, AS_IT_IS) \
  X(floor, floor, ROUNDING) X(ceil, ceil, ROUNDING) X(round, round, ROUNDING) \
  X(exp, exp, FLOATING) X(log, log, FLOATING) X(sqrt, sqrt, FLOATING) X(reciprocal, reciprocal, FLOATING) \
  X(sin, sin, FLOATING) X(cos, cos, FLOATING) X(erf, erf, FLOATING) X(tanh, tanh, FLOATING) \
  X(sigmoid, sigmoid, FLOATING) X(isnan, is_nan, FLOATING) X(isinf, is_inf, FLOATING) \
  X(logical_not, not, BOOLEAN)
/* clang-format on */

#define RULE(name, op, input) static const rule name##_rule = {&ty_op_##op, input};
#define ENTRY(name, op, input) {#name, unary, &name##_rule},
FUNCTIONS(RULE)

void ty_lua_open_unary(lua_State *L) {
  static const rule complement = {&ty_op_not, AS_IT_IS};
  static const ty_lua_function methods[] = {FUNCTIONS(ENTRY){"isfinite", is_finite}, {"gelu", gelu}, {0}};
  static const ty_lua_function minus = {"neg", unary_operator, &neg_rule};
  static const ty_lua_function tilde = {"~", unary_operator, &complement};
  ty_lua_set_functions(L, TY_LUA_METHODS, methods);
  ty_lua_push_function(L, &minus);
  lua_setfield(L, TY_LUA_OPERATORS, "__unm");
  ty_lua_push_function(L, &tilde);
  lua_setfield(L, TY_LUA_OPERATORS, "__bnot");
}
