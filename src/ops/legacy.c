/* The forms that ops had in old opsets, in terms of the present ones, which check the arguments. */
#include <float.h>

#include "ops/formulas.h"
#include "ops/rules.h"

#define OLD_OP(c_name, op_type, first, last, ...) \
  TY_ONNX_OP(c_name, op_type, first, .until = last, .composite = c_name##_composite, __VA_ARGS__)
#define DATA .inputs = {{"data", TY_ANY_DTYPE}}

/* ---- Before broadcasting went from the last axis ---- */

/* `y` with axes of length 1 after its own, so that its first meets `axis` of a tensor of `rank` axes. */
static ty_tensor *placed_at(ty_builder *b, ty_tensor *y, int64_t axis, int rank) {
  int first = 0;
  if (y->numel == 1 || ty_failed(b)) return ty_emit_reshape(b, y, NULL, 0);
  b->status = ty_check_axis(b->ctx, axis, rank, &first);
  for (int i = first + y->rank; i < rank; i++) y = ty_emit_unsqueeze(b, y, -1);
  return y;
}

enum { PAIR_AXIS, PAIR_BROADCAST };
static const ty_attr_rule pair_attrs[] = {{"axis", TY_ATTR_INT}, {"broadcast", TY_ATTR_INT, TY_INT(0)}};

static ty_tensor *second_operand(ty_builder *b, const ty_call *call) {
  const ty_attr *axis = &call->attrs[PAIR_AXIS];
  if (!call->attrs[PAIR_BROADCAST].i || !axis->given) return call->inputs[1];
  return placed_at(b, call->inputs[1], axis->i, call->inputs[0]->rank);
}

#define OLD_PAIR(c_name, op_type, dtypes) \
  static void c_name##_1_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) { \
    outputs[0] = TY_EMIT(b, c_name, call->inputs[0], second_operand(b, call)); \
  } \
  OLD_OP(c_name##_1, op_type, 1, 6, .doc = "With `broadcast`, the axes of B start at `axis` of A.", \
         .inputs = {{"A", dtypes, TY_IN_T}, {"B", dtypes, TY_IN_T}}, .n_outputs = 1, \
         TY_ATTR_RULES(pair_attrs))

OLD_PAIR(add, "Add", TY_NUMBERS);
OLD_PAIR(sub, "Sub", TY_NUMBERS);
OLD_PAIR(mul, "Mul", TY_NUMBERS);
OLD_PAIR(div, "Div", TY_NUMBERS);
OLD_PAIR(pow, "Pow", TY_NUMBERS);
OLD_PAIR(equal, "Equal", TY_ANY_DTYPE);
OLD_PAIR(less, "Less", TY_NUMBERS);
OLD_PAIR(greater, "Greater", TY_NUMBERS);
OLD_PAIR(and, "And", TY_ONLY(TY_BOOL));
OLD_PAIR(or, "Or", TY_ONLY(TY_BOOL));
OLD_PAIR(xor, "Xor", TY_ONLY(TY_BOOL));

static void p_relu_1_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0], *slope = call->inputs[1];
  outputs[0] =
      TY_EMIT(b, p_relu, x, slope->rank == 1 && x->rank > 1 ? placed_at(b, slope, 1, x->rank) : slope);
}

OLD_OP(p_relu_1, "PRelu", 1, 6, .doc = "A vector of slopes has one for each channel.",
       .inputs = {{"X", TY_FLOATS, TY_IN_T}, {"slope", TY_FLOATS, TY_IN_T}}, .n_outputs = 1);

static void gemm_1_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  outputs[0] = ty_emit(b, &ty_op_gemm, call->attrs, 4, call->inputs, 3);
}

static const ty_attr_rule gemm_attrs[] = {{"alpha", TY_ATTR_FLOAT, TY_FLOAT(1)},
                                          {"beta", TY_ATTR_FLOAT, TY_FLOAT(1)},
                                          {"transA", TY_ATTR_INT, TY_INT(0)},
                                          {"transB", TY_ATTR_INT, TY_INT(0)},
                                          {"broadcast", TY_ATTR_INT, TY_INT(0)}};

OLD_OP(gemm_1, "Gemm", 1, 6, .doc = "Gemm with a `broadcast` attribute, which changes nothing.",
       .flags = TY_OP_AUTOCAST_LOWER,
       .inputs = {{"A", TY_FLOATS, TY_IN_T}, {"B", TY_FLOATS, TY_IN_T}, {"C", TY_FLOATS, TY_IN_T}},
       .n_outputs = 1, TY_ATTR_RULES(gemm_attrs));

/* ---- Before attributes became inputs ---- */

static ty_tensor *list_of(ty_builder *b, const ty_attr *attr) {
  return attr->given ? ty_emit_ints(b, attr->ints, attr->count) : NULL;
}

static void clip_1_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0];
  outputs[0] =
      TY_EMIT(b, clip, x, ty_emit_number(b, x, call->attrs[0].f), ty_emit_number(b, x, call->attrs[1].f));
}

static const ty_attr_rule clip_attrs[] = {{"min", TY_ATTR_FLOAT, TY_FLOAT(-FLT_MAX)},
                                          {"max", TY_ATTR_FLOAT, TY_FLOAT(FLT_MAX)}};

OLD_OP(clip_1, "Clip", 1, 10, .doc = "Clip with its bounds as attributes.", .inputs = {{"input", TY_FLOATS}},
       .n_outputs = 1, TY_ATTR_RULES(clip_attrs));

static void pad_2_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0], *value = ty_emit_number(b, x, call->attrs[2].f);
  outputs[0] = TY_EMIT_WITH(b, pad, TY_ATTRS(call->attrs[0]), x, list_of(b, &call->attrs[1]), value);
}

static const ty_attr_rule pad_attrs[] = {
    {"mode", TY_ATTR_CHOICE, TY_INT(0),
     .choices = (const char *const[]){"constant", "reflect", "edge", NULL}},
    {"pads", TY_ATTR_INTS, .required = true},
    {"value", TY_ATTR_FLOAT, TY_FLOAT(0)}};

OLD_OP(pad_2, "Pad", 2, 10, .doc = "Pad with its pads and constant as attributes.", DATA, .n_outputs = 1,
       TY_ATTR_RULES(pad_attrs));

static void slice_1_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  outputs[0] = TY_EMIT(b, slice, call->inputs[0], list_of(b, &call->attrs[0]), list_of(b, &call->attrs[1]),
                       list_of(b, &call->attrs[2]));
}

static const ty_attr_rule slice_attrs[] = {{"starts", TY_ATTR_INTS, .required = true},
                                           {"ends", TY_ATTR_INTS, .required = true},
                                           {"axes", TY_ATTR_INTS}};

OLD_OP(slice_1, "Slice", 1, 9, .doc = "Slice with its bounds as attributes, and no steps.", DATA,
       .n_outputs = 1, TY_ATTR_RULES(slice_attrs));

static void split_2_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_emit_call(b, &(ty_call){b->ctx, &ty_op_split, TY_TENSORS(call->inputs[0], list_of(b, &call->attrs[1])),
                             call->attrs, 1, outputs, call->n_outputs});
}

static const ty_attr_rule split_attrs[] = {{"axis", TY_ATTR_INT, TY_INT(0)}, {"split", TY_ATTR_INTS}};

OLD_OP(split_2, "Split", 2, 12, .doc = "Split with its lengths as an attribute.", .flags = TY_OP_ANY_OUTPUTS,
       DATA, .n_outputs = 1, TY_ATTR_RULES(split_attrs));

static void squeeze_1_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  outputs[0] =
      TY_EMIT(b, squeeze, call->inputs[0], call->attrs[0].count ? list_of(b, &call->attrs[0]) : NULL);
}

static const ty_attr_rule squeeze_attrs[] = {{"axes", TY_ATTR_INTS}};

OLD_OP(squeeze_1, "Squeeze", 1, 12, .doc = "Squeeze with its axes as an attribute.", DATA, .n_outputs = 1,
       TY_ATTR_RULES(squeeze_attrs));

static void unsqueeze_1_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  outputs[0] = TY_EMIT(b, unsqueeze, call->inputs[0], list_of(b, &call->attrs[0]));
}

static const ty_attr_rule unsqueeze_attrs[] = {{"axes", TY_ATTR_INTS, .required = true}};

OLD_OP(unsqueeze_1, "Unsqueeze", 1, 12, .doc = "Unsqueeze with its axes as an attribute.", DATA,
       .n_outputs = 1, TY_ATTR_RULES(unsqueeze_attrs));

static void top_k_1_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_emit_call(b, &(ty_call){b->ctx, &ty_op_top_k,
                             TY_TENSORS(call->inputs[0], ty_emit_ints(b, &call->attrs[1].i, 1)), call->attrs,
                             1, outputs, 2});
}

static const ty_attr_rule top_k_attrs[] = {{"axis", TY_ATTR_INT, TY_INT(-1)},
                                           {"k", TY_ATTR_INT, .required = true}};

OLD_OP(top_k_1, "TopK", 1, 9, .doc = "The largest elements, with k as an attribute.",
       .inputs = {{"X", TY_NUMBERS}}, .n_outputs = 2, TY_ATTR_RULES(top_k_attrs));

/* ---- Other changes ---- */

static void scatter_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  outputs[0] = ty_emit(b, &ty_op_scatter_elements, call->attrs, 1, call->inputs, 3);
}

static const ty_attr_rule first_axis[] = {{"axis", TY_ATTR_INT, TY_INT(0)}};

TY_ONNX_OP(scatter, "Scatter", 9, .doc = "The old name of ScatterElements.",
           .inputs = {{"data", TY_ANY_DTYPE, TY_IN_T},
                      {"indices", TY_INDICES},
                      {"updates", TY_ANY_DTYPE, TY_IN_T}},
           .n_outputs = 1, TY_ATTR_RULES(first_axis), .composite = scatter_composite);

static void one_hot_9_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *indices = ty_emit_cast(b, call->inputs[0], TY_INT64);
  ty_tensor *negative = TY_EMIT(b, less, indices, ty_emit_index(b, call->device, 0));
  indices = TY_EMIT(b, where, negative, ty_emit_index(b, call->device, INT64_MAX), indices);
  outputs[0] = TY_EMIT_WITH(b, one_hot, TY_ATTRS(call->attrs[0]), indices, call->inputs[1], call->inputs[2]);
}

static const ty_attr_rule last_axis[] = {{"axis", TY_ATTR_INT, TY_INT(-1)}};

OLD_OP(one_hot_9, "OneHot", 9, 10, .doc = "OneHot in which a negative index marks nothing.",
       .inputs = {{"indices", TY_NUMBERS}, {"depth", TY_NUMBERS, TY_IN_HOST}, {"values", TY_ANY_DTYPE}},
       .n_outputs = 1, TY_ATTR_RULES(last_axis));
