// wgmma, for f16 and bf16 with f32 sums. Each warp computes its 16 rows at once, but until it has waited the
// accumulator's registers hold NaN and nobody may write the matrices.
#include "decoder.h"
#include "machine.h"

#include <stdio.h>

enum { ROWS = 16, K = 16, MOST_N = 256, TILE = 8, CHUNK = 16, WARPS = 4 };
enum { A = 0, B = 4, KEEP = 5 }; // in src; A is a descriptor or four registers
enum { TRANSPOSE_A = 1, TRANSPOSE_B = 2, NEGATE = 4, A_IN_REGISTERS = 8 }; // in mode

typedef struct {
  uint32_t start, leading, stride;
  uint32_t width; // the bytes within which chunks are swizzled; 16 for none
} descriptor;

static uint32_t offset_at(uint64_t bits, int shift) { return (uint32_t)(bits >> shift & 0x3fff) * CHUNK; }

// The address of 8 elements. They run along k from `k`, or in a transposed matrix along m or n from `line`.
static uint32_t chunk_address(descriptor d, bool transposed, uint32_t line, uint32_t k) {
  bool plain = d.width == CHUNK;
  uint32_t offset;
  if (transposed) {
    offset = line * 2 % d.width + line * 2 / d.width * (plain ? d.stride : d.leading) + k % TILE * d.width +
             k / TILE * (plain ? d.leading : d.stride);
  } else {
    offset = line % TILE * d.width + line / TILE * d.stride + k / TILE * (plain ? d.leading : CHUNK);
  }
  uint32_t address = d.start + offset;
  return address ^ (address >> 3 & (d.width - CHUNK));
}

static bool no_room(sim_warp *warp) {
  return ty_sim_fault(warp, 0, ty_sim_fail(SIM_OUT_OF_MEMORY, "no room for a wgmma"));
}

// Reads `count` rows of A or columns of B, from number `first`, into out[k][line - first].
static bool read_matrix(sim_warp *warp, const sim_instruction *in, int operand, int first, int count,
                        float out[K][MOST_N]) {
  static const uint32_t widths[] = {CHUNK, 128, 64, 32};
  uint64_t bits = sim_read(warp, in->src[operand])[0];
  if (bits >> 49 & 7)
    return ty_sim_fault(warp, 0,
                        ty_sim_fail(SIM_NOT_SUPPORTED, "the simulator lacks a descriptor's base offset"));
  descriptor d = {offset_at(bits, 0), offset_at(bits, 16), offset_at(bits, 32), widths[bits >> 62]};
  bool transposed = in->mode & (operand == A ? TRANSPOSE_A : TRANSPOSE_B);
  for (int line = 0; line < count; line += transposed ? TILE : 1) {
    for (int k = 0; k < K; k += transposed ? 1 : TILE) {
      sim_reading reading = {chunk_address(d, transposed, first + line, k), warp->committed_products};
      const uint8_t *data = ty_sim_reach(warp, 0, SIM_SHARED, reading.address, CHUNK, SIM_READ, NULL);
      if (!data) return false;
      if (!SIM_PUSH(warp->readings, reading)) return no_room(warp);
      ty_sim_begin_reading(warp, reading.address);
      uint16_t elements[TILE];
      memcpy(elements, data, sizeof elements);
      for (int i = 0; i < TILE; i++)
        *(transposed ? &out[k][line + i] : &out[k + i][line]) = (float)sim_decode(in->type, elements[i]);
    }
  }
  return true;
}

// They are laid out as for mma.m16n8k16.
static void read_registers(const sim_warp *warp, const sim_instruction *in, float out[K][MOST_N]) {
  for (int i = 0; i < 8; i++) {
    const uint64_t *lanes = sim_read(warp, in->src[A + i / 2]);
    for (int lane = 0; lane < SIM_LANES; lane++) {
      out[i / 4 * TILE + lane % 4 * 2 + i % 2][i / 2 % 2 * TILE + lane / 4] =
          (float)sim_decode(in->type, lanes[lane] >> i % 2 * 16);
    }
  }
}

// The value that a register will have after the wait, taking the register if no wgmma holds it yet. `guess`
// is where it is likely to be.
static sim_sum *hold(sim_warp *warp, sim_slot slot, size_t guess) {
  for (size_t i = 0; i < warp->sums.count; i++) {
    sim_sum *sum = &warp->sums.items[(guess + i) % warp->sums.count];
    if (sum->slot == slot) return sum;
  }
  sim_sum sum = {.slot = slot};
  for (int lane = 0; lane < SIM_LANES; lane++) sum.lane[lane] = sim_f32(warp->registers[slot].lane[lane]);
  memset(&warp->registers[slot], SIM_POISON, sizeof(sim_register));
  return SIM_PUSH(warp->sums, sum) ? &warp->sums.items[warp->sums.count - 1] : NULL;
}

SIM_VECTORIZED static void multiply(int n, float a[restrict K][MOST_N], float b[restrict K][MOST_N],
                                    double products[restrict ROWS][MOST_N]) {
  for (int row = 0; row < ROWS; row++) {
    memset(products[row], 0, n * sizeof(double));
    for (int k = 0; k < K; k++) {
      for (int column = 0; column < n; column++) products[row][column] += (double)a[k][row] * b[k][column];
    }
  }
}

static bool run_product(sim_warp *warp, const sim_instruction *in) {
  if (!ty_sim_whole_warp(warp)) return false;
  if ((warp->index / WARPS + 1) * WARPS * SIM_LANES > warp->block->threads)
    return ty_sim_fault(warp, 0, ty_sim_fail(SIM_LAUNCH_FAILED, "wgmma needs a whole group of four warps"));
  float a[K][MOST_N] = {{0}}, b[K][MOST_N] = {{0}};
  double products[ROWS][MOST_N];
  if (in->mode & A_IN_REGISTERS) {
    read_registers(warp, in, a);
  } else if (!read_matrix(warp, in, A, warp->index % WARPS * ROWS, ROWS, a)) {
    return false;
  }
  if (!read_matrix(warp, in, B, 0, 2 * in->count, b)) return false;
  multiply(2 * in->count, a, b, products);
  uint32_t keep = ty_sim_true_lanes(warp, in->src[KEEP]);
  for (int i = 0; i < in->count; i++) {
    sim_sum *sum = hold(warp, warp->block->launch->kernel->long_vectors.items[in->target + i], i);
    if (!sum) return no_room(warp);
    sum->group = warp->committed_products;
    for (int lane = 0; lane < SIM_LANES; lane++) {
      double product = products[i / 2 % 2 * TILE + lane / 4][i / 4 * TILE + lane % 4 * 2 + i % 2];
      sum->lane[lane] =
          (float)((keep >> lane & 1 ? sum->lane[lane] : 0) + (in->mode & NEGATE ? -product : product));
    }
  }
  return true;
}

static bool run_fence(sim_warp *warp, const sim_instruction *in) {
  (void)in;
  return ty_sim_whole_warp(warp);
}

static bool run_commit(sim_warp *warp, const sim_instruction *in) {
  warp->committed_products++;
  return run_fence(warp, in);
}

// Finishes all but the `count` newest groups.
static bool run_wait(sim_warp *warp, const sim_instruction *in) {
  size_t kept = 0;
  for (size_t i = 0; i < warp->readings.count; i++) {
    sim_reading reading = warp->readings.items[i];
    if (warp->committed_products - reading.group <= (uint32_t)in->count) {
      warp->readings.items[kept++] = reading;
    } else if (!ty_sim_finish_reading(warp, reading.address)) {
      return false;
    }
  }
  warp->readings.count = kept;
  kept = 0;
  for (size_t i = 0; i < warp->sums.count; i++) {
    const sim_sum *sum = &warp->sums.items[i];
    if (warp->committed_products - sum->group <= (uint32_t)in->count) {
      memmove(&warp->sums.items[kept++], sum, sizeof *sum);
      continue;
    }
    for (int lane = 0; lane < SIM_LANES; lane++)
      warp->registers[sum->slot].lane[lane] = sim_f32_bits(sum->lane[lane]);
  }
  warp->sums.count = kept;
  return run_fence(warp, in);
}

// The n of ".m64nNk16", or 0.
static int take_shape(sim_decoder *d) {
  for (int n = TILE; n <= MOST_N; n += TILE) {
    char name[24];
    (void)snprintf(name, sizeof name, ".m64n%dk16", n);
    if (ty_sim_take(d, name)) return n;
  }
  return 0;
}

static void decode_product(sim_decoder *d, sim_instruction *in) {
  in->run = run_product;
  in->count = take_shape(d) / 2;
  bool sums_floats = ty_sim_take_type(d, SIM_FLOAT) == SIM_TYPE(F32);
  in->type = ty_sim_need_type(d, SIM_FLOAT);
  if (!in->count || !sums_floats || sim_width(in->type) != 16 || ty_sim_need_type(d, SIM_FLOAT) != in->type) {
    ty_sim_lacks(d);
    return;
  }
  sim_slot accumulator[MOST_N / 2];
  ty_sim_destinations(d, SIM_TYPE(F32), accumulator, in->count);
  in->target = (uint32_t)d->kernel->long_vectors.count;
  for (int i = 0; i < in->count; i++) {
    if (!SIM_PUSH(d->kernel->long_vectors, accumulator[i]))
      ty_sim_reject(&d->cursor, SIM_OUT_OF_MEMORY, "no room for the kernel");
  }
  bool in_registers = ty_sim_vector_length(d) > 0;
  ty_sim_sources(d, in_registers ? SIM_TYPE(B32) : SIM_TYPE(B64), in->src + A, in_registers ? 4 : 1);
  in->src[B] = ty_sim_source(d, SIM_TYPE(B64));
  in->src[KEEP] = ty_sim_source(d, SIM_TYPE(PRED));
  int scale = ty_sim_small_constant(d, -1, 1);
  scale *= ty_sim_small_constant(d, -1, 1);
  if (!scale) ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "a matrix is scaled by 1 or -1");
  in->mode = (scale < 0 ? NEGATE : 0) |
             (in_registers ? A_IN_REGISTERS : ty_sim_small_constant(d, 0, 1) * TRANSPOSE_A);
  in->mode |= ty_sim_small_constant(d, 0, 1) * TRANSPOSE_B;
}

bool ty_sim_decode_warpgroup(sim_decoder *d, sim_instruction *in) {
  if (!sim_opcode(d, "wgmma")) return false;
  if (!d->module->exact) ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "wgmma needs the target sm_90a");
  if (!ty_sim_take(d, ".sync") || !ty_sim_take(d, ".aligned")) ty_sim_lacks(d);
  in->flow = SIM_COLLECTIVE;
  in->members = ty_sim_constant(d, UINT32_MAX);
  if (ty_sim_take(d, ".fence")) {
    in->run = run_fence;
  } else if (ty_sim_take(d, ".commit_group")) {
    in->run = run_commit;
  } else if (ty_sim_take(d, ".wait_group")) {
    in->run = run_wait;
    in->count = ty_sim_small_constant(d, 0, UINT16_MAX);
  } else if (ty_sim_take(d, ".mma_async")) {
    decode_product(d, in);
  } else {
    ty_sim_lacks(d);
  }
  return true;
}
