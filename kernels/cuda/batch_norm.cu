// Batch norm.
#include "batch_norm.h"
#include "team.cuh"

using Params = ty_batch_norm_params;

template <class V> TY_DEVICE V value_or(ty_array array, int64_t channel, V absent) {
  return array.data ? load_real<V>(array, channel) : absent;
}

template <class V> TY_DEVICE V rstd_of(const Params &p, int64_t channel) {
  return rsqrt(load_real<V>(p.variance, channel) + V(p.epsilon));
}

template <class V, int N> TY_DEVICE void sums(const Params &p) {
  const int64_t channel = blockIdx.x % p.channels, part = blockIdx.x / p.channels, count = p.batch * p.run;
  const V mean = value_or<V>(p.mean, channel, 0);
  V sum = 0, weighted = 0;
#pragma unroll 1
  for (int64_t i = (part * blockDim.x + threadIdx.x) * N; i < count; i += p.parts * blockDim.x * N) {
    const int64_t at = i + (i / p.run * (p.channels - 1) + channel) * p.run;
    const auto x = load_pack<V, N>(p.x, at), grad = load_pack_or<V, N>(p.y_grad, at, 0);
    TY_EACH(j, N) {
      const V centered = x.at[j] - mean;
      sum += p.y_grad.data ? grad.at[j] : p.mean.data ? centered * centered : centered;
      weighted += grad.at[j] * centered;
    }
  }
  sum = team_sum(sum);
  weighted = team_sum(weighted);
  if (threadIdx.x != 0) return;
  store_real(p.sums, blockIdx.x, p.y_grad.data ? sum : sum / V(count));
  if (p.y_grad.data) store_real(p.weighted_sums, blockIdx.x, weighted * rstd_of<V>(p, channel));
}

template <class V, int N> TY_DEVICE void normalize(const Params &p) {
  const int64_t at = thread_index() * N, channel = at / p.run % p.channels;
  if (at >= p.batch * p.channels * p.run) return;
  auto x = load_pack<V, N>(p.x, at);
  const V mean = load_real<V>(p.mean, channel), bias = value_or<V>(p.bias, channel, 0);
  const V factor = rstd_of<V>(p, channel) * value_or<V>(p.weight, channel, 1);
  TY_EACH(i, N) x.at[i] = (x.at[i] - mean) * factor + bias;
  store_pack(p.out, at, x);
}

template <class V, int N> TY_DEVICE void normalize_grad(const Params &p) {
  const int64_t at = thread_index() * N, channel = at / p.run % p.channels;
  if (at >= p.batch * p.channels * p.run) return;
  const Fetched<V, N> fetched_x(p.x, at), fetched_grad(p.y_grad, at);
  const V mean = load_real<V>(p.mean, channel), rstd = rstd_of<V>(p, channel), count = V(p.batch * p.run);
  const V shared = load_real<V>(p.sums, channel) / count,
          along = load_real<V>(p.weighted_sums, channel) / count * rstd;
  const V factor = rstd * value_or<V>(p.weight, channel, 1);
  const auto x = fetched_x.widen();
  auto grad = fetched_grad.widen();
  TY_EACH(i, N) grad.at[i] = (grad.at[i] - shared - (x.at[i] - mean) * along) * factor;
  store_pack(p.out, at, grad);
}

TY_FLAVORS(ty_batch_norm_sums, Params, sums)
TY_FLAVORS(ty_batch_norm, Params, normalize)
TY_FLAVORS(ty_batch_norm_grad, Params, normalize_grad)
