/* The optimizers' arithmetic, on elements `first` to `end - 1` of one parameter. */
#ifndef TY_KERNELS_CPU_OPTIMIZER_H
#define TY_KERNELS_CPU_OPTIMIZER_H

#include "isa.h"
#include "update.h"

#define TY_RULE_ID(name) TY_RULE_##name,
typedef enum ty_update_rule { TY_UPDATE_RULES(TY_RULE_ID) TY_RULE_COUNT } ty_update_rule;

typedef struct ty_optimizer_kernels {
  double (*sum_squares)(const ty_update *update, int64_t first, int64_t end); /* of the first slot */
  void (*rules[TY_RULE_COUNT])(const ty_update *update, int64_t first, int64_t end);
} ty_optimizer_kernels;

/* For float32 and the 16-bit formats. */
TY_ISA_TABLES(ty_optimizer_kernels, ty_optimizer_float32)

extern const ty_optimizer_kernels ty_optimizer_float64;

#endif
