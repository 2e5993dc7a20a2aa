/* Arguments that may be tensors or Lua values, and the dtype in which several of them meet. */
#ifndef TY_BIND_OPERAND_H
#define TY_BIND_OPERAND_H

#include "bind/bind.h"

typedef struct ty_operand {
  ty_tensor *tensor; /* NULL for a number or a boolean */
  ty_dtype dtype;    /* of the tensor, or else float32, int64 or bool */
  ty_scalar value;
} ty_operand;

ty_operand ty_lua_operand(lua_State *L, int index, const char *what);

/* PyTorch's rule. Tensors with axes decide, unless a tensor without any, or else a Lua value, is of a higher
 * kind: the kinds are bool, integer and floating. */
ty_dtype ty_result_dtype(const ty_operand *operands, int count);

/* The device of the first tensor among the operands. Raises if there is none. */
ty_device *ty_lua_operands_device(lua_State *L, const ty_operand *operands, int count);

/* `dtype`, or float32 if that is a 16-bit one that would round the operand's Lua number. */
ty_dtype ty_dtype_holding(ty_dtype dtype, const ty_operand *operand);

static inline ty_tensor *ty_emit_operand(ty_builder *b, const ty_operand *operand, ty_device *device,
                                         ty_dtype dtype) {
  if (!operand->tensor) return ty_emit_scalar(b, device, dtype, operand->value);
  return operand->dtype == dtype ? operand->tensor : ty_emit_cast(b, operand->tensor, dtype);
}

/* Casts the tensors, of which some may be NULL, to their common dtype, unless autocast will for `op`. */
void ty_emit_promoted(ty_builder *b, const ty_op *op, ty_tensor **tensors, int count);

/* Makes the method `name` the metamethod `event` too. For a part's opening function. */
void ty_lua_set_operator(lua_State *L, const char *event, const char *name);

#endif
