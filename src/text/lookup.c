#include "text/lookup.h"

#include "core/error.h"
#include "core/memory.h"

#define LEAST_SLOTS 16
#define END_OF_KEY 256 /* in the place of a byte, it leads to the key's value */

struct ty_pair {
  int32_t first, second, value;
  bool used;
};

/* The pair's slot, or the free one where it belongs. */
static struct ty_pair *slot_of(const ty_pairs *pairs, int32_t first, int32_t second) {
  uint64_t hash = ((uint64_t)first << 31 | (uint64_t)second) * 0x9E3779B97F4A7C15U;
  hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15U;
  for (size_t i = hash >> 32;; i++) {
    struct ty_pair *slot = &pairs->slots[i & (pairs->capacity - 1)];
    if (!slot->used || (slot->first == first && slot->second == second)) return slot;
  }
}

static ty_status grow(ty_context *ctx, ty_pairs *pairs) {
  if (pairs->count > INT32_MAX / 2) return ty_fail(ctx, TY_E_OVERFLOW, "the vocabulary is too large");
  ty_pairs grown = {.count = pairs->count, .capacity = pairs->capacity ? 2 * pairs->capacity : LEAST_SLOTS};
  grown.slots = ty_alloc_zeroed(ctx, grown.capacity * sizeof *grown.slots);
  if (!grown.slots) return TY_FAILED;
  for (size_t i = 0; i < pairs->capacity; i++) {
    struct ty_pair pair = pairs->slots[i];
    if (pair.used) *slot_of(&grown, pair.first, pair.second) = pair;
  }
  ty_pairs_release(ctx, pairs);
  *pairs = grown;
  return TY_OK;
}

ty_status ty_pairs_set(ty_context *ctx, ty_pairs *pairs, int32_t first, int32_t second, int32_t value) {
  if (3 * pairs->count >= 2 * pairs->capacity) TY_TRY(grow(ctx, pairs));
  struct ty_pair *slot = slot_of(pairs, first, second);
  pairs->count += !slot->used;
  *slot = (struct ty_pair){first, second, value, true};
  return TY_OK;
}

int32_t ty_pairs_get(const ty_pairs *pairs, int32_t first, int32_t second) {
  if (pairs->count == 0) return TY_ABSENT;
  const struct ty_pair *slot = slot_of(pairs, first, second);
  return slot->used ? slot->value : TY_ABSENT;
}

void ty_pairs_release(ty_context *ctx, ty_pairs *pairs) {
  ty_free(ctx, pairs->slots, pairs->capacity * sizeof *pairs->slots);
  *pairs = (ty_pairs){0};
}

ty_status ty_trie_set(ty_context *ctx, ty_trie *trie, ty_span key, int32_t value) {
  int32_t node = 0;
  for (size_t i = 0; i < key.size; i++) {
    int32_t next = ty_pairs_get(trie, node, (uint8_t)key.bytes[i]);
    if (next == TY_ABSENT) {
      next = (int32_t)trie->count + 1;
      TY_TRY(ty_pairs_set(ctx, trie, node, (uint8_t)key.bytes[i], next));
    }
    node = next;
  }
  return ty_pairs_set(ctx, trie, node, END_OF_KEY, value);
}

static int32_t node_of(const ty_trie *trie, ty_span key) {
  int32_t node = 0;
  for (size_t i = 0; i < key.size && node != TY_ABSENT; i++)
    node = ty_pairs_get(trie, node, (uint8_t)key.bytes[i]);
  return node;
}

int32_t ty_trie_get(const ty_trie *trie, ty_span key) {
  int32_t node = node_of(trie, key);
  return node == TY_ABSENT ? TY_ABSENT : ty_pairs_get(trie, node, END_OF_KEY);
}

int32_t ty_trie_longest(const ty_trie *trie, ty_span prefix, ty_span text, size_t *size) {
  int32_t longest = TY_ABSENT, node = node_of(trie, prefix);
  for (size_t i = 0; i < text.size && node != TY_ABSENT; i++) {
    node = ty_pairs_get(trie, node, (uint8_t)text.bytes[i]);
    int32_t value = node == TY_ABSENT ? TY_ABSENT : ty_pairs_get(trie, node, END_OF_KEY);
    if (value == TY_ABSENT) continue;
    longest = value;
    *size = i + 1;
  }
  return longest;
}
