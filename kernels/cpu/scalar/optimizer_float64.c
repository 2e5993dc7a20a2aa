/* The optimizers' arithmetic in float64, where weights are as wide as their state. */
#include <math.h>

#include "cpu/optimizer.h"

#define TY_RULE static inline

typedef double real;

typedef struct place {
  void *const *slots;
  const double *rates;
  int cautious;
  int64_t at;
} place;

TY_RULE real load(const place *p, int slot) { return ((const double *)p->slots[slot])[p->at]; }
TY_RULE void store(const place *p, int slot, real x) { ((double *)p->slots[slot])[p->at] = x; }
TY_RULE real unless_negative(real test, real x) { return test >= 0 ? x : 0; }

#define load_narrow load
#define store_narrow store
#define round_narrow(p, x) (x)
#define root sqrt
#define larger fmax

#include "update_rules.h"

#define RULE_LOOP(name) \
  static void run_##name(const ty_update *update, int64_t first, int64_t end) { \
    for (place p = {update->slots, update->rates, update->cautious, first}; p.at < end; p.at++) name(&p); \
  }
TY_UPDATE_RULES(RULE_LOOP)

static double sum_squares(const ty_update *update, int64_t first, int64_t end) {
  const double *x = update->slots[0];
  double sum = 0;
  for (int64_t at = first; at < end; at++) sum += x[at] * x[at];
  return sum;
}

#define RULE_ENTRY(name) run_##name,
const ty_optimizer_kernels ty_optimizer_float64 = {sum_squares, {TY_UPDATE_RULES(RULE_ENTRY)}};
