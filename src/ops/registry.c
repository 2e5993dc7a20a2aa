#include "ops/registry.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/suggest.h"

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

ty_status ty_check_opset(ty_context *ctx, const char *domain, int64_t opset) {
  int newest = *domain ? INT32_MAX : TY_DEFAULT_OPSET;
  if (opset >= 1 && opset <= newest) return TY_OK;
  return ty_fail(ctx, TY_E_VALUE, "the opset must be from 1 to %d, got %" PRId64, newest, opset);
}

typedef struct search {
  const char *domain, *name;
  ty_suggestion nearest;
  const ty_op *namesake; /* in this domain if there is one, and then the oldest */
} search;

static void consider(search *s, const ty_op *op) {
  bool same_domain = strcmp(op->domain, s->domain) == 0;
  if (same_domain) ty_suggest(&s->nearest, op->name);
  if (strcmp(op->name, s->name) != 0) return;
  if (!s->namesake ||
      (same_domain && (op->since < s->namesake->since || strcmp(s->namesake->domain, s->domain) != 0)))
    s->namesake = op;
}

ty_explanation ty_explain_missing_op(const ty_context *ctx, const char *domain, const char *name, int opset) {
  search s = {domain, name, {.given = name}};
  for (int id = 0; id < TY_OP_COUNT; id++) consider(&s, ty_builtin_ops[id]);
  for (const ty_custom_op *custom = ctx->custom_ops; custom; custom = custom->next) consider(&s, &custom->op);
  ty_explanation why = {"no op has this name"};
  if (s.namesake && strcmp(s.namesake->domain, domain) == 0)
    (void)snprintf(why.text, sizeof why.text, "the opset is %d, and the op starts at %d", opset,
                   s.namesake->since);
  else if (s.namesake)
    (void)snprintf(why.text, sizeof why.text, "the op is in the domain \"%s\"", s.namesake->domain);
  else if (s.nearest.best && s.nearest.distance <= 2)
    (void)snprintf(why.text, sizeof why.text, "no op has this name; did you mean \"%s\"?", s.nearest.best);
  return why;
}
