/* Comparisons, truth values, and choosing by them. */
#include "ops/elementwise.h"

#define TEST_OP(c_name, op_type, first, text, ...) \
  TY_ONNX_OP(c_name, op_type, first, .doc = text, .flags = TY_OP_ELEMENTWISE, .n_outputs = 1, \
             .shape = ty_shape_of_test, __VA_ARGS__)
#define PAIR_OF(dtypes) .inputs = {{"A", dtypes, TY_IN_T}, {"B", dtypes, TY_IN_T}}

TEST_OP(equal, "Equal", 7, "A == B.", PAIR_OF(TY_ANY_DTYPE));
TEST_OP(less, "Less", 7, "A < B.", PAIR_OF(TY_NUMBERS));
TEST_OP(less_or_equal, "LessOrEqual", 12, "A <= B.", PAIR_OF(TY_NUMBERS));
TEST_OP(greater, "Greater", 7, "A > B.", PAIR_OF(TY_NUMBERS));
TEST_OP(greater_or_equal, "GreaterOrEqual", 12, "A >= B.", PAIR_OF(TY_NUMBERS));

TEST_OP(and, "And", 7, "True where both are.", PAIR_OF(TY_ONLY(TY_BOOL)));
TEST_OP(or, "Or", 7, "True where either is.", PAIR_OF(TY_ONLY(TY_BOOL)));
TEST_OP(xor, "Xor", 7, "True where exactly one is.", PAIR_OF(TY_ONLY(TY_BOOL)));
TEST_OP(not, "Not", 1, "True where X is false.", .inputs = {{"X", TY_ONLY(TY_BOOL)}});

TEST_OP(is_nan, "IsNaN", 9, "True where X is NaN.", .inputs = {{"X", TY_FLOATS}});

static const ty_attr_rule is_inf_attrs[] = {{"detect_negative", TY_ATTR_INT, TY_INT(1)},
                                            {"detect_positive", TY_ATTR_INT, TY_INT(1)}};

TEST_OP(is_inf, "IsInf", 10, "True where X is an infinity of a sign that is asked for.",
        .inputs = {{"X", TY_FLOATS}}, TY_ATTR_RULES(is_inf_attrs));

static ty_status where_shape(const ty_call *call, ty_spec *outputs) {
  TY_TRY(ty_shape_of_broadcast(call, outputs));
  outputs->dtype = call->inputs[1]->dtype;
  return TY_OK;
}

static void where_gradient(ty_builder *b, const ty_backward *back) {
  ty_tensor *condition = back->forward.inputs[0], *g = back->output_grads[0], *zero = ty_emit_number(b, g, 0);
  if (back->needed[1]) back->input_grads[1] = TY_EMIT(b, where, condition, g, zero);
  if (back->needed[2]) back->input_grads[2] = TY_EMIT(b, where, condition, zero, g);
}

TY_ONNX_OP(where, "Where", 9, .doc = "X where the condition is true, and Y elsewhere.",
           .flags = TY_OP_ELEMENTWISE,
           .inputs = {{"condition", TY_ONLY(TY_BOOL)},
                      {"X", TY_ANY_DTYPE, TY_IN_T, TY_READS_INPUT(0)},
                      {"Y", TY_ANY_DTYPE, TY_IN_T, TY_READS_INPUT(0)}},
           .n_outputs = 1, .shape = where_shape, .gradient = where_gradient);
