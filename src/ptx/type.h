/* The types of PTX registers and memory. */
#ifndef TY_PTX_TYPE_H
#define TY_PTX_TYPE_H

#include "core/dtype.h"

typedef enum ty_ptx_type {
  TY_PTX_NO_TYPE,
  TY_PTX_PRED,
  TY_PTX_U8, /* the four narrow integers exist only in memory and in fragments */
  TY_PTX_S8,
  TY_PTX_U16,
  TY_PTX_S16,
  TY_PTX_U32,
  TY_PTX_S32,
  TY_PTX_U64,
  TY_PTX_S64,
  TY_PTX_F16,
  TY_PTX_BF16,
  TY_PTX_F32,
  TY_PTX_F64,
  TY_PTX_TYPE_END
} ty_ptx_type;

/* A set of types. */
typedef uint32_t ty_ptx_types;
#define TY_PTX_ONLY(name) (1u << TY_PTX_##name)

/* The registers that are declared together. */
typedef enum ty_ptx_bank {
  TY_PTX_PREDICATES,
  TY_PTX_HALVES,
  TY_PTX_WORDS,
  TY_PTX_LONG_WORDS,
  TY_PTX_SINGLES,
  TY_PTX_DOUBLES,
  TY_PTX_BANK_END
} ty_ptx_bank;

typedef struct ty_ptx_type_info {
  const char *name;
  const char *bits; /* the PTX type that moves it without looking at it */
  ty_dtype dtype;
  ty_ptx_type held; /* the type of a register that holds one */
  ty_ptx_bank bank;
} ty_ptx_type_info;

extern const ty_ptx_type_info ty_ptx_type_table[TY_PTX_TYPE_END];

static inline const char *ty_ptx_type_name(ty_ptx_type type) { return ty_ptx_type_table[type].name; }

/* Fails with the nearest name when there is no such type. */
ty_status ty_ptx_type_parse(ty_context *ctx, const char *name, ty_ptx_type *type);

/* Stores `number` as a value of `type`, in the low bytes of `bits`. Floats are rounded. False when an integer
 * type does not hold it exactly. */
bool ty_ptx_encode(ty_ptx_type type, ty_scalar number, uint64_t *bits);

#endif
