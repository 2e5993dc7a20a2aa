#include "ptx/ir.h"

#include <inttypes.h>
#include <string.h>

#include "ptx/forms.h"

enum { MAX_ITEMS = 1 << 24, MAX_ALIGNMENT = 1024 };

/* Makes room for the item at `index`. */
#define RESERVE(ctx, array, index) \
  reserve(ctx, &(array).items, &(array).capacity, index, sizeof *(array).items)
#define RELEASE(ctx, array) ty_free(ctx, (array).items, (array).capacity * sizeof *(array).items)

static ty_status reserve(ty_context *ctx, void *items, size_t *capacity, size_t index, size_t item_bytes) {
  if (index >= MAX_ITEMS)
    return ty_fail(ctx, TY_E_OVERFLOW, "a kernel cannot have over %d registers or operands", MAX_ITEMS);
  while (index >= *capacity) TY_TRY(ty_grow(ctx, items, capacity, *capacity, item_bytes));
  return TY_OK;
}

void ty_ptx_clear(ty_ptx_module *module) {
  ty_context *ctx = module->ctx;
  for (size_t i = 0; i < module->kernels.count; i++) {
    ty_ptx_kernel *kernel = module->kernels.items[i];
    RELEASE(ctx, kernel->instructions);
    RELEASE(ctx, kernel->operands);
    RELEASE(ctx, kernel->registers);
    RELEASE(ctx, kernel->origins);
    RELEASE(ctx, kernel->shared);
    RELEASE(ctx, kernel->labels);
    ty_free(ctx, kernel, sizeof *kernel);
  }
  RELEASE(ctx, module->kernels);
  memset(&module->kernels, 0, sizeof module->kernels);
  module->revision++;
}

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static ty_status check_name(ty_context *ctx, const char *name) {
  if (strspn(name, LETTERS) && !name[strspn(name, LETTERS "0123456789_")]) return TY_OK;
  return ty_fail(ctx, TY_E_VALUE, "a name must be a letter and then letters, digits or _, got \"%s\"", name);
}

static ty_status check_alignment(ty_context *ctx, int64_t alignment) {
  if (alignment >= 1 && alignment <= MAX_ALIGNMENT && !(alignment & (alignment - 1))) return TY_OK;
  return ty_fail(ctx, TY_E_VALUE, "align must be a power of two up to %d, got %" PRId64, MAX_ALIGNMENT,
                 alignment);
}

static ty_status check_parameter(ty_context *ctx, const ty_ptx_kernel *header, int index) {
  const ty_ptx_parameter *parameter = &header->parameters[index];
  TY_TRY(check_name(ctx, parameter->name));
  TY_TRY(check_alignment(ctx, parameter->alignment));
  for (int i = 0; i < index; i++)
    if (strcmp(header->parameters[i].name, parameter->name) == 0)
      return ty_fail(ctx, TY_E_VALUE, "two parameters are named %s", parameter->name);
  if (parameter->is_pointer && !parameter->type) return TY_OK;
  if (ty_ptx_find_form(ctx, parameter->is_pointer ? "load" : "parameter", parameter->type, 0)) return TY_OK;
  ty_error_prefix(ctx, parameter->name);
  return TY_FAILED;
}

ty_status ty_ptx_add_kernel(ty_ptx_module *module, const ty_ptx_kernel *header) {
  ty_context *ctx = module->ctx;
  TY_TRY(check_name(ctx, header->name));
  for (size_t i = 0; i < module->kernels.count; i++)
    if (strcmp(module->kernels.items[i]->name, header->name) == 0)
      return ty_fail(ctx, TY_E_VALUE, "the module already has a kernel named %s", header->name);
  for (int i = 0; i < header->n_parameters; i++) TY_TRY(check_parameter(ctx, header, i));

  TY_TRY(RESERVE(ctx, module->kernels, module->kernels.count));
  ty_ptx_kernel *kernel = ty_alloc(ctx, sizeof *kernel);
  if (!kernel) return TY_FAILED;
  *kernel = *header;
  module->kernels.items[module->kernels.count++] = kernel;
  module->revision++;
  return TY_OK;
}

ty_status ty_ptx_add_register(ty_ptx_module *module, ty_ptx_kernel *kernel, ty_ptx_type type,
                              ty_ptx_type packs) {
  const ty_ptx_type_info *info = &ty_ptx_type_table[type];
  if (!type || info->held != type)
    return ty_fail(module->ctx, TY_E_TYPE, "no register has the type %s; %s holds such values", info->name,
                   ty_ptx_type_name(info->held));
  TY_TRY(RESERVE(module->ctx, kernel->registers, kernel->registers.count));
  kernel->registers.items[kernel->registers.count++] =
      (ty_ptx_register){type, packs, kernel->bank_sizes[info->bank]++};
  return TY_OK;
}

ty_status ty_ptx_add_label(ty_ptx_module *module, ty_ptx_kernel *kernel) {
  TY_TRY(RESERVE(module->ctx, kernel->labels, kernel->labels.count));
  kernel->labels.items[kernel->labels.count++] = false;
  return TY_OK;
}

ty_status ty_ptx_add_shared(ty_ptx_module *module, ty_ptx_kernel *kernel, ty_ptx_type type, int64_t count,
                            int64_t alignment) {
  ty_context *ctx = module->ctx;
  if (!ty_ptx_find_form(ctx, "load", type, 0)) return TY_FAILED;
  TY_TRY(check_alignment(ctx, alignment));
  int64_t size = ty_dtype_size(ty_ptx_type_table[type].dtype);
  alignment = ty_max(alignment, size);
  int64_t offset = ty_round_up(kernel->shared_bytes, alignment);
  if (count < 1 || count > (TY_PTX_MAX_SHARED - offset) / size)
    return ty_fail(ctx, TY_E_VALUE,
                   "%" PRId64
                   " elements of %s do not fit: a block has at most %d bytes of shared memory, and "
                   "%" PRId64 " are taken",
                   count, ty_ptx_type_name(type), TY_PTX_MAX_SHARED, offset);
  TY_TRY(RESERVE(ctx, kernel->shared, kernel->shared.count));
  kernel->shared.items[kernel->shared.count++] = (ty_ptx_shared){offset, count * size, alignment};
  kernel->shared_bytes = offset + count * size;
  module->revision++;
  return TY_OK;
}

ty_status ty_ptx_add_instruction(ty_ptx_module *module, ty_ptx_kernel *kernel,
                                 const ty_ptx_statement *statement) {
  ty_context *ctx = module->ctx;
  const ty_ptx_form *form = ty_ptx_find_form(ctx, statement->name, statement->type, statement->other);
  if (!form) return TY_FAILED;
  TY_TRY(ty_ptx_check_operands(ctx, kernel, form, statement));
  TY_TRY(RESERVE(ctx, kernel->operands, kernel->operands.count + TY_PTX_MAX_OPERANDS));
  TY_TRY(RESERVE(ctx, kernel->origins, kernel->origins.count));
  TY_TRY(RESERVE(ctx, kernel->instructions, kernel->instructions.count));

  size_t origins = kernel->origins.count;
  if (!origins || strcmp(kernel->origins.items[origins - 1].text, statement->origin.text) != 0)
    kernel->origins.items[kernel->origins.count++] = statement->origin;
  ty_ptx_instruction instruction = {form, statement->type, statement->other,
                                    .origin = (uint32_t)kernel->origins.count - 1};
  for (int at = 0; at < statement->n_groups; at++) {
    ty_ptx_group group = statement->groups[at];
    instruction.groups[at] = (ty_ptx_group){(uint32_t)kernel->operands.count, group.count};
    for (uint32_t i = 0; i < group.count; i++)
      kernel->operands.items[kernel->operands.count++] = statement->operands[group.first + i];
  }
  kernel->instructions.items[kernel->instructions.count++] = instruction;
  if (strcmp(form->name, "label") == 0) kernel->labels.items[statement->operands[0].number.i] = true;
  module->revision++;
  return TY_OK;
}
