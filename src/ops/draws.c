/* Random ops that take a tensor. */
#include <inttypes.h>

#include "ops/formulas.h"
#include "ops/rules.h"

/* Every op here starts with these. A and B are as in params.h. */
enum { DRAW_DTYPE, DRAW_SEED, DRAW_A, DRAW_B, DRAW_SAMPLES = DRAW_A };

static ty_status like_shape(const ty_call *call, ty_spec *outputs) {
  ty_spec_of(call->inputs[0], outputs);
  return ty_read_dtype(call, DRAW_DTYPE, TY_ANY_DTYPE, &outputs->dtype);
}

static ty_dtype result_dtype(const ty_call *call) {
  return call->attrs[DRAW_DTYPE].given ? (ty_dtype)call->attrs[DRAW_DTYPE].i : call->inputs[0]->dtype;
}

static void like_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  const ty_tensor *x = call->inputs[0];
  const ty_op *op = call->op == &ty_op_random_uniform_like ? &ty_op_random_uniform : &ty_op_random_normal;
  outputs[0] = ty_emit_on(b, x->device, op,
                          TY_ATTRS(TY_INTS(x->shape, x->rank), TY_INT(result_dtype(call)),
                                   call->attrs[DRAW_A], call->attrs[DRAW_B], call->attrs[DRAW_SEED]));
}

static const ty_attr_rule uniform_attrs[] = {{"dtype", TY_ATTR_INT},
                                             {"seed", TY_ATTR_FLOAT},
                                             {"low", TY_ATTR_FLOAT, TY_FLOAT(0)},
                                             {"high", TY_ATTR_FLOAT, TY_FLOAT(1)}};

static const ty_attr_rule normal_attrs[] = {{"dtype", TY_ATTR_INT},
                                            {"seed", TY_ATTR_FLOAT},
                                            {"mean", TY_ATTR_FLOAT, TY_FLOAT(0)},
                                            {"scale", TY_ATTR_FLOAT, TY_FLOAT(1)}};

#define LIKE_OP(c_name, op_type, rules) \
  TY_ONNX_OP(c_name, op_type "Like", 1, .doc = op_type " in the input's shape, and by default its dtype.", \
             .flags = TY_OP_RANDOM | TY_OP_DETACHES, .inputs = {{"input", TY_ANY_DTYPE}}, .n_outputs = 1, \
             TY_ATTR_RULES(rules), .shape = like_shape, .composite = like_composite)

LIKE_OP(random_uniform_like, "RandomUniform", uniform_attrs);
LIKE_OP(random_normal_like, "RandomNormal", normal_attrs);

/* float64 draws from 0 up to 1. */
static ty_tensor *units(ty_builder *b, const ty_call *call, const int64_t *shape, int rank) {
  return ty_emit_on(
      b, call->device, &ty_op_random_uniform,
      TY_ATTRS(TY_INTS(shape, rank), TY_INT(TY_FLOAT64), TY_FLOAT(0), TY_FLOAT(1), call->attrs[DRAW_SEED]));
}

static void bernoulli_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *p = call->inputs[0];
  ty_tensor *hit = TY_EMIT(b, less, units(b, call, p->shape, p->rank), ty_emit_cast(b, p, TY_FLOAT64));
  outputs[0] = ty_emit_cast(b, hit, result_dtype(call));
}

static const ty_attr_rule bernoulli_attrs[] = {{"dtype", TY_ATTR_INT}, {"seed", TY_ATTR_FLOAT}};

TY_ONNX_OP(bernoulli, "Bernoulli", 15, .doc = "1 with the probability that each element gives, or else 0.",
           .flags = TY_OP_RANDOM, .inputs = {{"input", TY_FLOATS}}, .n_outputs = 1,
           TY_ATTR_RULES(bernoulli_attrs), .shape = like_shape, .composite = bernoulli_composite,
           .gradient = ty_no_gradient);

static ty_status multinomial_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  int64_t samples = call->attrs[DRAW_SAMPLES].i;
  if (x->rank != 2 || x->shape[1] == 0)
    return ty_fail(call->ctx, TY_E_SHAPE, "expected [batch, classes] with at least one class, got %s",
                   TY_SHAPE(x));
  if (samples < 0)
    return ty_fail(call->ctx, TY_E_VALUE, "sample_size cannot be negative, got %" PRId64, samples);
  *outputs = (ty_spec){.rank = 2, .shape = {x->shape[0], samples}};
  return ty_read_dtype(call, DRAW_DTYPE, TY_INDICES, &outputs->dtype);
}

/* Finds each draw among the running sums of the probabilities, by bisection. */
static void multinomial_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0];
  const int64_t classes = x->shape[1], shape[] = {x->shape[0], call->attrs[DRAW_SAMPLES].i};
  ty_tensor *chances = TY_EMIT(b, softmax, ty_emit_cast(b, x, TY_FLOAT64));
  ty_tensor *starts =
      TY_EMIT_WITH(b, cum_sum, TY_ATTRS(TY_INT(1)), chances, ty_emit_ints(b, (int64_t[]){1}, 1));
  ty_tensor *draws = TY_EMIT(b, mul, units(b, call, shape, 2),
                             TY_EMIT(b, add, ty_emit_narrow(b, starts, 1, classes - 1, 1),
                                     ty_emit_narrow(b, chances, 1, classes - 1, 1)));
  ty_tensor *found = ty_emit_expand(b, ty_emit_index(b, x->device, 0), shape, 2);
  ty_tensor *last = ty_emit_index(b, x->device, classes - 1);
  int64_t step = 1;
  while (2 * step < classes) step *= 2;
  for (; step > 0; step /= 2) {
    ty_tensor *next = TY_EMIT(b, min, TY_EMIT(b, add, found, ty_emit_index(b, x->device, step)), last);
    ty_tensor *start = TY_EMIT_WITH(b, gather_elements, TY_ATTRS(TY_INT(1)), starts, next);
    found = TY_EMIT(b, where, TY_EMIT(b, less_or_equal, start, draws), next, found);
  }
  outputs[0] = ty_emit_cast(b, found, result_dtype(call));
}

static const ty_attr_rule multinomial_attrs[] = {{"dtype", TY_ATTR_INT, TY_INT(TY_INT32)},
                                                 {"seed", TY_ATTR_FLOAT},
                                                 {"sample_size", TY_ATTR_INT, TY_INT(1)}};

TY_ONNX_OP(multinomial, "Multinomial", 7, .doc = "Classes drawn with replacement, from each row of logits.",
           .flags = TY_OP_RANDOM | TY_OP_DETACHES, .inputs = {{"input", TY_FLOATS}}, .n_outputs = 1,
           TY_ATTR_RULES(multinomial_attrs), .shape = multinomial_shape, .composite = multinomial_composite);
