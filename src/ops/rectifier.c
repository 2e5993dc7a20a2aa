/* The relatives of Relu. Each has a value and a slope, both of the widened input. */
#include "ops/formulas.h"
#include "ops/rules.h"

#define FORMULA(name, formula) \
  static ty_tensor *name(ty_builder *b, ty_tensor *x, const ty_attr *attrs) { \
    (void)attrs; \
    return formula; \
  }

/* An integer is computed in float64. */
#define ACTIVATION(c_name, op_type, first, dtypes, ...) \
  static void c_name##_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) { \
    ty_dtype dtype = call->inputs[0]->dtype; \
    ty_tensor *x = ty_emit_cast(b, call->inputs[0], ty_is_float(dtype) ? ty_dtype_wide(dtype) : TY_FLOAT64); \
    outputs[0] = ty_emit_cast(b, c_name##_value(b, x, call->attrs), dtype); \
  } \
  TY_SLOPED_OP(c_name, op_type, first, dtypes, .composite = c_name##_composite, __VA_ARGS__)

static ty_tensor *exceeds(ty_builder *b, ty_tensor *x, double bound) {
  return TY_EMIT(b, greater, x, ty_emit_number(b, x, bound));
}

static ty_tensor *if_positive(ty_builder *b, ty_tensor *x, ty_tensor *then, ty_tensor *otherwise) {
  return TY_EMIT(b, where, exceeds(b, x, 0), then, otherwise);
}

/* 1 where the condition holds and 0 elsewhere, in the dtype of `like`. */
static ty_tensor *indicator(ty_builder *b, ty_tensor *condition, const ty_tensor *like) {
  return ty_failed(b) ? NULL : ty_emit_cast(b, condition, like->dtype);
}

static const ty_attr_rule alpha_of_one[] = {{"alpha", TY_ATTR_FLOAT, TY_FLOAT(1)}};

/* ---- Straight pieces ---- */

FORMULA(leaky_relu_value, if_positive(b, x, x, ty_emit_scale(b, x, attrs[0].f)))
FORMULA(leaky_relu_slope, if_positive(b, x, ty_emit_number(b, x, 1), ty_emit_number(b, x, attrs[0].f)))

static const ty_attr_rule leaky_attrs[] = {{"alpha", TY_ATTR_FLOAT, TY_FLOAT(0.01)}};

ACTIVATION(leaky_relu, "LeakyRelu", 1, TY_FLOATS, .doc = "x above 0, and alpha x below.",
           TY_ATTR_RULES(leaky_attrs));

FORMULA(thresholded_relu_value, TY_EMIT(b, where, exceeds(b, x, attrs[0].f), x, ty_emit_number(b, x, 0)))
FORMULA(thresholded_relu_slope, indicator(b, exceeds(b, x, attrs[0].f), x))

ACTIVATION(thresholded_relu, "ThresholdedRelu", 10, TY_FLOATS, .doc = "x above alpha, and 0 elsewhere.",
           TY_ATTR_RULES(alpha_of_one));

enum { SHRINK_BIAS, SHRINK_LAMBD };

static ty_tensor *shrink_value(ty_builder *b, ty_tensor *x, const ty_attr *attrs) {
  double bias = attrs[SHRINK_BIAS].f, lambd = attrs[SHRINK_LAMBD].f;
  ty_tensor *high =
      TY_EMIT(b, where, exceeds(b, x, lambd), ty_emit_plus(b, x, -bias), ty_emit_number(b, x, 0));
  return TY_EMIT(b, where, TY_EMIT(b, less, x, ty_emit_number(b, x, -lambd)), ty_emit_plus(b, x, bias), high);
}

FORMULA(shrink_slope, indicator(b, exceeds(b, TY_EMIT(b, abs, x), attrs[SHRINK_LAMBD].f), x))

static const ty_attr_rule shrink_attrs[] = {{"bias", TY_ATTR_FLOAT, TY_FLOAT(0)},
                                            {"lambd", TY_ATTR_FLOAT, TY_FLOAT(0.5)}};

ACTIVATION(shrink, "Shrink", 9, TY_NUMBERS,
           .doc = "x + bias below -lambd, x - bias above lambd, and 0 between.", TY_ATTR_RULES(shrink_attrs));

static ty_tensor *hard_sigmoid_value(ty_builder *b, ty_tensor *x, const ty_attr *attrs) {
  ty_tensor *line = ty_emit_plus(b, ty_emit_scale(b, x, attrs[0].f), attrs[1].f);
  return TY_EMIT(b, clip, line, ty_emit_number(b, x, 0), ty_emit_number(b, x, 1));
}

static ty_tensor *hard_sigmoid_slope(ty_builder *b, ty_tensor *x, const ty_attr *attrs) {
  ty_tensor *y = hard_sigmoid_value(b, x, attrs);
  ty_tensor *rising = TY_EMIT(b, and, exceeds(b, y, 0), TY_EMIT(b, less, y, ty_emit_number(b, y, 1)));
  return TY_EMIT(b, where, rising, ty_emit_number(b, x, attrs[0].f), ty_emit_number(b, x, 0));
}

static const ty_attr_rule hard_sigmoid_attrs[] = {{"alpha", TY_ATTR_FLOAT, TY_FLOAT(0.2)},
                                                  {"beta", TY_ATTR_FLOAT, TY_FLOAT(0.5)}};

ACTIVATION(hard_sigmoid, "HardSigmoid", 1, TY_FLOATS, .doc = "alpha x + beta, held between 0 and 1.",
           TY_ATTR_RULES(hard_sigmoid_attrs));

static const ty_attr hard_gate[] = {TY_FLOAT(1.0 / 6), TY_FLOAT(0.5)};

FORMULA(hard_swish_value, TY_EMIT(b, mul, x, hard_sigmoid_value(b, x, hard_gate)))
FORMULA(hard_swish_slope, TY_EMIT(b, add, hard_sigmoid_value(b, x, hard_gate),
                                  TY_EMIT(b, mul, x, hard_sigmoid_slope(b, x, hard_gate))))

ACTIVATION(hard_swish, "HardSwish", 14, TY_FLOATS, .doc = "x times x / 6 + 1 / 2, held between 0 and 1.");

/* ---- Exponential tails ---- */

FORMULA(elu_value, if_positive(b, x, x, ty_emit_scale(b, ty_emit_expm1(b, x), attrs[0].f)))
FORMULA(elu_slope,
        if_positive(b, x, ty_emit_number(b, x, 1), ty_emit_scale(b, TY_EMIT(b, exp, x), attrs[0].f)))

ACTIVATION(elu, "Elu", 1, TY_FLOATS, .doc = "x above 0, and alpha (exp(x) - 1) below.",
           TY_ATTR_RULES(alpha_of_one));

FORMULA(selu_value, ty_emit_scale(b, elu_value(b, x, attrs), attrs[1].f))
FORMULA(selu_slope, ty_emit_scale(b, elu_slope(b, x, attrs), attrs[1].f))

static const ty_attr_rule selu_attrs[] = {{"alpha", TY_ATTR_FLOAT, TY_FLOAT(1.6732632423543772)},
                                          {"gamma", TY_ATTR_FLOAT, TY_FLOAT(1.0507009873554805)}};

ACTIVATION(selu, "Selu", 6, TY_FLOATS, .doc = "gamma times Elu.", TY_ATTR_RULES(selu_attrs));

FORMULA(over_alpha, TY_EMIT(b, div, x, ty_emit_number(b, x, attrs[0].f)))
FORMULA(celu_value,
        if_positive(b, x, x, ty_emit_scale(b, ty_emit_expm1(b, over_alpha(b, x, attrs)), attrs[0].f)))
FORMULA(celu_slope, if_positive(b, x, ty_emit_number(b, x, 1), TY_EMIT(b, exp, over_alpha(b, x, attrs))))

ACTIVATION(celu, "Celu", 12, TY_FLOATS, .doc = "x above 0, and alpha (exp(x / alpha) - 1) below.",
           TY_ATTR_RULES(alpha_of_one));

/* ---- Smooth ones ---- */

FORMULA(softplus_value, TY_EMIT(b, add, TY_EMIT(b, relu, x),
                                ty_emit_log1p(b, TY_EMIT(b, exp, TY_EMIT(b, neg, TY_EMIT(b, abs, x))))))
FORMULA(softplus_slope, TY_EMIT(b, sigmoid, x))

ACTIVATION(softplus, "Softplus", 1, TY_FLOATS, .doc = "log(1 + exp(x)).");

FORMULA(softsign_value, TY_EMIT(b, div, x, ty_emit_plus(b, TY_EMIT(b, abs, x), 1)))
FORMULA(softsign_slope, TY_EMIT(b, pow, ty_emit_plus(b, TY_EMIT(b, abs, x), 1), ty_emit_number(b, x, -2)))

ACTIVATION(softsign, "Softsign", 1, TY_FLOATS, .doc = "x / (1 + |x|).");

FORMULA(mish_gate, TY_EMIT(b, tanh, TY_EMIT(b, softplus, x)))
FORMULA(mish_value, TY_EMIT(b, mul, x, mish_gate(b, x, attrs)))

static ty_tensor *mish_slope(ty_builder *b, ty_tensor *x, const ty_attr *attrs) {
  ty_tensor *gate = mish_gate(b, x, attrs);
  ty_tensor *flatness = ty_emit_plus(b, TY_EMIT(b, neg, TY_EMIT(b, mul, gate, gate)), 1);
  return TY_EMIT(b, add, gate, TY_EMIT(b, mul, flatness, TY_EMIT(b, swish, x)));
}

ACTIVATION(mish, "Mish", 18, TY_FLOATS, .doc = "x tanh(softplus(x)).");

/* ---- PRelu ---- */

static ty_status p_relu_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0], *slope = call->inputs[1];
  ty_spec_of(x, outputs);
  if (ty_shape_stretches(slope->shape, slope->rank, x->shape, x->rank)) return TY_OK;
  return ty_fail(call->ctx, TY_E_SHAPE, "a slope of shape %s does not broadcast to the input's shape %s",
                 TY_SHAPE(slope), TY_SHAPE(x));
}

static void p_relu_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0];
  outputs[0] = if_positive(b, x, x, TY_EMIT(b, mul, x, call->inputs[1]));
}

TY_ONNX_OP(p_relu, "PRelu", 7, .doc = "x above 0, and slope x below.",
           .inputs = {{"X", TY_NUMBERS, TY_IN_T}, {"slope", TY_NUMBERS, TY_IN_T}}, .n_outputs = 1,
           .shape = p_relu_shape, .composite = p_relu_composite);
