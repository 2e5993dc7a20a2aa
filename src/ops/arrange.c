/* Padding, tiling and masking by position. All are composites, so their parts give the gradients. */
#include <inttypes.h>

#include "ops/rules.h"

#define HOST_INTS(name, dtypes, flags) \
  { name, dtypes, TY_IN_HOST | (flags) }

/* `y`, or a copy if it is only a view of `x`. */
static ty_tensor *apart(ty_builder *b, ty_tensor *y, const ty_tensor *x) {
  return ty_failed(b) || (y->dense && y->storage != x->storage) ? y : ty_emit_clone(b, y);
}

/* So that a composite can work out lengths without overflow. */
static ty_status check_size(ty_context *ctx, const ty_spec *spec) {
  int64_t known[TY_MAX_RANK], numel = 0;
  for (int i = 0; i < spec->rank; i++) known[i] = spec->shape[i] < 0 ? 1 : spec->shape[i];
  return ty_shape_count(ctx, known, spec->rank, &numel);
}

/* ---- Pad ---- */

enum { PAD_DATA, PAD_PADS, PAD_VALUE, PAD_AXES };
enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP };

typedef struct margins {
  int64_t before[TY_MAX_RANK], after[TY_MAX_RANK];
} margins;

/* What is removed past the end of an axis comes off the constants on its other side. */
static void carry_over(int64_t *removing, int64_t *adding, int64_t length) {
  if (*removing >= -length || *adding <= 0 || *removing + length + *adding < 0) return;
  *adding += *removing + length;
  *removing = -length;
}

static ty_status read_margins(const ty_call *call, margins *m) {
  const ty_tensor *pads = call->inputs[PAD_PADS];
  int rank = call->inputs[PAD_DATA]->rank;
  ty_list axes;
  uint32_t listed = 0;
  TY_TRY(ty_read_list(call, PAD_AXES, &axes));
  for (; !ty_input(call, PAD_AXES) && axes.count < rank; axes.count++) axes.at[axes.count] = axes.count;
  TY_TRY(ty_check_axis_list(call->ctx, axes.at, axes.count, rank, &listed));
  TY_TRY(ty_expect_shape(call, PAD_PADS, (int64_t[]){2 * axes.count}, 1));
  *m = (margins){0};
  for (int i = 0; i < axes.count; i++) {
    int64_t axis = axes.at[i] < 0 ? axes.at[i] + rank : axes.at[i];
    m->before[axis] = ty_value_at(pads, i).i;
    m->after[axis] = ty_value_at(pads, axes.count + i).i;
    if (call->attrs[0].i != PAD_CONSTANT) continue;
    carry_over(&m->before[axis], &m->after[axis], call->inputs[PAD_DATA]->shape[axis]);
    carry_over(&m->after[axis], &m->before[axis], call->inputs[PAD_DATA]->shape[axis]);
  }
  return TY_OK;
}

/* What negative margins leave of an axis; below 0 if they ask for too much. */
static int64_t kept_length(int64_t length, int64_t before, int64_t after) {
  return before < -length || after < -length ? -1 : length + ty_min(before, 0) + ty_min(after, 0);
}

static ty_status pad_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[PAD_DATA], *value = ty_input(call, PAD_VALUE);
  margins m;
  TY_TRY(read_margins(call, &m));
  if (value && value->numel != 1)
    return ty_fail(call->ctx, TY_E_SHAPE, "the constant must be one element, got shape %s", TY_SHAPE(value));
  ty_spec_of(x, outputs);
  for (int i = 0; i < x->rank; i++) {
    int64_t added = ty_dim_add(ty_max(m.before[i], 0), ty_max(m.after[i], 0));
    if (x->shape[i] < 0) {
      if (m.before[i] || m.after[i]) outputs->shape[i] = TY_DIM_UNKNOWN;
      continue;
    }
    int64_t kept = kept_length(x->shape[i], m.before[i], m.after[i]);
    if (kept < 0)
      return ty_fail(call->ctx, TY_E_SHAPE,
                     "pads of %" PRId64 " and %" PRId64 " remove more than an axis of length %" PRId64 " has",
                     m.before[i], m.after[i], x->shape[i]);
    if (kept == 0 && added > 0 && call->attrs[0].i != PAD_CONSTANT)
      return ty_fail(call->ctx, TY_E_SHAPE, "an empty axis can be padded only with a constant");
    outputs->shape[i] = ty_dim_add(kept, added);
  }
  return check_size(call->ctx, outputs);
}

static ty_tensor *pad_with(ty_builder *b, ty_tensor *x, ty_tensor *value, int axis, const int64_t *widths) {
  ty_spec side;
  ty_tensor *sides[2];
  ty_spec_of(x, &side);
  for (int i = 0; i < 2; i++) {
    side.shape[axis] = widths[i];
    sides[i] = ty_emit_expand(b, value, side.shape, side.rank);
  }
  return TY_EMIT_WITH(b, concat, TY_ATTRS(TY_INT(axis)), sides[0], x, sides[1]);
}

/* The element that stands for position `at`, which may lie outside the axis. */
static int64_t source_of(int64_t at, int64_t length, int64_t mode) {
  if (mode == PAD_EDGE || length == 1) return ty_min(ty_max(at, 0), length - 1);
  int64_t period = mode == PAD_WRAP ? length : 2 * (length - 1), phase = (at % period + period) % period;
  return phase < length ? phase : period - phase;
}

static ty_tensor *pad_from(ty_builder *b, ty_tensor *x, int64_t mode, int axis, const int64_t *widths) {
  int64_t length = x->shape[axis], padded = widths[0] + length + widths[1];
  ty_tensor *sources = ty_keep(b, ty_tensor_create(b->ctx->cpu, TY_INT64, &padded, 1));
  if (!sources) return NULL;
  for (int64_t i = 0; i < padded; i++) ((int64_t *)sources->data)[i] = source_of(i - widths[0], length, mode);
  return TY_EMIT_WITH(b, gather, TY_ATTRS(TY_INT(axis)), x, ty_emit_transfer(b, sources, x->device));
}

static void pad_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[PAD_DATA], *value = ty_input(call, PAD_VALUE);
  int64_t mode = call->attrs[0].i;
  margins m = {0};
  b->status = read_margins(call, &m);
  value = value ? ty_emit_reshape(b, value, NULL, 0) : ty_emit_number(b, x, 0);
  for (int i = 0; !ty_failed(b) && i < x->rank; i++) {
    const int64_t widths[] = {ty_max(m.before[i], 0), ty_max(m.after[i], 0)};
    if (m.before[i] < 0 || m.after[i] < 0)
      x = ty_emit_narrow(b, x, i, ty_max(-m.before[i], 0), kept_length(x->shape[i], m.before[i], m.after[i]));
    if (ty_failed(b) || widths[0] + widths[1] == 0) continue;
    x = mode == PAD_CONSTANT ? pad_with(b, x, value, i, widths) : pad_from(b, x, mode, i, widths);
  }
  outputs[0] = apart(b, x, call->inputs[PAD_DATA]);
}

static const ty_attr_rule pad_attrs[] = {
    {"mode", TY_ATTR_CHOICE, TY_INT(PAD_CONSTANT),
     .choices = (const char *const[]){"constant", "reflect", "edge", "wrap", NULL}}};

TY_ONNX_OP(pad, "Pad", 11,
           .doc =
               "Adds elements before and after each axis, or with negative pads removes them. `pads` lists "
               "all the counts before, then all those after.",
           .inputs = {{"data", TY_ANY_DTYPE, TY_IN_T},
                      HOST_INTS("pads", TY_ONLY(TY_INT64), 0),
                      {"constant_value", TY_ANY_DTYPE, TY_IN_T | TY_IN_OPTIONAL},
                      HOST_INTS("axes", TY_INDICES, TY_IN_OPTIONAL)},
           .n_outputs = 1, TY_ATTR_RULES(pad_attrs), .shape = pad_shape, .composite = pad_composite);

/* ---- Tile ---- */

static ty_status tile_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  TY_TRY(ty_expect_shape(call, 1, (int64_t[]){x->rank}, 1));
  ty_spec_of(x, outputs);
  for (int i = 0; i < x->rank; i++) {
    int64_t times = ty_value_at(call->inputs[1], i).i;
    if (times < 0)
      return ty_fail(call->ctx, TY_E_VALUE, "a count of repeats cannot be negative, got %" PRId64, times);
    outputs->shape[i] = ty_dim_product((int64_t[]){x->shape[i], times}, 2);
  }
  return check_size(call->ctx, outputs);
}

static void tile_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0];
  ty_spec grown;
  ty_spec_of(x, &grown);
  for (int i = grown.rank - 1; i >= 0; i--) {
    int64_t times = ty_value_at(call->inputs[1], i).i;
    if (times == 1) continue;
    int64_t outer = ty_dim_product(grown.shape, i), inner = ty_dim_product(grown.shape + i, grown.rank - i);
    grown.shape[i] *= times;
    x = ty_emit_reshape(b, x, (int64_t[]){outer, 1, inner}, 3);
    x = ty_emit_expand(b, x, (int64_t[]){outer, times, inner}, 3);
  }
  outputs[0] = apart(b, ty_emit_reshape(b, x, grown.shape, grown.rank), call->inputs[0]);
}

TY_ONNX_OP(tile, "Tile", 6, .doc = "Repeats the input along each axis.",
           .inputs = {{"input", TY_ANY_DTYPE}, HOST_INTS("repeats", TY_ONLY(TY_INT64), 0)}, .n_outputs = 1,
           .shape = tile_shape, .composite = tile_composite);

/* ---- Trilu ---- */

static ty_status trilu_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  int64_t diagonal = 0;
  if (x->rank < 2) return ty_fail(call->ctx, TY_E_SHAPE, "expected matrices, got shape %s", TY_SHAPE(x));
  ty_spec_of(x, outputs);
  return ty_input(call, 1) ? ty_read_int(call, 1, &diagonal) : TY_OK;
}

static void trilu_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0];
  int64_t rows = x->shape[x->rank - 2], columns = x->shape[x->rank - 1];
  int64_t diagonal = ty_input(call, 1) ? ty_value_at(call->inputs[1], 0).i : 0;
  ty_scalar shift = ty_scalar_int(ty_min(ty_max(diagonal, -rows), columns));
  ty_tensor *row = ty_emit_unsqueeze(b, ty_emit_count(b, x->device, rows), 1);
  ty_tensor *edge = TY_EMIT(b, add, row, ty_emit_scalar(b, x->device, TY_INT64, shift));
  const ty_op *within = call->attrs[0].i ? &ty_op_greater_or_equal : &ty_op_less_or_equal;
  ty_tensor *kept = ty_emit(b, within, NULL, 0, TY_TENSORS(ty_emit_count(b, x->device, columns), edge));
  outputs[0] = TY_EMIT(b, where, kept, x, ty_emit_number(b, x, 0));
}

static const ty_attr_rule trilu_attrs[] = {{"upper", TY_ATTR_INT, TY_INT(1)}};

TY_ONNX_OP(trilu, "Trilu", 14,
           .doc = "The upper or lower triangle of each matrix, from diagonal k on, and zeros elsewhere.",
           .inputs = {{"input", TY_ANY_DTYPE}, HOST_INTS("k", TY_ONLY(TY_INT64), TY_IN_OPTIONAL)},
           .n_outputs = 1, TY_ATTR_RULES(trilu_attrs), .shape = trilu_shape, .composite = trilu_composite);

/* ---- OneHot ---- */

static ty_status one_hot_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *indices = call->inputs[0];
  int64_t depth = 0;
  int axis = 0;
  TY_TRY(ty_read_int(call, 1, &depth));
  if (depth < 1) return ty_fail(call->ctx, TY_E_VALUE, "the depth must be at least 1, got %" PRId64, depth);
  TY_TRY(ty_expect_shape(call, 2, (int64_t[]){2}, 1));
  if (indices->rank == TY_MAX_RANK)
    return ty_fail(call->ctx, TY_E_SHAPE, "the result would have more than %d axes", TY_MAX_RANK);
  *outputs = (ty_spec){call->inputs[2]->dtype, indices->rank + 1};
  TY_TRY(ty_check_axis(call->ctx, call->attrs[0].i, outputs->rank, &axis));
  for (int i = 0; i < outputs->rank; i++)
    outputs->shape[i] = i == axis ? depth : indices->shape[i - (i > axis)];
  return TY_OK;
}

static void one_hot_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *values = call->inputs[2];
  int rank = call->inputs[0]->rank + 1, axis = (int)((call->attrs[0].i + rank) % rank);
  int64_t depth = 0, along[TY_MAX_RANK];
  b->status = ty_read_int(call, 1, &depth);
  for (int i = 0; i < rank; i++) along[i] = i == axis ? depth : 1;
  ty_tensor *indices = ty_emit_unsqueeze(b, ty_emit_cast(b, call->inputs[0], TY_INT64), axis);
  ty_tensor *places = ty_emit_reshape(b, ty_emit_count(b, call->device, depth), along, rank);
  ty_tensor *from_end =
      TY_EMIT(b, sub, places, ty_emit_scalar(b, call->device, TY_INT64, ty_scalar_int(depth)));
  ty_tensor *hot = TY_EMIT(b, or, TY_EMIT(b, equal, indices, places), TY_EMIT(b, equal, indices, from_end));
  outputs[0] = TY_EMIT(b, where, hot, ty_emit_narrow(b, values, 0, 1, 1), ty_emit_narrow(b, values, 0, 0, 1));
}

static const ty_attr_rule one_hot_attrs[] = {{"axis", TY_ATTR_INT, TY_INT(-1)}};

TY_ONNX_OP(one_hot, "OneHot", 11,
           .doc = "Along a new axis of length `depth`, the second of `values` at each index, and the first "
                  "elsewhere. A negative index counts from the end, and one outside the axis marks nothing.",
           .inputs = {{"indices", TY_NUMBERS}, HOST_INTS("depth", TY_NUMBERS, 0), {"values", TY_ANY_DTYPE}},
           .n_outputs = 1, TY_ATTR_RULES(one_hot_attrs), .shape = one_hot_shape,
           .composite = one_hot_composite);
