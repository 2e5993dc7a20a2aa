/* Checks a statement's operands against its form's signature. */
#include <string.h>

#include "ptx/forms.h"

enum { MAX_VECTOR_BYTES = 16 };

static ty_status check_count(ty_context *ctx, const ty_ptx_statement *statement, char letter,
                             uint32_t count) {
  if (letter == 'v' || letter == 'V') {
    int64_t bytes = count * ty_dtype_size(ty_ptx_type_table[statement->type].dtype);
    if ((count == 1 || count == 2 || count == 4) && bytes <= MAX_VECTOR_BYTES) return TY_OK;
    return ty_fail(ctx, TY_E_VALUE, "%s: expected 1, 2 or 4 elements in at most %d bytes, got %u of %s",
                   statement->name, MAX_VECTOR_BYTES, count, ty_ptx_type_name(statement->type));
  }
  if (count == 1 || letter == 'm' || letter == 'M') return TY_OK;
  return ty_fail(ctx, TY_E_TYPE, "%s: expected one value, got a list of %u", statement->name, count);
}

/* The number of things that a letter's index may name, or 0 if it is no index. */
static size_t index_limit(const ty_ptx_kernel *kernel, char letter) {
  switch (letter) {
  case 'x': return 3;
  case 'l': return kernel->labels.count;
  case 's': return kernel->shared.count;
  case 'a': return (size_t)kernel->n_parameters;
  default: return 0;
  }
}

static ty_status check_number(ty_context *ctx, const ty_ptx_kernel *kernel, const ty_ptx_statement *statement,
                              char letter, ty_scalar number) {
  ty_ptx_type type = ty_ptx_letter_type(letter, statement->type, statement->other);
  if (!number.is_float && (uint64_t)number.i < index_limit(kernel, letter)) return TY_OK;
  if (!type || ty_ptx_is_destination(letter))
    return ty_fail(ctx, TY_E_TYPE, "%s: expected a register, got a number", statement->name);
  uint64_t bits;
  if (ty_ptx_encode(type, number, &bits)) return TY_OK;
  return ty_fail(ctx, TY_E_VALUE, "%s: %s cannot hold %.17g", statement->name, ty_ptx_type_name(type),
                 ty_scalar_to_double(number));
}

static ty_status check_register(ty_context *ctx, const ty_ptx_kernel *kernel,
                                const ty_ptx_statement *statement, char letter, uint32_t reg) {
  if (reg >= kernel->registers.count)
    return ty_fail(ctx, TY_E_VALUE, "%s: kernel %s has no register %u", statement->name, kernel->name, reg);
  if (strchr("nxlsa", letter))
    return ty_fail(ctx, TY_E_TYPE, "%s: expected a Lua number, got a register", statement->name);
  ty_ptx_type found = kernel->registers.items[reg].type;
  ty_ptx_type type = ty_ptx_letter_type(letter, statement->type, statement->other);
  if (letter == 'r' || letter == 'w') type = found == TY_PTX_U32 ? TY_PTX_U32 : TY_PTX_U64;
  if (!type || found == type) return TY_OK;
  return ty_fail(ctx, TY_E_TYPE, "%s: expected %s, got %s; convert it with :to \"%s\"", statement->name,
                 ty_ptx_type_name(type), ty_ptx_type_name(found), ty_ptx_type_name(type));
}

ty_status ty_ptx_check_operands(ty_context *ctx, const ty_ptx_kernel *kernel, const ty_ptx_form *form,
                                const ty_ptx_statement *statement) {
  if ((size_t)statement->n_groups != strlen(form->signature))
    return ty_fail(ctx, TY_E_VALUE, "%s: expected %zu operands, got %d", form->name, strlen(form->signature),
                   statement->n_groups);
  for (int at = 0; at < statement->n_groups; at++) {
    char letter = form->signature[at];
    ty_ptx_group group = statement->groups[at];
    TY_TRY(check_count(ctx, statement, letter, group.count));
    for (uint32_t i = 0; i < group.count; i++) {
      const ty_ptx_operand *operand = &statement->operands[group.first + i];
      TY_TRY(operand->is_register ? check_register(ctx, kernel, statement, letter, operand->reg)
                                  : check_number(ctx, kernel, statement, letter, operand->number));
    }
  }
  return TY_OK;
}
