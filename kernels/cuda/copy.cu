// Strided copies, and fills.
#include "copy.h"
#include "strided.cuh"

TY_KERNEL ty_copy(const ty_copy_params p) {
  if (thread_index() >= p.walk.count) return;
  int64_t at[2];
  locate(p.walk, thread_index(), at);
  move_unit(p.unit, p.to, at[0], p.from, at[1]);
}

TY_KERNEL ty_fill(const ty_fill_params p) {
  const int64_t first = thread_index() * 16;
  if (first + 16 <= p.bytes) {
    static_cast<ulonglong2 *>(p.to)[thread_index()] = {p.pattern, p.pattern};
    return;
  }
#pragma unroll 1
  for (int64_t at = first; at < p.bytes; at++) static_cast<uint8_t *>(p.to)[at] = p.pattern >> at % 8 * 8;
}
