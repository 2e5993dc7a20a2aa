// Pooling, and the columns that make a convolution a matrix product. A gradient gathers from the windows that
// hold its element, so it needs no atomics and has the same bits on every run.
#include "element.cuh"
#include "window.h"

#define TY_LOOP(i, count) _Pragma("unroll 1") for (int i = 0; i < (count); i++)

#define TY_REAL_KERNELS(name, Params) \
  TY_KERNEL ty_##name##_float(const Params p) { name<float>(p); } \
  TY_KERNEL ty_##name##_double(const Params p) { name<double>(p); }

struct Point {
  int z, y, x;
};

TY_DEVICE Point point_at(unsigned position, unsigned height, unsigned width) {
  return {int(position / width / height), int(position / width % height), int(position % width)};
}

// The element that a thread stands for.
struct Spot {
  int64_t plane;
  int position;

  TY_DEVICE Spot(int plane_size)
      : plane(thread_index() / plane_size), position(thread_index() - plane * plane_size) {}
};

// The input that a tap of an output reads, or -1 in the padding.
TY_DEVICE int input_of(const ty_sliding_axis &axis, int output, int tap) {
  const int input = output * axis.stride + tap * axis.dilation - axis.before;
  return input >= 0 && input < axis.in ? input : -1;
}

// The output that reads an input with this tap, or -1.
TY_DEVICE int output_of(const ty_sliding_axis &axis, int input, int tap) {
  const int start = input + axis.before - tap * axis.dilation;
  const int output = axis.stride == 1 ? start : start / axis.stride;
  return start >= 0 && output < axis.out && output * axis.stride == start ? output : -1;
}

// Calls visit(tap, input position) for each tap of an output. The position is -1 in the padding.
template <class Visit> TY_DEVICE void for_each_tap(const ty_sliding &w, int position, Visit visit) {
  const Point output = point_at(position, w.height.out, w.width.out);
  int tap = 0;
  TY_LOOP(i, w.depth.kernel) TY_LOOP(j, w.height.kernel) TY_LOOP(k, w.width.kernel) {
    const int z = input_of(w.depth, output.z, i), y = input_of(w.height, output.y, j),
              x = input_of(w.width, output.x, k);
    visit(tap++, (z | y | x) < 0 ? -1 : (z * w.height.in + y) * w.width.in + x);
  }
}

// Calls visit(tap, output position) for each window that holds an input.
template <class Visit> TY_DEVICE void for_each_window(const ty_sliding &w, int position, Visit visit) {
  const Point input = point_at(position, w.height.in, w.width.in);
  TY_LOOP(i, w.depth.kernel) TY_LOOP(j, w.height.kernel) {
    const int z = output_of(w.depth, input.z, i), y = output_of(w.height, input.y, j);
    if ((z | y) < 0) continue;
    TY_LOOP(k, w.width.kernel) {
      const int x = output_of(w.width, input.x, k);
      if (x >= 0)
        visit((i * w.height.kernel + j) * w.width.kernel + k, (z * w.height.out + y) * w.width.out + x);
    }
  }
}

// Where a plane's outputs start in the row of its first tap. The next tap's row is `tap_stride` on.
struct Columns {
  int64_t tap_stride, first;

  TY_DEVICE Columns(const ty_columns_params &p, int64_t plane)
      : tap_stride(p.samples * p.window.out_plane),
        first(plane % p.channels * p.window.taps * tap_stride + plane / p.channels * p.window.out_plane) {}

  TY_DEVICE int64_t at(int tap, int output) const { return first + tap * tap_stride + output; }
};

template <class V> TY_DEVICE void unfold(const ty_columns_params &p) {
  const Spot y(p.window.out_plane);
  if (y.plane >= p.samples * p.channels) return;
  const Columns columns(p, y.plane);
  for_each_tap(p.window, y.position, [&](int tap, int input) {
    const V value = input < 0 ? 0 : load_real<V>(p.planes, y.plane * p.window.in_plane + input);
    store_real(p.columns, columns.at(tap, y.position), value);
  });
}

template <class V> TY_DEVICE void fold(const ty_columns_params &p) {
  const Spot x(p.window.in_plane);
  if (x.plane >= p.samples * p.channels) return;
  const Columns columns(p, x.plane);
  V sum = 0;
  for_each_window(p.window, x.position,
                  [&](int tap, int output) { sum += load_real<V>(p.columns, columns.at(tap, output)); });
  store_real(p.planes, thread_index(), sum);
}

TY_REAL_KERNELS(unfold, ty_columns_params)
TY_REAL_KERNELS(fold, ty_columns_params)

// Of equals the first counts, and a NaN beats every number.
template <class V> TY_DEVICE void max_pool(const ty_pool_params &p) {
  const Spot y(p.window.out_plane);
  if (y.plane >= p.planes) return;
  const int64_t first = y.plane * p.window.in_plane;
  V greatest = 0;
  int place = -1;
  for_each_tap(p.window, y.position, [&](int, int input) {
    if (input < 0) return;
    const V value = load_real<V>(p.x, first + input);
    if (place >= 0 && (value <= greatest || greatest != greatest)) return;
    greatest = value;
    place = input;
  });
  store_real(p.y, thread_index(), greatest);
  if (p.places) p.places[thread_index()] = first + place;
}

template <class V> TY_DEVICE void max_pool_grad(const ty_pool_params &p) {
  const Spot x(p.window.in_plane);
  if (x.plane >= p.planes) return;
  V sum = 0;
  for_each_window(p.window, x.position, [&](int, int output) {
    const int64_t at = x.plane * p.window.out_plane + output;
    if (p.places[at] == thread_index()) sum += load_real<V>(p.y, at);
  });
  store_real(p.x, thread_index(), sum);
}

TY_DEVICE int taps_counted(const ty_sliding_axis &axis, int output, bool counts_padding) {
  if (counts_padding && axis.dilation > 1) return axis.kernel; // even what overhangs: see ty_counted_end
  const int low = counts_padding ? -axis.before : 0, end = axis.in + (counts_padding ? axis.after : 0);
  const int start = output * axis.stride - axis.before;
  const int skipped = start < low ? (low - start - 1) / axis.dilation + 1 : 0;
  return min((end - start - 1) / axis.dilation + 1, axis.kernel) - skipped;
}

// What the sum of an output's window is divided by.
TY_DEVICE int divisor(const ty_pool_params &p, int position) {
  const ty_sliding &w = p.window;
  const Point output = point_at(position, w.height.out, w.width.out);
  return taps_counted(w.depth, output.z, p.counts_padding) *
         taps_counted(w.height, output.y, p.counts_padding) *
         taps_counted(w.width, output.x, p.counts_padding);
}

template <class V> TY_DEVICE void average_pool(const ty_pool_params &p) {
  const Spot y(p.window.out_plane);
  if (y.plane >= p.planes) return;
  V sum = 0;
  for_each_tap(p.window, y.position, [&](int, int input) {
    if (input >= 0) sum += load_real<V>(p.x, y.plane * p.window.in_plane + input);
  });
  store_real(p.y, thread_index(), sum / divisor(p, y.position));
}

template <class V> TY_DEVICE void average_pool_grad(const ty_pool_params &p) {
  const Spot x(p.window.in_plane);
  if (x.plane >= p.planes) return;
  V sum = 0;
  for_each_window(p.window, x.position, [&](int, int output) {
    sum += load_real<V>(p.y, x.plane * p.window.out_plane + output) / divisor(p, output);
  });
  store_real(p.x, thread_index(), sum);
}

TY_REAL_KERNELS(max_pool, ty_pool_params)
TY_REAL_KERNELS(max_pool_grad, ty_pool_params)
TY_REAL_KERNELS(average_pool, ty_pool_params)
TY_REAL_KERNELS(average_pool_grad, ty_pool_params)
