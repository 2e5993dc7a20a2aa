// Layer norm and RMS norm.
#include "norm.h"
#include "team.cuh"

using Params = ty_norm_params;

// The later passes over a row find it in the cache.
template <class V, int N> TY_DEVICE void norm(const Params &p) {
  const int64_t row = team_index(), first = row * p.width;
  if (row >= p.rows) return;
  V mean = 0, squares = 0;
  if (p.centered) {
    TY_TEAM_FOR(column, p.width, N) {
      const auto x = load_pack<V, N>(p.x, first + column);
      TY_EACH(i, N) mean += x.at[i];
    }
    mean = team_sum(mean) / V(p.width);
  }
  TY_TEAM_FOR(column, p.width, N) {
    const auto x = load_pack<V, N>(p.x, first + column);
    TY_EACH(i, N) squares += (x.at[i] - mean) * (x.at[i] - mean);
  }
  const V rstd = rsqrt(team_sum(squares) / V(p.width) + V(p.epsilon));
  if (threadIdx.x == 0) {
    store_real(p.mean, row, mean);
    store_real(p.rstd, row, rstd);
  }
  if (!p.y.data) return;
  TY_TEAM_FOR(column, p.width, N) {
    auto x = load_pack<V, N>(p.x, first + column);
    const auto weight = load_pack_or<V, N>(p.weight, column, 1), bias = load_pack_or<V, N>(p.bias, column, 0);
    TY_EACH(i, N) x.at[i] = (x.at[i] - mean) * rstd * weight.at[i] + bias.at[i];
    store_pack(p.y, first + column, x);
  }
}

TY_FLAVORS(ty_norm, Params, norm)

// A team's sums of one gradient over its rows. A thread keeps its first pack of columns in registers, and
// few rows are wide enough to give it another.
template <class V, int N> struct ColumnSums {
  const ty_array sums;
  const int64_t first;
  Pack<V, N> kept = splat<V, N>(0);

  TY_DEVICE void add(int64_t row, int64_t column, Pack<V, N> terms) {
    if (column == threadIdx.x * N) return add_pack(kept, terms);
    if (!sums.data) return;
    if (row != team_index()) add_pack(terms, load_pack<V, N>(sums, first + column));
    store_pack(sums, first + column, terms);
  }

  TY_DEVICE void finish(int64_t width) const {
    if (sums.data && threadIdx.x * N < width) store_pack(sums, first + threadIdx.x * N, kept);
  }
};

template <class V, int N> TY_DEVICE void norm_grad(const Params &p) {
  if (team_index() >= p.rows) return;
  ColumnSums<V, N> weight_grad{p.weight_grads, team_index() * p.width},
      bias_grad{p.bias_grads, weight_grad.first};
#pragma unroll 1
  for (int64_t row = team_index(); row < p.rows; row += team_count()) {
    const int64_t first = row * p.width;
    const V mean = p.centered ? load_real<V>(p.mean, row) : 0, rstd = load_real<V>(p.rstd, row);
    V sum = 0, dot = 0;
    TY_TEAM_FOR(column, p.width, N) {
      const Fetched<V, N> fetched_x(p.x, first + column), fetched_dy(p.y_grad, first + column);
      const auto weight = load_pack_or<V, N>(p.weight, column, 1), dy = fetched_dy.widen();
      auto x = fetched_x.widen();
      TY_EACH(i, N) {
        x.at[i] = (x.at[i] - mean) * rstd * dy.at[i];
        sum += dy.at[i] * weight.at[i];
        dot += x.at[i] * weight.at[i];
      }
      weight_grad.add(row, column, x);
      bias_grad.add(row, column, dy);
    }
    if (!p.x_grad.data) continue;

    sum = p.centered ? team_sum(sum) / V(p.width) : 0;
    dot = team_sum(dot) / V(p.width);
    TY_TEAM_FOR(column, p.width, N) {
      const Fetched<V, N> fetched_x(p.x, first + column), fetched_dy(p.y_grad, first + column);
      const auto weight = load_pack_or<V, N>(p.weight, column, 1), dy = fetched_dy.widen();
      auto x = fetched_x.widen();
      TY_EACH(i, N) x.at[i] = (dy.at[i] * weight.at[i] - sum - (x.at[i] - mean) * rstd * dot) * rstd;
      store_pack(p.x_grad, first + column, x);
    }
  }
  weight_grad.finish(p.width);
  bias_grad.finish(p.width);
}

TY_FLAVORS(ty_norm_grad, Params, norm_grad)
