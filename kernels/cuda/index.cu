// Gathers and scatters, and the check of their indices.
#include "index.h"
#include "strided.cuh"

// An earlier fault stays, since it is the cause of whatever follows.
TY_DEVICE void report_offender(const ty_check_params &p, int64_t position) {
  ty_fault &fault = *p.fault;
  if (fault.kind != TY_FAULT_NONE) return;
  fault = p.report;
  fault.position = position;
  fault.value = load_index(p.indices, position);
}

TY_KERNEL ty_check_indices(const ty_check_params p) {
#pragma unroll 1
  for (int64_t at = thread_index(); at < p.count; at += int64_t(gridDim.x) * blockDim.x) {
    const int64_t index = load_index(p.indices, at);
    if ((index >= p.least && index < p.report.limit) || (p.ignores && index == p.ignored)) continue;
    atomicMax(&p.fault->most_left, p.count - at);
    break;
  }
  __threadfence();
  __syncthreads();
  if (threadIdx.x != 0 || atomicAdd(&p.fault->blocks_done, 1) != gridDim.x - 1) return;
  __threadfence();
  const int64_t left = atomicExch(&p.fault->most_left, 0);
  p.fault->blocks_done = 0;
  if (left) report_offender(p, p.count - left);
}

using Params = ty_index_params;

// Offsets into the values, the indices and the table.
struct Place {
  int64_t at[TY_INDEX_OPERANDS];

  TY_DEVICE Place(const Params &p) { locate(p.walk, thread_index(), at); }

  // False for a bad index.
  TY_DEVICE bool follow(const Params &p, int64_t &picked) const {
    int64_t index = load_index(p.indices, at[TY_INDEX_INDICES]);
    if (index < 0 && p.wraps) index += p.length;
    picked = at[TY_INDEX_TABLE] + uint64_t(index) * p.table_stride;
    return index >= 0 && index < p.length;
  }
};

TY_KERNEL ty_gather(const Params p) {
  if (thread_index() >= p.walk.count) return;
  const Place place(p);
  int64_t picked;
  const bool good = place.follow(p, picked);
  move_unit(p.unit, p.values.data, place.at[TY_INDEX_VALUES], good ? p.table.data : nullptr, picked);
}

TY_KERNEL ty_add_at(const Params p) {
  if (thread_index() >= p.walk.count) return;
  const Place place(p);
  int64_t picked;
  if (!place.follow(p, picked)) return;
  if (p.table.dtype == FLOAT64)
    atomicAdd(&element<double>(p.table, picked), load_real<double>(p.values, place.at[TY_INDEX_VALUES]));
  else
    atomicAdd(&element<float>(p.table, picked), load_real<float>(p.values, place.at[TY_INDEX_VALUES]));
}

template <class V> TY_DEVICE V combine(int how, V old, V value) {
  using Wrapping = decltype(old + uint64_t()); // unsigned for an integer
  switch (how) {
  case TY_COMBINE_ADD: return Wrapping(old) + Wrapping(value);
  case TY_COMBINE_MUL: return Wrapping(old) * Wrapping(value);
  case TY_COMBINE_MAX: return greater_of(old, value);
  case TY_COMBINE_MIN: return lesser_of(old, value);
  default: return value;
  }
}

template <class V> TY_DEVICE void scatter(const Params &p) {
  if (thread_index() >= p.walk.count) return;
  Place place(p);
#pragma unroll 1
  for (int64_t step = 0; step < p.run; step++) {
    int64_t picked;
    if (place.follow(p, picked))
      store(p.table, picked,
            combine(p.combine, load<V>(p.table, picked), load<V>(p.values, place.at[TY_INDEX_VALUES])));
    TY_EACH(i, TY_INDEX_TABLE) place.at[i] += p.run_strides[i];
  }
}

TY_KERNEL ty_scatter_double(const Params p) { scatter<double>(p); }
TY_KERNEL ty_scatter_signed(const Params p) { scatter<int64_t>(p); }
TY_KERNEL ty_scatter_unsigned(const Params p) { scatter<uint64_t>(p); }
