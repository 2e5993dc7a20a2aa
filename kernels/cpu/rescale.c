#include "rescale.h"

#include "simd.h"

/* The compiler keeps half a vector of floats, widened, in one register. */
typedef float narrow __attribute__((vector_size(TY_LANES * 2)));
typedef double wide __attribute__((vector_size(TY_LANES * 4)));

typedef union halves {
  ty_vf whole;
  narrow half[2];
} halves;

static double sum_squares(ty_format format, const void *in, int64_t count) {
  wide low_sum = {0}, high_sum = {0};
  for (int64_t i = 0; i < count; i += TY_LANES) {
    halves v = {ty_vread(format, in, i, count - i)};
    wide low = __builtin_convertvector(v.half[0], wide), high = __builtin_convertvector(v.half[1], wide);
    low_sum += low * low;
    high_sum += high * high;
  }
  double sum = 0;
  for (int i = 0; i < TY_LANES / 2; i++) sum += low_sum[i] + high_sum[i];
  return sum;
}

/* The factor need not be in the range of floats, so it is applied in two parts. The first is exact. */
static void scale(ty_format format, const void *in, int64_t count, double factor, float *out) {
  float coarse = factor < 0x1p-64 ? 0x1p-64f : 1, fine = (float)(factor / coarse);
  for (int64_t i = 0; i < count; i += TY_LANES)
    ty_vwrite(TY_FORMAT_F32, out, i, ty_vread(format, in, i, count - i) * coarse * fine, count - i);
}

const ty_rescale_kernels TY_ISA_SYMBOL(ty_rescale) = {sum_squares, scale};
