#include "unfold.h"

#include "simd.h"

TY_INLINE ty_vf kept(const ty_tap_line *line, int64_t j, ty_vf v) {
  return line->keep ? ty_vkeep((ty_vi)ty_vload((const float *)line->keep + line->first + j), v) : v;
}

static void unfold(const ty_tap_line *line) {
  ty_tap_line l = *line;
  int64_t seen = l.end - l.first;
  for (int64_t c = 0; c < l.channels; c++) {
    const float *in = l.image + c * l.image_stride;
    float *out = l.columns + c * l.column_stride;
    for (int64_t j = 0; j < l.first; j += TY_LANES) ty_vstore(out + j, ty_vsplat(0));
    int64_t j = 0;
    if (l.step == 1)
      for (; j < seen; j += TY_LANES)
        ty_vstore(out + l.first + j, kept(&l, j, ty_vread(TY_FORMAT_F32, in, j, seen - j)));
    else
      for (; j < seen; j++) out[l.first + j] = in[j * l.step];
    for (j += l.first; j < l.count; j += TY_LANES) ty_vstore(out + j, ty_vsplat(0));
  }
}

static void fold(const ty_tap_line *line) {
  ty_tap_line l = *line;
  int64_t seen = l.end - l.first;
  for (int64_t c = 0; c < l.channels; c++) {
    const float *in = l.columns + c * l.column_stride + l.first;
    float *out = l.image + c * l.image_stride;
    int64_t j = 0;
    if (l.step == 1)
      for (; j + TY_LANES <= seen; j += TY_LANES)
        ty_vstore(out + j, ty_vload(out + j) + kept(&l, j, ty_vload(in + j)));
    for (; j < seen; j++) out[j * l.step] += !l.keep || l.keep[l.first + j] ? in[j] : 0;
  }
}

const ty_unfold_kernels TY_ISA_SYMBOL(ty_unfold) = {unfold, fold};
