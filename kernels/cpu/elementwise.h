/* Elementwise functions of dense arrays, whose operands all have one type. A truth value is 0 or 1 of it. */
#ifndef TY_KERNELS_CPU_ELEMENTWISE_H
#define TY_KERNELS_CPU_ELEMENTWISE_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "isa.h"

#define TY_MAP_INPUTS 3

/* An input is either `out` itself or apart from it. */
typedef void ty_map(void *out, const void *const *in, int64_t n);

/* The functions of every type, and those of floating types alone. No integer divisor may be 0. `mod` has the
 * divisor's sign, and `fmod` the dividend's. A `_grad` takes the gradient first. The roots are `pow` of
 * 1/2 and -1/2, which unlike `sqrt` takes -0 for 0 and -infinity for infinity. */
/* clang-format off */
#define TY_COMMON_MAPS(X) \
  X(neg) X(abs) X(sign) X(relu) X(relu_grad) X(add) X(sub) X(mul) X(div) X(pow) X(mod) X(fmod) X(min) X(max) \
  X(clip) X(equal) X(less) X(less_or_equal) X(greater) X(greater_or_equal) X(where) X(unequal) X(is_zero)
#define TY_FLOATING_MAPS(X) \
  X(floor) X(ceil) X(round) X(exp) X(log) X(sqrt) X(reciprocal) X(sin) X(cos) X(erf) X(tanh) X(sigmoid) \
  X(gelu) X(gelu_tanh) X(gelu_grad) X(gelu_tanh_grad) X(is_nan) X(is_inf) X(is_positive_inf) \
  X(is_negative_inf) X(never) X(square) X(cube) X(root) X(inverse_root) X(silu) X(silu_grad) \
  X(leaky_relu) X(hard_sigmoid) X(hard_swish) X(elu) X(softplus) X(mish)
/* clang-format on */

#define TY_MAP_ID(name) ty_map_##name,
typedef enum ty_map_id { TY_COMMON_MAPS(TY_MAP_ID) TY_FLOATING_MAPS(TY_MAP_ID) TY_MAP_COUNT } ty_map_id;

/* Combines `n` elements, at least one, into `*result`. With `resume`, what it holds takes part. */
typedef void ty_fold(void *result, bool resume, const void *in, int64_t n);

typedef struct ty_maps {
  ty_map *map[TY_MAP_COUNT];
  ty_fold *sum, *min, *max;
  /* The first or last position that holds `*value`, which must be there. A NaN matches any NaN. */
  int64_t (*find)(const void *value, bool last, const void *in, int64_t n);
} ty_maps;

#define TY_FOLD_ENTRIES .sum = fold_sum, .min = fold_min, .max = fold_max, .find = find

#define TY_DEFINE_FIND(type) \
  static int64_t find(const void *value, bool last, const void *in, int64_t n) { \
    const type wanted = *(const type *)value, *x = in; \
    int64_t at = last ? n - 1 : 0; \
    while (x[at] != wanted && !isnan((double)x[at])) at += last ? -1 : 1; \
    return at; \
  }

#define TY_MAP_ENTRY(name) .map[ty_map_##name] = map_##name,

/* Defines map_<name> one element at a time. `formula` is of a, b and c, of which the first `inputs` are read.
 */
#define TY_SCALAR_MAP(type, name, inputs, formula) \
  static void map_##name(void *out, const void *const *in, int64_t n) { \
    const type *first = in[0], *second = in[inputs > 1], *third = in[inputs - 1]; \
    for (int64_t i = 0; i < n; i++) { \
      type a = first[i], b = second[i], c = third[i]; \
      (void)a, (void)b, (void)c; \
      ((type *)out)[i] = (type)(formula); \
    } \
  }

/* The tanh approximation of GELU is x sigmoid(x (A + B x^2)). */
#define TY_GELU_A 1.5957691216057308
#define TY_GELU_B (TY_GELU_A * 0.044715)

TY_ISA_TABLES(ty_maps, ty_float_maps)
extern const ty_maps ty_double_maps, ty_signed_maps, ty_unsigned_maps; /* all of 64 bits */

#endif
