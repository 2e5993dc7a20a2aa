/* Validates the operands of the tensor-core instructions. */
#include "ptx/forms.h"

enum { D, A, B, C };                       /* the groups of mma */
enum { WGMMA_STEP = 4, WGMMA_MOST = 128 }; /* accumulator registers */

ty_status ty_ptx_validate_ldmatrix(ty_context *ctx, const ty_ptx_kernel *kernel,
                                   const ty_ptx_instruction *in) {
  static const char *const names[] = {"dst", "addr"};
  for (int group = 0; group < TY_COUNT(names); group++) {
    for (uint32_t i = 0; i < in->groups[group].count; i++) {
      ty_ptx_type type = ty_ptx_register_at(kernel, in, group, i)->type;
      if (type == TY_PTX_U32) continue;
      ty_error_start(ctx, TY_E_LDMATRIX_TYPE, "ldmatrix: %s must be u32%s, got %s", names[group],
                     group ? ", an address in shared memory" : " registers", ty_ptx_type_name(type));
      ty_error_text(ctx, "operand", names[group]);
      ty_error_text(ctx, "found", ty_ptx_type_name(type));
      return TY_FAILED;
    }
  }
  uint32_t count = in->groups[0].count;
  if ((count == 1 || count == 2 || count == 4) && in->groups[1].count == 1) return TY_OK;
  ty_error_start(ctx, TY_E_BAD_FRAGMENT, "ldmatrix: dst must have 1, 2 or 4 registers, got %u", count);
  ty_error_text(ctx, "operand", "dst");
  return TY_FAILED;
}

/* The elements of a register. A u32 from outside any fragment may hold `presumed`. */
static ty_ptx_type elements_of(const ty_ptx_register *reg, ty_ptx_type presumed) {
  if (reg->packs) return reg->packs;
  bool packed = ty_dtype_size(ty_ptx_type_table[presumed].dtype) < 4;
  return reg->type == TY_PTX_U32 && packed ? presumed : reg->type;
}

static ty_status check_fragment(ty_context *ctx, const ty_ptx_kernel *kernel, const ty_ptx_instruction *in,
                                int group, uint32_t count, ty_ptx_type type) {
  static const char *const names[] = {[D] = "d", [A] = "a", [B] = "b", [C] = "c"};
  ty_ptx_type found = type;
  for (uint32_t i = 0; i < in->groups[group].count && found == type; i++)
    found = elements_of(ty_ptx_register_at(kernel, in, group, i), type);
  if (found == type && in->groups[group].count == count) return TY_OK;
  ty_error_start(ctx, TY_E_BAD_FRAGMENT, "%s: %s must be %u registers of %s, got %u of %s", in->form->name,
                 names[group], count, ty_ptx_type_name(type), in->groups[group].count,
                 ty_ptx_type_name(found));
  ty_error_text(ctx, "operand", names[group]);
  return TY_FAILED;
}

static ty_status check_product(ty_context *ctx, const ty_ptx_kernel *kernel, const ty_ptx_instruction *in,
                               ty_ptx_type sum) {
  uint32_t sums = sum == TY_PTX_F16 ? 2 : 4;
  TY_TRY(check_fragment(ctx, kernel, in, A, 4, in->type));
  TY_TRY(check_fragment(ctx, kernel, in, B, 2, in->other));
  TY_TRY(check_fragment(ctx, kernel, in, C, sums, sum));
  return check_fragment(ctx, kernel, in, D, sums, sum);
}

ty_status ty_ptx_validate_mma(ty_context *ctx, const ty_ptx_kernel *kernel, const ty_ptx_instruction *in) {
  if (in->type == TY_PTX_BF16 || in->other == TY_PTX_BF16) {
    const char *operand = in->type == TY_PTX_BF16 ? "a_ty" : "b_ty";
    ty_error_start(ctx, TY_E_MMA_BF16, "mma: %s is bf16; use mma_bf16 for bfloat16", operand);
    ty_error_text(ctx, "operand", operand);
    return TY_FAILED;
  }
  if ((in->type == TY_PTX_F16) != (in->other == TY_PTX_F16)) {
    ty_error_start(ctx, TY_E_BAD_FRAGMENT, "mma: %s cannot be multiplied by %s", ty_ptx_type_name(in->type),
                   ty_ptx_type_name(in->other));
    ty_error_text(ctx, "operand", "b_ty");
    return TY_FAILED;
  }
  if (in->type != TY_PTX_F16) return check_product(ctx, kernel, in, TY_PTX_S32);
  bool half_sums = in->groups[C].count && ty_ptx_register_at(kernel, in, C, 0)->packs == TY_PTX_F16;
  return check_product(ctx, kernel, in, half_sums ? TY_PTX_F16 : TY_PTX_F32);
}

ty_status ty_ptx_validate_mma_bf16(ty_context *ctx, const ty_ptx_kernel *kernel,
                                   const ty_ptx_instruction *in) {
  return check_product(ctx, kernel, in, TY_PTX_F32);
}

ty_status ty_ptx_validate_wgmma(ty_context *ctx, const ty_ptx_kernel *kernel, const ty_ptx_instruction *in) {
  int64_t nearest = ty_min(ty_round_up(ty_max(in->groups[D].count, 1), WGMMA_STEP), WGMMA_MOST);
  return check_fragment(ctx, kernel, in, D, (uint32_t)nearest, TY_PTX_F32);
}
