// PTX's types, and exact conversion between their bits and doubles.
#ifndef TY_SIMULATOR_NUMBER_H
#define TY_SIMULATOR_NUMBER_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// Loops over lanes get a second copy for AVX2 and FMA, chosen at load time. Sanitizers start too late for
// that.
#if defined(__x86_64__) && __GNUC__ >= 12 && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define SIM_VECTORIZED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define SIM_VECTORIZED
#endif

// Flags, so that an instruction can name the kinds that it accepts.
typedef enum {
  SIM_BITS = 1,
  SIM_UNSIGNED = 2,
  SIM_SIGNED = 4,
  SIM_FLOAT = 8,
  SIM_PREDICATE = 16,
  SIM_INTEGER = SIM_BITS | SIM_UNSIGNED | SIM_SIGNED,
  SIM_DATA = SIM_INTEGER | SIM_FLOAT,
} sim_kind;

typedef struct {
  const char *name;
  sim_kind kind;
  int bits;                         // of one element
  int count;                        // elements in a register: 2 for f16x2 and bf16x2
  int exponent_bits, fraction_bits; // floats only
  uint64_t mask;                    // the bits of one element
  uint64_t sign;                    // the sign bit of a signed integer, or 0
} sim_type;

typedef enum {
  SIM_PRED,
  SIM_B8,
  SIM_B16,
  SIM_B32,
  SIM_B64,
  SIM_U8,
  SIM_U16,
  SIM_U32,
  SIM_U64,
  SIM_S8,
  SIM_S16,
  SIM_S32,
  SIM_S64,
  SIM_F16,
  SIM_F16X2,
  SIM_BF16,
  SIM_BF16X2,
  SIM_TF32,
  SIM_F32,
  SIM_F64,
  SIM_TYPE_COUNT
} sim_type_id;

extern const sim_type ty_sim_types[SIM_TYPE_COUNT];
#define SIM_TYPE(id) (&ty_sim_types[SIM_##id])

typedef enum { SIM_NEAREST, SIM_TO_ZERO, SIM_DOWN, SIM_UP, SIM_NEAREST_AWAY } sim_rounding;

// The float of `type` for ±magnitude × 2^exponent, rounded once.
uint64_t ty_sim_round(const sim_type *type, bool negative, uint64_t magnitude, int exponent,
                      sim_rounding mode);

// The float of `type` for `value`, rounded once. A NaN narrower than a double has every bit but the sign set.
uint64_t ty_sim_encode(const sim_type *type, double value, sim_rounding mode);

// A subnormal float of `type` becomes a zero of its sign.
static inline uint64_t sim_flush(const sim_type *type, uint64_t bits) {
  uint64_t magnitude = type->mask >> 1;
  uint64_t exponent = magnitude & ~(magnitude >> type->exponent_bits);
  return bits & exponent ? bits : bits & ~magnitude;
}

static inline int sim_width(const sim_type *type) { return type->bits * type->count; }

// The low bits of `bits` as an integer of `type`, extended to 64 bits.
static inline uint64_t sim_extend(const sim_type *type, uint64_t bits) {
  return ((bits & type->mask) ^ type->sign) - type->sign;
}

static inline float sim_f32(uint64_t bits) {
  uint32_t low = (uint32_t)bits;
  float value;
  memcpy(&value, &low, sizeof value);
  return value;
}

static inline double sim_f64(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// The GPU has one float32 NaN.
static inline uint64_t sim_f32_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return value == value ? bits : 0x7fffffff;
}

static inline uint64_t sim_f64_bits(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline float sim_f16(uint64_t bits) {
  uint64_t magnitude = bits & 0x7fff;
  float value = magnitude >= 0x7c00  ? sim_f32(0x7f800000 | magnitude << 13)
                : magnitude >= 0x400 ? sim_f32((magnitude << 13) + ((127 - 15) << 23))
                                     : (float)(int)magnitude * 0x1p-24F;
  return bits & 0x8000 ? -value : value;
}

// The value of the low element of `bits`. Only 64-bit integers can be inexact.
static inline double sim_decode(const sim_type *type, uint64_t bits) {
  if (type->kind != SIM_FLOAT) return (double)(int64_t)sim_extend(type, bits);
  if (type->bits == 64) return sim_f64(bits);
  if (type->bits == 32) return sim_f32(type->fraction_bits == 23 ? bits : bits & 0xffffe000);
  return type->exponent_bits == 8 ? sim_f32(bits << 16) : sim_f16(bits);
}

// Clamps to [0, 1], as .sat does. NaN becomes 0.
static inline double sim_saturate(double value) { return value > 0 ? (value < 1 ? value : 1) : 0; }

#endif
