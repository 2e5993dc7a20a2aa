// mma, ldmatrix and movmatrix.
//
// Every fragment is made of tiles of 8 rows by 16 bytes, one register to a tile. Lane l holds the 4 bytes at
// offset 4 * (l % 4) of row l / 4. A's tiles go down and then across. B's rows here are its columns. A lane
// holds two neighbouring elements of each 8 by 8 tile of the accumulator, whatever their size.
#include "decoder.h"
#include "machine.h"

enum { TILE = 8, MOST_M = 16, MOST_K = 32, N = 8, ROW_BYTES = 16 };
enum { FIRST_A = 0, FIRST_B = 4, FIRST_C = 6 }; // in src

static const struct shape {
  const char *name;
  int m, k;
  int bits[2]; // the sizes of element that it takes
} shapes[] = {
    {".m16n8k4", 16, 4, {32}},  {".m16n8k8", 16, 8, {32, 16}}, {".m16n8k16", 16, 16, {16, 8}},
    {".m16n8k32", 16, 32, {8}}, {".m8n8k16", 8, 16, {8}},
};

// Decodes a tile to out[row * row_step + column * column_step].
static inline void read_tile(const uint64_t *lanes, const sim_type *type, double *out, int row_step,
                             int column_step) {
  int packed = 32 / type->bits;
  for (int i = 0; i < packed; i++) {
    for (int lane = 0; lane < SIM_LANES; lane++) {
      out[lane / 4 * row_step + (lane % 4 * packed + i) * column_step] =
          sim_decode(type, lanes[lane] >> i * type->bits);
    }
  }
}

// The ISA leaves the order and rounding of the sum open. Doubles hold every product exactly.
SIM_VECTORIZED static void multiply(const struct shape *shape, double a[restrict MOST_M][MOST_K],
                                    double b[restrict MOST_K][N], double sums[restrict MOST_M][N]) {
  for (int k = 0; k < shape->k; k++) {
    for (int row = 0; row < shape->m; row++) {
      for (int column = 0; column < N; column++) sums[row][column] += a[row][k] * b[k][column];
    }
  }
}

// Element `i` of a lane's accumulator fragment.
static double *element_of(double sums[MOST_M][N], int lane, int i) {
  return &sums[lane / 4 + i / 2 * TILE][lane % 4 * 2 + i % 2];
}

static uint64_t encode_sum(const sim_instruction *in, double sum) {
  if (in->accumulator->kind == SIM_FLOAT) return ty_sim_encode(in->accumulator, sum, SIM_NEAREST);
  if (in->saturate) sum = sum < INT32_MIN ? INT32_MIN : sum > INT32_MAX ? INT32_MAX : sum;
  return (uint32_t)(int64_t)sum;
}

static bool run_mma(sim_warp *warp, const sim_instruction *in) {
  if (!ty_sim_whole_warp(warp)) return false;
  const struct shape *shape = &shapes[in->mode];
  int down = shape->m / TILE;
  int width = ROW_BYTES * 8 / in->type->bits;
  double a[MOST_M][MOST_K] = {{0}};
  double b[MOST_K][N] = {{0}};
  double sums[MOST_M][N] = {{0}};
  for (int across = 0, k = 0; k < shape->k; across++, k += width) {
    read_tile(sim_read(warp, in->src[FIRST_B + across]), in->other, b[k], 1, N);
    for (int i = 0, row = 0; i < down; i++, row += TILE) {
      read_tile(sim_read(warp, in->src[FIRST_A + across * down + i]), in->type, &a[row][k], MOST_K, 1);
    }
  }
  int bits = in->accumulator->bits;
  for (int i = 0; i < 2 * down; i++) {
    const uint64_t *lanes = sim_read(warp, in->src[FIRST_C + i * bits / 32]);
    for (int lane = 0; lane < SIM_LANES; lane++) {
      *element_of(sums, lane, i) = sim_decode(in->accumulator, lanes[lane] >> i * bits % 32);
    }
  }
  multiply(shape, a, b, sums);
  for (int i = 0; i < 2 * down; i++) {
    uint64_t *lanes = warp->registers[in->dst[i * bits / 32]].lane;
    int shift = i * bits % 32;
    for (int lane = 0; lane < SIM_LANES; lane++) {
      lanes[lane] = (shift ? lanes[lane] : 0) | encode_sum(in, *element_of(sums, lane, i)) << shift;
    }
  }
  return true;
}

static void write_tile(sim_warp *warp, sim_slot slot, uint16_t tile[TILE][TILE], bool transposed) {
  for (int lane = 0; lane < SIM_LANES; lane++) {
    int row = lane / 4;
    int column = lane % 4 * 2;
    uint64_t low = transposed ? tile[column][row] : tile[row][column];
    uint64_t high = transposed ? tile[column + 1][row] : tile[row][column + 1];
    warp->registers[slot].lane[lane] = low | high << 16;
  }
}

// Lane 8 * i + r gives the address of row r of tile i.
static bool run_ldmatrix(sim_warp *warp, const sim_instruction *in) {
  if (!ty_sim_whole_warp(warp)) return false;
  uint16_t tiles[4][TILE][TILE] = {{{0}}};
  for (int lane = 0; lane < in->count * TILE; lane++) {
    uint64_t address = sim_address(warp, in, 0, lane);
    if (in->space == SIM_GENERIC && address >> SIM_SPACE_SHIFT != SIM_SHARED) {
      return ty_sim_fault(warp, lane,
                          ty_sim_fail(SIM_ILLEGAL_ADDRESS, "the address is not in shared memory"));
    }
    const uint8_t *row = ty_sim_reach(warp, lane, in->space, address, ROW_BYTES, SIM_READ, NULL);
    if (!row) return false;
    memcpy(tiles[lane / TILE][lane % TILE], row, ROW_BYTES);
  }
  for (int i = 0; i < in->count; i++) write_tile(warp, in->dst[i], tiles[i], in->mode);
  return true;
}

static bool run_movmatrix(sim_warp *warp, const sim_instruction *in) {
  if (!ty_sim_whole_warp(warp)) return false;
  uint16_t tile[TILE][TILE];
  for (int lane = 0; lane < SIM_LANES; lane++) {
    memcpy(&tile[lane / 4][(size_t)lane % 4 * 2], &sim_read(warp, in->src[0])[lane], sizeof(uint32_t));
  }
  write_tile(warp, in->dst[0], tile, true);
  return true;
}

static bool has_mma_types(const sim_instruction *in) {
  const sim_type *sum = in->accumulator;
  if (in->type->kind != SIM_FLOAT) return in->type->bits == 8 && in->other->bits == 8 && sum == SIM_TYPE(S32);
  if (in->other != in->type) return false;
  if (in->type == SIM_TYPE(F16)) return sum == SIM_TYPE(F32) || sum == SIM_TYPE(F16);
  return (in->type == SIM_TYPE(BF16) || in->type == SIM_TYPE(TF32)) && sum == SIM_TYPE(F32);
}

static void decode_mma(sim_decoder *d, sim_instruction *in) {
  const struct shape *shape = shapes;
  while (shape < shapes + SIM_COUNT(shapes) && !ty_sim_take(d, shape->name)) shape++;
  in->run = run_mma;
  in->mode = (int)(shape - shapes);
  in->saturate = ty_sim_take(d, ".satfinite");
  in->accumulator = ty_sim_need_type(d, SIM_DATA);
  in->type = ty_sim_need_type(d, SIM_DATA);
  in->other = ty_sim_need_type(d, SIM_DATA);
  int bits = in->type->bits;
  if (in->mode == SIM_COUNT(shapes) || (bits != shape->bits[0] && bits != shape->bits[1]) ||
      !has_mma_types(in) || ty_sim_need_type(d, SIM_DATA) != in->accumulator || !ty_sim_take(d, ".row") ||
      !ty_sim_take(d, ".col")) {
    ty_sim_lacks(d);
    return;
  }
  int across = shape->k * bits / (ROW_BYTES * 8);
  int sums = shape->m * N * in->accumulator->bits / (SIM_LANES * 32);
  const sim_type *sum_register = in->accumulator->bits == 32 ? in->accumulator : SIM_TYPE(B32);
  ty_sim_destinations(d, sum_register, in->dst, sums);
  ty_sim_sources(d, SIM_TYPE(B32), in->src + FIRST_A, across * shape->m / TILE);
  ty_sim_sources(d, SIM_TYPE(B32), in->src + FIRST_B, across);
  ty_sim_sources(d, sum_register, in->src + FIRST_C, sums);
}

static void decode_tiles(sim_decoder *d, sim_instruction *in) {
  if (!ty_sim_take(d, ".m8n8") || !ty_sim_take(d, ".b16")) ty_sim_lacks(d);
  in->mode = ty_sim_take(d, ".trans");
  if (sim_opcode(d, "movmatrix")) {
    in->run = run_movmatrix;
    in->dst[0] = ty_sim_destination(d, SIM_TYPE(B32));
    in->src[0] = ty_sim_source(d, SIM_TYPE(B32));
    return;
  }
  in->run = run_ldmatrix;
  in->count = ty_sim_take(d, ".x4") ? 4 : ty_sim_take(d, ".x2") ? 2 : ty_sim_take(d, ".x1");
  sim_space space = ty_sim_take_space(d);
  if (!in->count || (space != SIM_SHARED && space != SIM_GENERIC)) ty_sim_lacks(d);
  ty_sim_destinations(d, SIM_TYPE(B32), in->dst, in->count);
  in->space = ty_sim_address(d, in, 0, space);
}

bool ty_sim_decode_matrix(sim_decoder *d, sim_instruction *in) {
  if (!sim_opcode(d, "mma") && !sim_opcode(d, "ldmatrix") && !sim_opcode(d, "movmatrix")) return false;
  if (!ty_sim_take(d, ".sync") || !ty_sim_take(d, ".aligned")) ty_sim_lacks(d);
  in->flow = SIM_COLLECTIVE;
  in->members = ty_sim_constant(d, UINT32_MAX);
  if (sim_opcode(d, "mma")) {
    decode_mma(d, in);
  } else {
    decode_tiles(d, in);
  }
  return true;
}
