/* RNN, GRU and LSTM. The inputs of all steps are projected at once, and then the steps are unrolled. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "ops/layer.h"

enum { X, W, R, BIAS, LENGTHS, FIRST_H, FIRST_C, PEEPHOLES };
enum { HIDDEN_SIZE, DIRECTION, LAYOUT, CLIP, ACTIVATIONS, ALPHAS, BETAS, OUTPUT_SEQUENCE, VARIANT };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

/* ---- Activations ---- */

enum { SIGMOID, TANH, RELU, AFFINE, LEAKY, THRESHOLDED, SCALED_TANH, HARD_SIGMOID, ELU, SOFTSIGN, SOFTPLUS };

/* Those that have an alpha or a beta take the next one of the attribute's list. NAN stands for none. */
static const struct {
  const char *name;
  double alpha, beta;
} kinds[] = {{"Sigmoid", NAN, NAN},  {"Tanh", NAN, NAN},        {"Relu", NAN, NAN},
             {"Affine", 1, 0},       {"LeakyRelu", 0.01, NAN},  {"ThresholdedRelu", 1, NAN},
             {"ScaledTanh", 1, 1},   {"HardSigmoid", 0.2, 0.5}, {"Elu", 1, NAN},
             {"Softsign", NAN, NAN}, {"Softplus", NAN, NAN}};

typedef struct activation {
  int kind;
  double alpha, beta;
} activation;

static ty_tensor *where_above(ty_builder *b, ty_tensor *x, double threshold, ty_tensor *then,
                              ty_tensor *otherwise) {
  return TY_EMIT(b, where, TY_EMIT(b, greater, x, ty_emit_number(b, x, threshold)), then, otherwise);
}

static ty_tensor *activate(ty_builder *b, const activation *f, ty_tensor *x) {
  switch (f->kind) {
  case SIGMOID: return TY_EMIT(b, sigmoid, x);
  case TANH: return TY_EMIT(b, tanh, x);
  case RELU: return TY_EMIT(b, relu, x);
  case AFFINE: return ty_emit_plus(b, ty_emit_scale(b, x, f->alpha), f->beta);
  case LEAKY: return where_above(b, x, 0, x, ty_emit_scale(b, x, f->alpha));
  case THRESHOLDED: return where_above(b, x, f->alpha, x, ty_emit_number(b, x, 0));
  case SCALED_TANH: return ty_emit_scale(b, TY_EMIT(b, tanh, ty_emit_scale(b, x, f->beta)), f->alpha);
  case HARD_SIGMOID: return ty_emit_bounded(b, ty_emit_plus(b, ty_emit_scale(b, x, f->alpha), f->beta), 0, 1);
  case SOFTSIGN: return TY_EMIT(b, div, x, ty_emit_plus(b, TY_EMIT(b, abs, x), 1));
  default: break;
  }
  ty_tensor *decay = TY_EMIT(b, exp, where_above(b, x, 0, TY_EMIT(b, neg, x), x));
  if (f->kind == ELU) return where_above(b, x, 0, x, ty_emit_scale(b, ty_emit_plus(b, decay, -1), f->alpha));
  return TY_EMIT(b, add, TY_EMIT(b, relu, x), TY_EMIT(b, log, ty_emit_plus(b, decay, 1)));
}

/* ---- Reading a call ---- */

typedef struct network {
  const ty_call *call;
  int64_t steps, batch, hidden, directions, gates;
  bool batch_first;
  int functions; /* activations of a direction */
  activation activations[6];
} network;

static double next_parameter(const ty_attr *list, int *used, double preset) {
  return !isnan(preset) && list->given && *used < list->count ? list->floats[(*used)++] : preset;
}

static ty_status read_activations(const ty_call *call, network *n) {
  const ty_attr *names = &call->attrs[ACTIVATIONS];
  int count = n->functions * (int)n->directions, alphas = 0, betas = 0;
  for (int i = 0; i < count; i++)
    n->activations[i].kind = n->functions > 1 && i % n->functions == 0 ? SIGMOID : TANH;
  if (!names->given) return TY_OK;
  if (names->count != count && names->count != 2 * n->functions) /* RNN's default lists both directions */
    return ty_fail(call->ctx, TY_E_VALUE, "activations must have %d items, got %d", count, names->count);
  const char *name = names->s;
  for (int i = 0; i < count; i++, name += strlen(name) + 1) {
    int kind = 0;
    while (kind < TY_COUNT(kinds) && strcasecmp(kinds[kind].name, name) != 0) kind++;
    if (kind == TY_COUNT(kinds))
      return ty_fail(call->ctx, TY_E_VALUE, "there is no activation \"%.60s\"", name);
    n->activations[i] = (activation){kind, next_parameter(&call->attrs[ALPHAS], &alphas, kinds[kind].alpha),
                                     next_parameter(&call->attrs[BETAS], &betas, kinds[kind].beta)};
  }
  return TY_OK;
}

static ty_status read_network(const ty_call *call, network *n) {
  bool lstm = call->op == &ty_op_lstm, gru = call->op == &ty_op_gru;
  *n = (network){call, .directions = call->attrs[DIRECTION].i == BIDIRECTIONAL ? 2 : 1,
                 .gates = lstm  ? 4
                          : gru ? 3
                                : 1,
                 .batch_first = call->attrs[LAYOUT].i != 0,
                 .functions = lstm  ? 3
                              : gru ? 2
                                    : 1};
  TY_TRY(ty_expect_rank(call, X, 3, 3, n->batch_first ? "[batch, steps, inputs]" : "[steps, batch, inputs]"));
  TY_TRY(ty_expect_rank(call, R, 3, 3, "[directions, gates * hidden, hidden]"));
  TY_TRY(ty_expect_int_attr(call, HIDDEN_SIZE, 1, INT32_MAX));
  n->steps = call->inputs[X]->shape[n->batch_first];
  n->batch = call->inputs[X]->shape[!n->batch_first];
  n->hidden = call->attrs[HIDDEN_SIZE].given ? call->attrs[HIDDEN_SIZE].i : call->inputs[R]->shape[2];
  return read_activations(call, n);
}

static ty_status recurrent_shape(const ty_call *call, ty_spec *outputs) {
  network n;
  TY_TRY(read_network(call, &n));
  TY_TRY(ty_expect_int_attr(call, LAYOUT, 0, 1));
  if (call->attrs[CLIP].given && !(call->attrs[CLIP].f > 0))
    return ty_fail(call->ctx, TY_E_VALUE, "clip must be above 0, got %g", call->attrs[CLIP].f);
  int64_t rows = ty_dim_product(TY_DIMS(n.gates, n.hidden));
  TY_TRY(ty_expect_shape(call, R, TY_DIMS(n.directions, rows, n.hidden)));
  TY_TRY(ty_expect_shape(call, W, TY_DIMS(n.directions, rows, call->inputs[X]->shape[2])));
  TY_TRY(ty_expect_shape(call, BIAS, TY_DIMS(n.directions, 2 * rows)));
  TY_TRY(ty_expect_shape(call, LENGTHS, &n.batch, 1));
  TY_TRY(ty_expect_shape(call, PEEPHOLES, TY_DIMS(n.directions, 3 * n.hidden)));
  ty_spec state = {call->inputs[X]->dtype, 3, {n.directions, n.directions, n.hidden}};
  state.shape[!n.batch_first] = n.batch;
  TY_TRY(ty_expect_spec(call, FIRST_H, &state));
  TY_TRY(ty_expect_spec(call, FIRST_C, &state));
  outputs[0] = n.batch_first ? (ty_spec){state.dtype, 4, {n.batch, n.steps, n.directions, n.hidden}}
                             : (ty_spec){state.dtype, 4, {n.steps, n.directions, n.batch, n.hidden}};
  for (int i = 1; i < call->op->n_outputs; i++) outputs[i] = state;
  return TY_OK;
}

/* ---- One step ---- */

/* One direction. `h` and `c` are [batch, hidden], and the weights are wide. */
typedef struct cell {
  const network *n;
  const activation *f;
  ty_tensor *weight, *bias, *peepholes; /* of the state */
  ty_tensor *h, *c;
} cell;

static ty_tensor *linear(ty_builder *b, ty_tensor *x, ty_tensor *weight, ty_tensor *bias) {
  return ty_failed(b) ? NULL : ty_emit_cast(b, TY_EMIT(b, linear, x, weight, bias), x->dtype);
}

/* Some of the gates that lie along an axis. */
static ty_tensor *gates(ty_builder *b, const cell *c, ty_tensor *t, int axis, int first, int count) {
  return t ? ty_emit_narrow(b, t, axis, first * c->n->hidden, count * c->n->hidden) : NULL;
}

static ty_tensor *fire(ty_builder *b, const cell *c, int function, ty_tensor *x) {
  const ty_attr *clip = &c->n->call->attrs[CLIP];
  return activate(b, &c->f[function], clip->given ? ty_emit_bounded(b, x, -clip->f, clip->f) : x);
}

static ty_tensor *complement(ty_builder *b, ty_tensor *x) {
  return TY_EMIT(b, sub, ty_emit_number(b, x, 1), x);
}

static void step_rnn(ty_builder *b, cell *c, ty_tensor *x) {
  c->h = fire(b, c, 0, TY_EMIT(b, add, x, linear(b, c->h, c->weight, c->bias)));
}

static ty_tensor *recur(ty_builder *b, const cell *c, ty_tensor *h, int first, int count) {
  return linear(b, h, gates(b, c, c->weight, 0, first, count), gates(b, c, c->bias, 0, first, count));
}

/* The gates are update, reset and candidate. */
static void step_gru(ty_builder *b, cell *c, ty_tensor *x) {
  ty_tensor *both = fire(b, c, 0, TY_EMIT(b, add, gates(b, c, x, 1, 0, 2), recur(b, c, c->h, 0, 2)));
  ty_tensor *update = gates(b, c, both, 1, 0, 1), *reset = gates(b, c, both, 1, 1, 1);
  ty_tensor *memory = c->n->call->attrs[VARIANT].i ? TY_EMIT(b, mul, reset, recur(b, c, c->h, 2, 1))
                                                   : recur(b, c, TY_EMIT(b, mul, reset, c->h), 2, 1);
  ty_tensor *candidate = fire(b, c, 1, TY_EMIT(b, add, gates(b, c, x, 1, 2, 1), memory));
  c->h = TY_EMIT(b, add, TY_EMIT(b, mul, complement(b, update), candidate), TY_EMIT(b, mul, update, c->h));
}

static ty_tensor *peeping_gate(ty_builder *b, const cell *c, ty_tensor *sums, int gate) {
  ty_tensor *x = gates(b, c, sums, 1, gate, 1);
  if (c->peepholes) x = TY_EMIT(b, add, x, TY_EMIT(b, mul, gates(b, c, c->peepholes, 0, gate, 1), c->c));
  return fire(b, c, 0, x);
}

/* The gates are input, output, forget and candidate. The output gate peeps at the new memory. */
static void step_lstm(ty_builder *b, cell *c, ty_tensor *x) {
  ty_tensor *sums = TY_EMIT(b, add, x, linear(b, c->h, c->weight, c->bias)),
            *input = peeping_gate(b, c, sums, 0);
  ty_tensor *forget = c->n->call->attrs[VARIANT].i ? complement(b, input) : peeping_gate(b, c, sums, 2);
  ty_tensor *candidate = fire(b, c, 1, gates(b, c, sums, 1, 3, 1));
  c->c = TY_EMIT(b, add, TY_EMIT(b, mul, forget, c->c), TY_EMIT(b, mul, input, candidate));
  c->h = TY_EMIT(b, mul, peeping_gate(b, c, sums, 1), activate(b, &c->f[2], c->c));
}

/* Moves the state on, and returns the output. A sequence that has ended keeps its state, and gives zeros.
 * All else is released, so that memory grows with the states alone. */
static ty_tensor *step(ty_builder *outer, cell *c, ty_tensor *x, int64_t time) {
  const ty_call *call = c->n->call;
  ty_builder inner = ty_builder_open(outer->ctx, outer->run), *b = &inner;
  cell before = *c;
  (call->op == &ty_op_lstm ? step_lstm : call->op == &ty_op_gru ? step_gru : step_rnn)(b, c, x);
  ty_tensor *y = c->h, *lengths = ty_input(call, LENGTHS);
  if (lengths) {
    ty_tensor *live =
        TY_EMIT(b, less, ty_emit_index(b, call->device, time), ty_emit_cast(b, lengths, TY_INT64));
    live = ty_emit_unsqueeze(b, live, 1);
    y = TY_EMIT(b, where, live, y, ty_emit_number(b, y, 0));
    c->h = TY_EMIT(b, where, live, c->h, before.h);
    if (c->c) c->c = TY_EMIT(b, where, live, c->c, before.c);
  }
  ty_tensor *kept[] = {ty_retain(y), ty_retain(c->h), ty_retain(c->c)};
  outer->status = ty_builder_close(b);
  for (int i = 0; i < TY_COUNT(kept); i++)
    if (kept[i]) ty_keep(outer, kept[i]);
  return ty_failed(outer) ? c->h = c->c = NULL : y;
}

/* ---- The composite ---- */

static ty_tensor *of_direction(ty_builder *b, const network *n, int input, int direction) {
  ty_tensor *t = ty_input(n->call, input);
  int axis = n->batch_first && (input == FIRST_H || input == FIRST_C);
  return t ? ty_emit_widened(b, ty_emit_squeeze(b, ty_emit_narrow(b, t, axis, direction, 1), axis)) : NULL;
}

static ty_tensor *first_state(ty_builder *b, const network *n, int input, int direction) {
  if (ty_input(n->call, input)) return of_direction(b, n, input, direction);
  return ty_emit_zeros(b, n->call, ty_dtype_wide(n->call->inputs[X]->dtype), TY_DIMS(n->batch, n->hidden));
}

/* Runs the steps whose projected inputs are `x`, [count * batch, gates * hidden], and returns their outputs.
 * Halving keeps the gradient of each slice in proportion to the slice. */
static ty_tensor *run_steps(ty_builder *b, cell *c, ty_tensor *x, int64_t first, int64_t count,
                            bool reverse) {
  if (ty_failed(b)) return NULL;
  if (count == 1) return step(b, c, x, first);
  const int64_t starts[] = {0, count / 2}, counts[] = {count / 2, count - count / 2}, batch = c->n->batch;
  ty_tensor *halves[2] = {0};
  for (int turn = 0; turn < 2; turn++) {
    int i = turn ^ reverse;
    ty_tensor *part = ty_emit_narrow(b, x, 0, starts[i] * batch, counts[i] * batch);
    halves[i] = run_steps(b, c, part, first + starts[i], counts[i], reverse);
  }
  return ty_emit_joined(b, 0, halves[0], halves[1]);
}

/* Sets `results` to Y as [1, steps, batch, hidden], and the last states as [1, batch, hidden]. */
static void run_direction(ty_builder *b, const network *n, ty_tensor *x, int direction, ty_tensor **results) {
  const ty_call *call = n->call;
  cell c = {n, n->activations + direction * n->functions, of_direction(b, n, R, direction),
            .peepholes = of_direction(b, n, PEEPHOLES, direction),
            .h = first_state(b, n, FIRST_H, direction)};
  if (call->op == &ty_op_lstm) c.c = first_state(b, n, FIRST_C, direction);
  ty_tensor *bias = of_direction(b, n, BIAS, direction);
  c.bias = gates(b, &c, bias, 0, (int)n->gates, (int)n->gates);
  x = linear(b, x, of_direction(b, n, W, direction), gates(b, &c, bias, 0, 0, (int)n->gates));
  bool reverse = direction == 1 || call->attrs[DIRECTION].i == REVERSE;
  if (x && x->numel > 0) x = run_steps(b, &c, x, 0, n->steps, reverse);
  results[0] = ty_emit_reshape(b, x, TY_DIMS(1, n->steps, n->batch, n->hidden));
  results[1] = ty_emit_unsqueeze(b, c.h, 0);
  if (c.c) results[2] = ty_emit_unsqueeze(b, c.c, 0);
}

static void check_lengths(ty_builder *b, const network *n) {
  ty_tensor *lengths = ty_input(n->call, LENGTHS);
  if (!lengths || ty_on_meta(lengths)) return;
  lengths = ty_emit_transfer(b, lengths, b->ctx->cpu);
  for (int64_t i = 0; !ty_failed(b) && i < lengths->numel; i++) {
    int64_t length = ty_value_at(lengths, i).i;
    if (length < 0 || length > n->steps)
      b->status = ty_fail(b->ctx, TY_E_VALUE, "sequence_lens must be from 0 to %" PRId64 ", got %" PRId64,
                          n->steps, length);
  }
}

static void recurrent_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  network n;
  b->status = read_network(call, &n);
  if (ty_failed(b)) return;
  check_lengths(b, &n);
  ty_tensor *x = ty_emit_widened(b, call->inputs[X]), *results[2][3] = {0};
  x = ty_emit_rows(b, n.batch_first ? ty_emit_swap_axes(b, x, 0, 1) : x);
  for (int direction = 0; direction < n.directions; direction++)
    run_direction(b, &n, x, direction, results[direction]);
  for (int i = 0; i < call->n_outputs; i++) {
    ty_tensor *t = n.directions == 2 ? ty_emit_joined(b, 0, results[0][i], results[1][i]) : results[0][i];
    if (i == 0) t = ty_emit_swap_axes(b, t, 0, n.batch_first ? 2 : 1);
    if (i > 0 && n.batch_first) t = ty_emit_swap_axes(b, t, 0, 1);
    outputs[i] = ty_emit_cast(b, t, call->inputs[X]->dtype);
  }
}

/* ---- The records ---- */

/* `output_sequence`, which went with opset 7, only says whether Y is asked for. */
#define COMMON_RULES \
  {"hidden_size", TY_ATTR_INT}, TY_CHOICE_RULE("direction", "forward", "reverse", "bidirectional"), \
      {"layout", TY_ATTR_INT, TY_INT(0)}, {"clip", TY_ATTR_FLOAT}, {"activations", TY_ATTR_STRINGS}, \
      {"activation_alpha", TY_ATTR_FLOATS}, {"activation_beta", TY_ATTR_FLOATS}, { \
    "output_sequence", TY_ATTR_INT \
  }
#define COMMON_INPUTS \
  TY_FLOAT_INPUT("X"), TY_FLOAT_INPUT("W"), TY_FLOAT_INPUT("R"), TY_OPTIONAL_FLOAT_INPUT("B"), \
      {"sequence_lens", TY_ONLY(TY_INT32), TY_IN_OPTIONAL}, TY_OPTIONAL_FLOAT_INPUT("initial_h")

static const ty_attr_rule rnn_attrs[] = {COMMON_RULES};
static const ty_attr_rule gru_attrs[] = {COMMON_RULES, {"linear_before_reset", TY_ATTR_INT, TY_INT(0)}};
static const ty_attr_rule lstm_attrs[] = {COMMON_RULES, {"input_forget", TY_ATTR_INT, TY_INT(0)}};

#define RECURRENT_OP(c_name, op_type, first, ...) \
  TY_ONNX_OP(c_name, op_type, first, .flags = TY_OP_AUTOCAST_WIDEN, TY_ATTR_RULES(c_name##_attrs), \
             .shape = recurrent_shape, .composite = recurrent_composite, __VA_ARGS__)

RECURRENT_OP(rnn, "RNN", 1, .inputs = {COMMON_INPUTS}, .n_outputs = 2,
             .doc = "A layer of h = f(W x + R h + b). It returns the state after each step, and the last.");

RECURRENT_OP(gru, "GRU", 3, .inputs = {COMMON_INPUTS}, .n_outputs = 2,
             .doc = "A layer of gated recurrent units. It returns the state after each step, and the last.");

RECURRENT_OP(lstm, "LSTM", 1,
             .inputs = {COMMON_INPUTS, TY_OPTIONAL_FLOAT_INPUT("initial_c"), TY_OPTIONAL_FLOAT_INPUT("P")},
             .n_outputs = 3,
             .doc = "A layer of long short-term memory. It returns the state after each step, the last state "
                    "and the last memory.");
