#include "ops/attrs.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/suggest.h"

const char *const ty_attr_type_names[] = {
    [TY_ATTR_INT] = "int",       [TY_ATTR_FLOAT] = "float",     [TY_ATTR_STRING] = "string",
    [TY_ATTR_CHOICE] = "choice", [TY_ATTR_INTS] = "ints",       [TY_ATTR_FLOATS] = "floats",
    [TY_ATTR_TENSOR] = "tensor", [TY_ATTR_STRINGS] = "strings", [TY_ATTR_GRAPH] = "graph",
};

static const char *const descriptions[] = {
    [TY_ATTR_INT] = "an integer",           [TY_ATTR_FLOAT] = "a number",
    [TY_ATTR_STRING] = "a string",          [TY_ATTR_INTS] = "a list of integers",
    [TY_ATTR_FLOATS] = "a list of numbers", [TY_ATTR_STRINGS] = "a list of strings",
    [TY_ATTR_TENSOR] = "a tensor",          [TY_ATTR_GRAPH] = "a graph",
};

static bool is_number_list(ty_attr_type type) { return type == TY_ATTR_INTS || type == TY_ATTR_FLOATS; }

size_t ty_attr_bytes(ty_attr_type type, const ty_attr *attr) {
  if (!attr->given) return 0;
  if (is_number_list(type)) return (size_t)attr->count * sizeof(int64_t);
  size_t bytes = 0;
  for (int left = type == TY_ATTR_STRINGS ? attr->count : type == TY_ATTR_STRING; left > 0; left--)
    bytes += strlen(attr->s + bytes) + 1;
  return bytes;
}

typedef union number {
  int64_t i;
  double f;
} number;

/* Turns integers into floats, or whole floats into integers. */
static bool convert_numbers(void *numbers, int count, bool to_floats) {
  number *items = numbers;
  for (int i = 0; i < count && !to_floats; i++)
    if (items[i].f != floor(items[i].f) || fabs(items[i].f) >= 0x1p63) return false;
  for (int i = 0; i < count; i++)
    items[i] = to_floats ? (number){.f = (double)items[i].i} : (number){.i = (int64_t)items[i].f};
  return true;
}

static bool convert(ty_context *ctx, ty_named_attr *given, ty_attr_type to) {
  ty_attr *value = &given->value;
  ty_attr_type from = given->type;
  if (from == to || (is_number_list(from) && value->count == 0 && to == TY_ATTR_STRINGS)) return true;
  if (is_number_list(from) && is_number_list(to))
    return convert_numbers((void *)value->ints, value->count, to == TY_ATTR_FLOATS);
  if ((from == TY_ATTR_INT && to == TY_ATTR_FLOAT) || (from == TY_ATTR_FLOAT && to == TY_ATTR_INT))
    return convert_numbers(value, 1, to == TY_ATTR_FLOAT);

  /* ONNX has an integer code for the dtype that `to` or `dtype` names. */
  ty_dtype dtype = TY_NO_DTYPE;
  bool names_dtype = strcmp(given->name, "to") == 0 || strcmp(given->name, "dtype") == 0;
  if (from != TY_ATTR_STRING || to != TY_ATTR_INT || !names_dtype ||
      ty_dtype_parse(ctx, value->s, &dtype) != TY_OK)
    return false;
  value->i = dtype;
  return true;
}

static ty_status refuse(ty_context *ctx, const ty_named_attr *given, const char *expected) {
  bool text = given->type == TY_ATTR_STRING;
  return ty_fail(ctx, TY_E_NODE, "the attribute \"%s\" must be %s, got %s%.60s%s", given->name, expected,
                 text ? "\"" : "", text ? given->value.s : descriptions[given->type], text ? "\"" : "");
}

static ty_status bind_choice(ty_context *ctx, const ty_attr_rule *rule, const ty_named_attr *given,
                             ty_attr *bound) {
  char known[TY_ERROR_TEXT / 2] = "";
  for (int i = 0; rule->choices[i]; i++) {
    *bound = (ty_attr)TY_INT(i);
    if (given->type == TY_ATTR_STRING && strcmp(rule->choices[i], given->value.s) == 0) return TY_OK;
    size_t used = strlen(known);
    (void)snprintf(known + used, sizeof known - used, "%s\"%s\"", i ? " or " : "", rule->choices[i]);
  }
  return refuse(ctx, given, known);
}

ty_status ty_bind_attr(ty_context *ctx, const ty_attr_rule *rule, ty_named_attr *given, ty_attr *bound) {
  if (rule->type == TY_ATTR_CHOICE) return bind_choice(ctx, rule, given, bound);
  if (!convert(ctx, given, rule->type)) return refuse(ctx, given, descriptions[rule->type]);
  given->type = rule->type;
  if (rule->type == TY_ATTR_TENSOR && !ty_on_cpu(given->value.tensor)) return refuse(ctx, given, "on cpu");
  *bound = given->value;
  return TY_OK;
}

static ty_status refuse_name(ty_context *ctx, const ty_op *op, const char *name) {
  if (op->n_attrs == 0)
    return ty_fail(ctx, TY_E_NODE, "there is no attribute \"%s\", since the op declares none", name);
  ty_suggestion nearest = {.given = name};
  for (int i = 0; i < op->n_attrs; i++) ty_suggest(&nearest, op->attrs[i].name);
  return ty_fail(ctx, TY_E_NODE, "there is no attribute \"%s\"; did you mean \"%s\"?", name, nearest.best);
}

ty_status ty_bind_attrs(ty_context *ctx, const ty_op *op, ty_named_attr *given, int count, ty_attr *bound) {
  for (int i = 0; i < op->n_attrs; i++) bound[i] = (ty_attr){.given = false};
  for (int i = 0; i < count; i++) {
    int at = 0;
    while (at < op->n_attrs && strcmp(op->attrs[at].name, given[i].name) != 0) at++;
    if (at == op->n_attrs) return refuse_name(ctx, op, given[i].name);
    TY_TRY(ty_bind_attr(ctx, &op->attrs[at], &given[i], &bound[at]));
  }
  return TY_OK;
}

ty_named_attr ty_name_attr(const ty_attr_rule *rule, const ty_attr *attr) {
  if (rule->type != TY_ATTR_CHOICE) return (ty_named_attr){rule->name, rule->type, *attr};
  return (ty_named_attr){rule->name, TY_ATTR_STRING, {.s = rule->choices[attr->i], .given = true}};
}
