// Flash attention's forward pass for sm_80 and later.
#include "attention_tiles.cuh"

// The softmax of a lane's two rows, over the keys seen so far.
struct RunningSoftmax {
  float peak[2] = {-infinity(), -infinity()};
  float sum[2] = {}; // this lane's share of the sum of exp(score - peak)

  // Turns scores into weights relative to the new peak, and brings `out` to that peak too.
  template <int WIDTH> TY_DEVICE void absorb(Accumulator<TILE> &s, Accumulator<WIDTH> &out) {
    float shift[2], decay[2];
#pragma unroll
    for (int side = 0; side < 2; side++) {
      const float highest = fmaxf(peak[side], quad_max(lane_max(s, side)));
      shift[side] = highest == -infinity() ? 0 : highest;
      decay[side] = fast_exp(peak[side] - shift[side]);
      peak[side] = highest;
      sum[side] *= decay[side];
    }
    scale_rows(out, decay);
#pragma unroll
    for (int i = 0; i < s.SIZE; i++) {
      s.at[i] = fast_exp(s.at[i] - shift[side_of(i)]);
      sum[side_of(i)] += s.at[i];
    }
  }
};

template <class T, int WIDTH> TY_DEVICE void forward(const Params &p) {
  const Place first = warp_place(p.heads, p.q_len, true);
  const Operand<WIDTH> q = load_rows<WIDTH>(p.q, first, p.q_len, p.dim);
  Accumulator<WIDTH> out = {};
  RunningSoftmax softmax;

  stream_keys<WIDTH, TILE>(p, first, [&](const TileRow<WIDTH> *k, const TileRow<WIDTH> *v, int first_key) {
    Accumulator<TILE> s = dot_rows<T, TILE>(q, k);
    to_scores<T, false>(s, p, first, first_key);
    softmax.absorb(s, out);
    add_rows<T>(out, s, v);
  });

  float inverse[2];
#pragma unroll
  for (int side = 0; side < 2; side++) {
    const Place query = lane_place(first, side);
    const float sum = quad_sum(softmax.sum[side]);
    inverse[side] = sum == 0 ? 0 : __fdividef(1, sum);
    if (query.row < p.q_len && lane() % 4 == 0)
      *lse_at(p, query) = sum == 0 ? infinity() : softmax.peak[side] + __logf(sum);
  }
  scale_rows(out, inverse);
  store_rows(narrow<T>(out), p.out, first, p.q_len, p.dim);
}

TY_ATTENTION_KERNELS(forward)
