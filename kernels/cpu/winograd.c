#include "winograd.h"

#include "transpose.h"

#define UNROLLED _Pragma("GCC unroll 6")

/* Polynomials are evaluated at 0, +-A, +-B and infinity. These lose fewer bits than 1 and 2 do. */
#define A 0.625f
#define B 1.5f
#define AA (A * A)
#define BB (B * B)
#define AT_A (1 / (2 * AA * (AA - BB)))
#define AT_B (1 / (2 * BB * (BB - AA)))

/* Along one axis: how much of each of `side` pixels goes to each point. */
typedef struct map {
  int side;
  float at[TY_PATCH_SIDE][TY_PATCH_SIDE];
} map;

/* clang-format off */
static const map patch = {TY_PATCH_SIDE, {
    {AA * BB, 0, -(AA + BB), 0, 1, 0},
    {0, -A * BB, -BB, A, 1, 0},
    {0, A * BB, -BB, -A, 1, 0},
    {0, -B * AA, -AA, B, 1, 0},
    {0, B * AA, -AA, -B, 1, 0},
    {0, AA * BB, 0, -(AA + BB), 0, 1}}};

static const map filter = {TY_FILTER_SIDE, {
    {1 / (AA * BB), 0, 0},
    {AT_A, A * AT_A, AA * AT_A},
    {AT_A, -A * AT_A, AA * AT_A},
    {AT_B, B * AT_B, BB * AT_B},
    {AT_B, -B * AT_B, BB * AT_B},
    {0, 0, 1}}};

static const map tile = {TY_TILE_SIDE, {
    {1, 0, 0, 0},
    {1, A, AA, A * AA},
    {1, -A, AA, -A * AA},
    {1, B, BB, B * BB},
    {1, -B, BB, -B * BB},
    {0, 0, 0, 1}}};
/* clang-format on */

/* Once the loops are unrolled the weights are constants, and these tests cost nothing. */
TY_INLINE ty_vf add_term(ty_vf sum, float weight, ty_vf term) {
  return weight == 0 ? sum : weight == 1 ? sum + term : ty_vfma(ty_vsplat(weight), term, sum);
}

#define NOTHING ty_vsplat(-0.0f) /* the compiler drops an addition to this, but not to +0 */

/* Points come in pairs, at x and -x, which share the sums of the even and of the odd terms. */
TY_INLINE void spread(const map *m, const ty_vf *pixels, ty_vf *points) {
  UNROLLED for (int p = 0; p < TY_PATCH_SIDE; p++) {
    if (p == 2 || p == 4) continue;
    ty_vf even = NOTHING, odd = NOTHING;
    UNROLLED for (int i = m->side - 1; i >= 0; i--) {
      if (i % 2)
        odd = add_term(odd, m->at[p][i], pixels[i]);
      else
        even = add_term(even, m->at[p][i], pixels[i]);
    }
    points[p] = even + odd;
    if (p == 1 || p == 3) points[p + 1] = even - odd;
  }
}

TY_INLINE void collect(const map *m, const ty_vf *points, ty_vf *pixels) {
  ty_vf at_a[] = {points[1] + points[2], points[1] - points[2]};
  ty_vf at_b[] = {points[3] + points[4], points[3] - points[4]};
  UNROLLED for (int i = 0; i < m->side; i++) {
    ty_vf ends = add_term(add_term(NOTHING, m->at[0][i], points[0]), m->at[5][i], points[5]);
    pixels[i] = add_term(add_term(ends, m->at[1][i], at_a[i % 2]), m->at[3][i], at_b[i % 2]);
  }
}

TY_INLINE void to_points(const ty_transform *t, const map *m) {
  int64_t channels = t->channels, stride = t->point_stride;
  for (int64_t c = 0; c < channels; c += TY_LANES) {
    ty_vf rows[TY_PATCH_SIDE][TY_PATCH_SIDE], in[TY_PATCH_SIDE], out[TY_PATCH_SIDE];
    for (int i = 0; i < m->side; i++) {
      UNROLLED for (int j = 0; j < m->side; j++) in[j] = ty_vload(t->pixels[i * m->side + j] + c);
      spread(m, in, rows[i]);
    }
    float *point = t->points + c;
    for (int j = 0; j < TY_PATCH_SIDE; j++) {
      UNROLLED for (int i = 0; i < m->side; i++) in[i] = rows[i][j];
      spread(m, in, out);
      UNROLLED for (int i = 0; i < TY_PATCH_SIDE; i++, point += stride) ty_vstore(point, out[i]);
    }
  }
}

/* The result is added to the pixels, or else to the bias. */
TY_INLINE void to_pixels(const ty_transform *t, const map *m, bool add) {
  int64_t channels = t->channels, stride = t->point_stride;
  for (int64_t c = 0; c < channels; c += TY_LANES) {
    ty_vf columns[TY_PATCH_SIDE][TY_PATCH_SIDE], in[TY_PATCH_SIDE], out[TY_PATCH_SIDE];
    const float *point = t->points + c;
    for (int j = 0; j < TY_PATCH_SIDE; j++) {
      UNROLLED for (int i = 0; i < TY_PATCH_SIDE; i++, point += stride) in[i] = ty_vload(point);
      collect(m, in, columns[j]);
    }
    ty_vf bias = add ? NOTHING : ty_vload(t->bias + c);
    for (int i = 0; i < m->side; i++) {
      UNROLLED for (int j = 0; j < TY_PATCH_SIDE; j++) in[j] = columns[j][i];
      collect(m, in, out);
      UNROLLED for (int j = 0; j < m->side; j++) {
        float *pixel = t->pixels[i * m->side + j] + c;
        ty_vstore(pixel, out[j] + (add ? ty_vload(pixel) : bias));
      }
    }
  }
}

static void from_patch(const ty_transform *t) { to_points(t, &patch); }
static void from_filter(const ty_transform *t) { to_points(t, &filter); }
static void from_tile(const ty_transform *t) { to_points(t, &tile); }
static void add_to_patch(const ty_transform *t) { to_pixels(t, &patch, true); }
static void add_to_filter(const ty_transform *t) { to_pixels(t, &filter, true); }
static void to_tile(const ty_transform *t) { to_pixels(t, &tile, false); }

/* The last square along an axis overlaps the one before it. */
static int64_t square_at(int64_t next, int64_t length) {
  return next + TY_LANES <= length ? next : length - TY_LANES;
}

/* It goes by squares of one vector. The processor does not foresee several short channels that are read side
 * by side, so each square asks for a piece of the channels that come next. */
TY_INLINE void transpose_image(const ty_image *image, bool to_last) {
  int64_t channels = image->channels, plane = image->plane, stride = image->pixel_stride,
          size = sizeof(float);
  float *first = image->first, *last = image->last;
  for (int64_t c = 0; plane < TY_LANES && c < channels; c++) {
    for (int64_t p = 0; p < plane; p++) {
      float *in_first = first + c * plane + p, *in_last = last + p * stride + c;
      *(to_last ? in_last : in_first) = *(to_last ? in_first : in_last);
    }
  }
  for (int64_t band = 0; plane >= TY_LANES && band < channels; band += TY_LANES) {
    uintptr_t ahead = (uintptr_t)first + (band + TY_LANES) * plane * size;
    for (int64_t next = 0; next < plane; next += TY_LANES) {
      for (int line = 0; line < TY_LANES * TY_LANES / 16; line++, ahead += 64)
        __builtin_prefetch((void *)ahead);
      int64_t c = square_at(band, channels), p = square_at(next, plane);
      float *in_first = first + c * plane + p, *in_last = last + p * stride + c;
      if (to_last)
        ty_transpose_lines((const char *)in_first, plane * size, TY_LANES, in_last, stride);
      else
        ty_transpose_lines((const char *)in_last, stride * size, TY_LANES, in_first, plane);
    }
  }
}

static void to_channels_last(const ty_image *image) { transpose_image(image, true); }
static void to_channels_first(const ty_image *image) { transpose_image(image, false); }

const ty_winograd_kernels TY_ISA_SYMBOL(ty_winograd) = {from_patch,       from_filter,      to_tile,
                                                        add_to_patch,     add_to_filter,    from_tile,
                                                        to_channels_last, to_channels_first};
