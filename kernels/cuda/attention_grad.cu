// Flash attention's backward passes for sm_80 and later. With weights w = exp(score - lse):
//   ds = w * (dout v' - delta)    dq = scale * ds k    dk = scale * ds' q    dv = w' dout
#include "attention_tiles.cuh"

template <class T, int WIDTH> TY_DEVICE void dq(const Params &p) {
  constexpr int COLUMNS = 32;
  const Place first = warp_place(p.heads, p.q_len, true);
  const Operand<WIDTH> q = load_rows<WIDTH>(p.q, first, p.q_len, p.dim);
  const Operand<WIDTH> dout = load_rows<WIDTH>(p.dout, first, p.q_len, p.dim);
  const Operand<WIDTH> out = load_rows<WIDTH>(p.out, first, p.q_len, p.dim);
  ty_attention_stat stats[2];
#pragma unroll
  for (int side = 0; side < 2; side++) {
    const Place query = lane_place(first, side);
    stats[side] = {load_lse(p, query), row_dot<T>(out, dout, side)};
    if (lane() % 4 == 0) *stat_at(p, query) = stats[side];
  }

  Accumulator<WIDTH> sum = {};
  stream_keys<WIDTH, COLUMNS>(p, first, [&](const TileRow<WIDTH> *k, const TileRow<WIDTH> *v, int first_key) {
    Accumulator<COLUMNS> s = dot_rows<T, COLUMNS>(q, k);
    to_scores<T, false>(s, p, first, first_key);
    Accumulator<COLUMNS> ds = dot_rows<T, COLUMNS>(dout, v);
#pragma unroll
    for (int i = 0; i < s.SIZE; i++) {
      const ty_attention_stat stat = stats[side_of(i)];
      ds.at[i] = fast_exp(s.at[i] - stat.lse) * (ds.at[i] - stat.delta);
    }
    add_rows<T>(sum, ds, k);
  });
  scale_rows(sum, {p.scale, p.scale});
  store_rows(narrow<T>(sum), p.dq, first, p.q_len, p.dim);
}

template <int WIDTH> TY_DEVICE void fetch_queries(Stage<WIDTH> &stage, const Params &p, Place first) {
  fetch_tile<WIDTH>(stage.first, p.q, first, p.q_len, p.dim);
  fetch_tile<WIDTH>(stage.second, p.dout, first, p.q_len, p.dim);
  const int row = 2 * threadIdx.x;
  if (row < TILE) copy_async(stage.stats + row, stat_at(p, first) + row, true);
}

// The scores are transposed here: a row is a key and a column is a query.
template <class T, int WIDTH> TY_DEVICE void dkv(const Params &p) {
  constexpr int COLUMNS = WIDTH == 64 ? 32 : 16; // as many as the registers hold
  const Place first = warp_place(p.kv_heads, p.kv_len, false);
  const Operand<WIDTH> k = load_rows<WIDTH>(p.k, first, p.kv_len, p.dim);
  const Operand<WIDTH> v = load_rows<WIDTH>(p.v, first, p.kv_len, p.dim);
  const int group = group_size(p), tiles = query_tiles_seeing(p, first.row / TILE);
  Accumulator<WIDTH> dk = {}, dv = {};

  const auto queries_of = [&](int step) -> Place {
    return {first.batch, first.head * group + step % group, (tiles_in(p.q_len) - 1 - step / group) * TILE};
  };
  const auto fetch = [&](Stage<WIDTH> &stage, int step) { fetch_queries(stage, p, queries_of(step)); };
  stream<WIDTH>(tiles * group, fetch, [&](const Stage<WIDTH> &stage, int step) {
    Place query = queries_of(step);
#pragma unroll 1
    for (int row = 0; row < TILE; row += COLUMNS, query.row += COLUMNS) {
      Accumulator<COLUMNS> s = dot_rows<T, COLUMNS>(k, stage.first + row);
      to_scores<T, true>(s, p, query, first.row);
      Accumulator<COLUMNS> ds = dot_rows<T, COLUMNS>(v, stage.second + row);
#pragma unroll
      for (int i = 0; i < s.SIZE; i++) {
        const ty_attention_stat stat = stage.stats[row + column_of(i)];
        s.at[i] = fast_exp(s.at[i] - stat.lse);
        ds.at[i] = s.at[i] * (ds.at[i] - stat.delta);
      }
      add_rows<T>(dv, s, stage.second + row);
      add_rows<T>(dk, ds, stage.first + row);
    }
  });
  scale_rows(dk, {p.scale, p.scale});
  store_rows(narrow<T>(dk), p.dk, first, p.kv_len, p.dim);
  store_rows(narrow<T>(dv), p.dv, first, p.kv_len, p.dim);
}

TY_ATTENTION_KERNELS(dq)
TY_ATTENTION_KERNELS(dkv)
