#include "graph/arena.h"

#include <string.h>

enum { FIRST_CHUNK = 1 << 9, LARGEST_CHUNK = 1 << 16 };

typedef struct ty_chunk {
  struct ty_chunk *older;
  size_t bytes;
  int64_t data[];
} ty_chunk;

void *ty_arena_zeroed(ty_arena *arena, size_t count, size_t item_bytes) {
  size_t bytes = (size_t)ty_round_up((int64_t)(count * item_bytes), sizeof(int64_t));
  ty_chunk *chunk = arena->newest;
  if (!chunk || bytes > chunk->bytes - arena->used) {
    int64_t usual = chunk ? ty_min(2 * (int64_t)chunk->bytes, LARGEST_CHUNK) : FIRST_CHUNK;
    size_t size = (size_t)ty_max((int64_t)bytes, usual);
    chunk = ty_alloc_zeroed(arena->ctx, sizeof *chunk + size);
    if (!chunk) return NULL;
    chunk->older = arena->newest;
    chunk->bytes = size;
    arena->newest = chunk;
    arena->used = 0;
  }
  arena->used += bytes;
  return (char *)chunk->data + arena->used - bytes;
}

void *ty_arena_copy(ty_arena *arena, const void *data, size_t bytes) {
  void *copy = ty_arena_zeroed(arena, bytes, 1);
  return copy && bytes ? memcpy(copy, data, bytes) : copy;
}

char *ty_arena_text(ty_arena *arena, const char *text) {
  return ty_arena_copy(arena, text, strlen(text) + 1);
}

void ty_arena_free(ty_arena *arena) {
  while (arena->newest) {
    ty_chunk *chunk = arena->newest;
    arena->newest = chunk->older;
    ty_free(arena->ctx, chunk, sizeof *chunk + chunk->bytes);
  }
}
