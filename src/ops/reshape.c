/* Views of all of a tensor's elements, in another arrangement. */
#include <inttypes.h>

#include "ops/elementwise.h"
#include "ops/rules.h"

#define DATA \
  { "data", TY_ANY_DTYPE }
#define LIST(name, flags) \
  { name, TY_ONLY(TY_INT64), TY_IN_HOST | (flags) }

/* For the ops that keep the elements in their order. */
static bool in_order_view(const ty_call *call, int output, const ty_spec *spec, int64_t *strides,
                          int64_t *shift) {
  const ty_tensor *x = call->inputs[0];
  (void)output, (void)shift;
  return ty_reshape_strides(x->shape, x->strides, x->rank, spec, strides);
}

static void in_order_gradient(ty_builder *b, const ty_backward *back) {
  const ty_tensor *x = back->forward.inputs[0];
  back->input_grads[0] = ty_emit_reshape(b, back->output_grads[0], x->shape, x->rank);
}

/* For Identity and Expand. */
static bool stretched_view(const ty_call *call, int output, const ty_spec *spec, int64_t *strides,
                           int64_t *shift) {
  (void)output, (void)shift;
  ty_broadcast_strides(call->inputs[0], spec->rank, strides);
  return true;
}

static void stretched_gradient(ty_builder *b, const ty_backward *back) {
  (void)b;
  back->input_grads[0] = back->output_grads[0];
}

TY_ONNX_OP(identity, "Identity", 1, .doc = "A view of the input as it is.",
           .inputs = {{"input", TY_ANY_DTYPE}}, .n_outputs = 1, .shape = ty_shape_of_input,
           .view = stretched_view, .gradient = stretched_gradient);

static void detach_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  outputs[0] = TY_EMIT(b, identity, call->inputs[0]);
}

TY_OWN_OP(detach, "Detach", .doc = "A view of the input through which no gradient flows.",
          .flags = TY_OP_DETACHES, .inputs = {{"input", TY_ANY_DTYPE}}, .n_outputs = 1,
          .shape = ty_shape_of_input, .view = stretched_view, .composite = detach_composite);

static ty_status expand_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  TY_TRY(ty_read_shape(call, 1, x->dtype, outputs));
  if (ty_spec_broadcast(outputs, x->shape, x->rank)) return TY_OK;
  return ty_fail(call->ctx, TY_E_SHAPE, "cannot expand %s to %s: only an axis of length 1 can stretch",
                 TY_SHAPE(x), TY_SHAPE(outputs));
}

TY_ONNX_OP(expand, "Expand", 8, .doc = "A view of the input, broadcast with a shape.",
           .inputs = {{"input", TY_ANY_DTYPE}, LIST("shape", 0)}, .n_outputs = 1, .shape = expand_shape,
           .view = stretched_view, .gradient = stretched_gradient);

static ty_status refuse_reshape(const ty_call *call, const ty_list *asked, const char *why) {
  return ty_fail(call->ctx, TY_E_SHAPE, "cannot reshape %s to %s: %s", TY_SHAPE(call->inputs[0]),
                 ty_format_shape(asked->at, asked->count).text, why);
}

/* Fills in the zeros that copy a length, and puts 1 for the length to infer, whose axis is `*open` or -1. */
static ty_status read_new_shape(const ty_call *call, const ty_list *asked, ty_spec *spec, int *open) {
  const ty_tensor *x = call->inputs[0];
  *open = -1;
  for (int i = 0; i < asked->count; i++) {
    int64_t length = asked->at[i];
    bool copies = length == 0 && !call->attrs[0].i;
    if (length < -1) return refuse_reshape(call, asked, "a length must be at least 0, or -1 to infer it");
    if (length == -1 && *open >= 0) return refuse_reshape(call, asked, "only one length can be -1");
    if (copies && i >= x->rank)
      return refuse_reshape(call, asked, "a 0 copies a length, and the input has no such axis");
    if (length == -1) *open = i;
    spec->shape[i] = copies ? x->shape[i] : length == -1 ? 1 : length;
  }
  spec->dtype = x->dtype;
  spec->rank = asked->count;
  return TY_OK;
}

static ty_status reshape_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  ty_list asked;
  int open = -1;
  TY_TRY(ty_read_list(call, 1, &asked));
  TY_TRY(read_new_shape(call, &asked, outputs, &open));
  int64_t have = ty_dim_product(x->shape, x->rank), want = ty_dim_product(outputs->shape, outputs->rank);
  if (open < 0) {
    if (ty_dims_agree(have, want)) return TY_OK;
  } else if (want == 0) {
    return refuse_reshape(call, &asked, "beside a length of 0, the -1 could be anything");
  } else if (have < 0 || want < 0 || have % want == 0) {
    outputs->shape[open] = have < 0 || want < 0 ? TY_DIM_UNKNOWN : have / want;
    return TY_OK;
  }
  return ty_fail(call->ctx, TY_E_SHAPE, "cannot reshape %s to %s: it has %" PRId64 " element%s", TY_SHAPE(x),
                 ty_format_shape(asked.at, asked.count).text, have, have == 1 ? "" : "s");
}

static const ty_attr_rule reshape_attrs[] = {{"allowzero", TY_ATTR_INT, TY_INT(0)}};

TY_ONNX_OP(reshape, "Reshape", 5,
           .doc =
               "The same elements in a new shape, as a view where the strides allow. One length may be -1, "
               "and a 0 copies the input's length unless allowzero is set.",
           .inputs = {DATA, LIST("shape", 0)}, .n_outputs = 1, TY_ATTR_RULES(reshape_attrs),
           .shape = reshape_shape, .view = in_order_view, .gradient = in_order_gradient);

/* The input's axis that becomes `axis` of the output. */
static int source_axis(const ty_call *call, int axis) {
  int rank = call->inputs[0]->rank;
  if (!call->attrs[0].given) return rank - 1 - axis;
  int64_t source = call->attrs[0].ints[axis];
  return (int)(source < 0 ? source + rank : source);
}

static ty_status transpose_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  const ty_attr *perm = &call->attrs[0];
  if (perm->given) {
    if (perm->count != x->rank)
      return ty_fail(call->ctx, TY_E_VALUE, "expected perm to list the %d axes of %s, got %d", x->rank,
                     TY_SHAPE(x), perm->count);
    uint32_t mask = 0;
    TY_TRY(ty_check_axis_list(call->ctx, perm->ints, perm->count, x->rank, &mask));
  }
  ty_spec_of(x, outputs);
  for (int i = 0; i < x->rank; i++) outputs->shape[i] = x->shape[source_axis(call, i)];
  return TY_OK;
}

static bool transpose_view(const ty_call *call, int output, const ty_spec *spec, int64_t *strides,
                           int64_t *shift) {
  (void)output, (void)shift;
  for (int i = 0; i < spec->rank; i++) strides[i] = call->inputs[0]->strides[source_axis(call, i)];
  return true;
}

static void transpose_gradient(ty_builder *b, const ty_backward *back) {
  ty_tensor *grad = back->output_grads[0];
  int64_t inverse[TY_MAX_RANK];
  for (int i = 0; i < grad->rank; i++) inverse[source_axis(&back->forward, i)] = i;
  back->input_grads[0] = TY_EMIT_WITH(b, transpose, TY_ATTRS(TY_INTS(inverse, grad->rank)), grad);
}

static const ty_attr_rule transpose_attrs[] = {{"perm", TY_ATTR_INTS}};

TY_ONNX_OP(transpose, "Transpose", 1, .doc = "A view with the axes in the order of perm, or else reversed.",
           .inputs = {DATA}, .n_outputs = 1, TY_ATTR_RULES(transpose_attrs), .shape = transpose_shape,
           .view = transpose_view, .gradient = transpose_gradient);

static ty_status squeeze_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  ty_list axes;
  uint32_t named = 0;
  TY_TRY(ty_read_list(call, 1, &axes));
  TY_TRY(ty_check_axis_list(call->ctx, axes.at, axes.count, x->rank, &named));
  *outputs = (ty_spec){x->dtype};
  for (int i = 0; i < x->rank; i++) {
    bool goes = ty_input(call, 1) ? named >> i & 1 : x->shape[i] == 1;
    if (goes && !ty_dims_agree(x->shape[i], 1))
      return ty_fail(call->ctx, TY_E_SHAPE,
                     "cannot remove an axis of length %" PRId64 " from %s, only one of 1", x->shape[i],
                     TY_SHAPE(x));
    if (!goes) outputs->shape[outputs->rank++] = x->shape[i];
  }
  return TY_OK;
}

TY_ONNX_OP(squeeze, "Squeeze", 13,
           .doc = "A view without the given axes of length 1, or without all of them.",
           .inputs = {DATA, LIST("axes", TY_IN_OPTIONAL)}, .n_outputs = 1, .shape = squeeze_shape,
           .view = in_order_view, .gradient = in_order_gradient);

static ty_status unsqueeze_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  ty_list axes = {1};
  uint32_t added = 0;
  /* ONNX's own functions give a single axis as a scalar. */
  TY_TRY(call->inputs[1]->rank == 0 ? ty_read_int(call, 1, axes.at) : ty_read_list(call, 1, &axes));
  *outputs = (ty_spec){x->dtype, x->rank + axes.count};
  if (outputs->rank > TY_MAX_RANK)
    return ty_fail(call->ctx, TY_E_SHAPE, "the result would have %d axes, and a tensor has at most %d",
                   outputs->rank, TY_MAX_RANK);
  TY_TRY(ty_check_axis_list(call->ctx, axes.at, axes.count, outputs->rank, &added));
  for (int i = 0, from = 0; i < outputs->rank; i++) outputs->shape[i] = added >> i & 1 ? 1 : x->shape[from++];
  return TY_OK;
}

TY_ONNX_OP(unsqueeze, "Unsqueeze", 13,
           .doc = "A view with axes of length 1 at the given places of the result.",
           .inputs = {DATA, LIST("axes", 0)}, .n_outputs = 1, .shape = unsqueeze_shape, .view = in_order_view,
           .gradient = in_order_gradient);

static ty_status flatten_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  int axis = x->rank;
  if (call->attrs[0].i != x->rank) TY_TRY(ty_check_axis(call->ctx, call->attrs[0].i, x->rank, &axis));
  *outputs = (ty_spec){
      x->dtype, 2, {ty_dim_product(x->shape, axis), ty_dim_product(x->shape + axis, x->rank - axis)}};
  return TY_OK;
}

static const ty_attr_rule flatten_attrs[] = {{"axis", TY_ATTR_INT, TY_INT(1)}};

TY_ONNX_OP(flatten, "Flatten", 1, .doc = "A matrix: the axes before `axis` by those from it on.",
           .inputs = {DATA}, .n_outputs = 1, TY_ATTR_RULES(flatten_attrs), .shape = flatten_shape,
           .view = in_order_view, .gradient = in_order_gradient);
