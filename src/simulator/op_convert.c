// cvt. `type` is the destination's and `other` the source's; `mode` says whether a float is rounded to an
// integer.
#include "decoder.h"
#include "machine.h"

#include <math.h>

static uint64_t largest(const sim_type *type) { return type->sign ? type->sign - 1 : type->mask; }

static uint64_t clamp_integer(const sim_instruction *in, uint64_t a) {
  uint64_t value = sim_extend(in->other, a);
  if (!(a & in->other->sign)) return value < largest(in->type) ? value : largest(in->type);
  return in->type->sign && value > -in->type->sign ? value : -in->type->sign;
}

static uint64_t integer_to_float(const sim_instruction *in, uint64_t a) {
  uint64_t value = sim_extend(in->other, a);
  bool negative = a & in->other->sign;
  if (in->saturate) return ty_sim_round(in->type, false, value && !negative, 0, SIM_NEAREST);
  return ty_sim_round(in->type, negative, negative ? -value : value, 0, in->rounding);
}

static inline double source_value(const sim_instruction *in, uint64_t a) {
  double x = sim_decode(in->other, in->flush && in->other->bits == 32 ? sim_flush(in->other, a) : a);
  if (!in->mode) return x;
  if (in->rounding == SIM_NEAREST) return nearbyint(x);
  return in->rounding == SIM_TO_ZERO ? trunc(x) : in->rounding == SIM_DOWN ? floor(x) : ceil(x);
}

// It always saturates. NaN gives 0, or only the top bit when either type has 64 bits.
static inline uint64_t float_to_integer(const sim_instruction *in, uint64_t a) {
  const sim_type *type = in->type;
  double x = source_value(in, a);
  if (isnan(x)) return type->bits == 64 || in->other->bits == 64 ? sim_extend(type, type->mask / 2 + 1) : 0;
  if (x >= (double)largest(type)) return largest(type);
  if (x <= -(double)type->sign) return -type->sign;
  return x < 0 ? (uint64_t)(int64_t)x : (uint64_t)x;
}

static inline uint64_t float_to_float(const sim_instruction *in, uint64_t a) {
  double x = source_value(in, a);
  if (in->saturate) x = sim_saturate(x);
  if (isnan(x) && in->other == SIM_TYPE(F64) && in->type == SIM_TYPE(F16)) // keeps its sign and payload
    return (a >> 48 & 0x8000) | 0x7e00 | (a >> 42 & 0x1ff);
  if (in->relu && x <= 0) x = 0;
  uint64_t bits = ty_sim_encode(in->type, x, in->rounding);
  return in->flush && in->type->bits == 32 ? sim_flush(in->type, bits) : bits;
}

static inline uint64_t nearest_bf16(uint64_t a) {
  uint64_t bits = a & UINT32_MAX;
  return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

SIM_LANEWISE(resize, sim_extend(in->type, sim_extend(in->other, a)))
SIM_LANEWISE(clamp, clamp_integer(in, a))
SIM_LANEWISE(to_float, integer_to_float(in, a))
SIM_LANEWISE(to_integer, float_to_integer(in, a))
SIM_LANEWISE(to_format, float_to_float(in, a))
SIM_LANEWISE(to_pair, float_to_float(in, a) << 16 | float_to_float(in, b))
SIM_LANEWISE(to_bf16, nearest_bf16(a))
SIM_LANEWISE(to_bf16_pair, nearest_bf16(a) << 16 | nearest_bf16(b))

static sim_compute *conversion(const sim_instruction *in) {
  bool from_float = in->other->kind == SIM_FLOAT;
  if (in->type->kind != SIM_FLOAT) return from_float ? to_integer : in->saturate ? clamp : resize;
  if (!from_float) return to_float;
  bool plain = in->other == SIM_TYPE(F32) && in->rounding == SIM_NEAREST && !in->mode && !in->flush &&
               !in->saturate && !in->relu;
  if (plain && in->type == SIM_TYPE(BF16)) return to_bf16;
  if (plain && in->type == SIM_TYPE(BF16X2)) return to_bf16_pair;
  return in->type->count == 2 ? to_pair : to_format;
}

bool ty_sim_decode_convert(sim_decoder *d, sim_instruction *in) {
  static const char *const to_whole[] = {".rni", ".rzi", ".rmi", ".rpi", NULL};
  static const char *const to_fit[] = {".rn", ".rz", ".rm", ".rp", ".rna", NULL};
  if (!sim_opcode(d, "cvt")) return false;
  int rounding = ty_sim_take_one(d, to_whole);
  in->mode = rounding >= 0;
  if (!in->mode) rounding = ty_sim_take_one(d, to_fit);
  if (rounding > 0) in->rounding = (sim_rounding)rounding;
  in->flush = ty_sim_take(d, ".ftz");
  in->saturate = ty_sim_take(d, ".sat");
  in->relu = ty_sim_take(d, ".relu");
  in->type = ty_sim_need_type(d, SIM_DATA);
  in->other = ty_sim_need_type(d, SIM_DATA);
  if (in->other->count == 2 || (in->other->kind == SIM_FLOAT && in->type->kind != SIM_FLOAT && !in->mode)) {
    ty_sim_lacks(d);
  }
  in->run = ty_sim_run_lanewise;
  in->compute = conversion(in);
  in->dst[0] = ty_sim_destination(d, in->type);
  for (int i = 0; i < in->type->count; i++) in->src[i] = ty_sim_source(d, in->other);
  return true;
}
