/* Einsum, as matrix products of the operands from left to right. */
#include <inttypes.h>
#include <string.h>

#include "ops/rules.h"

/* Labels number the axes of an ellipsis, aligned at its end, and then the letters. A set of them is 64 bits.
 */
enum { LETTERS = 52, FIRST_LETTER = TY_MAX_RANK, LABELS = FIRST_LETTER + LETTERS, MOST_OPERANDS = 32 };
_Static_assert(LABELS <= 64, "a set of labels fits 64 bits");

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

#define BIT(label) ((uint64_t)1 << (label))

/* The label of each axis. */
typedef struct term {
  int rank;
  uint8_t labels[TY_MAX_RANK];
} term;

typedef struct equation {
  term inputs[MOST_OPERANDS], output;
  int64_t lengths[LABELS];
  uint64_t seen, repeated;
} equation;

static uint64_t set_of(const term *t) {
  uint64_t set = 0;
  for (int i = 0; i < t->rank; i++) set |= BIT(t->labels[i]);
  return set;
}

static int axis_of(const term *t, int label) {
  return (int)((const uint8_t *)memchr(t->labels, label, (size_t)t->rank) - t->labels);
}

/* ---- Reading the equation ---- */

#define REFUSE(call, kind, format, ...) \
  ty_fail((call)->ctx, kind, "in \"%.200s\", " format, (call)->attrs[0].s, __VA_ARGS__)

static ty_status append(const ty_call *call, term *t, uint64_t set) {
  if (t->rank + __builtin_popcountll(set) > TY_MAX_RANK)
    return REFUSE(call, TY_E_SHAPE, "a tensor would have more than %d axes", TY_MAX_RANK);
  for (; set; set &= set - 1) t->labels[t->rank++] = (uint8_t)__builtin_ctzll(set);
  return TY_OK;
}

/* Reads from `text` up to `end`. An ellipsis stands for the set `dots`. */
static ty_status read_term(const ty_call *call, const char *text, const char *end, uint64_t dots, term *t) {
  bool had_dots = false;
  for (t->rank = 0; text < end; text++) {
    const char *letter = strchr(alphabet, *text);
    if (letter) {
      TY_TRY(append(call, t, BIT(FIRST_LETTER + (letter - alphabet))));
    } else if (!had_dots && strncmp(text, "...", 3) == 0) {
      TY_TRY(append(call, t, dots));
      had_dots = true;
      text += 2;
    } else if (*text != ' ') {
      return REFUSE(call, TY_E_VALUE, "expected letters and at most one \"...\" in a term, at character %d",
                    (int)(text - call->attrs[0].s) + 1);
    }
  }
  return TY_OK;
}

static ty_status read_operand(const ty_call *call, int input, const char *text, const char *end,
                              equation *e) {
  const ty_tensor *x = call->inputs[input];
  term *t = &e->inputs[input];
  TY_TRY(read_term(call, text, end, 0, t));
  int unnamed = (int)ty_max(x->rank - t->rank, 0);
  TY_TRY(read_term(call, text, end, BIT(FIRST_LETTER) - BIT(FIRST_LETTER - unnamed), t));
  if (t->rank != x->rank)
    return REFUSE(call, TY_E_SHAPE, "term %d names %d axes, and its operand has shape %s", input + 1, t->rank,
                  TY_SHAPE(x));
  for (int i = 0; i < t->rank; i++) {
    int label = t->labels[i];
    int64_t *length = &e->lengths[label], own = x->shape[axis_of(t, label)];
    if (!(e->seen & BIT(label))) *length = 1;
    if (!ty_dims_agree(own, x->shape[i]) || (*length != 1 && own != 1 && !ty_dims_agree(*length, own)))
      return REFUSE(call, TY_E_SHAPE, "the axes labelled \"%.*s\" have lengths %" PRId64 " and %" PRId64,
                    label < FIRST_LETTER ? 3 : 1,
                    label < FIRST_LETTER ? "..." : alphabet + label - FIRST_LETTER,
                    own == x->shape[i] ? *length : own, x->shape[i]);
    if (own != 1 && (*length == 1 || own >= 0)) *length = own;
    e->repeated |= e->seen & BIT(label);
    e->seen |= BIT(label);
  }
  return TY_OK;
}

/* Without an arrow, the output has the ellipsis, then the letters that came once, in the alphabet's order. */
static ty_status read_output(const ty_call *call, const char *arrow, equation *e) {
  uint64_t dots = e->seen & (BIT(FIRST_LETTER) - 1);
  if (!arrow) return append(call, &e->output, dots | (e->seen & ~e->repeated));
  TY_TRY(read_term(call, arrow + 2, arrow + strlen(arrow), dots, &e->output));
  for (int i = 0; i < e->output.rank; i++) {
    int label = e->output.labels[i];
    if (!(e->seen & BIT(label)) || axis_of(&e->output, label) != i)
      return REFUSE(call, TY_E_VALUE, "the output's \"%c\" %s", alphabet[label - FIRST_LETTER],
                    e->seen & BIT(label) ? "comes twice" : "is in no operand");
  }
  return TY_OK;
}

static ty_status read_equation(const ty_call *call, equation *e) {
  const char *text = call->attrs[0].s, *arrow = strstr(text, "->"),
             *end = arrow ? arrow : text + strlen(text);
  int terms = 1;
  for (const char *c = text; c < end; c++) terms += *c == ',';
  if (terms != call->n_inputs)
    return REFUSE(call, TY_E_VALUE, "expected an operand for each of %d terms, got %d", terms,
                  call->n_inputs);
  if (terms > MOST_OPERANDS) return REFUSE(call, TY_E_VALUE, "there are more than %d terms", MOST_OPERANDS);
  *e = (equation){0};
  for (int i = 0; i < terms; i++) {
    const char *stop = i + 1 < terms ? strchr(text, ',') : end;
    TY_TRY(read_operand(call, i, text, stop, e));
    text = stop + 1;
  }
  return read_output(call, arrow, e);
}

static ty_spec spec_of(const equation *e, const term *t) {
  ty_spec spec = {.rank = t->rank};
  for (int i = 0; i < t->rank; i++) spec.shape[i] = e->lengths[t->labels[i]];
  return spec;
}

static ty_status einsum_shape(const ty_call *call, ty_spec *outputs) {
  equation e;
  TY_TRY(read_equation(call, &e));
  *outputs = spec_of(&e, &e.output);
  outputs->dtype = call->inputs[0]->dtype;
  return TY_OK;
}

/* ---- Working it out ---- */

typedef struct operand {
  ty_tensor *tensor;
  term term;
} operand;

static ty_tensor *ordered_as(ty_builder *b, const operand *x, const term *order) {
  int64_t axes[TY_MAX_RANK];
  for (int i = 0; i < order->rank; i++) axes[i] = axis_of(&x->term, order->labels[i]);
  return TY_EMIT_WITH(b, transpose, TY_ATTRS(TY_INTS(axes, order->rank)), x->tensor);
}

/* Replaces two axes by their diagonal, which goes last. */
static void take_diagonal(ty_builder *b, operand *x, int first, int second) {
  const ty_tensor *t = x->tensor;
  int64_t axes[TY_MAX_RANK], shape[TY_MAX_RANK], length = t->shape[first];
  term rest = {0};
  for (int i = 0; i < t->rank; i++) {
    if (i == first || i == second) continue;
    axes[rest.rank] = i;
    shape[rest.rank] = t->shape[i];
    rest.labels[rest.rank++] = x->term.labels[i];
  }
  axes[rest.rank] = first;
  axes[rest.rank + 1] = second;
  shape[rest.rank] = length * length;
  rest.labels[rest.rank++] = x->term.labels[first];
  ty_tensor *moved = TY_EMIT_WITH(b, transpose, TY_ATTRS(TY_INTS(axes, t->rank)), x->tensor);
  const int64_t bounds[] = {0, INT64_MAX, -1, length + 1};
  ty_tensor *inputs[5] = {ty_emit_reshape(b, moved, shape, rest.rank)};
  for (int i = 0; i < 4; i++) inputs[i + 1] = ty_emit_ints(b, &bounds[i], 1);
  *x = (operand){ty_emit(b, &ty_op_slice, NULL, 0, inputs, 5), rest};
}

/* An input with distinct labels at their full lengths, summed over those that are not `needed`. */
static operand prepare(ty_builder *b, const equation *e, operand x, uint64_t needed) {
  for (int i = 0; i < x.term.rank && !ty_failed(b); i++) {
    int first = axis_of(&x.term, x.term.labels[i]);
    if (first == i) continue;
    take_diagonal(b, &x, first, i);
    i = 0;
  }
  ty_spec full = spec_of(e, &x.term);
  operand result = {ty_emit_expand(b, x.tensor, full.shape, full.rank)};
  int64_t axes[TY_MAX_RANK];
  int count = 0;
  for (int i = 0; i < x.term.rank; i++)
    if (needed & BIT(x.term.labels[i]))
      result.term.labels[result.term.rank++] = x.term.labels[i];
    else
      axes[count++] = i;
  if (count > 0) result.tensor = ty_emit_reduce(b, &ty_op_reduce_sum, result.tensor, axes, count, false);
  return result;
}

/* Lists three sets of labels one after another, and gives the number of elements that each spans. */
static term group(ty_builder *b, const ty_call *call, const equation *e, const uint64_t *sets,
                  int64_t *sizes) {
  term t = {0};
  for (int i = 0; i < 3 && !ty_failed(b); i++) {
    int start = t.rank;
    b->status = append(call, &t, sets[i]);
    ty_spec spec = spec_of(e, &t);
    sizes[i] = ty_dim_product(spec.shape + start, t.rank - start);
  }
  return t;
}

static ty_tensor *as_matrices(ty_builder *b, const ty_call *call, const equation *e, const operand *x,
                              const uint64_t *sets) {
  int64_t sizes[3] = {0};
  term order = group(b, call, e, sets, sizes);
  return ty_emit_reshape(b, ordered_as(b, x, &order), sizes, 3);
}

static operand contract(ty_builder *b, const ty_call *call, const equation *e, operand x, operand y,
                        uint64_t needed) {
  uint64_t in_x = set_of(&x.term), in_y = set_of(&y.term), both = in_x & in_y;
  uint64_t batch = both & needed, inner = both & ~needed, rows = in_x & ~both, columns = in_y & ~both;
  ty_tensor *left = as_matrices(b, call, e, &x, (uint64_t[]){batch, rows, inner});
  ty_tensor *right = as_matrices(b, call, e, &y, (uint64_t[]){batch, inner, columns});
  int64_t sizes[3];
  term result = group(b, call, e, (uint64_t[]){batch, rows, columns}, sizes);
  ty_spec spec = spec_of(e, &result);
  return (operand){ty_emit_reshape(b, TY_EMIT(b, mat_mul, left, right), spec.shape, spec.rank), result};
}

static void einsum_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  equation e;
  b->status = read_equation(call, &e);
  operand product = {0};
  for (int i = 0; i < call->n_inputs && !ty_failed(b); i++) {
    uint64_t needed = set_of(&e.output);
    for (int later = i + 1; later < call->n_inputs; later++) needed |= set_of(&e.inputs[later]);
    operand x = prepare(b, &e, (operand){call->inputs[i], e.inputs[i]}, needed | set_of(&product.term));
    if (!ty_failed(b)) product = i == 0 ? x : contract(b, call, &e, product, x, needed);
  }
  if (!ty_failed(b)) outputs[0] = ty_emit_clone(b, ordered_as(b, &product, &e.output));
}

static const ty_attr_rule einsum_attrs[] = {{"equation", TY_ATTR_STRING, .required = true}};

TY_ONNX_OP(
    einsum, "Einsum", 12,
    .doc = "The product of the inputs, summed over the axes whose letters the equation's output lacks, as in "
           "\"bij,bjk->bik\".",
    .inputs = {{"inputs", TY_FLOATS | TY_INDICES, TY_IN_T}}, .repeated = 1, .n_outputs = 1,
    .flags = TY_OP_AUTOCAST_LOWER, TY_ATTR_RULES(einsum_attrs), .shape = einsum_shape,
    .composite = einsum_composite);
