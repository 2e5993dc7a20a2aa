/* ONNX's Attention and RotaryEmbedding. Both take [batch, heads, length, dim], or [batch, length, heads *
 * dim] with the number of heads in an attribute. */
#include <inttypes.h>
#include <math.h>

#include "ops/layer.h"

typedef struct extents {
  int64_t batch, heads, length, dim;
} extents;

static ty_status read_extents(const ty_call *call, int input, int heads_attr, extents *e) {
  const ty_tensor *t = call->inputs[input];
  const ty_attr *heads = &call->attrs[heads_attr];
  TY_TRY(ty_expect_rank(call, input, 3, 4, "[batch, heads, length, dim] or [batch, length, heads * dim]"));
  const int64_t *s = t->shape;
  if (t->rank == 4) {
    *e = (extents){s[0], s[1], s[2], s[3]};
    return TY_OK;
  }
  if (!heads->given || heads->i < 1 || s[2] % heads->i != 0)
    return ty_fail(call->ctx, TY_E_VALUE, "%s must be given, and divide the last axis of %s of shape %s",
                   call->op->attrs[heads_attr].name, call->op->inputs[input].name, TY_SHAPE(t));
  *e = (extents){s[0], heads->i, s[1], s[2] / heads->i};
  return TY_OK;
}

/* As [batch, heads, length, dim]. */
static ty_tensor *by_head(ty_builder *b, ty_tensor *t, extents e) {
  if (t->rank == 4) return t;
  return ty_emit_swap_axes(b, ty_emit_reshape(b, t, TY_DIMS(e.batch, e.length, e.heads, e.dim)), 1, 2);
}

/* The way back, to the rank and dtype of `like`. */
static ty_tensor *laid_out_like(ty_builder *b, ty_tensor *t, extents e, const ty_tensor *like) {
  t = ty_emit_cast(b, t, like->dtype);
  if (like->rank == 4) return t;
  return ty_emit_reshape(b, ty_emit_swap_axes(b, t, 1, 2), TY_DIMS(e.batch, e.length, e.heads * e.dim));
}

/* ---- Attention ---- */

enum { Q, K, V, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { CAUSAL, SCALE, Q_HEADS, KV_HEADS, SOFTCAP, PRECISION, STAGE, LEFT_WINDOW, RIGHT_WINDOW };
enum { PRESENT_KEY = 1, PRESENT_VALUE, SCORES };
enum { AFTER_PRODUCT, AFTER_SOFTCAP, AFTER_MASK, AFTER_SOFTMAX };

typedef struct attention {
  const ty_call *call;
  extents q, k, v, y;
  int64_t past, keys; /* how many keys come from the cache, and how many there are in all */
} attention;

static ty_status check_cache(const ty_call *call, attention *a) {
  const ty_tensor *past = ty_input(call, PAST_KEY);
  if (!past != !ty_input(call, PAST_VALUE) || (past && ty_input(call, KEY_COUNTS)))
    return ty_fail(call->ctx, TY_E_VALUE,
                   "past_key and past_value go together, and not with nonpad_kv_seqlen");
  TY_TRY(ty_expect_rank(call, PAST_KEY, 4, 4, "[batch, heads, length, dim]"));
  a->past = past ? past->shape[2] : 0;
  a->keys = a->past + a->k.length;
  TY_TRY(ty_expect_shape(call, PAST_KEY, TY_DIMS(a->k.batch, a->k.heads, a->past, a->k.dim)));
  TY_TRY(ty_expect_spec(call, PAST_VALUE,
                        &(ty_spec){call->inputs[V]->dtype, 4, {a->v.batch, a->v.heads, a->past, a->v.dim}}));
  return ty_expect_shape(call, KEY_COUNTS, &a->q.batch, 1);
}

static ty_status read_attention(const ty_call *call, attention *a) {
  *a = (attention){call};
  TY_TRY(read_extents(call, Q, Q_HEADS, &a->q));
  TY_TRY(read_extents(call, K, KV_HEADS, &a->k));
  TY_TRY(read_extents(call, V, KV_HEADS, &a->v));
  extents q = a->q, k = a->k, v = a->v;
  a->y = (extents){q.batch, q.heads, q.length, v.dim};
  if (k.batch != q.batch || v.batch != q.batch || k.dim != q.dim || v.heads != k.heads ||
      v.length != k.length || k.heads < 1 || q.heads < 1 || q.heads % k.heads != 0)
    return ty_fail(call->ctx, TY_E_SHAPE,
                   "Q, K and V need one batch size, Q and K one head size, K and V one length and number of "
                   "heads, and Q a multiple of that number; got %s, %s and %s",
                   TY_SHAPE(call->inputs[Q]), TY_SHAPE(call->inputs[K]), TY_SHAPE(call->inputs[V]));
  return check_cache(call, a);
}

static ty_status attention_shape(const ty_call *call, ty_spec *outputs) {
  attention a;
  TY_TRY(read_attention(call, &a));
  TY_TRY(ty_expect_float_attr(call, SCALE, -INFINITY));
  TY_TRY(ty_expect_float_attr(call, SOFTCAP, -INFINITY));
  TY_TRY(ty_expect_dtype_attr(call, PRECISION, TY_FLOATS));
  TY_TRY(ty_expect_int_attr(call, STAGE, AFTER_PRODUCT, AFTER_SOFTMAX));
  TY_TRY(ty_expect_int_attr(call, LEFT_WINDOW, -1, INT64_MAX));
  TY_TRY(ty_expect_int_attr(call, RIGHT_WINDOW, -1, INT64_MAX));
  ty_dtype dtype = call->inputs[Q]->dtype;
  outputs[0] =
      call->inputs[Q]->rank == 4
          ? (ty_spec){dtype, 4, {a.y.batch, a.y.heads, a.y.length, a.y.dim}}
          : (ty_spec){dtype, 3, {a.y.batch, a.y.length, ty_dim_product(TY_DIMS(a.y.heads, a.y.dim))}};
  outputs[PRESENT_KEY] = (ty_spec){dtype, 4, {a.k.batch, a.k.heads, a.keys, a.k.dim}};
  outputs[PRESENT_VALUE] = (ty_spec){call->inputs[V]->dtype, 4, {a.v.batch, a.v.heads, a.keys, a.v.dim}};
  outputs[SCORES] = (ty_spec){dtype, 4, {a.q.batch, a.q.heads, a.q.length, a.keys}};
  const ty_tensor *mask = ty_input(call, MASK);
  if (!mask || (mask->rank > 0 && mask->shape[mask->rank - 1] <= a.keys &&
                ty_shape_stretches(mask->shape, mask->rank - 1, outputs[SCORES].shape, 3)))
    return TY_OK;
  return ty_fail(call->ctx, TY_E_SHAPE,
                 "attn_mask of shape %s does not fit [batch, heads, queries, keys] = %s", TY_SHAPE(mask),
                 TY_SHAPE(&outputs[SCORES]));
}

/* A mask is NULL if it hides nothing, a bool that is true where a key is seen, or a float to add. */
static ty_tensor *hidden_value(ty_builder *b, const ty_tensor *mask) {
  return ty_emit_number(b, mask, mask && mask->dtype == TY_BOOL ? 0 : -INFINITY);
}

static ty_tensor *restrict_mask(ty_builder *b, ty_tensor *mask, ty_tensor *seen) {
  return mask ? TY_EMIT(b, where, seen, mask, hidden_value(b, mask)) : seen;
}

/* Keys beyond its end are hidden. */
static ty_tensor *given_mask(ty_builder *b, const attention *a, ty_dtype dtype) {
  ty_tensor *mask = ty_input(a->call, MASK);
  if (!mask) return NULL;
  ty_spec rest;
  ty_spec_of(mask, &rest);
  int64_t missing = rest.shape[rest.rank - 1] = a->keys - mask->shape[rest.rank - 1];
  if (mask->dtype != TY_BOOL) mask = ty_emit_cast(b, mask, dtype);
  if (missing == 0) return mask;
  return ty_emit_joined(b, -1, mask, ty_emit_expand(b, hidden_value(b, mask), rest.shape, rest.rank));
}

static ty_tensor *whole_mask(ty_builder *b, const attention *a, ty_dtype dtype, bool causal) {
  const ty_call *call = a->call;
  ty_tensor *mask = given_mask(b, a, dtype), *counts = ty_input(call, KEY_COUNTS);
  int64_t left = call->attrs[LEFT_WINDOW].i, right = causal ? 0 : call->attrs[RIGHT_WINDOW].i;
  if (!counts && left < 0 && right < 0) return mask;
  ty_tensor *key = ty_emit_count(b, call->device, a->keys), *first = ty_emit_index(b, call->device, a->past);
  if (counts) {
    counts = ty_emit_along(b, counts, 0, 4);
    mask = restrict_mask(b, mask, TY_EMIT(b, less, key, counts));
    first = TY_EMIT(b, sub, counts, ty_emit_index(b, call->device, a->q.length));
  }
  if (left < 0 && right < 0) return mask;
  ty_tensor *query =
      TY_EMIT(b, add, ty_emit_unsqueeze(b, ty_emit_count(b, call->device, a->q.length), 1), first);
  ty_tensor *ahead = TY_EMIT(b, sub, key, query);
  if (left >= 0)
    mask = restrict_mask(b, mask, TY_EMIT(b, less_or_equal, ty_emit_index(b, call->device, -left), ahead));
  if (right >= 0)
    mask = restrict_mask(b, mask, TY_EMIT(b, less_or_equal, ahead, ty_emit_index(b, call->device, right)));
  return mask;
}

static ty_tensor *attend_fused(ty_builder *b, const attention *a, ty_tensor *q, ty_tensor *k, ty_tensor *v) {
  const ty_call *call = a->call;
  bool causal = call->attrs[CAUSAL].i != 0, top_left = causal && a->past == 0 && !ty_input(call, KEY_COUNTS);
  ty_tensor *mask = whole_mask(b, a, call->inputs[Q]->dtype, causal && !top_left);
  ty_tensor *y = TY_EMIT_WITH(b, attention, TY_ATTRS(TY_INT(top_left), call->attrs[SCALE]),
                              ty_emit_swap_axes(b, q, 1, 2), ty_emit_swap_axes(b, k, 1, 2),
                              ty_emit_swap_axes(b, ty_emit_cast(b, v, call->inputs[Q]->dtype), 1, 2), mask);
  return ty_emit_swap_axes(b, y, 1, 2);
}

/* A row that is all -inf gives zeros. */
static ty_tensor *guarded_softmax(ty_builder *b, ty_tensor *scores) {
  ty_tensor *top = ty_emit_reduce_axis(b, &ty_op_reduce_max, scores, -1, true),
            *zero = ty_emit_number(b, top, 0);
  ty_tensor *empty = TY_EMIT(b, equal, top, ty_emit_number(b, top, -INFINITY));
  return TY_EMIT(b, where, empty, zero, TY_EMIT(b, softmax, TY_EMIT(b, where, empty, zero, scores)));
}

/* Holds every score at once, to cap them or to return them. A head of K meets its group of queries as one. */
static ty_tensor *attend_in_stages(ty_builder *b, const attention *a, ty_tensor *q, ty_tensor *k,
                                   ty_tensor *v, ty_tensor **stages) {
  const ty_call *call = a->call;
  const ty_attr *precision = &call->attrs[PRECISION], *scale = &call->attrs[SCALE];
  ty_dtype dtype =
      precision->given && precision->i == TY_FLOAT64 ? TY_FLOAT64 : ty_dtype_wide(call->inputs[Q]->dtype);
  int64_t batch = a->q.batch, rows = a->q.heads / a->k.heads * a->q.length;
  q = ty_emit_reshape(b, ty_emit_cast(b, q, dtype), TY_DIMS(batch, a->k.heads, rows, a->q.dim));
  ty_tensor *s = ty_emit_product(b, q, ty_emit_swap_axes(b, ty_emit_cast(b, k, dtype), 2, 3));
  s = ty_emit_reshape(b, s, TY_DIMS(batch, a->q.heads, a->q.length, a->keys));
  s = stages[AFTER_PRODUCT] =
      ty_emit_scale(b, s, scale->given ? scale->f : 1 / sqrt((double)ty_max(a->q.dim, 1)));
  double cap = call->attrs[SOFTCAP].f;
  if (cap > 0) s = ty_emit_scale(b, TY_EMIT(b, tanh, ty_emit_scale(b, s, 1 / cap)), cap);
  stages[AFTER_SOFTCAP] = s;
  ty_tensor *mask = whole_mask(b, a, dtype, call->attrs[CAUSAL].i != 0);
  if (mask) s = mask->dtype == TY_BOOL ? restrict_mask(b, s, mask) : TY_EMIT(b, add, s, mask);
  stages[AFTER_MASK] = s;
  s = stages[AFTER_SOFTMAX] = guarded_softmax(b, s);
  s = ty_emit_product(b, ty_emit_reshape(b, s, TY_DIMS(batch, a->k.heads, rows, a->keys)),
                      ty_emit_cast(b, v, dtype));
  return ty_emit_reshape(b, s, TY_DIMS(batch, a->y.heads, a->y.length, a->y.dim));
}

static void attention_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  attention a;
  b->status = read_attention(call, &a);
  if (ty_failed(b)) return;
  ty_tensor *const *in = call->inputs, *stages[AFTER_SOFTMAX + 1] = {0};
  ty_tensor *q = by_head(b, in[Q], a.q), *k = by_head(b, in[K], a.k), *v = by_head(b, in[V], a.v);
  if (ty_input(call, PAST_KEY)) {
    k = ty_emit_joined(b, 2, in[PAST_KEY], k);
    v = ty_emit_joined(b, 2, in[PAST_VALUE], v);
  }
  const ty_attr *precision = &call->attrs[PRECISION];
  bool staged = ty_wanted(call, SCORES) || call->attrs[SOFTCAP].f > 0 ||
                (precision->given && precision->i == TY_FLOAT64);
  ty_tensor *y = staged ? attend_in_stages(b, &a, q, k, v, stages) : attend_fused(b, &a, q, k, v);
  outputs[0] = laid_out_like(b, y, a.y, in[Q]);
  outputs[PRESENT_KEY] = k;
  outputs[PRESENT_VALUE] = v;
  if (ty_wanted(call, SCORES)) outputs[SCORES] = ty_emit_cast(b, stages[call->attrs[STAGE].i], in[Q]->dtype);
}

static const ty_attr_rule attention_attrs[] = {{"is_causal", TY_ATTR_INT, TY_INT(0)},
                                               {"scale", TY_ATTR_FLOAT},
                                               {"q_num_heads", TY_ATTR_INT},
                                               {"kv_num_heads", TY_ATTR_INT},
                                               {"softcap", TY_ATTR_FLOAT, TY_FLOAT(0)},
                                               {"softmax_precision", TY_ATTR_INT},
                                               {"qk_matmul_output_mode", TY_ATTR_INT, TY_INT(0)},
                                               {"left_window_size", TY_ATTR_INT, TY_INT(-1)},
                                               {"right_window_size", TY_ATTR_INT, TY_INT(-1)}};

TY_ONNX_OP(onnx_attention, "Attention", 23,
           .doc =
               "softmax(scale Q K^T + mask) V for each head, with the keys and values of a cache first. It "
               "also returns the new cache, and the scores at one of four stages.",
           .flags = TY_OP_AUTOCAST_LOWER,
           .inputs = {TY_FLOAT_INPUT("Q"),
                      TY_FLOAT_INPUT("K"),
                      {"V", TY_FLOATS},
                      {"attn_mask", TY_ANY_DTYPE, TY_IN_OPTIONAL},
                      TY_OPTIONAL_FLOAT_INPUT("past_key"),
                      {"past_value", TY_FLOATS, TY_IN_OPTIONAL},
                      {"nonpad_kv_seqlen", TY_ONLY(TY_INT64), TY_IN_OPTIONAL}},
           .n_outputs = 4, TY_ATTR_RULES(attention_attrs), .shape = attention_shape,
           .composite = attention_composite);

/* ---- RotaryEmbedding ---- */

enum { X, COSINES, SINES, POSITIONS };
enum { HEADS, ROTATED, INTERLEAVED };

static int64_t rotated_dim(const ty_call *call, extents e) {
  return call->attrs[ROTATED].i ? call->attrs[ROTATED].i : e.dim;
}

static ty_status rotary_shape(const ty_call *call, ty_spec *outputs) {
  extents e = {0};
  ty_spec_of(call->inputs[X], outputs);
  TY_TRY(read_extents(call, X, HEADS, &e));
  TY_TRY(ty_expect_int_attr(call, ROTATED, 0, e.dim));
  int64_t rotated = rotated_dim(call, e);
  if (rotated % 2 != 0)
    return ty_fail(call->ctx, TY_E_SHAPE, "it rotates pairs, and got %" PRId64 " elements of a head",
                   rotated);
  const ty_tensor *cosines = call->inputs[COSINES], *positions = ty_input(call, POSITIONS);
  const ty_tensor *by_token = positions ? positions : cosines;
  int64_t batch = by_token->rank > 0 && by_token->shape[0] == 1 ? 1 : e.batch;
  TY_TRY(ty_expect_shape(call, POSITIONS, TY_DIMS(batch, e.length)));
  TY_TRY(positions
             ? ty_expect_shape(call, COSINES, TY_DIMS(cosines->rank ? cosines->shape[0] : 1, rotated / 2))
             : ty_expect_shape(call, COSINES, TY_DIMS(batch, e.length, rotated / 2)));
  return ty_expect_shape(call, SINES, cosines->shape, cosines->rank);
}

/* [batch, 1, length, pairs] */
static ty_tensor *angles(ty_builder *b, const ty_call *call, int input) {
  ty_tensor *table = call->inputs[input], *positions = ty_input(call, POSITIONS);
  return ty_emit_unsqueeze(b, ty_emit_widened(b, positions ? TY_EMIT(b, gather, table, positions) : table),
                           1);
}

static void rotary_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  extents e = {0};
  b->status = read_extents(call, X, HEADS, &e);
  int64_t rotated = rotated_dim(call, e), pairs[] = {e.batch, e.heads, e.length, rotated / 2, rotated / 2};
  int axis = call->attrs[INTERLEAVED].i ? 4 : 3; /* along which the two of a pair lie */
  pairs[axis] = 2;
  ty_tensor *x = ty_emit_widened(b, by_head(b, call->inputs[X], e));
  ty_tensor *paired = ty_emit_reshape(b, ty_emit_narrow(b, x, 3, 0, rotated), pairs, 5);
  ty_tensor *real = ty_emit_narrow(b, paired, axis, 0, 1), *imaginary = ty_emit_narrow(b, paired, axis, 1, 1);
  ty_tensor *turned = ty_emit_joined(b, axis, TY_EMIT(b, neg, imaginary), real);
  ty_tensor *y =
      TY_EMIT(b, add, TY_EMIT(b, mul, paired, ty_emit_unsqueeze(b, angles(b, call, COSINES), axis)),
              TY_EMIT(b, mul, turned, ty_emit_unsqueeze(b, angles(b, call, SINES), axis)));
  y = ty_emit_reshape(b, y, TY_DIMS(e.batch, e.heads, e.length, rotated));
  if (rotated < e.dim) y = ty_emit_joined(b, 3, y, ty_emit_narrow(b, x, 3, rotated, e.dim - rotated));
  outputs[0] = laid_out_like(b, y, e, call->inputs[X]);
}

static const ty_attr_rule rotary_attrs[] = {{"num_heads", TY_ATTR_INT},
                                            {"rotary_embedding_dim", TY_ATTR_INT, TY_INT(0)},
                                            {"interleaved", TY_ATTR_INT, TY_INT(0)}};

TY_ONNX_OP(rotary_embedding, "RotaryEmbedding", 23,
           .doc = "Turns pairs of each head's elements by angles that depend on the token's position.",
           .flags = TY_OP_AUTOCAST_WIDEN,
           .inputs = {TY_FLOAT_INPUT("X"),
                      TY_FLOAT_INPUT("cos_cache"),
                      TY_FLOAT_INPUT("sin_cache"),
                      {"position_ids", TY_ONLY(TY_INT64), TY_IN_OPTIONAL}},
           .n_outputs = 1, TY_ATTR_RULES(rotary_attrs), .shape = rotary_shape, .composite = rotary_composite);
