#include "bind/operand.h"

ty_operand ty_lua_operand(lua_State *L, int index, const char *what) {
  ty_tensor *t = ty_lua_to_tensor(L, index);
  if (t) return (ty_operand){t, t->dtype};
  int type = lua_type(L, index);
  if (type != LUA_TNUMBER && type != LUA_TBOOLEAN) ty_lua_type_error(L, index, what, "a tensor or a number");
  ty_scalar value = ty_lua_scalar(L, index, what);
  return (ty_operand){NULL, type == LUA_TBOOLEAN ? TY_BOOL : value.is_float ? TY_FLOAT32 : TY_INT64, value};
}

static int kind_of(ty_dtype dtype) {
  return dtype == TY_NO_DTYPE ? 0 : dtype == TY_BOOL ? 1 : 2 + ty_is_float(dtype);
}

static ty_dtype promote(ty_dtype so_far, ty_dtype dtype) {
  return so_far == TY_NO_DTYPE ? dtype : ty_dtype_promote(so_far, dtype);
}

ty_dtype ty_result_dtype(const ty_operand *operands, int count) {
  enum { WITH_AXES, WITHOUT_AXES, FROM_LUA, GROUPS };
  ty_dtype groups[GROUPS] = {TY_NO_DTYPE};
  for (const ty_operand *o = operands; o < operands + count; o++) {
    int group = !o->tensor ? FROM_LUA : o->tensor->rank == 0 ? WITHOUT_AXES : WITH_AXES;
    groups[group] = promote(groups[group], o->dtype);
  }
  ty_dtype result = groups[WITH_AXES];
  for (int group = WITHOUT_AXES; group < GROUPS; group++)
    if (kind_of(groups[group]) > kind_of(result)) result = groups[group];
  return result;
}

ty_device *ty_lua_operands_device(lua_State *L, const ty_operand *operands, int count) {
  for (int i = 0; i < count; i++)
    if (operands[i].tensor) return operands[i].tensor->device;
  ty_lua_error(L, TY_E_TYPE, "at least one argument must be a tensor");
}

ty_dtype ty_dtype_holding(ty_dtype dtype, const ty_operand *operand) {
  if (operand->tensor || !ty_dtype_in(dtype, TY_HALVES)) return dtype;
  uint64_t rounded = 0;
  ty_scalar_store(dtype, &rounded, operand->value);
  return ty_scalar_load(dtype, &rounded).f == ty_scalar_to_double(operand->value) ? dtype : TY_FLOAT32;
}

void ty_emit_promoted(ty_builder *b, const ty_op *op, ty_tensor **tensors, int count) {
  if (ty_failed(b)) return;
  ty_dtype dtype = TY_NO_DTYPE;
  bool autocast = b->ctx->modes.autocast && op->flags & (TY_OP_AUTOCAST_LOWER | TY_OP_AUTOCAST_WIDEN);
  for (int i = 0; i < count; i++) {
    if (!tensors[i]) continue;
    dtype = promote(dtype, tensors[i]->dtype);
    autocast &= ty_dtype_in(tensors[i]->dtype, TY_HALVES | TY_ONLY(TY_FLOAT32));
  }
  for (int i = 0; i < count && !autocast; i++)
    if (tensors[i]) tensors[i] = ty_emit_cast(b, tensors[i], dtype);
}

void ty_lua_set_operator(lua_State *L, const char *event, const char *name) {
  lua_getfield(L, TY_LUA_METHODS, name);
  lua_setfield(L, TY_LUA_OPERATORS, event);
}
