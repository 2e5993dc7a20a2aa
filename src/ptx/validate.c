/* Validates a module: its target, and then each instruction in order, types before the target. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptx/forms.h"

int ty_ptx_capability(const char *target, bool *exact) {
  *exact = false;
  if (strncmp(target, "sm_", 3) != 0) return 0;
  const char *number = target + 3;
  size_t digits = strspn(number, "0123456789");
  int capability = digits == 2 || digits == 3 ? (int)strtol(number, NULL, 10) : 0;
  *exact = capability >= 90 && strcmp(number + digits, "a") == 0;
  return *number != '0' && (*exact || !number[digits]) ? capability : 0;
}

static ty_status check_target(const ty_ptx_module *module, const ty_ptx_form *form) {
  ty_context *ctx = module->ctx;
  bool exact;
  int capability = ty_ptx_capability(module->target, &exact);
  if (capability < form->capability) {
    ty_error_start(ctx, TY_E_SM_TOO_LOW, "%s needs sm_%d%s, but the target is %s", form->feature,
                   form->capability, form->exact ? "a" : " or later", module->target);
    ty_error_int(ctx, "required", form->capability);
    ty_error_int(ctx, "actual", capability);
    ty_error_text(ctx, "feature", form->feature);
    return TY_FAILED;
  }
  if (!form->exact || (exact && capability == form->capability)) return TY_OK;
  ty_error_start(ctx, TY_E_BAD_TARGET, "%s exists only on sm_%da, but the target is %s", form->feature,
                 form->capability, module->target);
  ty_error_text(ctx, "target", module->target);
  return TY_FAILED;
}

static ty_status check_instruction(const ty_ptx_module *module, const ty_ptx_kernel *kernel,
                                   const ty_ptx_instruction *instruction) {
  const ty_ptx_form *form = instruction->form;
  if (form->validate) TY_TRY(form->validate(module->ctx, kernel, instruction));
  const char *label = strchr(form->signature, 'l');
  if (label &&
      !kernel->labels
           .items[ty_ptx_operand_at(kernel, instruction, (int)(label - form->signature), 0)->number.i])
    return ty_fail(module->ctx, TY_E_UNFINISHED,
                   "the loop or branch never ends, because an error, a return or Lua's break cut its body "
                   "short; leave a loop with k:break_if");
  return check_target(module, form);
}

ty_status ty_ptx_validate(const ty_ptx_module *module) {
  ty_context *ctx = module->ctx;
  bool exact;
  if (!ty_ptx_capability(module->target, &exact)) {
    ty_error_start(ctx, TY_E_BAD_TARGET, "expected a target such as \"sm_80\" or \"sm_90a\", got \"%s\"",
                   module->target);
    ty_error_text(ctx, "target", module->target);
    return TY_FAILED;
  }
  for (size_t k = 0; k < module->kernels.count; k++) {
    const ty_ptx_kernel *kernel = module->kernels.items[k];
    for (size_t i = 0; i < kernel->instructions.count; i++) {
      const ty_ptx_instruction *instruction = &kernel->instructions.items[i];
      if (check_instruction(module, kernel, instruction) == TY_OK) continue;
      char place[3 * TY_PTX_NAME];
      snprintf(place, sizeof place, "kernel %s at %s", kernel->name,
               kernel->origins.items[instruction->origin].text);
      ty_error_prefix(ctx, place);
      return TY_FAILED;
    }
  }
  return TY_OK;
}
