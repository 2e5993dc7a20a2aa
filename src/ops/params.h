/* What the kernels of the built-in ops share with their records: the order of attributes, and helpers that
 * decode them. Kernels may call the helpers freely, because the shape rule has accepted the call. */
#ifndef TY_OPS_PARAMS_H
#define TY_OPS_PARAMS_H

#include "ops/op.h"

/* An op with a single attribute has it at 0: Cast's `to`, Mod's `fmod`, Gelu's and GeluGrad's `approximate`,
 * the norms' `epsilon`, ConstantOfShape's `value`, and the `axis` of Softmax, LogSoftmax, Concat, Gather,
 * GatherGrad and GatherElements. */
enum { TY_GELU_EXACT, TY_GELU_TANH };
enum { TY_IS_INF_NEGATIVE, TY_IS_INF_POSITIVE };
enum { TY_REDUCE_KEEPDIMS, TY_REDUCE_NOOP };
enum { TY_ARG_AXIS, TY_ARG_KEEPDIMS, TY_ARG_LAST };
enum { TY_TOP_AXIS, TY_TOP_LARGEST };
enum { TY_SCAN_EXCLUSIVE, TY_SCAN_REVERSE };
enum { TY_SCATTER_AXIS, TY_SCATTER_REDUCTION };
enum { TY_SCATTER_NONE, TY_SCATTER_ADD, TY_SCATTER_MUL, TY_SCATTER_MAX, TY_SCATTER_MIN, TY_SCATTER_MEAN };
extern const char *const ty_scatter_reductions[];
enum { TY_UNIQUE_AXIS, TY_UNIQUE_SORTED };
enum { TY_SHIFT_LEFT, TY_SHIFT_RIGHT };
/* A and B are `low` and `high` (excluded; integers for RandomInt), or RandomNormal's `mean` and `scale`. */
enum { TY_RANDOM_SHAPE, TY_RANDOM_DTYPE, TY_RANDOM_A, TY_RANDOM_B, TY_RANDOM_SEED };
enum { TY_NORM_EPSILON, TY_NORM_GROUPS };
enum { TY_ATTENTION_CAUSAL, TY_ATTENTION_SCALE };
enum { TY_LOSS_IGNORE_INDEX, TY_LOSS_REDUCTION };
enum { TY_LOSS_MEAN, TY_LOSS_SUM, TY_LOSS_NONE };

/* The attribute at `index`, as an axis of the first input, from 0. */
static inline int ty_axis_attr(const ty_call *call, int index) {
  int64_t axis = call->attrs[index].i;
  return (int)(axis < 0 ? axis + call->inputs[0]->rank : axis);
}

/* The same for a host input of one element. */
static inline int ty_axis_input(const ty_call *call, int index) {
  int64_t axis = ty_value_at(call->inputs[index], 0).i;
  return (int)(axis < 0 ? axis + call->inputs[0]->rank : axis);
}

/* Where a random op draws from: the context's stream, unless its float attribute `seed` is given. */
static inline ty_random ty_random_of(const ty_call *call) {
  const ty_attr *seed = &call->attrs[TY_RANDOM_SEED];
  return seed->given ? (ty_random){(uint64_t)seed->i /* the float's bits */, 0} : call->random;
}

/* The calls of Pow and ScatterElements that kernels take. Composites reduce the others to these. */
bool ty_has_one_dtype(const ty_call *call);
bool ty_scatters_in_one_pass(const ty_call *call);

/* For the Reduce ops: a bit for each axis of the input that is reduced. */
uint32_t ty_reduced_axes(const ty_call *call);

/* For Attention and AttentionGrad: the factor of the scores. */
double ty_attention_scale(const ty_call *call);

/* Raise the errors that kernels find in data. `position` is row-major in the tensor of indices, whose shape
 * the message uses if `ids` is not NULL. `what` is "token id" or "label". */
ty_status ty_fail_vocabulary(ty_context *ctx, const char *operation, const char *what, const ty_tensor *ids,
                             int64_t id, int64_t position, int64_t vocab_size);
ty_status ty_fail_index(ty_context *ctx, int64_t index, int64_t position, int64_t length);

#endif
