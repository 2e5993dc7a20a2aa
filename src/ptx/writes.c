/* Finds the parameters that a kernel writes through, so that a launch knows which tensors it changes. An
 * address is computed from parameters and never loaded, so following the registers finds them all. */
#include "ptx/forms.h"

/* Adds the parameters behind an instruction's sources to its destinations. True if that added any. */
static bool propagate(const ty_ptx_kernel *kernel, const ty_ptx_instruction *instruction, uint64_t *behind,
                      uint64_t *written) {
  const char *signature = instruction->form->signature;
  uint64_t sources = 0;
  for (int group = 0; signature[group]; group++) {
    char letter = signature[group];
    if (ty_ptx_is_destination(letter) || letter == 'r' || instruction->groups[group].count != 1) continue;
    const ty_ptx_operand *operand = ty_ptx_operand_at(kernel, instruction, group, 0);
    if (letter == 'a') sources |= UINT64_C(1) << operand->number.i;
    if (operand->is_register) *(letter == 'w' ? written : &sources) |= behind[operand->reg];
  }
  if (signature[0] != 'T' && signature[0] != 'G') return false;
  uint64_t *result = &behind[ty_ptx_operand_at(kernel, instruction, 0, 0)->reg];
  bool grows = sources & ~*result;
  *result |= sources;
  return grows;
}

ty_status ty_ptx_written_parameters(ty_context *ctx, const ty_ptx_kernel *kernel, uint64_t *written) {
  size_t bytes = kernel->registers.count * sizeof(uint64_t);
  uint64_t *behind =
      ty_alloc_zeroed(ctx, bytes); /* for each register, the parameters that it may come from */
  if (!behind) return TY_FAILED;
  *written = 0;
  for (bool grew = true; grew;) {
    grew = false;
    for (size_t i = 0; i < kernel->instructions.count; i++)
      grew |= propagate(kernel, &kernel->instructions.items[i], behind, written);
  }
  ty_free(ctx, behind, bytes);
  return TY_OK;
}
