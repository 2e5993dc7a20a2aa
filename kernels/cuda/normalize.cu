// Frobenius normalisation. Elements are squared in units of the largest, so that no square leaves the range.
#include "normalize.h"
#include "team.cuh"

using Params = ty_normalize_params;

template <class V> struct Measure {
  V unit, squares;

  TY_DEVICE V squares_in(V other_unit) const { return squares * (unit / other_unit) * (unit / other_unit); }
};

// This block's elements.
struct Part {
  int64_t first, size;

  TY_DEVICE Part(const Params &p) {
    const int64_t start = blockIdx.x % p.parts * p.part_size;
    first = blockIdx.x / p.parts * p.size + start;
    size = min(p.part_size, p.size - start);
  }
};

template <class V, int N> TY_DEVICE void measure(const Params &p) {
  const Part part(p);
  Measure<V> mine = {V(p.eps), 0};
  TY_TEAM_FOR(at, part.size, N) {
    const auto x = load_pack<V, N>(p.x, part.first + at);
    V largest = mine.unit;
    TY_EACH(i, N) largest = fmax(largest, fabs(x.at[i]));
    if (largest > mine.unit) mine = {largest, mine.squares_in(largest)};
    const V inverse = 1 / largest;
    TY_EACH(i, N) mine.squares += (x.at[i] * inverse) * (x.at[i] * inverse);
  }
  const V unit = team_max(mine.unit), squares = team_sum(mine.squares_in(unit));
  if (threadIdx.x == 0) static_cast<Measure<V> *>(p.measures)[blockIdx.x] = {unit, squares};
}

template <class V, int N> TY_DEVICE void normalize(const Params &p) {
  const Measure<V> *measures = static_cast<Measure<V> *>(p.measures) + blockIdx.x / p.parts * p.parts;
  V unit = 0, squares = 0;
  TY_TEAM_FOR(i, p.parts, 1) unit = fmax(unit, measures[i].unit);
  unit = team_max(unit);
  TY_TEAM_FOR(i, p.parts, 1) squares += measures[i].squares_in(unit);
  const V inverse = 1 / unit, scale = 1 / greater_of<V>(sqrt(team_sum(squares)), V(p.eps) / unit);

  const Part part(p);
  TY_TEAM_FOR(at, part.size, N) {
    auto x = load_pack<V, N>(p.x, part.first + at);
    TY_EACH(i, N) x.at[i] = x.at[i] * inverse * scale;
    if constexpr (N == 1)
      store(p.y, part.first + at, x.at[0]); // float64 may go down to any precision
    else
      store_pack(p.y, part.first + at, x);
  }
}

TY_FLAVORS(ty_measure, Params, measure)
TY_FLAVORS(ty_normalize, Params, normalize)
