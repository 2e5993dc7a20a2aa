// Growing arrays.
#ifndef TY_SIMULATOR_ARRAY_H
#define TY_SIMULATOR_ARRAY_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

// Zeroed, it is empty. Its owner frees `items`.
#define SIM_ARRAY(type) \
  struct { \
    type *items; /* NOLINT(bugprone-macro-parentheses) */ \
    size_t count, capacity; \
  }

// Appends the value. It is false, with the array as it was, when memory runs out.
#define SIM_PUSH(array, ...) \
  (sim_reserve(&(array).items, &(array).capacity, (array).count, sizeof *(array).items) && \
   ((array).items[(array).count] = (__VA_ARGS__), ++(array).count))

// Makes room for item `count`. `items` is the address of the array's pointer.
static inline bool sim_reserve(void *items, size_t *capacity, size_t count, size_t size) {
  if (count < *capacity) return true;
  void *block;
  memcpy(&block, items, sizeof block);
  size_t larger = count ? 2 * count : 16;
  block = realloc(block, larger * size);
  if (!block) return false;
  memcpy(items, &block, sizeof block);
  *capacity = larger;
  return true;
}

#endif
