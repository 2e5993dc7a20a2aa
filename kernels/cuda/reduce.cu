// Sums, means, extremes and the positions of extremes.
#include "element.cuh"
#include "reduce.h"

// One thread's part in reducing one pack of columns.
template <int N> struct Reducer {
  const ty_reduce_shape shape;
  int64_t outer, column;
  int depth;

  TY_DEVICE Reducer(const ty_reduce_shape &whole) : shape(whole) {
    const unsigned strips = (shape.inner / N + shape.across - 1) / shape.across;
    const unsigned sheet = shape.across * shape.along;
    outer = int64_t(blockIdx.x / strips) * (TY_CUDA_THREADS / sheet) + threadIdx.x / sheet;
    column = (int64_t(blockIdx.x % strips) * shape.across + threadIdx.x % shape.across) * N;
    depth = threadIdx.x % sheet / shape.across;
  }

  TY_DEVICE bool active() const { return outer < shape.outer && column < shape.inner; }
  TY_DEVICE bool leads() const { return active() && depth == 0; }

  // This thread's positions along the axis.
  TY_DEVICE int64_t first() const { return active() ? blockIdx.y * shape.along + depth : shape.length; }
  TY_DEVICE int64_t step() const { return gridDim.y * shape.along; }

  TY_DEVICE int64_t source(int64_t position) const {
    return (outer * shape.length + position) * shape.inner + column;
  }
  TY_DEVICE int64_t target() const { return (outer * gridDim.y + blockIdx.y) * shape.inner + column; }

  // Leaves the leader with what all the threads of its column hold.
  template <class Partial, class Absorb> TY_DEVICE void gather(Partial &partial, Absorb absorb) const {
    __shared__ Partial of_thread[TY_CUDA_THREADS];
#pragma unroll 1
    for (int half = shape.along / 2; half > 0; half /= 2) {
      if (depth >= half && depth < 2 * half) of_thread[threadIdx.x] = partial;
      __syncthreads();
      if (depth < half) absorb(partial, of_thread[threadIdx.x + half * shape.across]);
    }
  }
};

using Params = ty_reduce_params;

template <class V, int N> TY_DEVICE void reduce(const Params &p) {
  using Values = Pack<V, N>;
  const auto absorb = [&](Values &partial, const Values &x) {
    if (p.fold == TY_FOLD_SUM) return add_pack(partial, x);
    TY_EACH(i, N) {
      V &kept = partial.at[i];
      kept = p.fold == TY_FOLD_MAX ? greater_of(kept, x.at[i]) : lesser_of(kept, x.at[i]);
    }
  };

  const Reducer<N> me(p.shape);
  Values result = splat<V, N>(IS_REAL<V> ? V(__longlong_as_double(p.identity)) : V(p.identity));
#pragma unroll 1
  for (int64_t position = me.first(); position < p.shape.length; position += me.step())
    absorb(result, load_pack<V, N>(p.in, me.source(position)));
  me.gather(result, absorb);

  if (!me.leads()) return;
  if (p.divisor != 1 && (IS_REAL<V> || p.divisor != 0)) {
    TY_EACH(i, N) result.at[i] /= V(p.divisor);
  }
  store_pack(p.out, me.target(), result);
}

TY_FLAVORS(ty_reduce, Params, reduce)
TY_KERNEL ty_reduce_signed(const Params p) { reduce<int64_t, 1>(p); }
TY_KERNEL ty_reduce_unsigned(const Params p) { reduce<uint64_t, 1>(p); }

template <class V> struct Candidate {
  V value;
  int64_t position; // -1 for none
};

// A NaN beats every number.
template <class V> TY_DEVICE bool beats(const Params &p, Candidate<V> a, Candidate<V> b) {
  if (a.position < 0 || b.position < 0) return b.position < 0;
  const bool a_nan = a.value != a.value, b_nan = b.value != b.value;
  if (a_nan != b_nan) return a_nan;
  if (a_nan || a.value == b.value) return (a.position > b.position) == bool(p.last);
  return (a.value > b.value) == (p.fold == TY_FOLD_MAX);
}

template <class V> TY_DEVICE void find_extreme(const Params &p) {
  const auto absorb = [&](Candidate<V> &best, Candidate<V> other) {
    if (beats(p, other, best)) best = other;
  };

  const Reducer<1> me(p.shape);
  Candidate<V> best = {0, -1};
#pragma unroll 1
  for (int64_t position = me.first(); position < p.shape.length; position += me.step())
    absorb(best, {load<V>(p.in, me.source(position)), position});
  me.gather(best, absorb);
  if (me.leads()) element<int64_t>(p.out, me.target()) = best.position;
}

TY_KERNEL ty_arg_double(const Params p) { find_extreme<double>(p); }
TY_KERNEL ty_arg_signed(const Params p) { find_extreme<int64_t>(p); }
TY_KERNEL ty_arg_unsigned(const Params p) { find_extreme<uint64_t>(p); }
