// Sequences and random numbers. Products and sums are rounded apart, as on the CPU.
#include "create.h"
#include "element.cuh"

TY_DEVICE double affine(double offset, double scale, double x) {
  return __dadd_rn(offset, __dmul_rn(scale, x));
}

TY_KERNEL ty_range(const ty_range_params p) {
  const int64_t at = thread_index(), dtype = p.out.dtype;
  if (at >= p.count) return;
  if (dtype == FLOAT32 || dtype == FLOAT64 || dtype == FLOAT16 || dtype == BFLOAT16)
    store(p.out, at, affine(p.start, p.step, at));
  else
    store(p.out, at, p.integer_start + uint64_t(at) * p.integer_step);
}

TY_KERNEL ty_random_narrow(const ty_random_params p) {
  const int64_t first = thread_index() * 4;
  if (first >= p.count) return;
  const ty_draw draw = ty_philox(p.seed, p.stream, thread_index());
  float values[4];
  if (p.distribution == TY_DRAW_UNIFORM) {
    TY_EACH(i, 4) values[i] = ty_uniform_value(p.uniform, ty_unit_float(draw.words[i]));
  } else {
    TY_EACH(i, 2) ty_normal_floats(draw.words[2 * i], draw.words[2 * i + 1], values + 2 * i);
    TY_EACH(i, 4) values[i] = affine(p.mean, p.scale, values[i]);
  }
  TY_EACH(i, 4) {
    if (first + i < p.count) store_float(p.out, first + i, values[i]);
  }
}

TY_KERNEL ty_random_wide(const ty_random_params p) {
  const int64_t first = thread_index() * 2;
  if (first >= p.count) return;
  const ty_draw draw = ty_philox(p.seed, p.stream, thread_index());
  double normal[2] = {};
  if (p.distribution == TY_DRAW_NORMAL)
    ty_normal_doubles(ty_draw_half(draw, 0), ty_draw_half(draw, 1), normal);
  TY_EACH(i, 2) {
    if (first + i >= p.count) return;
    const uint64_t bits = ty_draw_half(draw, i);
    if (p.distribution == TY_DRAW_INTEGER)
      store(p.out, first + i, ty_random_integer(p.low, p.high, bits));
    else if (p.distribution == TY_DRAW_UNIFORM)
      element<double>(p.out, first + i) = ty_uniform_value(p.uniform, ty_unit_double(bits));
    else
      element<double>(p.out, first + i) = affine(p.mean, p.scale, normal[i]);
  }
}

TY_KERNEL ty_dropout(const ty_dropout_params p) {
  const int64_t first = thread_index() * 4;
  if (first >= p.count) return;
  float x[4];
  TY_EACH(i, 4) x[i] = first + i < p.count ? load_float(p.x, first + i) : 0;
  const ty_draw draw = ty_philox(p.seed, p.stream, thread_index());
  TY_EACH(i, 4) {
    if (first + i >= p.count) return;
    const bool kept = ty_unit_float(draw.words[i]) >= p.ratio;
    store_float(p.y, first + i, kept ? x[i] * p.scale : 0);
    if (p.mask) p.mask[first + i] = kept;
  }
}
