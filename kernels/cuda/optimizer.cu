// The optimizers' ops. A launch serves a batch of parameters, and update_rules.h has the arithmetic.
#include "optimizer.h"
#include "team.cuh"

static_assert(sizeof(ty_update_batch) <= 4096, "a batch is a kernel's parameter");

#define TY_PACK_OPERATOR(sign) \
  template <class V, int N> TY_DEVICE Pack<V, N> operator sign(Pack<V, N> x, const Pack<V, N> &y) { \
    TY_EACH(i, N) x.at[i] = x.at[i] sign y.at[i]; \
    return x; \
  } \
  template <class V, int N> TY_DEVICE Pack<V, N> operator sign(V x, const Pack<V, N> &y) { \
    return splat<V, N>(x) sign y; \
  } \
  template <class V, int N> TY_DEVICE Pack<V, N> operator sign(const Pack<V, N> &x, V y) { \
    return x sign splat<V, N>(y); \
  }
TY_PACK_OPERATOR(+)
TY_PACK_OPERATOR(-)
TY_PACK_OPERATOR(*)
TY_PACK_OPERATOR(/)

// The rules, on N neighbours in the arithmetic of V.
template <class V, int N> struct Rules {
#define TY_RULE static TY_DEVICE
  using real = Pack<V, N>;
  static constexpr int WIDE = sizeof(V) == 8 ? FLOAT64 : FLOAT32;

  struct place {
    void *slots[TY_SLOTS];
    V rates[TY_RATES];
    int cautious, dtype;
    int64_t at;
  };

  TY_RULE place place_of(const ty_update &update) {
    place p = {{}, {}, update.cautious, update.dtype};
    TY_EACH(i, TY_SLOTS) p.slots[i] = update.slots[i];
    TY_EACH(i, TY_RATES) p.rates[i] = update.rates[i];
    return p;
  }

  TY_RULE real load(const place *p, int slot) { return load_pack<V, N>({p->slots[slot], WIDE}, p->at); }
  TY_RULE real load_narrow(const place *p, int slot) {
    return load_pack<V, N>({p->slots[slot], p->dtype}, p->at);
  }
  TY_RULE void store(const place *p, int slot, real x) { store_pack({p->slots[slot], WIDE}, p->at, x); }
  TY_RULE void store_narrow(const place *p, int slot, real x) {
    store_pack({p->slots[slot], p->dtype}, p->at, x);
  }

  TY_RULE real round_narrow(const place *p, real x) {
    if (p->dtype == BFLOAT16) {
      TY_EACH(i, N) x.at[i] = Bfloat16::widen(Bfloat16::pair(x.at[i], 0));
    } else if (p->dtype == FLOAT16) {
      TY_EACH(i, N) x.at[i] = Float16::widen(Float16::pair(x.at[i], 0));
    }
    return x;
  }

  TY_RULE real root(real x) {
    TY_EACH(i, N) x.at[i] = sqrt(x.at[i]);
    return x;
  }

  TY_RULE real larger(real x, real y) {
    TY_EACH(i, N) x.at[i] = fmax(x.at[i], y.at[i]);
    return x;
  }

  TY_RULE real unless_negative(real test, real x) {
    TY_EACH(i, N) x.at[i] = test.at[i] >= 0 ? x.at[i] : 0;
    return x;
  }

#include "update_rules.h"
};

template <class V, int N, class Visit>
TY_DEVICE void visit_range(const ty_update &update, int64_t first, int64_t end, Visit visit) {
  auto p = Rules<V, N>::place_of(update);
#pragma unroll 1
  for (p.at = first + threadIdx.x * N; p.at < end; p.at += TY_CUDA_THREADS * N) visit(Rules<V, N>(), &p);
}

// Calls `visit(rules, place)` on this thread's share of the block's chunk, in packs as far as they reach.
template <class Visit> TY_DEVICE void visit_chunk(const ty_update_batch &batch, Visit visit) {
  int index = 0;
  for (int step = TY_UPDATE_BATCH / 2; step > 0; step /= 2)
    if (index + step < batch.count && batch.starts[index + step] <= blockIdx.x) index += step;
  const ty_update &update = batch.updates[index];
  const int64_t first = int64_t(blockIdx.x - batch.starts[index]) * TY_CUDA_UPDATE_CHUNK;
  const int64_t end = min(first + TY_CUDA_UPDATE_CHUNK, update.count);
  if (update.dtype == FLOAT64) return visit_range<double, 1>(update, first, end, visit);

  uintptr_t addresses = 0;
  TY_EACH(i, TY_SLOTS) addresses |= uintptr_t(update.slots[i]);
  const int64_t packed_end = addresses % 16 == 0 ? end - end % TY_PACK : first;
  visit_range<float, TY_PACK>(update, first, packed_end, visit);
  if (packed_end < end) visit_range<float, 1>(update, packed_end, end, visit);
}

#define TY_RULE_KERNEL(name) \
  TY_KERNEL __launch_bounds__(TY_CUDA_THREADS) ty_##name(const __grid_constant__ ty_update_batch batch) { \
    visit_chunk(batch, [](auto rules, auto *place) { rules.name(place); }); \
  }
TY_UPDATE_RULES(TY_RULE_KERNEL)

// No float32's square overflows or vanishes in float64.
template <class V, int N> TY_DEVICE double add_squares(double sum, const Pack<V, N> &x) {
  TY_EACH(i, N) sum = fma(double(x.at[i]), double(x.at[i]), sum);
  return sum;
}

TY_KERNEL ty_sum_squares_chunks(const __grid_constant__ ty_update_batch batch) {
  double sum = 0;
  visit_chunk(batch, [&](auto rules, auto *place) { sum = add_squares(sum, rules.load_narrow(place, 0)); });
  sum = team_sum(sum);
  if (threadIdx.x == 0) batch.chunk_sums[blockIdx.x] = sum;
}

// This one has a block for each parameter.
TY_KERNEL ty_sum_squares_totals(const __grid_constant__ ty_update_batch batch) {
  double sum = 0;
  for (uint32_t chunk = batch.starts[blockIdx.x] + threadIdx.x; chunk < batch.starts[blockIdx.x + 1];
       chunk += blockDim.x)
    sum += batch.chunk_sums[chunk];
  sum = team_sum(sum);
  if (threadIdx.x == 0) batch.sums[blockIdx.x] = sum;
}
