/* The functions that change a tensor, whose names end with an underscore. Each returns the tensor. */
#include "bind/operand.h"

static int write(lua_State *L, ty_tensor *target, const ty_op *op, const ty_operand *operand,
                 ty_dtype dtype) {
  ty_builder b = ty_eager(ty_lua_context_to_write(L));
  ty_tensor *value = ty_emit_operand(&b, operand, target->device, dtype);
  if (!op) value = ty_emit_transfer(&b, value, target->device);
  if (value) b.status = ty_write_in_place(target, op, value);
  if (ty_builder_close(&b) != TY_OK) ty_lua_raise_named(L);
  lua_settop(L, 1);
  return 1;
}

static int update(lua_State *L) {
  const ty_op *op = ty_lua_self(L)->detail;
  ty_lua_take(L, 2);
  ty_tensor *target = ty_lua_tensor(L, 1, "the target");
  ty_operand operands[] = {{target, target->dtype}, ty_lua_operand(L, 2, "the operand")};
  ty_dtype dtype = ty_result_dtype(operands, 2);
  if (op == &ty_op_div && !ty_is_float(dtype)) dtype = TY_FLOAT32;
  if (ty_is_float(dtype) != ty_is_float(target->dtype) || (target->dtype == TY_BOOL && dtype != TY_BOOL))
    ty_lua_error(L, TY_E_DTYPE,
                 "the result is %s, which the %s target cannot hold; convert it with :to(dtype)",
                 ty_dtype_name(dtype), ty_dtype_name(target->dtype));
  if (dtype == TY_BOOL) op = op == &ty_op_add ? &ty_op_or : op == &ty_op_mul ? &ty_op_and : op;
  const ty_operand *other = &operands[1];
  return write(L, target, op, other, other->tensor ? other->dtype : ty_dtype_holding(dtype, other));
}

/* Also between devices, since the call is the explicit request. */
static int copy(lua_State *L) {
  ty_lua_take(L, 2);
  ty_tensor *target = ty_lua_tensor(L, 1, "the target"), *source = ty_lua_tensor(L, 2, "the source");
  return write(L, target, NULL, &(ty_operand){source, source->dtype}, source->dtype);
}

static int fill(lua_State *L) {
  ty_lua_take(L, 2);
  ty_tensor *target = ty_lua_tensor(L, 1, "the target");
  ty_operand operand = {.value = ty_lua_element(L, 2, "the value", target->dtype)};
  return write(L, target, NULL, &operand, target->dtype);
}

static int zero(lua_State *L) {
  ty_lua_take(L, 1);
  lua_pushinteger(L, 0);
  return fill(L);
}

void ty_lua_open_inplace(lua_State *L) {
  static const ty_lua_function methods[] = {
      {"add_", update, &ty_op_add},
      {"sub_", update, &ty_op_sub},
      {"mul_", update, &ty_op_mul},
      {"div_", update, &ty_op_div},
      {"copy_", copy},
      {"fill_", fill},
      {"zero_", zero},
      {0},
  };
  ty_lua_set_functions(L, TY_LUA_METHODS, methods);
}
