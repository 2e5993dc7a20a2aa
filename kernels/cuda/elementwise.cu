// The strided, broadcasting loop of the elementwise ops.
#include "functions.cuh"
#include "strided.cuh"

using Params = ty_map_params;

template <class V> TY_DEVICE void map(const Params &p) {
  if (thread_index() >= p.walk.count) return;
  int64_t at[TY_STRIDED_OPERANDS];
  locate(p.walk, thread_index(), at);
  V x[TY_STRIDED_OPERANDS - 1];
  TY_EACH(i, TY_STRIDED_OPERANDS - 1) x[i] = p.arrays[i + 1].data ? load<V>(p.arrays[i + 1], at[i + 1]) : 0;

  const bool divides = p.function == TY_FN_DIV || p.function == TY_FN_MOD || p.function == TY_FN_FMOD;
  if (!IS_REAL<V> && divides && x[1] == 0) {
    atomicCAS(&p.fault->kind, TY_FAULT_NONE, TY_FAULT_DIVISION);
    x[1] = 1;
  }
  store(p.arrays[0], at[0], apply(p.function, x[0], x[1], x[2]));
}

TY_KERNEL ty_map_float(const Params p) { map<float>(p); }
TY_KERNEL ty_map_double(const Params p) { map<double>(p); }
TY_KERNEL ty_map_signed(const Params p) { map<int64_t>(p); }
TY_KERNEL ty_map_unsigned(const Params p) { map<uint64_t>(p); }

TY_DEVICE Fetched<float, TY_PACK> fetch_input(const Params &p, int i, int64_t at) {
  if (p.walk.strides[i][0] != 0) return {p.arrays[i], at};
  return {p.arrays[i].data ? load_float(p.arrays[i], at) : 0};
}

#define APPLY_TO_PACK(name) \
  case TY_FN_##name: TY_EACH(i, TY_PACK) a.at[i] = apply<float>(TY_FN_##name, a.at[i], b.at[i], 0); break;

TY_KERNEL ty_map_packed(const Params p) {
  if (thread_index() >= p.walk.count) return;
  int64_t at[3];
  locate(p.walk, thread_index(), at);
  const auto first = fetch_input(p, 1, at[1]), second = fetch_input(p, 2, at[2]);
  auto a = first.widen(), b = second.widen();
  switch (p.function) { TY_PACKED_FUNCTIONS(APPLY_TO_PACK) }
  store_pack(p.arrays[0], at[0], a);
}
