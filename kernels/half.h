/* Conversions of single 16-bit floats, for code that is not hot. They round to nearest even. */
#ifndef TY_KERNELS_HALF_H
#define TY_KERNELS_HALF_H

#include <stdint.h>
#include <string.h>

static inline uint32_t ty_float_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline float ty_float_from_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline float ty_bf16_to_float(uint16_t half) { return ty_float_from_bits((uint32_t)half << 16); }

static inline uint16_t ty_float_to_bf16(float value) {
  uint32_t bits = ty_float_bits(value);
  if (value != value) return (uint16_t)(bits >> 16 | 0x40); /* rounding could carry a NaN into infinity */
  return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float ty_f16_to_float(uint16_t half) {
  uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7fff;
  if (magnitude >= 0x7c00) return ty_float_from_bits(sign | 0x7f800000 | magnitude << 13);
  if (magnitude < 0x400) return ty_float_from_bits(sign | ty_float_bits((float)magnitude * 0x1p-24f));
  return ty_float_from_bits(sign | ((magnitude << 13) + ((127 - 15) << 23)));
}

static inline uint16_t ty_float_to_f16(float value) {
  uint32_t bits = ty_float_bits(value), sign = bits >> 16 & 0x8000, magnitude = bits & 0x7fffffff;
  if (magnitude > 0x7f800000) return (uint16_t)(sign | 0x7e00);
  if (magnitude >= 0x477ff000) return (uint16_t)(sign | 0x7c00); /* 65520 and above round to infinity */
  if (magnitude < 0x38800000) /* subnormal: adding 0.5 lets the hardware round to multiples of 2^-24 */
    return (uint16_t)(sign | (ty_float_bits(ty_float_from_bits(magnitude) + 0.5f) - ty_float_bits(0.5f)));
  magnitude += 0xfff + (magnitude >> 13 & 1);
  return (uint16_t)(sign | (magnitude - ((127 - 15) << 23)) >> 13);
}

#endif
