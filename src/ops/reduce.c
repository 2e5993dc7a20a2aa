/* Reductions along axes. */
#include "ops/reduce.h"

#include "ops/elementwise.h"
#include "ops/rules.h"

static void reduce_spec(const ty_tensor *x, uint32_t reduced, bool keep, ty_spec *spec) {
  spec->dtype = x->dtype;
  spec->rank = 0;
  for (int i = 0; i < x->rank; i++)
    if (!(reduced >> i & 1))
      spec->shape[spec->rank++] = x->shape[i];
    else if (keep)
      spec->shape[spec->rank++] = 1;
}

ty_status ty_reduce_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0], *axes = ty_input(call, 1);
  int64_t list[TY_MAX_RANK];
  int count = 0;
  uint32_t listed = 0;
  if (axes) TY_TRY(ty_read_ints(call->ctx, axes, "axes", list, &count));
  TY_TRY(ty_check_axis_list(call->ctx, list, count, x->rank, &listed));
  reduce_spec(x, ty_reduced_axes(call), call->attrs[TY_REDUCE_KEEPDIMS].i, outputs);
  return TY_OK;
}

/* A tensor of the output's shape, in a shape that broadcasts against the input. */
static ty_tensor *aligned(ty_builder *b, const ty_call *call, ty_tensor *t) {
  if (ty_failed(b) || t->rank == 0 || t->rank == call->inputs[0]->rank) return t;
  ty_spec spec;
  reduce_spec(call->inputs[0], ty_reduced_axes(call), true, &spec);
  return ty_emit_reshape(b, t, spec.shape, spec.rank);
}

static ty_tensor *spread(ty_builder *b, const ty_call *call, ty_tensor *t) {
  return ty_emit_expand(b, aligned(b, call, t), call->inputs[0]->shape, call->inputs[0]->rank);
}

static void sum_gradient(ty_builder *b, const ty_backward *back) {
  back->input_grads[0] = spread(b, &back->forward, back->output_grads[0]);
}

static void mean_gradient(ty_builder *b, const ty_backward *back) {
  const ty_tensor *x = back->forward.inputs[0];
  ty_tensor *g = back->output_grads[0], *wide = ty_emit_cast(b, g, ty_dtype_wide(g->dtype));
  int64_t count = x->numel / ty_max(g->numel, 1);
  ty_tensor *share = TY_EMIT(b, div, wide, ty_emit_number(b, wide, (double)count));
  back->input_grads[0] = spread(b, &back->forward, ty_emit_cast(b, share, g->dtype));
}

/* Elements that tie share the gradient. A NaN always wins. */
static void extreme_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  ty_tensor *x = call->inputs[0], *best = aligned(b, call, call->outputs[0]);
  ty_dtype wide = ty_dtype_wide(x->dtype);
  ty_tensor *wins = TY_EMIT(b, or, TY_EMIT(b, equal, x, best), TY_EMIT(b, is_nan, x));
  ty_tensor *ties = ty_emit(b, &ty_op_reduce_sum, call->attrs, call->n_attrs,
                            TY_TENSORS(ty_emit_cast(b, wins, wide), ty_input(call, 1)));
  ty_tensor *share =
      ty_emit_cast(b, TY_EMIT(b, div, ty_emit_cast(b, back->output_grads[0], wide), ties), x->dtype);
  back->input_grads[0] = TY_EMIT(b, where, wins, aligned(b, call, share), ty_emit_number(b, x, 0));
}

const ty_attr_rule ty_reduce_attrs[] = {{"keepdims", TY_ATTR_INT, TY_INT(1)},
                                        {"noop_with_empty_axes", TY_ATTR_INT, TY_INT(0)}};

const ty_attr_rule ty_old_reduce_attrs[] = {{"axes", TY_ATTR_INTS}, {"keepdims", TY_ATTR_INT, TY_INT(1)}};

ty_status ty_old_reduce_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  const ty_attr *axes = &call->attrs[TY_OLD_REDUCE_AXES];
  uint32_t reduced = ~0u;
  if (axes->count > 0) TY_TRY(ty_check_axis_list(call->ctx, axes->ints, axes->count, x->rank, &reduced));
  reduce_spec(x, reduced, call->attrs[TY_OLD_REDUCE_KEEPDIMS].i, outputs);
  return TY_OK;
}

TY_REDUCE_OP(reduce_sum, "ReduceSum", 13, TY_NUMBERS, TY_OP_AUTOCAST_WIDEN,
             "The sum along the axes, or along all of them.", 0, .gradient = sum_gradient);
TY_REDUCE_OP(reduce_mean, "ReduceMean", 18, TY_NUMBERS, TY_OP_AUTOCAST_WIDEN,
             "The mean along the axes, or along all of them.", 0, .gradient = mean_gradient);
TY_REDUCE_OP(reduce_max, "ReduceMax", 18, TY_ANY_DTYPE, 0,
             "The greatest element along the axes, or along all of them. Ties share the gradient.",
             TY_READS_X | TY_READS_Y, .gradient = extreme_gradient);
TY_REDUCE_OP(reduce_min, "ReduceMin", 18, TY_ANY_DTYPE, 0,
             "The least element along the axes, or along all of them. Ties share the gradient.",
             TY_READS_X | TY_READS_Y, .gradient = extreme_gradient);

static ty_status arg_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  int axis = 0;
  TY_TRY(ty_check_axis(call->ctx, call->attrs[TY_ARG_AXIS].i, x->rank, &axis));
  if (x->shape[axis] == 0)
    return ty_fail(call->ctx, TY_E_SHAPE, "the axis to search is empty in shape %s", TY_SHAPE(x));
  reduce_spec(x, 1u << axis, call->attrs[TY_ARG_KEEPDIMS].i, outputs);
  outputs->dtype = TY_INT64;
  return TY_OK;
}

static const ty_attr_rule arg_attrs[] = {{"axis", TY_ATTR_INT, TY_INT(0)},
                                         {"keepdims", TY_ATTR_INT, TY_INT(1)},
                                         {"select_last_index", TY_ATTR_INT, TY_INT(0)}};

TY_ONNX_OP(arg_max, "ArgMax", 1, .doc = "Where the greatest element is along an axis, counted from 0.",
           .inputs = {{"data", TY_NUMBERS}}, .n_outputs = 1, TY_ATTR_RULES(arg_attrs), .shape = arg_shape);

TY_ONNX_OP(arg_min, "ArgMin", 1, .doc = "Where the least element is along an axis, counted from 0.",
           .inputs = {{"data", TY_NUMBERS}}, .n_outputs = 1, TY_ATTR_RULES(arg_attrs), .shape = arg_shape);
