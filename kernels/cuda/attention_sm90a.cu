// Flash attention for Hopper: the arithmetic of the three passes that attention_pipeline.cuh runs.
// Exponents are in base 2 here, so that scaling and shifting a score is one instruction.
#include "attention_pipeline.cuh"

using Matrix = Accumulator<TILE>;

TY_DEVICE void fetch_tile(SwizzledTile &tile, const ty_tensor_map &map, Place first, Barrier &done) {
  copy_box(tile, &map, first.row, first.head, first.batch, done);
}

TY_DEVICE Place warp_place(Place tile) { return {tile.batch, tile.head, tile.row + warp_row()}; }

// Writes a warp's rows by way of shared memory, so that each store is of whole rows.
template <class T>
TY_DEVICE void store_rows(const Matrix &rows, SwizzledTile &through, const ty_attention_view &view,
                          Place first, int length, int dim) {
  store_operand(narrow<T>(rows), through);
  __syncwarp();
  const int top = lane() / 8, chunk = lane() % 8;
  uint16_t *to = row_at(view, {first.batch, first.head, first.row + top}) + 8 * chunk;
#pragma unroll
  for (int row = top, i = 0; i < 4; i++, row += 4, to += 4 * view.row_stride) {
    const uint4 bits = through.chunks[warp_row() + row][chunk ^ row % 8];
    if (first.row + row < length && 8 * chunk < dim) *reinterpret_cast<uint4 *>(to) = bits;
  }
  __syncwarp();
}

// What the passes that keep queries have in common. Step i streams tile i of the keys and values.
struct QueryPass {
  struct Stage {
    static constexpr int BYTES = 2 * sizeof(SwizzledTile);
    SwizzledTile k, v;
  };

  const Params &p;
  const Place first; // this warp's first query

  static TY_DEVICE int heads(const Params &p) { return p.heads; }
  static TY_DEVICE int length(const Params &p) { return p.q_len; }
  static TY_DEVICE int steps(const Params &p, int tile) { return key_tiles_seen(p, tile); }

  static TY_DEVICE void fetch(const HopperParams &h, Job job, int group, int step, Stage &stage,
                              Barrier &done) {
    const Place keys = {job.batch, job.head / group, step * TILE};
    fetch_tile(stage.k, h.k, keys, done);
    fetch_tile(stage.v, h.v, keys, done);
  }

  // Only a first step has keys to hide, and it leaves each query at least one.
  TY_DEVICE void hide_keys(Matrix &s, int step) const {
    int end[2]; // counted from this lane's first column
#pragma unroll
    for (int side = 0; side < 2; side++) {
      const int seen = p.causal ? min(lane_place(first, side).row + 1, p.kv_len) : p.kv_len;
      end[side] = seen - step * TILE - column_of(0);
    }
#pragma unroll
    for (int i = 0; i < s.SIZE; i++) s.at[i] = column_step(i) < end[side_of(i)] ? s.at[i] : -infinity();
  }
};

template <class T> struct Forward : QueryPass {
  static constexpr int GROUPS = TY_HOPPER_FORWARD_GROUPS, KEPT_DEPTH = 2;
  // The weights may reach 2 to this power before the shift is raised, so that most steps leave it alone.
  static constexpr float HEADROOM = 6;
  using Kept = SwizzledTile;

  Operand<TILE> q, weights;
  Matrix s, out;
  float shift[2], sum[2] = {0, 0}, decay[2];
  bool raised;

  static TY_DEVICE void fetch_kept(const HopperParams &h, Place tile, Kept &kept, Barrier &done) {
    fetch_tile(kept, h.q, tile, done);
  }

  TY_DEVICE Forward(const Params &p, Place tile, const Kept &kept)
      : QueryPass{p, warp_place(tile)}, q(load_operand(kept)) {
    clear(out);
  }

  TY_DEVICE void start_scores(const Stage &stage) { start_dot_rows<T>(s, q, stage.k); }

  template <bool FIRST> TY_DEVICE void weigh(const Stage &, int step) {
    pin(s);
    if (FIRST) hide_keys(s, step);
    const float factor = p.scale * LOG2_E;
    const float peak[2] = {factor * lane_max(s, 0), factor * lane_max(s, 1)};
    raised = FIRST || __any_sync(ALL_LANES, fmaxf(peak[0] - shift[0], peak[1] - shift[1]) > HEADROOM);
    if (raised) {
#pragma unroll
      for (int side = 0; side < 2; side++) {
        const float highest = FIRST ? quad_max(peak[side]) : fmaxf(shift[side], quad_max(peak[side]));
        decay[side] = FIRST ? 0 : fast_exp2(shift[side] - highest);
        sum[side] *= decay[side];
        shift[side] = highest;
      }
    }
#pragma unroll
    for (int i = 0; i < s.SIZE; i++) {
      s.at[i] = fast_exp2(s.at[i] * factor - shift[side_of(i)]);
      sum[side_of(i)] += s.at[i];
    }
    pin(s);
  }

  template <bool FIRST> TY_DEVICE void pack() {
    if (!FIRST && raised) scale_rows(out, decay);
    weights = narrow<T>(s);
    pin(weights);
    pin(out);
  }

  TY_DEVICE void start_sums(const Stage &stage) { start_add_rows<T>(out, weights, stage.v); }
  TY_DEVICE void pin_sums() { pin(out); }

  TY_DEVICE void finish(SwizzledTile &through) {
    float inverse[2];
#pragma unroll
    for (int side = 0; side < 2; side++) {
      const Place query = lane_place(first, side);
      const float total = quad_sum(sum[side]);
      inverse[side] = __fdividef(1, total);
      if (query.row < p.q_len && lane() % 4 == 0) *lse_at(p, query) = (shift[side] + __log2f(total)) * LN_2;
    }
    scale_rows(out, inverse);
    store_rows<T>(out, through, p.out, first, p.q_len, p.dim);
  }
};

template <class T> struct Dq : QueryPass {
  static constexpr int GROUPS = TY_HOPPER_DQ_GROUPS, KEPT_DEPTH = 2;
  struct Kept {
    SwizzledTile q, out, dout;
  };

  Operand<TILE> q, dout, weights;
  Matrix s, ds, dq;
  ty_attention_stat stats[2];

  static TY_DEVICE void fetch_kept(const HopperParams &h, Place tile, Kept &kept, Barrier &done) {
    fetch_tile(kept.q, h.q, tile, done);
    fetch_tile(kept.out, h.out, tile, done);
    fetch_tile(kept.dout, h.dout, tile, done);
    for (Place query = tile; query.row < min(tile.row + TILE, h.attention.q_len); query.row += 32)
      prefetch(lse_at(h.attention, query));
  }

  TY_DEVICE Dq(const Params &p, Place tile, const Kept &kept) : QueryPass{p, warp_place(tile)} {
#pragma unroll
    for (int side = 0; side < 2; side++) stats[side].lse = load_lse(p, lane_place(first, side));
    q = load_operand(kept.q);
    dout = load_operand(kept.dout);
    const Operand<TILE> out = load_operand(kept.out);
#pragma unroll
    for (int side = 0; side < 2; side++) stats[side].delta = row_dot<T>(out, dout, side);
    clear(dq);
  }

  TY_DEVICE void start_scores(const Stage &stage) {
    start_dot_rows<T>(s, q, stage.k);
    start_dot_rows<T>(ds, dout, stage.v);
  }

  template <bool FIRST> TY_DEVICE void weigh(const Stage &, int step) {
    pin(s);
    pin(ds);
    if (FIRST) {
      hide_keys(s, step);
      stats[0].lse *= LOG2_E;
      stats[1].lse *= LOG2_E;
    }
#pragma unroll
    for (int i = 0; i < s.SIZE; i++) {
      const ty_attention_stat stat = stats[side_of(i)];
      ds.at[i] = fast_exp2(s.at[i] * (p.scale * LOG2_E) - stat.lse) * (ds.at[i] - stat.delta);
    }
    pin(ds);
  }

  template <bool FIRST> TY_DEVICE void pack() {
    weights = narrow<T>(ds);
    pin(weights);
  }

  TY_DEVICE void start_sums(const Stage &stage) { start_add_rows<T>(dq, weights, stage.k); }
  TY_DEVICE void pin_sums() { pin(dq); }

  TY_DEVICE void finish(SwizzledTile &through) {
    if (first.row / TILE < tiles_in(p.q_len) && lane() % 4 == 0)
#pragma unroll
      for (int side = 0; side < 2; side++) *stat_at(p, lane_place(first, side)) = stats[side];
    scale_rows(dq, {p.scale, p.scale});
    store_rows<T>(dq, through, p.dq, first, p.q_len, p.dim);
  }
};

// The scores are transposed here: a row is a key and a column is a query. Step 0 streams the last tile of
// queries, and each tile takes one step for every head that shares the keys.
template <class T> struct Dkv {
  static constexpr int GROUPS = TY_HOPPER_DKV_GROUPS, KEPT_DEPTH = 2;
  struct Kept {
    SwizzledTile k, v;
  };
  struct Stage {
    static constexpr int BYTES = 2 * sizeof(SwizzledTile) + TILE * sizeof(ty_attention_stat);
    SwizzledTile q, dout;
    ty_attention_stat stats[TILE];
  };

  const Params &p;
  const Place first;               // this warp's first key
  int first_tile, first_tile_step; // the first tile of queries, and its lowest step
  Operand<TILE> k, v, weights, ds_weights;
  Matrix s, ds, dk, dv;

  static TY_DEVICE int heads(const Params &p) { return p.kv_heads; }
  static TY_DEVICE int length(const Params &p) { return p.kv_len; }
  static TY_DEVICE int steps(const Params &p, int tile) {
    return query_tiles_seeing(p, tile) * group_size(p);
  }

  static TY_DEVICE void fetch_kept(const HopperParams &h, Place tile, Kept &kept, Barrier &done) {
    fetch_tile(kept.k, h.k, tile, done);
    fetch_tile(kept.v, h.v, tile, done);
  }

  static TY_DEVICE void fetch(const HopperParams &h, Job job, int group, int step, Stage &stage,
                              Barrier &done) {
    const int tile = tiles_in(h.attention.q_len) - 1 - step / group;
    const Place queries = {job.batch, job.head * group + step % group, tile * TILE};
    fetch_tile(stage.q, h.q, queries, done);
    fetch_tile(stage.dout, h.dout, queries, done);
    copy_bytes(stage.stats, stat_at(h.attention, queries), sizeof stage.stats, done);
  }

  TY_DEVICE Dkv(const Params &p, Place tile, const Kept &kept)
      : p(p), first(warp_place(tile)), k(load_operand(kept.k)), v(load_operand(kept.v)) {
    const int tiles = query_tiles_seeing(p, tile.row / TILE);
    first_tile = tiles_in(p.q_len) - tiles;
    first_tile_step = (tiles - 1) * group_size(p);
    clear(dk);
    clear(dv);
  }

  TY_DEVICE void start_scores(const Stage &stage) {
    start_dot_rows<T>(s, k, stage.q);
    start_dot_rows<T>(ds, v, stage.dout);
  }

  TY_DEVICE void hide_earlier_queries() {
    const int begin = lane_place(first, 0).row - first_tile * TILE - column_of(0);
#pragma unroll
    for (int i = 0; i < s.SIZE; i++)
      s.at[i] = column_step(i) - 8 * side_of(i) >= begin ? s.at[i] : -infinity();
  }

  template <bool FIRST> TY_DEVICE void weigh(const Stage &stage, int step) {
    pin(s);
    pin(ds);
    if (p.causal && step >= first_tile_step) hide_earlier_queries();
#pragma unroll
    for (int i = 0; i < s.SIZE; i++) {
      const float4 two = reinterpret_cast<const float4 *>(stage.stats)[i / 4 * 4 + lane() % 4];
      const float lse = i % 2 ? two.z : two.x, delta = i % 2 ? two.w : two.y;
      s.at[i] = fast_exp2(s.at[i] * (p.scale * LOG2_E) - lse);
      ds.at[i] = s.at[i] * (ds.at[i] - delta);
    }
    pin(s);
    pin(ds);
  }

  template <bool FIRST> TY_DEVICE void pack() {
    weights = narrow<T>(s);
    ds_weights = narrow<T>(ds);
    pin(weights);
    pin(ds_weights);
  }

  TY_DEVICE void start_sums(const Stage &stage) {
    start_add_rows<T>(dv, weights, stage.dout);
    start_add_rows<T>(dk, ds_weights, stage.q);
  }

  TY_DEVICE void pin_sums() {
    pin(dk);
    pin(dv);
  }

  TY_DEVICE void finish(SwizzledTile &through) {
    scale_rows(dk, {p.scale, p.scale});
    store_rows<T>(dk, through, p.dk, first, p.kv_len, p.dim);
    store_rows<T>(dv, through, p.dv, first, p.kv_len, p.dim);
  }
};

#define TY_HOPPER_KERNEL(name, Pass) \
  extern "C" __global__ void __launch_bounds__(TY_HOPPER_THREADS(Pass::GROUPS), 1) \
      ty_hopper_attention_##name(const __grid_constant__ HopperParams h) { \
    run_pass<Pass>(h); \
  }

TY_HOPPER_KERNEL(forward_bfloat16, Forward<Bfloat16>)
TY_HOPPER_KERNEL(dq_bfloat16, Dq<Bfloat16>)
TY_HOPPER_KERNEL(dkv_bfloat16, Dkv<Bfloat16>)
TY_HOPPER_KERNEL(forward_float16, Forward<Float16>)
TY_HOPPER_KERNEL(dq_float16, Dq<Float16>)
TY_HOPPER_KERNEL(dkv_float16, Dkv<Float16>)
