#include "number.h"

#include <math.h>

#define MASK(bits) (UINT64_MAX >> (64 - (bits)))
#define PLAIN(name, kind, bits) \
  { name, kind, bits, 1, 0, 0, MASK(bits), 0 }
#define SIGNED(name, bits) \
  { name, SIM_SIGNED, bits, 1, 0, 0, MASK(bits), UINT64_C(1) << ((bits)-1) }
#define FLOAT(name, bits, count, exponent, fraction) \
  { name, SIM_FLOAT, bits, count, exponent, fraction, MASK(bits), 0 }

const sim_type ty_sim_types[SIM_TYPE_COUNT] = {
    [SIM_PRED] = PLAIN(".pred", SIM_PREDICATE, 1),
    [SIM_B8] = PLAIN(".b8", SIM_BITS, 8),
    [SIM_B16] = PLAIN(".b16", SIM_BITS, 16),
    [SIM_B32] = PLAIN(".b32", SIM_BITS, 32),
    [SIM_B64] = PLAIN(".b64", SIM_BITS, 64),
    [SIM_U8] = PLAIN(".u8", SIM_UNSIGNED, 8),
    [SIM_U16] = PLAIN(".u16", SIM_UNSIGNED, 16),
    [SIM_U32] = PLAIN(".u32", SIM_UNSIGNED, 32),
    [SIM_U64] = PLAIN(".u64", SIM_UNSIGNED, 64),
    [SIM_S8] = SIGNED(".s8", 8),
    [SIM_S16] = SIGNED(".s16", 16),
    [SIM_S32] = SIGNED(".s32", 32),
    [SIM_S64] = SIGNED(".s64", 64),
    [SIM_F16] = FLOAT(".f16", 16, 1, 5, 10),
    [SIM_F16X2] = FLOAT(".f16x2", 16, 2, 5, 10),
    [SIM_BF16] = FLOAT(".bf16", 16, 1, 8, 7),
    [SIM_BF16X2] = FLOAT(".bf16x2", 16, 2, 8, 7),
    [SIM_TF32] = FLOAT(".tf32", 32, 1, 8, 10),
    [SIM_F32] = FLOAT(".f32", 32, 1, 8, 23),
    [SIM_F64] = FLOAT(".f64", 64, 1, 11, 52),
};

static uint64_t infinity_of(const sim_type *type) { return MASK(type->exponent_bits) << type->fraction_bits; }

// Adds the sign. tf32 sits at the top of its 32 bits.
static uint64_t assemble(const sim_type *type, bool negative, uint64_t magnitude) {
  int padding = type->bits - 1 - type->exponent_bits - type->fraction_bits;
  return (uint64_t)negative << (type->bits - 1) | magnitude << padding;
}

static bool truncates(sim_rounding mode, bool negative) {
  return mode == SIM_TO_ZERO || mode == (negative ? SIM_UP : SIM_DOWN);
}

// magnitude / 2^drop, rounded. Only a double's 53 bits are ever shifted out whole.
static uint64_t shift_rounding(uint64_t magnitude, int drop, sim_rounding mode, bool negative) {
  if (drop <= 0) return magnitude << -drop;
  if (drop > 63) drop = 63;
  uint64_t kept = magnitude >> drop;
  uint64_t rest = magnitude & MASK(drop);
  uint64_t half = UINT64_C(1) << (drop - 1);
  if (mode == SIM_NEAREST) return kept + (rest + (kept & 1) > half);
  if (mode == SIM_NEAREST_AWAY) return kept + (rest >= half);
  return kept + (rest && !truncates(mode, negative));
}

uint64_t ty_sim_round(const sim_type *type, bool negative, uint64_t magnitude, int exponent,
                      sim_rounding mode) {
  if (!magnitude) return assemble(type, negative, 0);
  int least = 2 - (1 << (type->exponent_bits - 1));
  int top = 63 - __builtin_clzll(magnitude) + exponent;
  if (top < least) top = least;
  // The significand's leading one, and any carry out of it, add to the exponent field.
  uint64_t bits = ((uint64_t)(top - least) << type->fraction_bits) +
                  shift_rounding(magnitude, top - type->fraction_bits - exponent, mode, negative);
  if (bits >= infinity_of(type)) bits = infinity_of(type) - truncates(mode, negative);
  return assemble(type, negative, bits);
}

uint64_t ty_sim_encode(const sim_type *type, double value, sim_rounding mode) {
  uint64_t bits = sim_f64_bits(value);
  if (type->bits == 64) return bits;
  if (type->fraction_bits == 23 && mode == SIM_NEAREST) return sim_f32_bits((float)value);
  if (isnan(value)) return assemble(type, false, MASK(type->exponent_bits + type->fraction_bits));
  bool negative = bits >> 63;
  if (isinf(value)) return assemble(type, negative, infinity_of(type));
  int field = (int)(bits >> 52 & 0x7ff);
  uint64_t magnitude = (bits & MASK(52)) | (uint64_t)(field != 0) << 52;
  return ty_sim_round(type, negative, magnitude, (field ? field : 1) - 1075, mode);
}
