/* Muon's directions. Weights of one group and shape are stacked, and their momentum is read but not yet
 * changed. */
#include "optim/step.h"

/* Bounds the scratch memory of a large model. A stack of this size already fills any device. */
#define MOST_STACKED ((int64_t)1 << 26)
#define NORMUON_EPS 1e-10

static ty_tensor *iterate(ty_builder *b, ty_tensor *matrices, const ty_iteration *iteration) {
  const ty_attr attrs[] = {
      [TY_ORTHOGONALIZE_COEFFICIENTS] = {.floats = iteration->coefficients,
                                         .count = 3 * iteration->steps,
                                         .given = true},
      [TY_ORTHOGONALIZE_EPS] = TY_FLOAT(iteration->eps),
      [TY_ORTHOGONALIZE_PRECISION] = TY_INT(iteration->precision),
  };
  return ty_emit(b, &ty_op_orthogonalize, attrs, TY_COUNT(attrs), &matrices, 1);
}

static bool stack_together(const ty_step *step, const ty_move *first, const ty_move *other) {
  (void)step;
  const ty_parameter *p = first->parameter, *q = other->parameter;
  return p->group->algorithm == TY_MUON && p->group == q->group &&
         p->geometry.outputs == q->geometry.outputs && p->geometry.inputs == q->geometry.inputs &&
         p->geometry.in_out == q->geometry.in_out &&
         ty_dtype_wide(first->weight->dtype) == ty_dtype_wide(other->weight->dtype);
}

/* The new momentum, or Nesterov's look ahead, in terms of the old momentum and the gradient. */
static void direction_rates(const ty_step *step, const ty_move *move, double *rates) {
  const ty_group *group = move->parameter->group;
  ty_momentum_rates(move, rates);
  if (group->nesterov) {
    rates[TY_RATE_KEEP] *= group->rates.momentum;
    rates[TY_RATE_TAKE] *= 1 + group->rates.momentum;
  }
  rates[TY_RATE_TAKE] *= step->clip;
}

static ty_tensor *blend_stack(ty_builder *b, ty_step *step, int count) {
  ty_tensor *rates = ty_emit_rates(b, count, TY_BLEND_RATES), **next = step->inputs;
  if (!rates) return NULL;
  *next++ = rates;
  for (int i = 0; i < count; i++) {
    direction_rates(step, step->batch[i], (double *)rates->data + i * TY_BLEND_RATES);
    *next++ = step->batch[i]->gradient;
    *next++ = step->batch[i]->progress.state[TY_STATE_MOMENTUM];
  }
  return ty_emit(b, &ty_op_muon_directions, NULL, 0, step->inputs, (int)(next - step->inputs));
}

/* As many matrices of this shape as the elements make. */
static ty_tensor *as_matrices(ty_builder *b, ty_tensor *x, int64_t rows, int64_t cols) {
  return x ? ty_emit_reshape(b, x, (int64_t[]){x->numel / rows / cols, rows, cols}, 3) : NULL;
}

static ty_tensor *as_flat(ty_builder *b, ty_tensor *x) {
  return x ? ty_emit_reshape(b, x, &x->numel, 1) : NULL;
}

/* The root of the sum over each matrix's rows. */
static ty_tensor *root_sum(ty_builder *b, ty_tensor *squares) {
  return TY_EMIT(b, sqrt, ty_emit_reduce_axis(b, &ty_op_reduce_sum, squares, 1, true));
}

/* NorMuon, on `x` of [n, outputs, inputs] and the mean `squares` of its rows, [n, outputs, 1]. */
static ty_tensor *even_rows(ty_builder *b, ty_step *step, int count, ty_tensor *x, ty_tensor *squares) {
  if (ty_failed(b)) return NULL;
  for (int i = 0; i < count; i++) step->inputs[i] = step->batch[i]->progress.state[TY_STATE_ROW_MEAN_SQUARE];
  ty_tensor *old =
      as_matrices(b, ty_emit(b, &ty_op_concat, TY_ATTRS(TY_INT(0)), step->inputs, count), x->shape[1], 1);
  ty_tensor *kept = ty_emit_scale(b, old, TY_NORMUON_DECAY);
  ty_tensor *means = TY_EMIT(b, add, kept, ty_emit_scale(b, squares, 1 - TY_NORMUON_DECAY));
  ty_tensor *eps = ty_emit_number(b, x, NORMUON_EPS);
  ty_tensor *factors = TY_EMIT(b, reciprocal, TY_EMIT(b, add, TY_EMIT(b, sqrt, means), eps));
  ty_tensor *evened = root_sum(b, TY_EMIT(b, mul, squares, TY_EMIT(b, mul, factors, factors)));
  ty_tensor *restore = TY_EMIT(b, div, root_sum(b, squares), TY_EMIT(b, max, evened, eps));
  return TY_EMIT(b, mul, x, TY_EMIT(b, mul, factors, restore));
}

/* Takes the flat stack to its directions. Both results are flat and dense. */
static ty_tensor *orthogonalize_stack(ty_builder *b, ty_step *step, int count, ty_tensor *x,
                                      ty_tensor **row_squares) {
  const ty_group *group = step->batch[0]->parameter->group;
  int64_t outputs = step->batch[0]->parameter->geometry.outputs,
          inputs = step->batch[0]->parameter->geometry.inputs;
  bool in_out = step->batch[0]->parameter->geometry.in_out;
  /* The iteration commutes with transposing, so only splitting and NorMuon need the outputs as rows. */
  if (in_out && group->split == 1 && !group->normuon)
    return as_flat(b, iterate(b, as_matrices(b, x, inputs, outputs), &group->iteration));

  if (in_out) x = ty_emit_swap_axes(b, as_matrices(b, x, inputs, outputs), 1, 2);
  x = iterate(b, as_matrices(b, x, outputs / group->split, inputs), &group->iteration);
  if (group->normuon) {
    ty_tensor *squares = ty_emit_reduce_axis(b, &ty_op_reduce_mean, TY_EMIT(b, mul, x, x), 2, true);
    x = even_rows(b, step, count, x, squares);
    *row_squares = as_flat(b, squares);
  }
  if (in_out) x = ty_emit_dense(b, ty_emit_swap_axes(b, as_matrices(b, x, outputs, inputs), 1, 2));
  return as_flat(b, x);
}

/* The next `length` elements of a flat tensor. */
static ty_tensor *take(ty_builder *b, ty_tensor *flat, int64_t *taken, int64_t length) {
  *taken += length;
  return ty_emit_narrow(b, flat, 0, *taken - length, length);
}

static void run_stack(ty_step *step, int count) {
  ty_builder *b = &step->b, scratch = ty_eager(b->ctx); /* so that only the results last until the commit */
  ty_tensor *row_squares = NULL;
  ty_tensor *directions =
      orthogonalize_stack(&scratch, step, count, blend_stack(&scratch, step, count), &row_squares);
  ty_retain(row_squares);
  directions = ty_builder_finish(&scratch, directions);
  if (row_squares) row_squares = ty_keep(b, row_squares);
  directions = ty_keep(b, directions);

  int64_t elements = 0, rows = 0;
  for (int i = 0; i < count; i++) {
    ty_move *move = step->batch[i];
    move->direction = take(b, directions, &elements, move->weight->numel);
    if (row_squares)
      move->row_square = take(b, row_squares, &rows, move->progress.state[TY_STATE_ROW_MEAN_SQUARE]->numel);
  }
}

ty_status ty_find_directions(ty_step *step) {
  int cursor = 0;
  for (int count; (count = ty_next_batch(step, &cursor, stack_together, MOST_STACKED)) > 0;) {
    run_stack(step, count);
    TY_TRY(step->b.status);
  }
  return TY_OK;
}
