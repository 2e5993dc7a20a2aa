/* Shapes. A tensor's dimensions are never negative. Shape rules also run on graphs, where a dimension
 * may be TY_DIM_UNKNOWN or, below that, the number of a named dimension; the ty_dim functions accept both. */
#ifndef TY_CORE_SHAPE_H
#define TY_CORE_SHAPE_H

#include "core/dtype.h"

#define TY_DIM_UNKNOWN (-1)

/* What is known of a tensor before it exists. */
typedef struct ty_spec {
  ty_dtype dtype;
  int rank;
  int64_t shape[TY_MAX_RANK];
} ty_spec;

/* "[2, 3]", returned by value so that it can stand in a call to printf. */
typedef struct ty_shape_text {
  char text[TY_MAX_RANK * 22 + 8];
} ty_shape_text;
ty_shape_text ty_format_shape(const int64_t *shape, int rank);

/* For "%s": the shape of a tensor or a spec, given by pointer. */
#define TY_SHAPE(t) (ty_format_shape((t)->shape, (t)->rank).text)

/* Counts elements. Fails on a negative dimension, or when the dimensions other than zeros would overflow a
 * count of bytes, so that no product of a tensor's dimensions can overflow. */
ty_status ty_shape_count(ty_context *ctx, const int64_t *shape, int rank, int64_t *numel);

bool ty_shape_equal(const int64_t *a, int rank_a, const int64_t *b, int rank_b);

/* Whether `from` can be stretched to `to`. */
bool ty_shape_stretches(const int64_t *from, int rank_from, const int64_t *to, int rank_to);

/* Widens `spec` to its broadcast with `shape`. False, with `spec` unchanged, when they do not broadcast. */
bool ty_spec_broadcast(ty_spec *spec, const int64_t *shape, int rank);

void ty_dense_strides(const int64_t *shape, int rank, int64_t *strides);

/* Strides that show the same elements in a new shape. False when only a copy can. */
bool ty_reshape_strides(const int64_t *shape, const int64_t *strides, int rank, const ty_spec *to,
                        int64_t *to_strides);

/* False only when both are known and differ. */
static inline bool ty_dims_agree(int64_t a, int64_t b) { return a == b || a < 0 || b < 0; }

/* A result that overflows is INT64_MAX, which ty_shape_count refuses. */
int64_t ty_dim_add(int64_t a, int64_t b);
int64_t ty_dim_product(const int64_t *dims, int count);

#endif
