// Finds and moves the elements of strided operands.
#pragma once

#include "element.cuh"

// Each operand's offset at a row-major position.
template <int OPERANDS>
TY_DEVICE void locate(const ty_strided &walk, uint64_t position, int64_t (&at)[OPERANDS]) {
  TY_EACH(i, OPERANDS) at[i] = 0;
#pragma unroll 1
  for (int axis = 0; axis < walk.rank; axis++) {
    const uint64_t outer = axis + 1 < walk.rank ? position / walk.shape[axis] : 0;
    const int64_t index = position - outer * walk.shape[axis];
    TY_EACH(i, OPERANDS) at[i] += index * walk.strides[i][axis];
    position = outer;
  }
}

template <class T> TY_DEVICE void move_as(void *to, int64_t to_at, const void *from, int64_t from_at) {
  static_cast<T *>(to)[to_at] = from ? static_cast<const T *>(from)[from_at] : T{};
}

// Copies one unit of 1, 2, 4, 8 or 16 bytes. Offsets are in units. A NULL source gives zeros.
TY_DEVICE void move_unit(int unit, void *to, int64_t to_at, const void *from, int64_t from_at) {
  switch (unit) {
  case 1: return move_as<uint8_t>(to, to_at, from, from_at);
  case 2: return move_as<uint16_t>(to, to_at, from, from_at);
  case 4: return move_as<uint32_t>(to, to_at, from, from_at);
  case 8: return move_as<uint64_t>(to, to_at, from, from_at);
  default: return move_as<uint4>(to, to_at, from, from_at);
  }
}
