/* A walk visits the elements of a few strided operands together, in row-major order, a run at a time. */
#ifndef TY_CPU_WALK_H
#define TY_CPU_WALK_H

#include "core/base.h"

#define TY_WALK_OPERANDS 4

/* About so many elements make a task: fewer are not worth another thread's attention. */
#define TY_GRAIN 32768

typedef struct ty_axis {
  int64_t length;
  int64_t steps[TY_WALK_OPERANDS]; /* in bytes; 0 for an operand that is absent or stretched */
} ty_axis;

typedef struct ty_walk {
  int rank;
  int64_t numel;
  ty_axis axes[TY_MAX_RANK]; /* the innermost first */
} ty_walk;

/* A place in a walk. */
typedef struct ty_cursor {
  int64_t offsets[TY_WALK_OPERANDS]; /* in bytes */
  int64_t index[TY_MAX_RANK];
} ty_cursor;

/* Starts a walk of one element. */
static inline void ty_walk_start(ty_walk *walk) {
  walk->rank = 1;
  walk->numel = 1;
  walk->axes[0] = (ty_axis){.length = 1};
}

/* Adds an axis outside the others. It merges with the one before where every operand's steps allow. */
void ty_walk_add(ty_walk *walk, const ty_axis *axis);

/* Gives up the row-major order for the one in which the first operand lies in memory. */
void ty_walk_sort(ty_walk *walk);

/* The walk must not be empty. */
void ty_cursor_seek(ty_cursor *cursor, const ty_walk *walk, int64_t position);

/* The elements from the cursor to the end of the innermost axis, but at most `most`. */
static inline int64_t ty_cursor_run(const ty_cursor *cursor, const ty_walk *walk, int64_t most) {
  return ty_min(most, walk->axes[0].length - cursor->index[0]);
}

/* Moves on by `n` elements, at most a run. From the last element it returns to the first. */
static inline void ty_cursor_advance(ty_cursor *cursor, const ty_walk *walk, int64_t n) {
  for (int i = 0; i < walk->rank; i++, n = 1) {
    const ty_axis *axis = &walk->axes[i];
    bool carries = cursor->index[i] + n == axis->length;
    int64_t moved = carries ? -cursor->index[i] : n;
    cursor->index[i] += moved;
    for (int k = 0; k < TY_WALK_OPERANDS; k++) cursor->offsets[k] += moved * axis->steps[k];
    if (!carries) return;
  }
}

#endif
