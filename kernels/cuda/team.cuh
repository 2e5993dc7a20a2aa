// Kernels that work row by row give each row a team: the blockDim.x threads that share a threadIdx.y. A team
// is one warp, or else the whole block.
#pragma once

#include "element.cuh"

TY_DEVICE int64_t team_index() { return int64_t(blockIdx.x) * blockDim.y + threadIdx.y; }
TY_DEVICE int64_t team_count() { return int64_t(gridDim.x) * blockDim.y; }

// Runs over the first columns of this thread's packs.
#define TY_TEAM_FOR(column, width, N) \
  _Pragma("unroll 1") for (int64_t column = threadIdx.x * (N); column < (width); column += blockDim.x * (N))

// Every thread of the team gets the same result.
template <class V, class Combine> TY_DEVICE V team_fold(V value, Combine combine) {
  TY_EACH(step, 5) value = combine(value, __shfl_xor_sync(ALL_LANES, value, 1 << step));
  if (blockDim.x == 32) return value;

  __shared__ V of_warp[32];
  __syncthreads(); // the previous fold has been read
  if (lane() == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warp[0];
#pragma unroll 1
  for (unsigned warp = 1; warp < blockDim.x / 32; warp++) value = combine(value, of_warp[warp]);
  return value;
}

template <class V> TY_DEVICE V team_sum(V value) {
  return team_fold(value, [](V a, V b) { return a + b; });
}

template <class V> TY_DEVICE V team_max(V value) {
  return team_fold(value, [](V a, V b) { return fmax(a, b); });
}
