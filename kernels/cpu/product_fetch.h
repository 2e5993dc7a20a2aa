/* Brings the rows of A or B that product.c needs next into the cache. Each tile asks for a few of their
 * lines, so that they arrive unnoticed. */
#ifndef TY_KERNELS_CPU_PRODUCT_FETCH_H
#define TY_KERNELS_CPU_PRODUCT_FETCH_H

#include "product_tile.h"

#define MAX_FETCHES 16 /* for each tile */

typedef struct lookahead {
  const char *run;         /* of adjacent bytes */
  int64_t at, bytes, step; /* within the run; of a run; to the next one */
  int64_t runs, per_tile;  /* that are left; cache lines */
} lookahead;

static lookahead look_ahead(ty_matrix a, int64_t rows, int64_t depth, int64_t tiles) {
  if (rows <= 0 || (a.row != 1 && a.col != 1)) return (lookahead){0};
  int64_t size = ty_format_bytes(a.format), length = a.col == 1 ? depth : rows;
  lookahead next = {a.data, 0, length * size, (a.col == 1 ? a.row : a.col) * size, a.col == 1 ? rows : depth};
  next.per_tile = least(parts(next.runs * parts(next.bytes, LINE_BYTES), tiles), MAX_FETCHES);
  return next;
}

static inline void fetch_some(lookahead *next) {
  for (int64_t i = 0; i < next->per_tile && next->runs > 0; i++) {
    __builtin_prefetch(next->run + next->at, 0, 2);
    next->at += LINE_BYTES;
    if (next->at < next->bytes) continue;
    next->at = 0;
    next->run += next->step;
    next->runs--;
  }
}

#endif
