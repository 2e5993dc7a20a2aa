// The matrices that a warp holds in registers for the tensor cores, and the sm_80 instructions on them.
#pragma once

#include <stdint.h>

#define TY_DEVICE __device__ __forceinline__

constexpr unsigned ALL_LANES = 0xffffffffu;

// The two 16-bit formats. A pair is two neighbours in one register, the first in the low half.
struct Bfloat16 {
  static TY_DEVICE uint32_t pair(float first, float second) {
    uint32_t bits;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(second), "f"(first));
    return bits;
  }

  static TY_DEVICE float widen(uint16_t bits) { return __uint_as_float(uint32_t(bits) << 16); }
};

struct Float16 {
  static TY_DEVICE uint32_t pair(float first, float second) {
    uint32_t bits;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(second), "f"(first));
    return bits;
  }

  static TY_DEVICE float widen(uint16_t bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
};

template <class T> constexpr bool IS_BFLOAT16 = false;
template <> constexpr bool IS_BFLOAT16<Bfloat16> = true;

// A warp's 16 x COLUMNS matrix in float32. Four neighbouring lanes, a quad, share two rows that are 8
// apart, and each holds two of every 8 columns.
template <int COLUMNS> struct Accumulator {
  static constexpr int SIZE = COLUMNS / 2;
  float at[SIZE];
};

// The same matrix in 16 bits, as a product's left operand: at[i] pairs elements 2i and 2i + 1 above.
template <int COLUMNS> struct Operand {
  static constexpr int SIZE = COLUMNS / 4;
  uint32_t at[SIZE];
};

TY_DEVICE int lane() { return threadIdx.x % 32; }

// Where this lane's element i of an accumulator lies. A side is one of the lane's two rows.
TY_DEVICE constexpr int side_of(int i) { return i / 2 % 2; }
TY_DEVICE int row_on(int side) { return lane() / 4 + 8 * side; }
TY_DEVICE constexpr int column_step(int i) { return i / 4 * 8 + i % 2; }
TY_DEVICE int column_of(int i) { return lane() % 4 * 2 + column_step(i); }

TY_DEVICE float quad_max(float x) {
  x = fmaxf(x, __shfl_xor_sync(ALL_LANES, x, 1));
  return fmaxf(x, __shfl_xor_sync(ALL_LANES, x, 2));
}

TY_DEVICE float quad_sum(float x) {
  x += __shfl_xor_sync(ALL_LANES, x, 1);
  return x + __shfl_xor_sync(ALL_LANES, x, 2);
}

template <class T, int COLUMNS> TY_DEVICE Operand<COLUMNS> narrow(const Accumulator<COLUMNS> &matrix) {
  Operand<COLUMNS> operand;
#pragma unroll
  for (int i = 0; i < operand.SIZE; i++) operand.at[i] = T::pair(matrix.at[2 * i], matrix.at[2 * i + 1]);
  return operand;
}

template <int COLUMNS> TY_DEVICE void scale_rows(Accumulator<COLUMNS> &matrix, const float (&factor)[2]) {
#pragma unroll
  for (int i = 0; i < matrix.SIZE; i++) matrix.at[i] *= factor[side_of(i)];
}

// The largest of this lane's elements on one side.
template <int COLUMNS> TY_DEVICE float lane_max(const Accumulator<COLUMNS> &matrix, int side) {
  float even = matrix.at[2 * side], odd = matrix.at[2 * side + 1];
#pragma unroll
  for (int i = 4 + 2 * side; i < matrix.SIZE; i += 4) {
    even = fmaxf(even, matrix.at[i]);
    odd = fmaxf(odd, matrix.at[i + 1]);
  }
  return fmaxf(even, odd);
}

// The dot product of the rows of a and b on one side.
template <class T, int COLUMNS>
TY_DEVICE float row_dot(const Operand<COLUMNS> &a, const Operand<COLUMNS> &b, int side) {
  float sum = 0;
#pragma unroll
  for (int i = side; i < a.SIZE; i += 2) {
    sum += T::widen(a.at[i]) * T::widen(b.at[i]);
    sum += T::widen(a.at[i] >> 16) * T::widen(b.at[i] >> 16);
  }
  return quad_sum(sum);
}

TY_DEVICE uint32_t shared_address(const void *pointer) { return uint32_t(__cvta_generic_to_shared(pointer)); }

// Starts a copy of 16 bytes from global to shared memory, or of zeros unless `present`.
TY_DEVICE void copy_async(void *to, const void *from, bool present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(present ? 16 : 0)
               : "memory");
}

TY_DEVICE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Loads four 8 x 8 matrices from shared memory. Lane i gives the address of row i % 8 of matrix i / 8.
template <bool TRANSPOSE> TY_DEVICE void load_matrices(uint32_t *to, uint32_t row_address) {
#define TY_LDMATRIX(modifier) \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) \
               : "r"(row_address) \
               : "memory")
  if constexpr (TRANSPOSE)
    TY_LDMATRIX(".trans");
  else
    TY_LDMATRIX("");
#undef TY_LDMATRIX
}

// c (16 x 8, four registers) += a (16 x 16, four) times b (16 x 8, two).
template <class T> TY_DEVICE void mma(float *c, const uint32_t *a, const uint32_t *b) {
#define TY_MMA(type) \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 " \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (IS_BFLOAT16<T>)
    TY_MMA("bf16");
  else
    TY_MMA("f16");
#undef TY_MMA
}
