// Reads and writes elements whose dtype is known only at run time.
//
// These kernels wait on memory, so a branch that a whole launch takes alike costs nothing, and one kernel
// serves every dtype that its arithmetic can hold. Most come in three flavors, named by a suffix:
//
//   packed   float arithmetic on 8 neighbours at once, which must be aligned to 16 bytes
//   float    the same, one element at a time
//   double   one element at a time
#pragma once

#include "array.h"
#include "tensor_core.cuh"

// ONNX's codes.
enum { FLOAT32 = 1, UINT8, INT8, UINT16, INT16, INT32, INT64, BOOL = 9, FLOAT16, FLOAT64, UINT32, UINT64 };
enum { BFLOAT16 = 16 };

#define TY_KERNEL extern "C" __global__ void

#define TY_FLAVORS(name, Params, function) \
  TY_KERNEL name##_packed(const Params p) { function<float, TY_PACK>(p); } \
  TY_KERNEL name##_float(const Params p) { function<float, 1>(p); } \
  TY_KERNEL name##_double(const Params p) { function<double, 1>(p); }

template <class V> constexpr bool IS_REAL = V(0.5) != 0;

TY_DEVICE int64_t thread_index() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

template <class T> TY_DEVICE T &element(ty_array array, int64_t at) {
  return static_cast<T *>(array.data)[at];
}

// From float32, float16 or bfloat16.
TY_DEVICE float load_float(ty_array array, int64_t at) {
  if (array.dtype == FLOAT32) return element<float>(array, at);
  const uint16_t bits = element<uint16_t>(array, at);
  return array.dtype == BFLOAT16 ? Bfloat16::widen(bits) : Float16::widen(bits);
}

TY_DEVICE void store_float(ty_array array, int64_t at, float value) {
  if (array.dtype == FLOAT32)
    element<float>(array, at) = value;
  else
    element<uint16_t>(array, at) =
        array.dtype == BFLOAT16 ? Bfloat16::pair(value, 0) : Float16::pair(value, 0);
}

// From int32 or int64.
TY_DEVICE int64_t load_index(ty_array array, int64_t at) {
  return array.dtype == INT64 ? element<int64_t>(array, at) : element<int32_t>(array, at);
}

// From any dtype.
template <class V> TY_DEVICE V load(ty_array array, int64_t at) {
  switch (array.dtype) {
  case BOOL:
  case UINT8: return element<uint8_t>(array, at);
  case INT8: return element<int8_t>(array, at);
  case UINT16: return element<uint16_t>(array, at);
  case INT16: return element<int16_t>(array, at);
  case UINT32: return element<uint32_t>(array, at);
  case INT32: return element<int32_t>(array, at);
  case UINT64: return element<uint64_t>(array, at);
  case INT64: return element<int64_t>(array, at);
  case FLOAT64: return element<double>(array, at);
  default: return load_float(array, at);
  }
}

// A float is cut toward zero. Beyond 64 bits it saturates, and NaN gives 0.
template <class V> TY_DEVICE uint64_t integer_bits(V value) {
  if constexpr (IS_REAL<V>)
    return value >= 0 ? uint64_t(value) : value < 0 ? int64_t(value) : 0;
  else
    return value;
}

// To any dtype.
template <class V> TY_DEVICE void store(ty_array array, int64_t at, V value) {
  const uint64_t bits = integer_bits(value);
  switch (array.dtype) {
  case BOOL: element<uint8_t>(array, at) = value != 0; break;
  case UINT8:
  case INT8: element<uint8_t>(array, at) = bits; break;
  case UINT16:
  case INT16: element<uint16_t>(array, at) = bits; break;
  case UINT32:
  case INT32: element<uint32_t>(array, at) = bits; break;
  case UINT64:
  case INT64: element<uint64_t>(array, at) = bits; break;
  case FLOAT64: element<double>(array, at) = value; break;
  default: store_float(array, at, value);
  }
}

// N neighbours as values of V. Float packs pass to and from float32, float16 and bfloat16, double ones to and
// from float64, and integer ones to and from any integer dtype.
template <class V, int N> struct Pack { V at[N]; };

#define TY_EACH(i, N) _Pragma("unroll") for (int i = 0; i < (N); i++)

template <class V, int N> TY_DEVICE Pack<V, N> splat(V value) {
  Pack<V, N> pack;
  TY_EACH(i, N) pack.at[i] = value;
  return pack;
}

// A pack on its way from memory. Fetching all operands before widening any lets their loads overlap.
template <class V, int N> struct Fetched {
  V value;

  TY_DEVICE Fetched(ty_array array, int64_t at) {
    if constexpr (!IS_REAL<V>)
      value = load<V>(array, at);
    else
      value = sizeof(V) == 8 ? element<V>(array, at) : load_float(array, at);
  }

  TY_DEVICE Pack<V, 1> widen() const { return {value}; }
};

template <> struct Fetched<float, TY_PACK> {
  uint4 low, high = {};
  int dtype;

  TY_DEVICE Fetched(ty_array array, int64_t at) : dtype(array.dtype) {
    const uint4 *from = &element<uint4>(array, uint64_t(at) / TY_PACK << (dtype == FLOAT32));
    low = from[0];
    if (dtype == FLOAT32) high = from[1];
  }

  TY_DEVICE Fetched(float all) : dtype(FLOAT32) {
    const uint32_t bits = __float_as_uint(all);
    low = high = {bits, bits, bits, bits};
  }

  TY_DEVICE Pack<float, TY_PACK> widen() const {
    const uint32_t words[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    Pack<float, TY_PACK> pack;
    if (dtype == FLOAT32) {
      TY_EACH(i, TY_PACK) pack.at[i] = __uint_as_float(words[i]);
    } else if (dtype == BFLOAT16) {
      TY_EACH(i, TY_PACK)
      pack.at[i] = __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
    } else {
      TY_EACH(i, TY_PACK) pack.at[i] = Float16::widen(words[i / 2] >> i % 2 * 16);
    }
    return pack;
  }
};

template <class V, int N> TY_DEVICE Pack<V, N> load_pack(ty_array array, int64_t at) {
  return Fetched<V, N>(array, at).widen();
}

// For an optional operand.
template <class V, int N> TY_DEVICE Pack<V, N> load_pack_or(ty_array array, int64_t at, V absent) {
  return array.data ? load_pack<V, N>(array, at) : splat<V, N>(absent);
}

template <class V> TY_DEVICE void store_pack(ty_array array, int64_t at, Pack<V, 1> pack) {
  if constexpr (!IS_REAL<V>)
    store(array, at, pack.at[0]);
  else if constexpr (sizeof(V) == 8)
    element<V>(array, at) = pack.at[0];
  else
    store_float(array, at, pack.at[0]);
}

template <class T> TY_DEVICE uint4 narrow_pack(const float *x) {
  return {T::pair(x[0], x[1]), T::pair(x[2], x[3]), T::pair(x[4], x[5]), T::pair(x[6], x[7])};
}

TY_DEVICE void store_pack(ty_array array, int64_t at, const Pack<float, TY_PACK> &pack) {
  const float *x = pack.at;
  const int64_t index = uint64_t(at) / TY_PACK;
  if (array.dtype == FLOAT32) {
    element<float4>(array, 2 * index) = {x[0], x[1], x[2], x[3]};
    element<float4>(array, 2 * index + 1) = {x[4], x[5], x[6], x[7]};
  } else {
    element<uint4>(array, index) =
        array.dtype == BFLOAT16 ? narrow_pack<Bfloat16>(x) : narrow_pack<Float16>(x);
  }
}

template <class V> TY_DEVICE V load_real(ty_array array, int64_t at) {
  return load_pack<V, 1>(array, at).at[0];
}

// Does nothing for an array that is left out.
template <class V> TY_DEVICE void store_real(ty_array array, int64_t at, V value) {
  if (array.data) store_pack(array, at, Pack<V, 1>{value});
}

template <class V, int N> TY_DEVICE void add_pack(Pack<V, N> &sum, const Pack<V, N> &x) {
  TY_EACH(i, N) sum.at[i] += x.at[i];
}

// Keeps a NaN, where fmax would drop it.
template <class V> TY_DEVICE V greater_of(V a, V b) { return a > b || a != a ? a : b; }
template <class V> TY_DEVICE V lesser_of(V a, V b) { return a < b || a != a ? a : b; }
