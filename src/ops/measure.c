/* A tensor's dimensions as a tensor. The host knows them, so the result is on the CPU wherever the input is.
 */
#include "ops/builder.h"

enum { SHAPE_START, SHAPE_END };

static int64_t clamp_axis(int64_t axis, int rank) {
  return ty_min(ty_max(axis < 0 ? axis + rank : axis, 0), rank);
}

static void shape_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  const ty_tensor *x = call->inputs[0];
  int64_t start = clamp_axis(call->attrs[SHAPE_START].i, x->rank);
  int64_t end = call->attrs[SHAPE_END].given ? clamp_axis(call->attrs[SHAPE_END].i, x->rank) : x->rank;
  outputs[0] = ty_emit_ints(b, x->shape + start, ty_max(end - start, 0));
}

static const ty_attr_rule shape_attrs[] = {{"start", TY_ATTR_INT, TY_INT(0)}, {"end", TY_ATTR_INT}};

TY_ONNX_OP(shape, "Shape", 1, .doc = "The lengths of the axes from `start` up to `end`, on the CPU.",
           .inputs = {{"data", TY_ANY_DTYPE}}, .n_outputs = 1, TY_ATTR_RULES(shape_attrs),
           .composite = shape_composite);

static void size_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  outputs[0] = ty_emit_scalar(b, b->ctx->cpu, TY_INT64, ty_scalar_int(call->inputs[0]->numel));
}

TY_ONNX_OP(size, "Size", 1, .doc = "The number of elements, on the CPU.", .inputs = {{"data", TY_ANY_DTYPE}},
           .n_outputs = 1, .composite = size_composite);
