// Softmax and cross-entropy.
#include "softmax.h"
#include "team.cuh"

// The sum of exp(x - shift) over a row, whose largest element is the shift.
template <class V> struct Exponentials { V shift, sum; };

template <class V> TY_DEVICE V shift_for(V largest) { return largest == -INFINITY ? 0 : largest; }

// Reads the row once: the sum so far is rescaled whenever a larger element turns up.
template <class V, int N>
TY_DEVICE Exponentials<V> sum_exponentials(ty_array x, int64_t first, int64_t width, int64_t stride) {
  V largest = -INFINITY, sum = 0;
  TY_TEAM_FOR(column, width, N) {
    const auto pack = load_pack<V, N>(x, first + column * stride);
    const V before = largest;
    TY_EACH(i, N) largest = fmax(largest, pack.at[i]);
    const V shift = shift_for(largest);
    sum *= exp(before - shift);
    TY_EACH(i, N) sum += exp(pack.at[i] - shift);
  }
  const V shift = shift_for(team_max(largest));
  return {shift, team_sum(sum * exp(largest - shift))};
}

template <class V, int N> TY_DEVICE void softmax(const ty_softmax_params &p) {
  const int64_t row = team_index();
  if (row >= p.rows) return;
  const int64_t first = row / p.inner * p.width * p.inner + row % p.inner;
  const auto [shift, sum] = sum_exponentials<V, N>(p.x, first, p.width, p.inner);
  const V norm = p.logarithm ? log(sum) : 1 / sum;
  TY_TEAM_FOR(column, p.width, N) {
    auto x = load_pack<V, N>(p.x, first + column * p.inner);
    TY_EACH(i, N) x.at[i] = p.logarithm ? x.at[i] - shift - norm : exp(x.at[i] - shift) * norm;
    store_pack(p.y, first + column * p.inner, x);
  }
}

TY_FLAVORS(ty_softmax, ty_softmax_params, softmax)

using Params = ty_loss_params;

TY_DEVICE bool counts(const Params &p, int64_t target) {
  return target != p.ignored && target >= 0 && target < p.width;
}

template <class V, int N> TY_DEVICE void row_losses(const Params &p) {
  const int64_t row = team_index();
  if (row >= p.rows) return;
  const auto [shift, sum] = sum_exponentials<V, N>(p.logits, row * p.width, p.width, 1);
  if (threadIdx.x != 0) return;
  const int64_t target = p.targets[row];
  const V log_sum = log(sum);
  store_real<V>(p.losses, row,
                counts(p, target) ? shift - load_real<V>(p.logits, row * p.width + target) + log_sum : 0);
  store_real(p.lse, row, shift + log_sum);
}

TY_FLAVORS(ty_row_losses, Params, row_losses)

template <class V> TY_DEVICE void total_loss(const Params &p) {
  double sum = 0, count = 0;
  TY_TEAM_FOR(row, p.rows, 1) {
    if (p.total.data) sum += load_real<V>(p.losses, row);
    count += counts(p, p.targets[row]);
  }
  sum = team_sum(sum);
  count = team_sum(count);
  if (threadIdx.x != 0) return;
  store_real<V>(p.total, 0, p.mean ? sum / count : sum);
  store_real<V>(p.count, 0, count);
}

TY_KERNEL ty_total_loss_float(const Params p) { total_loss<float>(p); }
TY_KERNEL ty_total_loss_double(const Params p) { total_loss<double>(p); }

template <class V, int N> TY_DEVICE void loss_grad(const Params &p) {
  const int64_t row = team_index();
  if (row >= p.rows) return;
  const int64_t target = p.targets[row];
  const V lse = load_real<V>(p.lse, row);
  const V scale = load_real<V>(p.grad, row * p.grad_stride) / (p.mean ? load_real<V>(p.count, 0) : 1);
  TY_TEAM_FOR(column, p.width, N) {
    auto x = splat<V, N>(0);
    if (counts(p, target)) {
      x = load_pack<V, N>(p.logits, row * p.width + column);
      const int hit = uint64_t(target - column) < N ? int(target - column) : -1;
      TY_EACH(i, N) x.at[i] = (exp(x.at[i] - lse) - (i == hit)) * scale;
    }
    store_pack(p.logits_grad, row * p.width + column, x);
  }
}

TY_FLAVORS(ty_loss_grad, Params, loss_grad)
