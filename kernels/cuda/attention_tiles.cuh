// The parts of the portable attention kernels: tiles streamed through shared memory, products with them,
// and masks. Each warp of a block keeps 16 of its rows.
#pragma once

#include "attention_rows.cuh"

// The padding puts the 8 rows that ldmatrix reads at once in different banks.
template <int WIDTH> using TileRow = uint16_t[WIDTH + 8];

template <int WIDTH> struct alignas(16) Stage {
  TileRow<WIDTH> first[TILE], second[TILE];
  ty_attention_stat stats[TILE];
};

// The first row of this warp. If `descending`, a head's last tile comes first: under a causal mask the
// longest blocks should start earliest.
TY_DEVICE Place warp_place(int heads, int length, bool descending) {
  const unsigned tiles = tiles_in(length), head = blockIdx.x / tiles, order = blockIdx.x % tiles;
  const unsigned tile = descending ? tiles - 1 - order : order;
  return {int(head / heads), int(head % heads), int(tile * TILE + threadIdx.x / 32 * 16)};
}

// Calls visit(i, pair) for each register i of an operand that lies inside the tensor.
template <int WIDTH, class Visit>
TY_DEVICE void for_each_pair(const ty_attention_view &view, Place first, int length, int dim, Visit visit) {
#pragma unroll
  for (int side = 0; side < 2; side++) {
    const Place at = lane_place(first, side);
    uint32_t *pairs = reinterpret_cast<uint32_t *>(row_at(view, at)) + lane() % 4;
#pragma unroll
    for (int column = 0; column < WIDTH; column += 8)
      if (at.row < length && column < dim) visit(column / 4 + side, pairs[column / 2]);
  }
}

template <int WIDTH>
TY_DEVICE Operand<WIDTH> load_rows(const ty_attention_view &view, Place first, int length, int dim) {
  Operand<WIDTH> rows = {};
  for_each_pair<WIDTH>(view, first, length, dim, [&](int i, uint32_t &pair) { rows.at[i] = pair; });
  return rows;
}

template <int WIDTH>
TY_DEVICE void store_rows(const Operand<WIDTH> &rows, const ty_attention_view &view, Place first, int length,
                          int dim) {
  for_each_pair<WIDTH>(view, first, length, dim, [&](int i, uint32_t &pair) { pair = rows.at[i]; });
}

// Starts the block's copy of a tile, with zeros past `length` and `dim`.
template <int WIDTH>
TY_DEVICE void fetch_tile(TileRow<WIDTH> *tile, const ty_attention_view &view, Place first, int length,
                          int dim) {
  constexpr int CHUNKS = WIDTH / 8, ROWS_AT_ONCE = TY_ATTENTION_THREADS / CHUNKS;
  const int top = threadIdx.x / CHUNKS, column = threadIdx.x % CHUNKS * 8;
  const int rows_left = column < dim ? length - first.row - top : 0;
  const uint16_t *from = row_at(view, {first.batch, first.head, first.row + top}) + column;
#pragma unroll
  for (int row = 0; row < TILE; row += ROWS_AT_ONCE) {
    const bool present = row < rows_left;
    copy_async(&tile[top + row][column], present ? from : view.data, present);
    from += ROWS_AT_ONCE * view.row_stride;
  }
}

// Calls use(stage, step) for each step, while fetch(stage, step + 1) fills the other stage.
template <int WIDTH, class Fetch, class Use> TY_DEVICE void stream(int steps, Fetch fetch, Use use) {
  static_assert(2 * sizeof(Stage<WIDTH>) == TY_ATTENTION_SHARED_BYTES(WIDTH));
  extern __shared__ uint4 shared[];
  Stage<WIDTH> *stages = reinterpret_cast<Stage<WIDTH> *>(shared);
  fetch(stages[0], 0);
#pragma unroll 1
  for (int step = 0; step < steps; step++) {
    await_copies();
    __syncthreads();
    if (step + 1 < steps) fetch(stages[~step & 1], step + 1);
    use(stages[step & 1], step);
  }
}

// Calls use(keys, values, first_key) for each run of COLUMNS keys in the tiles that the block's queries see.
template <int WIDTH, int COLUMNS, class Use>
TY_DEVICE void stream_keys(const Params &p, Place query, Use use) {
  const int head = query.head / group_size(p);
  const auto fetch = [&](Stage<WIDTH> &stage, int tile) {
    fetch_tile<WIDTH>(stage.first, p.k, {query.batch, head, tile * TILE}, p.kv_len, p.dim);
    fetch_tile<WIDTH>(stage.second, p.v, {query.batch, head, tile * TILE}, p.kv_len, p.dim);
  };
  stream<WIDTH>(key_tiles_seen(p, query.row / TILE), fetch, [&](const Stage<WIDTH> &stage, int tile) {
#pragma unroll 1
    for (int row = 0; row < TILE; row += COLUMNS)
      use(stage.first + row, stage.second + row, tile * TILE + row);
  });
}

// a times the transpose of COLUMNS rows of a tile.
template <class T, int COLUMNS, int WIDTH>
TY_DEVICE Accumulator<COLUMNS> dot_rows(const Operand<WIDTH> &a, const TileRow<WIDTH> *rows) {
  const uint32_t corner = shared_address(&rows[lane() % 8 + lane() / 16 * 8][lane() / 8 % 2 * 8]);
  Accumulator<COLUMNS> c = {};
#pragma unroll
  for (int k = 0; k < WIDTH; k += 16) {
#pragma unroll
    for (int n = 0; n < COLUMNS; n += 16) {
      uint32_t b[4];
      load_matrices<false>(b, corner + n * sizeof *rows + 2 * k);
      mma<T>(c.at + n / 2, a.at + k / 4, b);
      mma<T>(c.at + n / 2 + 4, a.at + k / 4, b + 2);
    }
  }
  return c;
}

// c += weights times COLUMNS rows of a tile.
template <class T, int COLUMNS, int WIDTH>
TY_DEVICE void add_rows(Accumulator<WIDTH> &c, const Accumulator<COLUMNS> &weights,
                        const TileRow<WIDTH> *rows) {
  const uint32_t corner = shared_address(&rows[lane() % 16][lane() / 16 * 8]);
  const Operand<COLUMNS> a = narrow<T>(weights);
#pragma unroll
  for (int k = 0; k < COLUMNS; k += 16) {
#pragma unroll
    for (int n = 0; n < WIDTH; n += 16) {
      uint32_t b[4];
      load_matrices<true>(b, corner + k * sizeof *rows + 2 * n);
      mma<T>(c.at + n / 2, a.at + k / 4, b);
      mma<T>(c.at + n / 2 + 4, a.at + k / 4, b + 2);
    }
  }
}

template <class T> TY_DEVICE float apply_mask(const ty_attention_mask &mask, int64_t index, float score) {
  if (mask.additive) return score + T::widen(static_cast<const uint16_t *>(mask.data)[index]);
  return static_cast<const uint8_t *>(mask.data)[index] ? score : -infinity();
}

// Turns the dot products of the queries from `first` and the keys from `first_key` into scaled, masked
// scores. They stay in natural units: an additive mask may hold the lowest finite number.
template <class T, bool ROWS_ARE_KEYS, int COLUMNS>
TY_DEVICE void to_scores(Accumulator<COLUMNS> &s, const Params &p, Place first, int first_key) {
  scale_rows(s, {p.scale, p.scale});
  const int last_key = first_key + (ROWS_ARE_KEYS ? 16 : COLUMNS) - 1;
  if (!p.mask.data && last_key < p.kv_len && !(p.causal && last_key > first.row)) return;

  const int64_t head = first.batch * p.mask.batch_stride + first.head * p.mask.head_stride;
#pragma unroll
  for (int i = 0; i < s.SIZE; i++) {
    const int query = first.row + (ROWS_ARE_KEYS ? column_of(i) : row_on(side_of(i)));
    const int key = first_key + (ROWS_ARE_KEYS ? row_on(side_of(i)) : column_of(i));
    if (query >= p.q_len || key >= p.kv_len || (p.causal && key > query))
      s.at[i] = -infinity();
    else if (p.mask.data)
      s.at[i] = apply_mask<T>(p.mask, head + query * p.mask.query_stride + key * p.mask.key_stride, s.at[i]);
  }
}

TY_DEVICE float fast_exp(float x) { return fast_exp2(x * LOG2_E); }

// Defines ty_attention_PASS_DTYPE_WIDTH for each dtype and width.
#define TY_ATTENTION_KERNEL(pass, dtype, T, width) \
  extern "C" __global__ void __launch_bounds__(TY_ATTENTION_THREADS) \
      ty_attention_##pass##_##dtype##_##width(const Params p) { \
    pass<T, width>(p); \
  }
#define TY_ATTENTION_KERNELS(pass) \
  TY_ATTENTION_KERNEL(pass, bfloat16, Bfloat16, 64) \
  TY_ATTENTION_KERNEL(pass, bfloat16, Bfloat16, 128) \
  TY_ATTENTION_KERNEL(pass, float16, Float16, 64) \
  TY_ATTENTION_KERNEL(pass, float16, Float16, 128)
