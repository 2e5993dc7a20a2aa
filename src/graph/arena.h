/* Memory for many small things that are freed together. */
#ifndef TY_GRAPH_ARENA_H
#define TY_GRAPH_ARENA_H

#include "core/context.h"

typedef struct ty_arena {
  ty_context *ctx;
  struct ty_chunk *newest;
  size_t used; /* of that chunk */
} ty_arena;

/* These return NULL after a failure. */
void *ty_arena_zeroed(ty_arena *arena, size_t count, size_t item_bytes);
void *ty_arena_copy(ty_arena *arena, const void *data, size_t bytes);
char *ty_arena_text(ty_arena *arena, const char *text);

void ty_arena_free(ty_arena *arena);

#endif
