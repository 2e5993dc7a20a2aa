/* A hash table from pairs of numbers to numbers, and a trie of strings that is kept in one. In both, all
 * zeros is an empty one, and every number is at least 0. */
#ifndef TY_TEXT_LOOKUP_H
#define TY_TEXT_LOOKUP_H

#include "text/buffer.h"

#define TY_ABSENT (-1)

typedef struct ty_pairs {
  struct ty_pair *slots;
  size_t count, capacity;
} ty_pairs;

ty_status ty_pairs_set(ty_context *ctx, ty_pairs *pairs, int32_t first, int32_t second, int32_t value);
int32_t ty_pairs_get(const ty_pairs *pairs, int32_t first, int32_t second); /* or TY_ABSENT */
void ty_pairs_release(ty_context *ctx, ty_pairs *pairs);

/* From (node, byte) to the next node. The root is node 0. */
typedef ty_pairs ty_trie;

ty_status ty_trie_set(ty_context *ctx, ty_trie *trie, ty_span key, int32_t value);
int32_t ty_trie_get(const ty_trie *trie, ty_span key); /* or TY_ABSENT */

/* The value of the longest key that is `prefix` and then the first `*size` > 0 bytes of `text`; or TY_ABSENT.
 */
int32_t ty_trie_longest(const ty_trie *trie, ty_span prefix, ty_span text, size_t *size);

#endif
