/* The instruction set. One record states each form once: checking, validation and emission all read it. */
#ifndef TY_PTX_FORMS_H
#define TY_PTX_FORMS_H

#include "ptx/ir.h"

/* A signature has a letter for each group of operands. A capital marks a destination.
 *
 *   t o      a value of the instruction's type, or of its other type
 *   p u f g  a pred, u32, f32 or u64
 *   v        1, 2 or 4 values of the type
 *   m        the registers of a fragment, which validation checks
 *   r w      an address register that is read or written through: a u64 is global, a u32 shared
 *   n x      a 32-bit constant; an axis
 *   l s a    the index of a label, shared array or parameter
 *
 * In the text, $0 to $5 are the groups, and #1 is the address made of group 1 and the offset after it.
 *
 *   $t $o    the types             $b  the type's bits     $m  the type as ld and st spell it
 *   $s       the address's space   $v  .v2, .v4 or none    $d  the type of the accumulator in group 0
 *   $c $n    the registers in group 0, and twice as many */
typedef struct ty_ptx_form { /* NOLINT(clang-analyzer-optin.performance.Padding): in the order that a row
                                reads */
  const char *name;
  ty_ptx_types types; /* 0 when it has no type */
  const char *signature, *text;
  ty_ptx_types others;
  int capability;      /* the least that has it; 0 for any */
  const char *feature; /* what SmTooLow calls it */
  ty_status (*validate)(ty_context *ctx, const ty_ptx_kernel *kernel, const ty_ptx_instruction *instruction);
  bool exact; /* only the "a" target of that capability has it */
} ty_ptx_form;

/* The first form with this name that takes the types. NULL after a failure. */
const ty_ptx_form *ty_ptx_find_form(ty_context *ctx, const char *name, ty_ptx_type type, ty_ptx_type other);

/* The type of the values in a group, or TY_PTX_NO_TYPE if its letter names none. */
ty_ptx_type ty_ptx_letter_type(char letter, ty_ptx_type type, ty_ptx_type other);

static inline bool ty_ptx_is_destination(char letter) { return letter >= 'A' && letter <= 'Z'; }

/* operands.c */
ty_status ty_ptx_check_operands(ty_context *ctx, const ty_ptx_kernel *kernel, const ty_ptx_form *form,
                                const ty_ptx_statement *statement);

/* fragments.c */
ty_status ty_ptx_validate_ldmatrix(ty_context *ctx, const ty_ptx_kernel *kernel,
                                   const ty_ptx_instruction *in);
ty_status ty_ptx_validate_mma(ty_context *ctx, const ty_ptx_kernel *kernel, const ty_ptx_instruction *in);
ty_status ty_ptx_validate_mma_bf16(ty_context *ctx, const ty_ptx_kernel *kernel,
                                   const ty_ptx_instruction *in);
ty_status ty_ptx_validate_wgmma(ty_context *ctx, const ty_ptx_kernel *kernel, const ty_ptx_instruction *in);

#endif
