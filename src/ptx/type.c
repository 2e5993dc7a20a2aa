#include "ptx/type.h"

#include <math.h>
#include <string.h>

#include "core/error.h"
#include "core/suggest.h"

const ty_ptx_type_info ty_ptx_type_table[TY_PTX_TYPE_END] = {
    [TY_PTX_NO_TYPE] = {"no type", ""},
    [TY_PTX_PRED] = {"pred", "pred", TY_BOOL, TY_PTX_PRED, TY_PTX_PREDICATES},
    [TY_PTX_U8] = {"u8", "b8", TY_UINT8, TY_PTX_U32, TY_PTX_WORDS},
    [TY_PTX_S8] = {"s8", "b8", TY_INT8, TY_PTX_S32, TY_PTX_WORDS},
    [TY_PTX_U16] = {"u16", "b16", TY_UINT16, TY_PTX_U32, TY_PTX_WORDS},
    [TY_PTX_S16] = {"s16", "b16", TY_INT16, TY_PTX_S32, TY_PTX_WORDS},
    [TY_PTX_U32] = {"u32", "b32", TY_UINT32, TY_PTX_U32, TY_PTX_WORDS},
    [TY_PTX_S32] = {"s32", "b32", TY_INT32, TY_PTX_S32, TY_PTX_WORDS},
    [TY_PTX_U64] = {"u64", "b64", TY_UINT64, TY_PTX_U64, TY_PTX_LONG_WORDS},
    [TY_PTX_S64] = {"s64", "b64", TY_INT64, TY_PTX_S64, TY_PTX_LONG_WORDS},
    [TY_PTX_F16] = {"f16", "b16", TY_FLOAT16, TY_PTX_F16, TY_PTX_HALVES},
    [TY_PTX_BF16] = {"bf16", "b16", TY_BFLOAT16, TY_PTX_BF16, TY_PTX_HALVES},
    [TY_PTX_F32] = {"f32", "b32", TY_FLOAT32, TY_PTX_F32, TY_PTX_SINGLES},
    [TY_PTX_F64] = {"f64", "b64", TY_FLOAT64, TY_PTX_F64, TY_PTX_DOUBLES},
};

ty_status ty_ptx_type_parse(ty_context *ctx, const char *name, ty_ptx_type *type) {
  ty_suggestion suggestion = {.given = name};
  const char *for_dtype = NULL;
  for (*type = TY_PTX_PRED; *type < TY_PTX_TYPE_END; ++*type) {
    const ty_ptx_type_info *info = &ty_ptx_type_table[*type];
    if (strcmp(name, info->name) == 0) return TY_OK;
    if (strcmp(name, ty_dtype_name(info->dtype)) == 0) for_dtype = info->name;
    ty_suggest(&suggestion, info->name);
  }
  return ty_fail(ctx, TY_E_VALUE, "there is no PTX type \"%s\"; did you mean \"%s\"?", name,
                 for_dtype ? for_dtype : suggestion.best);
}

bool ty_ptx_encode(ty_ptx_type type, ty_scalar number, uint64_t *bits) {
  ty_dtype dtype = ty_ptx_type_table[type].dtype;
  if (!ty_is_float(dtype)) {
    if (number.is_float && number.f != trunc(number.f)) return false;
    double value = ty_scalar_to_double(number);
    if (dtype == TY_BOOL ? value != 0 && value != 1 : !ty_scalar_fits(dtype, number)) return false;
  }
  *bits = 0;
  ty_scalar_store(dtype, bits, number);
  return true;
}
