// Hopper's asynchronous instructions (sm_90a): barriers in shared memory, bulk copies, and the products
// that a warpgroup of four warps makes together.
#pragma once

#include "tensor_core.cuh"

// 64 x 64 in 16 bits. Chunk c, of 16 bytes, of row r lies at chunks[r][c ^ r % 8].
struct alignas(1024) SwizzledTile {
  uint4 chunks[64][8];
};

// A phase ends when its arrivals, and the bytes that they announced, are all in.
struct Barrier {
  uint64_t state;

  TY_DEVICE void init(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
  }

  TY_DEVICE void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  TY_DEVICE void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }

  // Waits for the end of the phase with this parity. A new barrier counts as having ended an odd one.
  TY_DEVICE void await(int parity) {
    asm volatile("{\n"
                 ".reg .pred ended;\n"
                 "again: mbarrier.try_wait.parity.shared.b64 ended, [%0], %1;\n"
                 "@!ended bra again;\n"
                 "}" ::"r"(shared_address(this)),
                 "r"(parity)
                 : "memory");
  }
};

// Orders this thread's ordinary accesses to shared memory before the copy engine's.
TY_DEVICE void fence_bulk_copies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Starts a copy of the box at (0, y, z, w) of a tensor map. What lies outside the tensor becomes zero.
TY_DEVICE void copy_box(SwizzledTile &to, const void *map, int y, int z, int w, Barrier &done) {
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1, {0, %2, %3, %4}], [%5];" ::"r"(shared_address(&to)),
               "l"(map), "r"(y), "r"(z), "r"(w), "r"(shared_address(&done))
               : "memory");
}

TY_DEVICE void copy_bytes(void *to, const void *from, int bytes, Barrier &done) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
          shared_address(to)),
      "l"(from), "r"(bytes), "r"(shared_address(&done))
      : "memory");
}

TY_DEVICE void prefetch(const void *global) { asm volatile("prefetch.global.L2 [%0];" ::"l"(global)); }

// Sets how many registers each thread of the warpgroup has.
template <int COUNT> TY_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT> TY_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// The first of this warp's 16 rows in the warpgroup's 64.
TY_DEVICE int warp_row() { return threadIdx.x / 32 % 4 * 16; }

// The address that this lane gives to move 16 columns, from `column`, of its warp's rows.
TY_DEVICE uint32_t matrix_address(const SwizzledTile &tile, int column) {
  return shared_address(&tile.chunks[warp_row() + lane() % 16][(column / 8 + lane() / 16) ^ lane() % 8]);
}

TY_DEVICE Operand<64> load_operand(const SwizzledTile &tile) {
  Operand<64> rows;
#pragma unroll
  for (int column = 0; column < 64; column += 16)
    load_matrices<false>(rows.at + column / 4, matrix_address(tile, column));
  return rows;
}

TY_DEVICE void store_operand(const Operand<64> &rows, SwizzledTile &tile) {
#pragma unroll
  for (int i = 0; i < rows.SIZE; i += 4)
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(matrix_address(tile, 4 * i)),
        "r"(rows.at[i]), "r"(rows.at[i + 1]), "r"(rows.at[i + 2]), "r"(rows.at[i + 3])
        : "memory");
}

// Products are started in batches, and a batch's registers are out of bounds until it has been awaited.
TY_DEVICE void open_batch() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TY_DEVICE void close_batch() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int STILL_RUNNING> TY_DEVICE void await_batches() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(STILL_RUNNING) : "memory");
}

// The compiler takes a product to be over once started. This keeps it from moving arithmetic on a matrix
// across the instructions above.
TY_DEVICE void pin(Accumulator<64> &matrix) {
#pragma unroll
  for (int i = 0; i < matrix.SIZE; i++) asm volatile("" : "+f"(matrix.at[i])::"memory");
}

TY_DEVICE void pin(Operand<64> &matrix) {
#pragma unroll
  for (int i = 0; i < matrix.SIZE; i++) asm volatile("" : "+r"(matrix.at[i])::"memory");
}

// Plain stores would become a memset, which nvcc expands so late that the matrix is left in local memory.
TY_DEVICE void clear(Accumulator<64> &matrix) {
#pragma unroll
  for (int i = 0; i < matrix.SIZE; i++) asm volatile("mov.b32 %0, 0;" : "=f"(matrix.at[i])::"memory");
}

// A matrix descriptor: the address, the 1024 bytes between groups of 8 rows (both over 16), and the swizzle.
TY_DEVICE uint64_t describe(const SwizzledTile &tile, int byte_offset) {
  const uint32_t address = shared_address(&tile) / 16 % 0x4000 + byte_offset / 16;
  return address | uint64_t(1024 / 16) << 32 | uint64_t(1) << 62;
}

// c (64 x 64) = a (64 x 16) times b, plus c if `add`. In memory b is 16 x 64 if ROW_MAJOR, else 64 x 16.
template <class T, bool ROW_MAJOR>
TY_DEVICE void wgmma(Accumulator<64> &c, const uint32_t *a, uint64_t b, bool add) {
#define TY_FOUR(i) "+f"(c.at[i]), "+f"(c.at[i + 1]), "+f"(c.at[i + 2]), "+f"(c.at[i + 3])
#define TY_WGMMA(type) \
  asm volatile("{\n" \
               ".reg .pred add;\n" \
               "setp.ne.b32 add, %37, 0;\n" \
               "wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type " " \
               "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, " \
               "%17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, " \
               "{%32, %33, %34, %35}, %36, add, 1, 1, %38;\n" \
               "}" \
               : TY_FOUR(0), TY_FOUR(4), TY_FOUR(8), TY_FOUR(12), TY_FOUR(16), TY_FOUR(20), TY_FOUR(24), \
                 TY_FOUR(28) \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int(add)), "n"(int(ROW_MAJOR)))
  if constexpr (IS_BFLOAT16<T>)
    TY_WGMMA("bf16");
  else
    TY_WGMMA("f16");
#undef TY_WGMMA
#undef TY_FOUR
}

// Starts c = a times the transpose of a tile.
template <class T>
TY_DEVICE void start_dot_rows(Accumulator<64> &c, const Operand<64> &a, const SwizzledTile &b) {
#pragma unroll
  for (int k = 0; k < 64; k += 16) wgmma<T, false>(c, a.at + k / 4, describe(b, 2 * k), k > 0);
}

// Starts c += a times a tile.
template <class T>
TY_DEVICE void start_add_rows(Accumulator<64> &c, const Operand<64> &a, const SwizzledTile &b) {
#pragma unroll
  for (int k = 0; k < 64; k += 16) wgmma<T, true>(c, a.at + k / 4, describe(b, 128 * k), true);
}
