// Floating-point arithmetic. The approximate instructions are as exact as the host's mathematics library.
#include "decoder.h"
#include "machine.h"

#include <fenv.h>
#include <math.h>

// Defines name_f32 and name_f64 from one expression in x, y and z. F(f) is the library function for the type.
#define ARITHMETIC(name, ...) \
  static inline float name##_single(float x, float y, float z) { \
    (void)y, (void)z; \
    return __VA_ARGS__; \
  } \
  static inline double name##_double(double x, double y, double z) { \
    (void)y, (void)z; \
    return __VA_ARGS__; \
  } \
  SIM_LANEWISE(name##_f32, sim_f32_bits(name##_single(sim_f32(a), sim_f32(b), sim_f32(c)))) \
  SIM_LANEWISE(name##_f64, sim_f64_bits(name##_double(sim_f64(a), sim_f64(b), sim_f64(c))))
#define F(function) _Generic(x, float : function##f, double : (function))

// min and max put -0 below +0, and ignore one NaN.
#define IS_BELOW(x, y) ((x) < (y) || ((x) == (y) && F(copysign)(1, x) < 0))

ARITHMETIC(add, x + y)
ARITHMETIC(sub, x - y)
ARITHMETIC(mul, (x * y))
ARITHMETIC(fma, F(fma)(x, y, z))
ARITHMETIC(div, x / y)
ARITHMETIC(abs, F(fabs)(x))
ARITHMETIC(neg, -x)
ARITHMETIC(min, y != y || IS_BELOW(x, y) ? x : y)
ARITHMETIC(max, y != y || IS_BELOW(y, x) ? x : y)
ARITHMETIC(min_nan, x != x || IS_BELOW(x, y) ? x : y)
ARITHMETIC(max_nan, x != x || IS_BELOW(y, x) ? x : y)
ARITHMETIC(copysign, F(copysign)(y, x))
ARITHMETIC(rcp, 1 / x)
ARITHMETIC(sqrt, F(sqrt)(x))
ARITHMETIC(rsqrt, 1 / F(sqrt)(x))
ARITHMETIC(ex2, F(exp2)(x))
ARITHMETIC(lg2, F(log2)(x))
ARITHMETIC(sin, F(sin)(x))
ARITHMETIC(cos, F(cos)(x))
ARITHMETIC(tanh, F(tanh)(x))

// x * y + z for 16-bit floats. An inexact sum is made odd, so that rounding it again gives the right result.
static uint64_t fma_to_odd(double x, double y, double z) {
  double product = x * y;
  double sum = product + z;
  double part = sum - product;
  double error = (product - (sum - part)) + (z - part);
  uint64_t bits = sim_f64_bits(sum);
  if (!isfinite(sum) || error == 0 || bits & 1) return bits;
  return (error > 0) == (sum > 0) ? bits + 1 : bits - 1;
}

SIM_LANEWISE(fma_half, fma_to_odd(sim_f64(a), sim_f64(b), sim_f64(c)))

#define BOTH(name) name##_f32, name##_f64

static const struct operation {
  const char *opcode, *modifier;
  int sources;
  sim_compute *on_f32, *on_f64;
} operations[] = {
    {"add", NULL, 2, BOTH(add)},     {"sub", NULL, 2, BOTH(sub)},           {"mul", NULL, 2, BOTH(mul)},
    {"div", NULL, 2, BOTH(div)},     {"fma", NULL, 3, BOTH(fma)},           {"mad", NULL, 3, BOTH(fma)},
    {"abs", NULL, 1, BOTH(abs)},     {"neg", NULL, 1, BOTH(neg)},           {"min", ".NaN", 2, BOTH(min_nan)},
    {"min", NULL, 2, BOTH(min)},     {"max", ".NaN", 2, BOTH(max_nan)},     {"max", NULL, 2, BOTH(max)},
    {"rcp", NULL, 1, BOTH(rcp)},     {"copysign", NULL, 2, BOTH(copysign)}, {"sqrt", NULL, 1, BOTH(sqrt)},
    {"rsqrt", NULL, 1, BOTH(rsqrt)}, {"ex2", NULL, 1, BOTH(ex2)},           {"lg2", NULL, 1, BOTH(lg2)},
    {"sin", NULL, 1, BOTH(sin)},     {"cos", NULL, 1, BOTH(cos)},           {"tanh", NULL, 1, BOTH(tanh)},
};

// One element of each source, ready for `compute`. 16-bit floats are computed as doubles.
static void load_element(const sim_warp *warp, const sim_instruction *in, int element,
                         sim_register operands[3]) {
  const sim_type *type = in->type;
  for (int i = 0; i < in->count; i++) {
    const uint64_t *source = sim_read(warp, in->src[i]);
    for (int lane = 0; lane < SIM_LANES; lane++) {
      uint64_t bits = source[lane] >> element * type->bits;
      if (in->flush) bits = sim_flush(type, bits);
      operands[i].lane[lane] = type->bits == 16 ? sim_f64_bits(sim_decode(type, bits)) : bits;
    }
  }
}

static uint64_t finish_element(const sim_instruction *in, uint64_t bits) {
  const sim_type *type = in->type;
  if (type->bits == 16 || in->saturate) {
    double value = type->bits == 32 ? sim_f32(bits) : sim_f64(bits);
    if (in->saturate) value = sim_saturate(value);
    if (in->relu && value <= 0) value = 0;
    bits = ty_sim_encode(type, value, SIM_NEAREST);
  }
  return in->flush ? sim_flush(type, bits) : bits;
}

// For 16-bit floats, and for any modifier that changes the result.
static bool run_modified(sim_warp *warp, const sim_instruction *in) {
  static const int host_modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  uint64_t result[SIM_LANES] = {0};
  for (int element = 0; element < in->type->count; element++) {
    sim_register operands[3];
    load_element(warp, in, element, operands);
    const uint64_t *sources[4];
    for (int i = 0; i < 4; i++) sources[i] = operands[i < in->count ? i : 0].lane;
    uint64_t computed[SIM_LANES];
    if (in->rounding != SIM_NEAREST) fesetround(host_modes[in->rounding]);
    in->compute(in, computed, sources);
    if (in->rounding != SIM_NEAREST) fesetround(FE_TONEAREST);
    for (int lane = 0; lane < SIM_LANES; lane++) {
      result[lane] |= finish_element(in, computed[lane]) << element * in->type->bits;
    }
  }
  ty_sim_write(warp, in->dst[0], result);
  return true;
}

static void take_modifiers(sim_decoder *d, sim_instruction *in) {
  static const char *const roundings[] = {".rn", ".rz", ".rm", ".rp", NULL};
  static const char *const precisions[] = {".approx", ".full", NULL};
  bool is_half = in->type->bits == 16;
  int rounding = ty_sim_take_one(d, roundings);
  if (rounding < 0) ty_sim_take_one(d, precisions);
  if (rounding > 0) in->rounding = (sim_rounding)rounding;
  in->flush = ty_sim_take(d, ".ftz");
  in->saturate = ty_sim_take(d, ".sat");
  in->relu = is_half && ty_sim_take(d, ".relu");
  if (in->type == SIM_TYPE(TF32) || (is_half && in->rounding != SIM_NEAREST)) ty_sim_lacks(d);
  bool modified = is_half || in->flush || in->saturate || in->rounding != SIM_NEAREST;
  in->run = modified ? run_modified : ty_sim_run_lanewise;
}

bool ty_sim_decode_float(sim_decoder *d, sim_instruction *in) {
  in->type = ty_sim_take_type(d, SIM_FLOAT);
  if (!in->type) return false;
  for (const struct operation *op = operations; op < operations + SIM_COUNT(operations); op++) {
    if (!sim_opcode(d, op->opcode) || (op->modifier && !ty_sim_take(d, op->modifier))) continue;
    take_modifiers(d, in);
    in->compute = in->type->bits == 32 ? op->on_f32 : op->on_f64;
    if (in->type->bits == 16 && op->sources == 3) in->compute = fma_half;
    in->count = op->sources;
    in->dst[0] = ty_sim_destination(d, in->type);
    for (int i = 0; i < op->sources; i++) in->src[i] = ty_sim_source(d, in->type);
    return true;
  }
  return false;
}
