#include "optimizer.h"

#include <float.h>

#include "simd.h"

#define TY_RULE TY_INLINE

typedef ty_vf real;

typedef struct place {
  void *slots[TY_SLOTS];
  float rates[TY_RATES];
  bool cautious;
  ty_format format;
  int64_t at, lanes;
} place;

TY_RULE real load(const place *p, int slot) {
  return ty_vread(TY_FORMAT_F32, p->slots[slot], p->at, p->lanes);
}
TY_RULE real load_narrow(const place *p, int slot) {
  return ty_vread(p->format, p->slots[slot], p->at, p->lanes);
}
/* The state of a dead unit decays to the least subnormal and stays there, and many processors are slow on
 * those. */
TY_RULE void store(const place *p, int slot, real x) {
  x = ty_vkeep(~(ty_vabs(x) < FLT_MIN), x);
  ty_vwrite(TY_FORMAT_F32, p->slots[slot], p->at, x, p->lanes);
}
TY_RULE void store_narrow(const place *p, int slot, real x) {
  ty_vwrite(p->format, p->slots[slot], p->at, x, p->lanes);
}

TY_RULE real round_narrow(const place *p, real x) {
  if (p->format == TY_FORMAT_F32) return x;
  return p->format == TY_FORMAT_BF16 ? ty_vfrom_bf16(ty_vto_bf16(x)) : ty_vfrom_f16(ty_vto_f16(x));
}

TY_RULE real root(real x) { return ty_vsqrt(x); }
TY_RULE real larger(real x, real y) { return ty_vmax(x, y); }
TY_RULE real unless_negative(real test, real x) { return ty_vkeep(test >= 0.0f, x); }

#include "update_rules.h"

static place place_of(const ty_update *update) {
  place p = {.cautious = update->cautious, .format = (ty_format)update->dtype};
  memcpy(p.slots, update->slots, sizeof p.slots);
  for (int i = 0; i < TY_RATES; i++) p.rates[i] = (float)update->rates[i];
  return p;
}

/* The first loop is the second with its format and lanes known to the compiler. */
#define RULE_LOOP(name) \
  static void run_##name(const ty_update *update, int64_t first, int64_t end) { \
    place p = place_of(update); \
    p.lanes = TY_LANES; \
    for (p.at = first; p.format == TY_FORMAT_F32 && p.at + TY_LANES <= end; p.at += TY_LANES) name(&p); \
    for (; p.at < end; p.at += TY_LANES) { \
      p.lanes = end - p.at; \
      name(&p); \
    } \
  }
TY_UPDATE_RULES(RULE_LOOP)

typedef double doubles __attribute__((vector_size(TY_LANES * 4)));
typedef double twice_doubles __attribute__((vector_size(TY_LANES * 8)));

/* No float32's square overflows or vanishes in float64. */
TY_INLINE void add_squares(doubles *sums, ty_vf x) {
  union {
    twice_doubles whole;
    doubles halves[2];
  } wide = {__builtin_convertvector(x, twice_doubles)};
  sums[0] += wide.halves[0] * wide.halves[0];
  sums[1] += wide.halves[1] * wide.halves[1];
}

static double sum_squares(const ty_update *update, int64_t first, int64_t end) {
  const void *array = update->slots[0];
  ty_format format = (ty_format)update->dtype;
  doubles sums[4] = {{0}};
  int64_t at = first;
  for (; at + 2 * TY_LANES <= end; at += 2 * TY_LANES) {
    add_squares(sums, ty_vread(format, array, at, TY_LANES));
    add_squares(sums + 2, ty_vread(format, array, at + TY_LANES, TY_LANES));
  }
  for (; at < end; at += TY_LANES) add_squares(sums, ty_vread(format, array, at, end - at));
  doubles lanes = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  double sum = 0;
  for (int i = 0; i < TY_LANES / 2; i++) sum += lanes[i];
  return sum;
}

#define RULE_ENTRY(name) run_##name,
const ty_optimizer_kernels TY_ISA_SYMBOL(ty_optimizer_float32) = {sum_squares, {TY_UPDATE_RULES(RULE_ENTRY)}};
