/* Counting n-grams of integers. */
#include "ops/ngrams.h"

#include <inttypes.h>

static ty_status check_pool(const ty_call *call) {
  const ty_attr *starts = &call->attrs[TY_NGRAM_STARTS], *columns = &call->attrs[TY_NGRAM_COLUMNS];
  int64_t count = 0;
  for (int length = 1; length <= starts->count; length++) {
    int64_t start = starts->ints[length - 1], end = ty_ngrams_end(call, length);
    if (start < 0 || end < start || end > call->attrs[TY_NGRAM_POOL].count || (end - start) % length != 0)
      return ty_fail(call->ctx, TY_E_VALUE, "ngram_counts does not mark whole %d-grams in the pool", length);
    count += (end - start) / length;
  }
  if (count == columns->count) return TY_OK;
  return ty_fail(call->ctx, TY_E_VALUE, "the pool has %" PRId64 " n-grams, and ngram_indexes has %d entries",
                 count, columns->count);
}

static ty_status tf_idf_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  const ty_attr *attrs = call->attrs, *columns = &attrs[TY_NGRAM_COLUMNS],
                *weights = &attrs[TY_NGRAM_WEIGHTS];
  if (x->rank != 1 && x->rank != 2)
    return ty_fail(call->ctx, TY_E_SHAPE, "expected [length] or [batch, length], got %s", TY_SHAPE(x));
  if (attrs[TY_NGRAM_SHORTEST].i < 1 || attrs[TY_NGRAM_LONGEST].i < attrs[TY_NGRAM_SHORTEST].i ||
      attrs[TY_NGRAM_SKIPS].i < 0)
    return ty_fail(call->ctx, TY_E_VALUE,
                   "expected 1 <= min_gram_length <= max_gram_length, and max_skip_count >= 0");
  TY_TRY(check_pool(call));
  int64_t width = 0;
  for (int i = 0; i < columns->count; i++) {
    if (columns->ints[i] < 0)
      return ty_fail(call->ctx, TY_E_VALUE, "ngram_indexes cannot be negative, got %" PRId64,
                     columns->ints[i]);
    width = ty_max(width, ty_dim_add(columns->ints[i], 1));
  }
  if (weights->count > 0 && weights->count < width)
    return ty_fail(call->ctx, TY_E_VALUE, "expected a weight for each of %" PRId64 " columns, got %d", width,
                   weights->count);
  *outputs = (ty_spec){TY_FLOAT32, x->rank, {x->shape[0]}};
  outputs->shape[x->rank - 1] = width;
  return TY_OK;
}

static const ty_attr_rule tf_idf_attrs[] = {
    {"mode", TY_ATTR_CHOICE, .required = true, .choices = (const char *const[]){"TF", "IDF", "TFIDF", NULL}},
    {"min_gram_length", TY_ATTR_INT, .required = true},
    {"max_gram_length", TY_ATTR_INT, .required = true},
    {"max_skip_count", TY_ATTR_INT, .required = true},
    {"pool_int64s", TY_ATTR_INTS, .required = true},
    {"ngram_counts", TY_ATTR_INTS, .required = true},
    {"ngram_indexes", TY_ATTR_INTS, .required = true},
    {"weights", TY_ATTR_FLOATS}};

TY_ONNX_OP(
    tf_idf_vectorizer, "TfIdfVectorizer", 9,
    .doc = "How often, or whether, each n-gram of a pool occurs in each row, times its column's weight.",
    .inputs = {{"X", TY_INDICES}}, .n_outputs = 1, TY_ATTR_RULES(tf_idf_attrs), .shape = tf_idf_shape);
