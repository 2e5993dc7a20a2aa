/* The PTX builder's IR. A module holds kernels, and a kernel a list of instructions on typed registers, with
 * labels and branches for control flow. Everything is named by its index, and only ever added.
 * A call that fails leaves the module as it was. */
#ifndef TY_PTX_IR_H
#define TY_PTX_IR_H

#include "core/context.h"
#include "ptx/type.h"

#define TY_E_SM_TOO_LOW TY_KIND("ValidationError", "SmTooLow")
#define TY_E_MMA_BF16 TY_KIND("ValidationError", "MmaSyncBf16Rejected")
#define TY_E_LDMATRIX_TYPE TY_KIND("ValidationError", "LdMatrixBadRegType")
#define TY_E_BAD_FRAGMENT TY_KIND("ValidationError", "BadFragment")
#define TY_E_BAD_TARGET TY_KIND("ValidationError", "UnsupportedTarget")
#define TY_E_UNFINISHED TY_KIND("ValidationError", "UnfinishedBlock")

enum {
  TY_PTX_NAME = 64, /* bytes, with the zero */
  TY_PTX_MAX_PARAMETERS = 64,
  TY_PTX_MAX_GROUPS = 6,
  TY_PTX_MAX_OPERANDS = 160,
  TY_PTX_MAX_THREADS = 1024,
  TY_PTX_STATIC_SHARED = 48 << 10, /* a kernel with more gets all of its shared memory at launch */
  TY_PTX_MAX_SHARED = 227 << 10,
};

#define TY_PTX_ARRAY(type) \
  struct { \
    type *items; \
    size_t count, capacity; \
  }

typedef struct ty_ptx_register {
  ty_ptx_type type;
  ty_ptx_type packs; /* the elements in it, for a register of a fragment; otherwise TY_PTX_NO_TYPE */
  uint32_t number;   /* in its bank */
} ty_ptx_register;

typedef struct ty_ptx_operand {
  bool is_register;
  uint32_t reg;
  ty_scalar number; /* a constant, or the index of a label, shared array or parameter */
} ty_ptx_operand;

/* What PTX counts as one operand: a single one, or a vector. */
typedef struct ty_ptx_group {
  uint32_t first, count; /* in the kernel's `operands` */
} ty_ptx_group;

/* Where in a script an instruction was added, as "file:line". */
typedef struct ty_ptx_origin {
  char text[TY_PTX_NAME];
} ty_ptx_origin;

typedef struct ty_ptx_instruction {
  const struct ty_ptx_form *form;
  ty_ptx_type type, other;
  ty_ptx_group groups[TY_PTX_MAX_GROUPS];
  uint32_t origin;
} ty_ptx_instruction;

typedef struct ty_ptx_parameter {
  char name[TY_PTX_NAME];
  bool is_pointer;
  ty_ptx_type type;  /* a pointer's is that of its elements, or TY_PTX_NO_TYPE for any */
  int64_t alignment; /* in bytes, that a launch demands of a pointer */
} ty_ptx_parameter;

typedef struct ty_ptx_shared {
  int64_t offset, bytes, alignment;
} ty_ptx_shared;

typedef struct ty_ptx_kernel {
  char name[TY_PTX_NAME];
  int64_t threads[3]; /* the only block that it runs with, or zeros */
  int n_parameters;
  ty_ptx_parameter parameters[TY_PTX_MAX_PARAMETERS];
  TY_PTX_ARRAY(ty_ptx_instruction) instructions;
  TY_PTX_ARRAY(ty_ptx_operand) operands;
  TY_PTX_ARRAY(ty_ptx_register) registers;
  TY_PTX_ARRAY(ty_ptx_origin) origins;
  TY_PTX_ARRAY(ty_ptx_shared) shared;
  TY_PTX_ARRAY(bool) labels; /* whether each has been placed */
  uint32_t bank_sizes[TY_PTX_BANK_END];
  int64_t shared_bytes;
} ty_ptx_kernel;

/* Start from `{.ctx = ctx, .target = "sm_80"}`. */
typedef struct ty_ptx_module {
  ty_context *ctx;
  char target[TY_PTX_NAME];
  TY_PTX_ARRAY(ty_ptx_kernel *) kernels;
  uint64_t revision; /* grows with every change to the text */
} ty_ptx_module;

/* An instruction to be added. `name` is one of forms.c's. */
typedef struct ty_ptx_statement {
  const char *name;
  ty_ptx_type type, other;
  int n_groups;
  ty_ptx_group groups[TY_PTX_MAX_GROUPS]; /* in `operands`, one after another */
  ty_ptx_operand operands[TY_PTX_MAX_OPERANDS];
  ty_ptx_origin origin;
} ty_ptx_statement;

/* ---- Building (ir.c) ---- */

void ty_ptx_clear(ty_ptx_module *module);

/* Adds a kernel with the name, threads and parameters of `header`, whose other fields are zero. */
ty_status ty_ptx_add_kernel(ty_ptx_module *module, const ty_ptx_kernel *header);

/* Each of these adds the last item of its array in `kernel`. */
ty_status ty_ptx_add_register(ty_ptx_module *module, ty_ptx_kernel *kernel, ty_ptx_type type,
                              ty_ptx_type packs);
ty_status ty_ptx_add_label(ty_ptx_module *module, ty_ptx_kernel *kernel);
ty_status ty_ptx_add_shared(ty_ptx_module *module, ty_ptx_kernel *kernel, ty_ptx_type type, int64_t count,
                            int64_t alignment);

/* Checks the operands, except the types of fragments, which wait for ty_ptx_validate. */
ty_status ty_ptx_add_instruction(ty_ptx_module *module, ty_ptx_kernel *kernel,
                                 const ty_ptx_statement *statement);

/* ---- Reading ---- */

/* validate.c: the compute capability that a target names, such as 90 for "sm_90a", or 0 if it is malformed.
 * `exact` tells whether its code runs on that chip alone. */
int ty_ptx_capability(const char *target, bool *exact);

/* validate.c: raises the first ValidationError. */
ty_status ty_ptx_validate(const ty_ptx_module *module);

/* emit.c: writes a valid module's text, as snprintf does. */
size_t ty_ptx_emit(const ty_ptx_module *module, char *text, size_t size);

/* writes.c: sets bit i if the kernel may write through parameter i. */
ty_status ty_ptx_written_parameters(ty_context *ctx, const ty_ptx_kernel *kernel, uint64_t *written);

static inline const ty_ptx_operand *
ty_ptx_operand_at(const ty_ptx_kernel *kernel, const ty_ptx_instruction *instruction, int group, uint32_t i) {
  return &kernel->operands.items[instruction->groups[group].first + i];
}

static inline const ty_ptx_register *ty_ptx_register_at(const ty_ptx_kernel *kernel,
                                                        const ty_ptx_instruction *instruction, int group,
                                                        uint32_t i) {
  return &kernel->registers.items[ty_ptx_operand_at(kernel, instruction, group, i)->reg];
}

/* The shared memory that a launch must ask for. */
static inline int64_t ty_ptx_dynamic_bytes(const ty_ptx_kernel *kernel) {
  return kernel->shared_bytes > TY_PTX_STATIC_SHARED ? kernel->shared_bytes : 0;
}

#endif
