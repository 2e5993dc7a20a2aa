/* What TfIdfVectorizer's kernel shares with its record. */
#ifndef TY_OPS_NGRAMS_H
#define TY_OPS_NGRAMS_H

#include "ops/op.h"

enum {
  TY_NGRAM_MODE,
  TY_NGRAM_SHORTEST,
  TY_NGRAM_LONGEST,
  TY_NGRAM_SKIPS,
  TY_NGRAM_POOL,
  TY_NGRAM_STARTS,
  TY_NGRAM_COLUMNS,
  TY_NGRAM_WEIGHTS
};
enum { TY_NGRAM_TF, TY_NGRAM_IDF, TY_NGRAM_TFIDF };

/* Where the n-grams of one length, from 1, end in the pool. */
static inline int64_t ty_ngrams_end(const ty_call *call, int length) {
  const ty_attr *starts = &call->attrs[TY_NGRAM_STARTS];
  return length < starts->count ? starts->ints[length] : call->attrs[TY_NGRAM_POOL].count;
}

#endif
