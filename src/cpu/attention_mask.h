/* An attention mask in the form that the blockwise kernels use. */
#ifndef TY_CPU_ATTENTION_MASK_H
#define TY_CPU_ATTENTION_MASK_H

#include "cpu/multiply.h"

/* The keys from `first` up to, but without, `end`. */
typedef struct ty_keys {
  int64_t first, end;
} ty_keys;

typedef struct ty_mask {
  float *addends; /* rows of `keys`, with -inf for a hidden key; NULL without a mask */
  ty_keys *seen;  /* for each row: it hides every key outside these */
  int64_t keys;
  int64_t strides[3]; /* in rows, to the next batch item, head and query */
} ty_mask;

/* `mask` is NULL, or broadcasts to [batch, heads, queries, keys]. The result lasts until the kernel returns.
 */
ty_status ty_mask_open(const ty_call *call, const ty_tensor *mask, int64_t keys, ty_mask *out);

/* The [queries, keys] of one head. */
ty_matrix ty_mask_addends(const ty_mask *mask, int64_t item, int64_t head);

/* A range that holds every key which one of `count` queries, from `query` on, sees. */
ty_keys ty_mask_seen(const ty_mask *mask, int64_t item, int64_t head, int64_t query, int64_t count);

#endif
