#include "core/shape.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/error.h"

/* Leaves room for eight bytes an element, and for rounding up to a size class. */
#define MAX_ELEMENTS (INT64_MAX / 16)

ty_shape_text ty_format_shape(const int64_t *shape, int rank) {
  ty_shape_text out = {"["};
  size_t used = 1;
  for (int i = 0; i < rank && i < TY_MAX_RANK; i++)
    used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64, i ? ", " : "", shape[i]);
  out.text[used] = ']';
  return out;
}

static ty_status refuse(ty_context *ctx, ty_kind kind, const int64_t *shape, int rank, const char *why) {
  ty_error_start(ctx, kind, "the shape %s %s", ty_format_shape(shape, rank).text, why);
  ty_error_ints(ctx, "shape", shape, rank);
  return TY_FAILED;
}

ty_status ty_shape_count(ty_context *ctx, const int64_t *shape, int rank, int64_t *numel) {
  int64_t count = 1;
  bool empty = false;
  for (int i = 0; i < rank; i++) {
    if (shape[i] < 0) return refuse(ctx, TY_E_SHAPE, shape, rank, "has a negative dimension");
    if (shape[i] == 0)
      empty = true;
    else if (__builtin_mul_overflow(count, shape[i], &count) || count > MAX_ELEMENTS)
      return refuse(ctx, TY_E_OVERFLOW, shape, rank, "is too large: its size overflows");
  }
  *numel = empty ? 0 : count;
  return TY_OK;
}

bool ty_shape_equal(const int64_t *a, int rank_a, const int64_t *b, int rank_b) {
  if (rank_a != rank_b) return false;
  for (int i = 0; i < rank_a; i++)
    if (a[i] != b[i]) return false;
  return true;
}

bool ty_shape_stretches(const int64_t *from, int rank_from, const int64_t *to, int rank_to) {
  if (rank_from > rank_to) return false;
  for (int i = 1; i <= rank_from; i++)
    if (from[rank_from - i] != 1 && !ty_dims_agree(from[rank_from - i], to[rank_to - i])) return false;
  return true;
}

bool ty_spec_broadcast(ty_spec *spec, const int64_t *shape, int rank) {
  if (ty_shape_equal(spec->shape, spec->rank, shape, rank)) return true;
  ty_spec result = {.dtype = spec->dtype, .rank = (int)ty_max(spec->rank, rank)};
  for (int i = 1; i <= result.rank; i++) {
    int64_t a = i <= spec->rank ? spec->shape[spec->rank - i] : 1, b = i <= rank ? shape[rank - i] : 1;
    int64_t *dim = &result.shape[result.rank - i];
    if (a == 1 || b == 1 || a == b)
      *dim = a == 1 ? b : a;
    else if (!ty_dims_agree(a, b))
      return false;
    else
      *dim = ty_max(ty_max(a, b), TY_DIM_UNKNOWN);
  }
  *spec = result;
  return true;
}

void ty_dense_strides(const int64_t *shape, int rank, int64_t *strides) {
  int64_t stride = 1;
  for (int i = rank - 1; i >= 0; i--) {
    strides[i] = stride;
    stride *= ty_max(shape[i], 1);
  }
}

/* The old axes fall into runs that can be walked with one stride. Each run must be filled by whole new axes.
 */
bool ty_reshape_strides(const int64_t *shape, const int64_t *strides, int rank, const ty_spec *to,
                        int64_t *to_strides) {
  ty_dense_strides(to->shape, to->rank, to_strides);
  if (ty_dim_product(shape, rank) <= 1) return true;
  int from = rank - 1, axis = to->rank - 1;
  while (from >= 0) {
    if (shape[from] == 1) {
      from--;
      continue;
    }
    int64_t stride = strides[from], run = 1, filled = 1;
    while (from >= 0 && (shape[from] == 1 || strides[from] == stride * run)) run *= shape[from--];
    for (; axis >= 0 && (filled < run || to->shape[axis] == 1); axis--) {
      to_strides[axis] = stride * filled;
      filled *= to->shape[axis];
    }
    if (filled != run) return false;
  }
  return true;
}

int64_t ty_dim_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (a < 0 || b < 0) return TY_DIM_UNKNOWN;
  return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

int64_t ty_dim_product(const int64_t *dims, int count) {
  int64_t product = 1;
  for (int i = 0; i < count; i++) {
    if (dims[i] == 0) return 0;
    if (product == 1 || dims[i] == 1)
      product *= dims[i]; /* a lone name stays a name */
    else if (product < 0 || dims[i] < 0)
      product = TY_DIM_UNKNOWN;
    else if (__builtin_mul_overflow(product, dims[i], &product))
      product = INT64_MAX;
  }
  return product;
}
