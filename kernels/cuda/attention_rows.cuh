// What every attention kernel knows about rows: where they lie, and which keys a query sees.
#pragma once

#include "attention.h"
#include "tensor_core.cuh"

constexpr int TILE = TY_ATTENTION_TILE;
constexpr float LOG2_E = 1.4426950408889634f;
constexpr float LN_2 = 0.6931471805599453f;

using Params = ty_attention_params;

// A row of a [batch, length, heads, dim] tensor.
struct Place {
  int batch, head, row;
};

TY_DEVICE float infinity() { return __uint_as_float(0x7f800000); }

// Within 2 ulps. Unlike exp2f it spends nothing on subnormal results, which it flushes to zero.
TY_DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

TY_DEVICE int tiles_in(int length) { return (unsigned(length) + TILE - 1) / TILE; }

// How many query heads share a head of keys and values.
TY_DEVICE int group_size(const Params &p) { return unsigned(p.heads) / unsigned(p.kv_heads); }

// How many tiles of keys, from the first, a tile of queries sees.
TY_DEVICE int key_tiles_seen(const Params &p, int query_tile) {
  return p.causal ? min(query_tile + 1, tiles_in(p.kv_len)) : tiles_in(p.kv_len);
}

// How many tiles of queries, up to the last, see a tile of keys. Never zero: one that is wholly hidden
// stands in for none.
TY_DEVICE int query_tiles_seeing(const Params &p, int key_tile) {
  return p.causal ? max(tiles_in(p.q_len) - key_tile, 1) : tiles_in(p.q_len);
}

TY_DEVICE uint16_t *row_at(const ty_attention_view &view, Place at) {
  return static_cast<uint16_t *>(view.data) + at.batch * view.batch_stride + at.head * view.head_stride +
         at.row * view.row_stride;
}

TY_DEVICE float *lse_at(const Params &p, Place query) {
  return p.lse + (int64_t(query.batch) * p.heads + query.head) * p.q_len + query.row;
}

TY_DEVICE ty_attention_stat *stat_at(const Params &p, Place query) {
  return p.stats + (int64_t(query.batch) * p.heads + query.head) * tiles_in(p.q_len) * TILE + query.row;
}

// This lane's row on one side of the warp's 16 rows from `first`.
TY_DEVICE Place lane_place(Place first, int side) {
  return {first.batch, first.head, first.row + row_on(side)};
}

// A query past the end counts as one that sees nothing.
TY_DEVICE float load_lse(const Params &p, Place query) {
  return query.row < p.q_len ? *lse_at(p, query) : infinity();
}
