/* Arithmetic on several tensors, element by element with broadcasting. */
#include "ops/formulas.h"

#define READS_A TY_READS_INPUT(0)
#define READS_B TY_READS_INPUT(1)

#define BINARY_OP(c_name, op_type, first, text, reads_for_a, reads_for_b, ...) \
  TY_ONNX_OP(c_name, op_type, first, .doc = text, \
             .inputs = {{"A", TY_NUMBERS, TY_IN_T, reads_for_a}, {"B", TY_NUMBERS, TY_IN_T, reads_for_b}}, \
             .n_outputs = 1, .shape = ty_shape_of_broadcast, .gradient = c_name##_gradient, __VA_ARGS__)

static void add_gradient(ty_builder *b, const ty_backward *back) {
  (void)b;
  back->input_grads[0] = back->input_grads[1] = back->output_grads[0];
}

BINARY_OP(add, "Add", 7, "A + B.", 0, 0, .flags = TY_OP_ELEMENTWISE);

/* The negative of a gradient for B, summed first so that there is less to negate. */
static ty_tensor *negated_for_b(ty_builder *b, const ty_backward *back, ty_tensor *grad) {
  const ty_tensor *second = back->forward.inputs[1];
  return TY_EMIT(b, neg, ty_emit_sum_to(b, grad, second->shape, second->rank));
}

static void sub_gradient(ty_builder *b, const ty_backward *back) {
  back->input_grads[0] = back->output_grads[0];
  if (back->needed[1]) back->input_grads[1] = negated_for_b(b, back, back->output_grads[0]);
}

BINARY_OP(sub, "Sub", 7, "A - B.", 0, 0, .flags = TY_OP_ELEMENTWISE);

static void mul_gradient(ty_builder *b, const ty_backward *back) {
  for (int i = 0; i < 2; i++)
    if (back->needed[i])
      back->input_grads[i] = TY_EMIT(b, mul, back->output_grads[0], back->forward.inputs[1 - i]);
}

BINARY_OP(mul, "Mul", 7, "A * B.", READS_B, READS_A, .flags = TY_OP_ELEMENTWISE);

static void div_gradient(ty_builder *b, const ty_backward *back) {
  ty_tensor *dividend = back->forward.inputs[0], *divisor = back->forward.inputs[1];
  ty_tensor *share = back->input_grads[0] = TY_EMIT(b, div, back->output_grads[0], divisor);
  if (back->needed[1])
    back->input_grads[1] = negated_for_b(b, back, TY_EMIT(b, mul, share, TY_EMIT(b, div, dividend, divisor)));
}

BINARY_OP(div, "Div", 7, "A / B. Integers are cut toward zero.", READS_B, READS_A | READS_B,
          .flags = TY_OP_ELEMENTWISE);

/* The formulas give NaN or an infinity at 0^0 and 0^p, where the power is flat. */
static void pow_gradient(ty_builder *b, const ty_backward *back) {
  ty_tensor *g = back->output_grads[0], *base = back->forward.inputs[0];
  ty_tensor *power = ty_emit_cast(b, back->forward.inputs[1], g->dtype);
  ty_tensor *zero = ty_emit_number(b, g, 0);
  if (back->needed[0]) {
    ty_tensor *lower = TY_EMIT(b, pow, base, TY_EMIT(b, sub, power, ty_emit_number(b, g, 1)));
    ty_tensor *grad = TY_EMIT(b, mul, g, TY_EMIT(b, mul, power, lower));
    back->input_grads[0] = TY_EMIT(b, where, TY_EMIT(b, equal, power, zero), zero, grad);
  }
  if (back->needed[1]) {
    ty_tensor *flat =
        TY_EMIT(b, and, TY_EMIT(b, equal, base, zero), TY_EMIT(b, greater_or_equal, power, zero));
    ty_tensor *slope = TY_EMIT(b, mul, back->forward.outputs[0], TY_EMIT(b, log, base));
    back->input_grads[1] = TY_EMIT(b, mul, g, TY_EMIT(b, where, flat, zero, slope));
  }
}

/* For an exponent of another dtype than the base. */
static void pow_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_dtype base = call->inputs[0]->dtype, power = call->inputs[1]->dtype;
  ty_dtype common = ty_dtype_wide(ty_dtype_promote(base, power));
  if (!ty_is_float(base) && ty_is_float(power)) common = TY_FLOAT64;
  ty_tensor *y =
      TY_EMIT(b, pow, ty_emit_cast(b, call->inputs[0], common), ty_emit_cast(b, call->inputs[1], common));
  outputs[0] = ty_emit_cast(b, y, base);
}

TY_ONNX_OP(pow, "Pow", 7, .doc = "A to the power of B, in the dtype of A.",
           .flags = TY_OP_ELEMENTWISE | TY_OP_AUTOCAST_WIDEN,
           .inputs = {{"A", TY_NUMBERS, 0, READS_A | READS_B},
                      {"B", TY_NUMBERS, 0, READS_A | READS_B | TY_READS_Y}},
           .n_outputs = 1, .shape = ty_shape_of_broadcast, .composite = pow_composite,
           .gradient = pow_gradient);

/* The whole quotient comes from the remainder, since A / B may round across an integer. */
static void mod_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  ty_tensor *g = back->input_grads[0] = back->output_grads[0];
  if (!back->needed[1]) return;
  ty_tensor *rest = ty_emit(b, &ty_op_mod, call->attrs, 1, call->inputs, 2);
  ty_tensor *quotient = TY_EMIT(b, div, TY_EMIT(b, sub, call->inputs[0], rest), call->inputs[1]);
  back->input_grads[1] = negated_for_b(b, back, TY_EMIT(b, mul, g, TY_EMIT(b, round, quotient)));
}

static const ty_attr_rule mod_attrs[] = {{"fmod", TY_ATTR_INT, TY_INT(0)}};

BINARY_OP(mod, "Mod", 10, "The remainder of A / B, with the sign of B, or with `fmod` that of A.", 0,
          READS_A | READS_B, .flags = TY_OP_ELEMENTWISE, TY_ATTR_RULES(mod_attrs));

/* Whether `x` loses to `y` in Min or Max. */
static ty_tensor *loses(ty_builder *b, const ty_op *op, ty_tensor *x, ty_tensor *y) {
  return op == &ty_op_max ? TY_EMIT(b, less, x, y) : TY_EMIT(b, greater, x, y);
}

static void extreme_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *best = call->inputs[0];
  if (call->n_inputs == 2) { /* where no kernel takes the pair */
    ty_tensor *other = call->inputs[1], *is_nan = TY_EMIT(b, not, TY_EMIT(b, equal, other, other));
    best = TY_EMIT(b, where, TY_EMIT(b, or, loses(b, call->op, best, other), is_nan), other, best);
  } else {
    for (int i = 1; i < call->n_inputs; i++)
      best = ty_emit(b, call->op, NULL, 0, TY_TENSORS(best, call->inputs[i]));
  }
  outputs[0] = best;
}

/* Inputs that tie share the gradient. Where the result is NaN, each gets all of it. */
static void extreme_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  ty_tensor *g = back->output_grads[0], *best = ty_emit(b, call->op, NULL, 0, call->inputs, call->n_inputs);
  ty_tensor *zero = ty_emit_number(b, g, 0), *ties = zero;
  for (int i = 0; i < call->n_inputs; i++)
    ties = TY_EMIT(b, add, ties, ty_emit_cast(b, TY_EMIT(b, equal, call->inputs[i], best), g->dtype));
  ty_tensor *share = TY_EMIT(b, div, g, TY_EMIT(b, max, ties, ty_emit_number(b, g, 1)));
  for (int i = 0; i < call->n_inputs; i++)
    if (back->needed[i])
      back->input_grads[i] = TY_EMIT(b, where, loses(b, call->op, call->inputs[i], best), zero, share);
}

#define EXTREME_OP(c_name, op_type, text) \
  TY_ONNX_OP(c_name, op_type, 1, .doc = text, .flags = TY_OP_ELEMENTWISE, \
             .inputs = {{"data", TY_NUMBERS, TY_IN_T, TY_READS_INPUT(0)}}, .repeated = 1, .n_outputs = 1, \
             .shape = ty_shape_of_broadcast, .composite = extreme_composite, .gradient = extreme_gradient)

EXTREME_OP(min, "Min", "The least of the inputs, or NaN if one is. Ties share the gradient.");
EXTREME_OP(max, "Max", "The greatest of the inputs, or NaN if one is. Ties share the gradient.");

static void clip_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0], *low = ty_input(call, 1), *high = ty_input(call, 2);
  if (low) x = TY_EMIT(b, max, x, low);
  outputs[0] = high ? TY_EMIT(b, min, x, high) : x;
}

/* An element on a bound gives it the whole gradient, which Min and Max would split. */
static void clip_gradient(ty_builder *b, const ty_backward *back) {
  ty_tensor *x = back->forward.inputs[0], *low = ty_input(&back->forward, 1);
  ty_tensor *high = ty_input(&back->forward, 2), *g = back->output_grads[0], *zero = ty_emit_number(b, g, 0);
  if (high) {
    ty_tensor *below = TY_EMIT(b, less, low ? TY_EMIT(b, max, x, low) : x, high);
    if (back->needed[2]) back->input_grads[2] = TY_EMIT(b, where, below, zero, g);
    g = TY_EMIT(b, where, below, g, zero);
  }
  if (low) {
    ty_tensor *above = TY_EMIT(b, greater, x, low);
    if (back->needed[1]) back->input_grads[1] = TY_EMIT(b, where, above, zero, g);
    g = TY_EMIT(b, where, above, g, zero);
  }
  back->input_grads[0] = g;
}

#define READS_INPUTS (TY_READS_INPUT(0) | TY_READS_INPUT(1) | TY_READS_INPUT(2))

TY_ONNX_OP(clip, "Clip", 11, .doc = "Raises the elements to `min`, then lowers them to `max`.",
           .flags = TY_OP_ELEMENTWISE,
           .inputs = {{"input", TY_NUMBERS, TY_IN_T, READS_INPUTS},
                      {"min", TY_NUMBERS, TY_IN_T | TY_IN_OPTIONAL, READS_INPUTS},
                      {"max", TY_NUMBERS, TY_IN_T | TY_IN_OPTIONAL, READS_INPUTS}},
           .n_outputs = 1, .shape = ty_shape_of_broadcast, .composite = clip_composite,
           .gradient = clip_gradient);

static void total_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *total = ty_emit_widened(b, call->inputs[0]);
  for (int i = 1; i < call->n_inputs; i++)
    total = TY_EMIT(b, add, total, ty_emit_widened(b, call->inputs[i]));
  if (call->op == &ty_op_mean) total = TY_EMIT(b, div, total, ty_emit_number(b, total, call->n_inputs));
  outputs[0] = ty_emit_cast(b, total, call->inputs[0]->dtype);
}

#define TOTAL_OP(c_name, op_type, text) \
  TY_ONNX_OP(c_name, op_type, 1, .doc = text, .inputs = {{"data", TY_FLOATS, TY_IN_T}}, .repeated = 1, \
             .n_outputs = 1, .shape = ty_shape_of_broadcast, .composite = total_composite)

TOTAL_OP(sum, "Sum", "The sum of the inputs.");
TOTAL_OP(mean, "Mean", "The mean of the inputs.");
