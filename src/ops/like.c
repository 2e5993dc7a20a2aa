/* Constants, and tensors that take their dtype or shape from another. */
#include "ops/formulas.h"
#include "ops/rules.h"

enum { VALUE_TENSOR, VALUE_FLOAT, VALUE_FLOATS, VALUE_INT, VALUE_INTS };

static ty_tensor *floats_of(ty_builder *b, const ty_attr *list) {
  ty_tensor *t = ty_keep(b, ty_tensor_create(b->ctx->cpu, TY_FLOAT32, (int64_t[]){list->count}, 1));
  for (int i = 0; t && i < list->count; i++)
    ty_scalar_store(TY_FLOAT32, (float *)t->data + i, ty_scalar_float(list->floats[i]));
  return t;
}

static ty_tensor *constant_value(ty_builder *b, const ty_attr *attrs) {
  if (attrs[VALUE_TENSOR].given) return ty_emit_clone(b, TY_EMIT(b, detach, attrs[VALUE_TENSOR].tensor));
  if (attrs[VALUE_FLOAT].given)
    return ty_emit_scalar(b, b->ctx->cpu, TY_FLOAT32, ty_scalar_float(attrs[VALUE_FLOAT].f));
  if (attrs[VALUE_FLOATS].given) return floats_of(b, &attrs[VALUE_FLOATS]);
  if (attrs[VALUE_INT].given) return ty_emit_index(b, b->ctx->cpu, attrs[VALUE_INT].i);
  return ty_emit_ints(b, attrs[VALUE_INTS].ints, attrs[VALUE_INTS].count);
}

static void constant_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  int given = 0;
  for (int i = 0; i < call->n_attrs; i++) given += call->attrs[i].given;
  if (given == 1)
    outputs[0] = ty_emit_transfer(b, constant_value(b, call->attrs), call->device);
  else
    b->status = ty_fail(b->ctx, TY_E_VALUE, "expected exactly one attribute, got %d", given);
}

static const ty_attr_rule constant_attrs[] = {{"value", TY_ATTR_TENSOR},
                                              {"value_float", TY_ATTR_FLOAT},
                                              {"value_floats", TY_ATTR_FLOATS},
                                              {"value_int", TY_ATTR_INT},
                                              {"value_ints", TY_ATTR_INTS}};

TY_ONNX_OP(constant, "Constant", 1, .doc = "The value of its one attribute.", .n_outputs = 1,
           TY_ATTR_RULES(constant_attrs), .composite = constant_composite);

static void cast_like_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  outputs[0] = ty_emit_cast(b, call->inputs[0], call->inputs[1]->dtype);
}

/* Both apply to 8-bit floats alone. */
static const ty_attr_rule cast_like_attrs[] = {{"saturate", TY_ATTR_INT}, {"round_mode", TY_ATTR_STRING}};

TY_ONNX_OP(cast_like, "CastLike", 15, .doc = "The first input in the dtype of the second.",
           .inputs = {{"input", TY_ANY_DTYPE}, {"target_type", TY_ANY_DTYPE}}, .n_outputs = 1,
           TY_ATTR_RULES(cast_like_attrs), .composite = cast_like_composite);

static ty_status eye_like_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  if (x->rank != 2) return ty_fail(call->ctx, TY_E_SHAPE, "expected a matrix, got shape %s", TY_SHAPE(x));
  ty_spec_of(x, outputs);
  return ty_read_dtype(call, 0, TY_ANY_DTYPE, &outputs->dtype);
}

static void eye_like_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  const ty_tensor *x = call->inputs[0];
  ty_tensor *diagonals = TY_EMIT(b, sub, ty_emit_count(b, x->device, x->shape[1]),
                                 ty_emit_count_along(b, x->device, x->shape[0], 0, 2));
  ty_tensor *marked = TY_EMIT(b, equal, diagonals, ty_emit_index(b, x->device, call->attrs[1].i));
  outputs[0] = ty_emit_cast(b, marked, call->attrs[0].given ? (ty_dtype)call->attrs[0].i : x->dtype);
}

static const ty_attr_rule eye_like_attrs[] = {{"dtype", TY_ATTR_INT}, {"k", TY_ATTR_INT, TY_INT(0)}};

TY_ONNX_OP(eye_like, "EyeLike", 9, .doc = "A matrix of the input's shape, with ones on diagonal k.",
           .flags = TY_OP_DETACHES, .inputs = {{"input", TY_ANY_DTYPE}}, .n_outputs = 1,
           TY_ATTR_RULES(eye_like_attrs), .shape = eye_like_shape, .composite = eye_like_composite);
