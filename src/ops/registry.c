#include "ops/registry.h"

#include <string.h>

#define ADDRESS(name) &ty_op_##name,
const ty_op *const ty_builtin_ops[TY_OP_COUNT] = {TY_OPS(ADDRESS)};

void ty_op_register(ty_context *ctx, ty_custom_op *custom) {
  custom->next = ctx->custom_ops;
  ctx->custom_ops = custom;
}

static bool covers(const ty_op *op, const char *domain, const char *name, int opset) {
  return op->name[0] == name[0] && op->since <= opset && (op->until == 0 || opset <= op->until) &&
         strcmp(op->name, name) == 0 && strcmp(op->domain, domain) == 0;
}

static const ty_op *newer(const ty_op *best, const ty_op *op) {
  return !best || op->since > best->since ? op : best;
}

const ty_op *ty_op_find(const ty_context *ctx, const char *domain, const char *name, int opset) {
  const ty_op *best = NULL;
  for (const ty_custom_op *custom = ctx->custom_ops; custom; custom = custom->next)
    if (covers(&custom->op, domain, name, opset)) best = newer(best, &custom->op);
  if (best) return best;
  for (int id = 0; id < TY_OP_COUNT; id++)
    if (covers(ty_builtin_ops[id], domain, name, opset)) best = newer(best, ty_builtin_ops[id]);
  return best;
}
