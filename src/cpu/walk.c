#include "cpu/walk.h"

#include <stdlib.h>

static bool continues(const ty_axis *inner, const ty_axis *outer) {
  for (int k = 0; k < TY_WALK_OPERANDS; k++)
    if (outer->steps[k] != inner->steps[k] * inner->length) return false;
  return true;
}

void ty_walk_add(ty_walk *walk, const ty_axis *axis) {
  if (axis->length == 1) return;
  ty_axis *last = &walk->axes[walk->rank - 1];
  walk->numel *= axis->length;
  if (last->length == 1)
    *last = *axis;
  else if (continues(last, axis))
    last->length *= axis->length;
  else
    walk->axes[walk->rank++] = *axis;
}

/* A stretched axis goes outermost, so that runs are not broken by it. */
static uint64_t distance(const ty_axis *axis) { return (uint64_t)llabs(axis->steps[0]) - 1; }

void ty_walk_sort(ty_walk *walk) {
  if (walk->rank == 1) return;
  ty_axis sorted[TY_MAX_RANK];
  int rank = walk->rank;
  for (int i = 0; i < rank; i++) {
    int at = i;
    for (; at > 0 && distance(&sorted[at - 1]) > distance(&walk->axes[i]); at--) sorted[at] = sorted[at - 1];
    sorted[at] = walk->axes[i];
  }
  ty_walk_start(walk);
  for (int i = 0; i < rank; i++) ty_walk_add(walk, &sorted[i]);
}

void ty_cursor_seek(ty_cursor *cursor, const ty_walk *walk, int64_t position) {
  *cursor = (ty_cursor){0};
  for (int i = 0; i < walk->rank && position > 0; i++) {
    const ty_axis *axis = &walk->axes[i];
    cursor->index[i] = position % axis->length;
    position /= axis->length;
    for (int k = 0; k < TY_WALK_OPERANDS; k++) cursor->offsets[k] += cursor->index[i] * axis->steps[k];
  }
}
