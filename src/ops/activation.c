/* Activation functions, and the fused gradients of the common ones. */
#include <math.h>

#include "ops/elementwise.h"

static ty_tensor *one_minus(ty_builder *b, ty_tensor *x) {
  return TY_EMIT(b, sub, ty_emit_number(b, x, 1), x);
}

static ty_tensor *one_plus(ty_builder *b, ty_tensor *x) {
  return TY_EMIT(b, add, ty_emit_number(b, x, 1), x);
}

/* Unlike 1 - y^2, this loses nothing to cancellation where y is near 1. */
static ty_tensor *tanh_slope(ty_builder *b, ty_tensor *y) {
  return TY_EMIT(b, mul, one_minus(b, y), one_plus(b, y));
}

static ty_tensor *sigmoid_slope(ty_builder *b, ty_tensor *y) { return TY_EMIT(b, mul, y, one_minus(b, y)); }

TY_UNARY_OP(tanh, "Tanh", 1, TY_FLOATS, 0, "The hyperbolic tangent.", TY_READS_Y,
            TY_EMIT(b, mul, g, tanh_slope(b, y)));

TY_UNARY_OP(sigmoid, "Sigmoid", 1, TY_FLOATS, 0, "1 / (1 + exp(-x)).", TY_READS_Y,
            TY_EMIT(b, mul, g, sigmoid_slope(b, y)));

TY_UNARY_OP(relu, "Relu", 1, TY_NUMBERS, 0, "max(x, 0). Its gradient at 0 is 0.", TY_READS_Y,
            TY_EMIT(b, relu_grad, g, y));

static void relu_grad_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *g = call->inputs[0], *y = call->inputs[1], *zero = ty_emit_number(b, y, 0);
  outputs[0] = TY_EMIT(b, where, TY_EMIT(b, less_or_equal, y, zero), zero, g);
}

TY_OWN_OP(relu_grad, "ReluGrad", .doc = "The gradient of Relu, from its output.", .flags = TY_OP_ELEMENTWISE,
          .inputs = {{"grad", TY_FLOATS, TY_IN_T}, {"Y", TY_FLOATS, TY_IN_T}}, .n_outputs = 1,
          .shape = ty_shape_of_broadcast, .composite = relu_grad_composite);

/* GELU is x gate(x). The exact gate is the normal distribution function, and the approximate one is
 * sigmoid(GATE_SCALE (x + GATE_CUBIC x^3)). */
#define GATE_SCALE (2 * M_2_SQRTPI * M_SQRT1_2)
#define GATE_CUBIC 0.044715

/* GATE_SCALE (1 + factor x^2) */
static ty_tensor *quadratic(ty_builder *b, ty_tensor *x, double factor) {
  return ty_emit_scale(b, one_plus(b, ty_emit_scale(b, TY_EMIT(b, mul, x, x), factor)), GATE_SCALE);
}

static ty_tensor *gelu_gate(ty_builder *b, ty_tensor *x, bool exact) {
  if (exact) return ty_emit_scale(b, one_plus(b, TY_EMIT(b, erf, ty_emit_scale(b, x, M_SQRT1_2))), 0.5);
  return TY_EMIT(b, sigmoid, TY_EMIT(b, mul, x, quadratic(b, x, GATE_CUBIC)));
}

static ty_tensor *gelu_gate_slope(ty_builder *b, ty_tensor *x, ty_tensor *gate, bool exact) {
  if (!exact) return TY_EMIT(b, mul, sigmoid_slope(b, gate), quadratic(b, x, 3 * GATE_CUBIC));
  ty_tensor *bell = TY_EMIT(b, exp, ty_emit_scale(b, TY_EMIT(b, mul, x, x), -0.5));
  return ty_emit_scale(b, bell, M_2_SQRTPI * M_SQRT1_2 / 2);
}

static void gelu_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_dtype dtype = call->inputs[0]->dtype;
  ty_tensor *x = ty_emit_cast(b, call->inputs[0], ty_dtype_wide(dtype));
  outputs[0] = ty_emit_cast(b, TY_EMIT(b, mul, x, gelu_gate(b, x, call->attrs[0].i == TY_GELU_EXACT)), dtype);
}

static void gelu_grad_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  bool exact = call->attrs[0].i == TY_GELU_EXACT;
  ty_dtype dtype = call->inputs[0]->dtype, wide = ty_dtype_wide(dtype);
  ty_tensor *g = ty_emit_cast(b, call->inputs[0], wide), *x = ty_emit_cast(b, call->inputs[1], wide);
  ty_tensor *gate = gelu_gate(b, x, exact);
  ty_tensor *slope = TY_EMIT(b, add, gate, TY_EMIT(b, mul, x, gelu_gate_slope(b, x, gate, exact)));
  outputs[0] = ty_emit_cast(b, TY_EMIT(b, mul, g, slope), dtype);
}

static void gelu_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  back->input_grads[0] =
      ty_emit(b, &ty_op_gelu_grad, call->attrs, 1, TY_TENSORS(back->output_grads[0], call->inputs[0]));
}

static const char *const approximations[] = {"none", "tanh", NULL};
static const ty_attr_rule gelu_attrs[] = {
    {"approximate", TY_ATTR_CHOICE, TY_INT(TY_GELU_EXACT), .choices = approximations}};

TY_ONNX_OP(gelu, "Gelu", 20,
           .doc = "x times the normal distribution function of x, or its tanh approximation.",
           .flags = TY_OP_ELEMENTWISE, .inputs = {{"X", TY_FLOATS, 0, TY_READS_X}}, .n_outputs = 1,
           TY_ATTR_RULES(gelu_attrs), .shape = ty_shape_of_input, .composite = gelu_composite,
           .gradient = gelu_gradient);

TY_OWN_OP(gelu_grad, "GeluGrad", .doc = "The gradient of Gelu, from its input.", .flags = TY_OP_ELEMENTWISE,
          .inputs = {{"grad", TY_FLOATS, TY_IN_T}, {"X", TY_FLOATS, TY_IN_T}}, .n_outputs = 1,
          TY_ATTR_RULES(gelu_attrs), .shape = ty_shape_of_broadcast, .composite = gelu_grad_composite);

static ty_tensor *swish_argument(ty_builder *b, const ty_call *call, ty_tensor *x) {
  return ty_emit_scale(b, ty_emit_cast(b, x, ty_dtype_wide(x->dtype)), call->attrs[0].f);
}

static void swish_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0], *gate = TY_EMIT(b, sigmoid, swish_argument(b, call, x));
  outputs[0] = ty_emit_cast(b, TY_EMIT(b, mul, ty_emit_cast(b, x, ty_dtype_wide(x->dtype)), gate), x->dtype);
}

static void swish_grad_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_dtype dtype = call->inputs[0]->dtype;
  ty_tensor *z = swish_argument(b, call, call->inputs[1]), *gate = TY_EMIT(b, sigmoid, z);
  ty_tensor *slope = TY_EMIT(b, add, gate, TY_EMIT(b, mul, z, sigmoid_slope(b, gate)));
  outputs[0] =
      ty_emit_cast(b, TY_EMIT(b, mul, ty_emit_cast(b, call->inputs[0], ty_dtype_wide(dtype)), slope), dtype);
}

static void swish_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  back->input_grads[0] =
      ty_emit(b, &ty_op_swish_grad, call->attrs, 1, TY_TENSORS(back->output_grads[0], call->inputs[0]));
}

static const ty_attr_rule swish_attrs[] = {{"alpha", TY_ATTR_FLOAT, TY_FLOAT(1)}};

TY_ONNX_OP(swish, "Swish", 24, .doc = "x sigmoid(alpha x), which for an alpha of 1 is SiLU.",
           .flags = TY_OP_ELEMENTWISE, .inputs = {{"X", TY_FLOATS, 0, TY_READS_X}}, .n_outputs = 1,
           TY_ATTR_RULES(swish_attrs), .shape = ty_shape_of_input, .composite = swish_composite,
           .gradient = swish_gradient);

TY_OWN_OP(swish_grad, "SwishGrad", .doc = "The gradient of Swish, from its input.",
          .flags = TY_OP_ELEMENTWISE, .inputs = {{"grad", TY_FLOATS, TY_IN_T}, {"X", TY_FLOATS, TY_IN_T}},
          .n_outputs = 1, TY_ATTR_RULES(swish_attrs), .shape = ty_shape_of_broadcast,
          .composite = swish_grad_composite);
