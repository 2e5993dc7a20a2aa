#include "eager/check.h"

#include <stdio.h>
#include <string.h>

static const char *plural(int count) { return count == 1 ? "" : "s"; }

static ty_status check_input_count(const ty_call *call) {
  const ty_op *op = call->op;
  int declared = ty_declared_inputs(op), least = declared, given = call->n_inputs;
  while (least > 0 && op->inputs[least - 1].flags & TY_IN_OPTIONAL) least--;
  if (op->repeated) {
    if (given < least)
      return ty_fail(call->ctx, TY_E_NODE, "expected at least %d input%s, got %d", least, plural(least),
                     given);
    if (given > declared && (given - declared) % op->repeated != 0)
      return ty_fail(call->ctx, TY_E_NODE, "expected %d inputs and then groups of %d, got %d",
                     declared - op->repeated, op->repeated, given);
    return TY_OK;
  }
  if (given >= least && given <= declared) return TY_OK;
  if (least == declared)
    return ty_fail(call->ctx, TY_E_NODE, "expected %d input%s, got %d", least, plural(least), given);
  return ty_fail(call->ctx, TY_E_NODE, "expected %d to %d inputs, got %d", least, declared, given);
}

ty_status ty_check_arity(const ty_call *call) {
  const ty_op *op = call->op;
  TY_TRY(check_input_count(call));
  for (int i = 0; i < call->n_inputs; i++)
    if (!call->inputs[i] && !(ty_rule_of(op, i)->flags & TY_IN_OPTIONAL))
      return ty_fail(call->ctx, TY_E_NODE, "input %d (%s) is not optional", i + 1, ty_rule_of(op, i)->name);
  int most = op->flags & TY_OP_ANY_OUTPUTS ? TY_MAX_OUTPUTS : op->n_outputs;
  if (most > 0 && call->n_outputs > most)
    return ty_fail(call->ctx, TY_E_NODE, "it has at most %d output%s, and %d were asked for", most,
                   plural(most), call->n_outputs);
  return TY_OK;
}

ty_status ty_complete_attrs(const ty_call *call, ty_attr *complete) {
  for (int i = 0; i < call->op->n_attrs; i++) {
    const ty_attr_rule *rule = &call->op->attrs[i];
    complete[i] = i < call->n_attrs && call->attrs[i].given ? call->attrs[i] : rule->preset;
    if (rule->required && !complete[i].given)
      return ty_fail(call->ctx, TY_E_NODE, "the attribute \"%s\" is missing", rule->name);
  }
  return TY_OK;
}

static ty_status refuse_dtype(const ty_call *call, int i) {
  const ty_input_rule *rule = ty_rule_of(call->op, i);
  char allowed[160] = "";
  for (int code = 0; code < TY_DTYPE_END; code++) {
    if (!ty_dtype_exists(code) || !ty_dtype_in((ty_dtype)code, rule->dtypes)) continue;
    size_t used = strlen(allowed);
    (void)snprintf(allowed + used, sizeof allowed - used, "%s%s", used ? ", " : "",
                   ty_dtype_name((ty_dtype)code));
  }
  return ty_fail(call->ctx, TY_E_DTYPE,
                 "input %d (%s) is %s, and must be one of %s; convert it with :to(dtype)", i + 1, rule->name,
                 ty_dtype_name(call->inputs[i]->dtype), allowed);
}

static ty_status check_writable(const ty_tensor *t) {
  if (t->dense || !ty_is_stretched(t)) return TY_OK;
  return ty_fail(ty_context_of(t), TY_E_VALUE,
                 "cannot write to an expanded tensor, whose elements share memory; use :clone() first");
}

ty_status ty_check_inputs(const ty_call *call) {
  ty_context *ctx = call->ctx;
  int first_t = -1;
  for (int i = 0; i < call->n_inputs; i++) {
    const ty_tensor *t = call->inputs[i];
    if (!t) continue;
    const ty_input_rule *rule = ty_rule_of(call->op, i);
    if (!ty_dtype_in(t->dtype, rule->dtypes)) return refuse_dtype(call, i);
    if (rule->flags & TY_IN_HOST && t->device != ctx->cpu)
      return ty_fail(ctx, TY_E_VALUE, "input %d (%s) is read by the host, so it must be on cpu, not on %s",
                     i + 1, rule->name, t->device->name);
    if (rule->flags & TY_IN_WRITTEN) TY_TRY(check_writable(t));
    if (!(rule->flags & TY_IN_T)) continue;
    if (first_t < 0) first_t = i;
    if (t->dtype != call->inputs[first_t]->dtype)
      return ty_fail(
          ctx, TY_E_DTYPE,
          "inputs %d (%s) and %d (%s) must have one dtype, got %s and %s; convert one with :to(dtype)",
          first_t + 1, ty_rule_of(call->op, first_t)->name, i + 1, rule->name,
          ty_dtype_name(call->inputs[first_t]->dtype), ty_dtype_name(t->dtype));
  }
  return TY_OK;
}

ty_status ty_check_destination(const ty_call *call, const ty_spec *result) {
  const ty_tensor *target = call->destination;
  if (!ty_shape_stretches(result->shape, result->rank, target->shape, target->rank))
    return ty_fail(call->ctx, TY_E_SHAPE, "a value of shape %s does not fit a target of shape %s",
                   TY_SHAPE(result), TY_SHAPE(target));
  if (result->dtype != target->dtype)
    return ty_fail(call->ctx, TY_E_DTYPE, "a %s value does not fit a %s target", ty_dtype_name(result->dtype),
                   ty_dtype_name(target->dtype));
  return check_writable(target);
}
