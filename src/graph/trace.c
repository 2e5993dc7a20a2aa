#include "graph/trace.h"

#include <stdio.h>

#include "ops/registry.h"

/* What the trace knows of a tensor. */
typedef struct entry {
  uint64_t id;      /* the tensor's; 0 in an empty place */
  uint64_t version; /* of its storage, when it held `value` */
  int value;
  bool varies;   /* it depends on an input, a parameter or chance */
  bool borrowed; /* its memory was there before the trace */
} entry;

struct ty_tracer {
  ty_hook hook; /* stands after the context's first hook, autocast, so that it sees the casts */
  ty_hook first;
  const ty_hook *outer_hooks;
  ty_watcher watcher;
  ty_graph *graph;
  uint64_t last_outer_id;
  bool lowers, outer_no_grad;
  bool inside_op;
  entry *entries; /* a hash table */
  size_t n_entries, capacity;
  ty_storage **tainted; /* retained; those that something which varies was written into */
  size_t n_tainted, tainted_capacity;
};

/* ---- Tensors ---- */

/* Ids count up, so they need no hashing. */
static entry *place_of(const ty_tracer *tracer, uint64_t id) {
  for (uint64_t at = id;; at++) {
    entry *place = &tracer->entries[at & (tracer->capacity - 1)];
    if (place->id == 0 || place->id == id) return place;
  }
}

static ty_status make_room(ty_tracer *tracer) {
  if (2 * tracer->n_entries < tracer->capacity) return TY_OK;
  size_t old_capacity = tracer->capacity, capacity = old_capacity ? 2 * old_capacity : 64;
  entry *old = tracer->entries, *entries = ty_alloc_zeroed(tracer->graph->ctx, capacity * sizeof *entries);
  if (!entries) return TY_FAILED;
  tracer->entries = entries;
  tracer->capacity = capacity;
  for (size_t i = 0; i < old_capacity; i++)
    if (old[i].id) *place_of(tracer, old[i].id) = old[i];
  ty_free(tracer->graph->ctx, old, old_capacity * sizeof *old);
  return TY_OK;
}

static ty_status note(ty_tracer *tracer, const ty_tensor *t, entry known) {
  TY_TRY(make_room(tracer));
  entry *place = place_of(tracer, t->id);
  tracer->n_entries += place->id == 0;
  known.id = t->id;
  known.version = t->storage->version;
  *place = known;
  return TY_OK;
}

static ty_status new_value(const ty_tracer *tracer, int *value) {
  char name[24];
  (void)snprintf(name, sizeof name, "%zu", tracer->graph->n_values);
  return ty_graph_intern(tracer->graph, name, value);
}

static bool is_tainted(const ty_tracer *tracer, const ty_tensor *t) {
  for (size_t i = 0; i < tracer->n_tainted; i++)
    if (tracer->tainted[i] == t->storage) return true;
  return false;
}

/* A tensor from before the trace is shared with the graph. A newer one is copied, since it may yet change. */
static ty_status add_constant(ty_tracer *tracer, ty_tensor *t, entry *found) {
  *found = (entry){.varies = ty_requires_grad(t), .borrowed = t->id <= tracer->last_outer_id};
  ty_builder b = ty_eager_plain(tracer->graph->ctx);
  ty_tensor *kept = found->varies || found->borrowed ? t : ty_emit_clone(&b, t);
  if (kept) b.status = new_value(tracer, &found->value);
  if (!ty_failed(&b)) ty_graph_add_constant(tracer->graph, found->value, kept);
  TY_TRY(ty_builder_close(&b));
  return note(tracer, t, *found);
}

static ty_status look_up(ty_tracer *tracer, ty_tensor *t, entry *found) {
  *found = *place_of(tracer, t->id);
  if (found->id && found->version == t->storage->version) return TY_OK;
  if (!found->varies && !is_tainted(tracer, t)) return add_constant(tracer, t, found);
  return ty_fail(
      tracer->graph->ctx, TY_E_UNTRACEABLE,
      "a tensor of shape %s was changed through an index or a view, which a graph cannot express; build it "
      "with ty.cat, ty.stack or ty.where instead",
      TY_SHAPE(t));
}

static ty_status check_read(const ty_watcher *self, const ty_tensor *t) {
  const ty_tracer *tracer = (const ty_tracer *)((const char *)self - offsetof(ty_tracer, watcher));
  const entry *found = place_of(tracer, t->id);
  bool computed = found->varies && !tracer->graph->values[found->value].constant;
  if (tracer->inside_op || (!computed && !is_tainted(tracer, t))) return TY_OK;
  return ty_fail(
      tracer->graph->ctx, TY_E_VALUE_READ,
      "the traced function reads the value of a tensor of shape %s, so the graph would hold only the branch "
      "that this example takes; choose with ty.where, or build the graph with an If node",
      TY_SHAPE(t));
}

/* ---- Nodes ---- */

static bool is_preset(const ty_attr_rule *rule, const ty_attr *attr) {
  return !attr->given ||
         (rule->preset.given && attr->i == rule->preset.i && attr->count == rule->preset.count);
}

/* Adds a node, and names its outputs, except where `outputs` has TY_NO_VALUE. */
static ty_status add_node(const ty_tracer *tracer, const ty_call *call, int *reads, int *outputs) {
  ty_graph *graph = tracer->graph;
  const ty_op *op = call->op->flags & TY_OP_TRANSFER ? &ty_op_identity : call->op;
  ty_named_attr attrs[TY_MAX_ATTRS];
  ty_graph_node node = {"",
                        op->domain,
                        op->name,
                        0,
                        call->n_inputs,
                        .n_outputs = call->n_outputs,
                        .reads = reads,
                        .outputs = outputs,
                        .attrs = attrs};
  if (ty_op_find(graph->ctx, op->domain, op->name, ty_graph_opset(graph, op->domain)) != op)
    node.opset = op->since;
  for (int i = 0; i < call->n_attrs; i++)
    if (!is_preset(&op->attrs[i], &call->attrs[i]))
      attrs[node.n_attrs++] = ty_name_attr(&op->attrs[i], &call->attrs[i]);
  for (int i = 0; i < call->n_outputs; i++)
    if (outputs[i] != TY_NO_VALUE) TY_TRY(new_value(tracer, &outputs[i]));
  TY_TRY(ty_graph_add_node(graph, &node));
  if (graph->nodes[graph->n_nodes - 1].n_reads == call->n_inputs) return TY_OK;
  return ty_fail(graph->ctx, TY_E_UNTRACEABLE, "%s has a subgraph that uses values of the graph around it",
                 op->name);
}

/* Passes `*value` through one more op, whose second input may be NULL. */
static ty_status follow_with(ty_tracer *tracer, const ty_op *op, ty_tensor *second, int *value) {
  entry found = {.value = TY_NO_VALUE};
  if (second) TY_TRY(look_up(tracer, second, &found));
  int reads[] = {*value, found.value};
  return add_node(tracer, &(ty_call){.op = op, .n_inputs = second ? 2 : 1, .n_outputs = 1}, reads, value);
}

/* The node makes a new value, which takes the place of the destination's old one. */
static ty_status finish_write(ty_tracer *tracer, const ty_call *call, entry *result) {
  ty_context *ctx = call->ctx;
  const ty_tensor *target = call->destination;
  if (result->varies && !is_tainted(tracer, target)) {
    TY_TRY(
        ty_grow(ctx, &tracer->tainted, &tracer->tainted_capacity, tracer->n_tainted, sizeof(ty_storage *)));
    tracer->tainted[tracer->n_tainted++] = target->storage;
    target->storage->refs++;
  }
  if (ty_same_shape(call->inputs[0], target)) return TY_OK;
  ty_builder b = ty_eager_plain(ctx);
  ty_tensor *shape = ty_emit_ints(&b, target->shape, target->rank);
  if (shape) b.status = follow_with(tracer, &ty_op_expand, shape, &result->value);
  return ty_builder_close(&b);
}

static ty_status check_writes(const ty_tracer *tracer, const ty_call *call) {
  const ty_tensor *target = call->destination;
  bool escapes = target && (target->id <= tracer->last_outer_id || place_of(tracer, target->id)->borrowed);
  for (int i = 0; i < call->n_inputs; i++)
    escapes |= call->inputs[i] && ty_rule_of(call->op, i)->flags & TY_IN_WRITTEN;
  if (!escapes) return TY_OK;
  return ty_fail(
      call->ctx, TY_E_UNTRACEABLE,
      "the traced function changes an input, a weight or a buffer in place, which a graph cannot do; trace a "
      "model in eval mode");
}

/* `ids` has room for the call's inputs and outputs. */
static ty_status run_and_record(ty_tracer *tracer, ty_call *call, int *ids) {
  entry input = {0}, first = {0}, result = {.varies = (call->op->flags & TY_OP_RANDOM) != 0};
  bool stops_gradient = false;
  TY_TRY(check_writes(tracer, call));
  for (int i = 0; i < call->n_inputs; i++) {
    if (call->inputs[i]) TY_TRY(look_up(tracer, call->inputs[i], &input));
    ids[i] = call->inputs[i] ? input.value : TY_NO_VALUE;
    if (i == 0) first = input;
    result.varies |= input.varies;
    stops_gradient |= input.varies && call->ctx->modes.no_grad && !tracer->outer_no_grad && !tracer->lowers;
  }
  TY_TRY(ty_proceed(&tracer->hook, call));

  int *outputs = ids + call->n_inputs;
  for (int i = 0; i < call->n_outputs; i++) outputs[i] = call->outputs[i] ? 0 : TY_NO_VALUE;
  TY_TRY(add_node(tracer, call, ids, outputs));
  for (int i = 0; i < call->n_outputs; i++) {
    const ty_tensor *t = call->outputs[i];
    if (!t) continue;
    result.value = outputs[i];
    result.borrowed = first.borrowed && t->storage == call->inputs[0]->storage;
    if (call->destination) TY_TRY(finish_write(tracer, call, &result));
    if (stops_gradient && ty_is_float(t->dtype))
      TY_TRY(follow_with(tracer, &ty_op_detach, NULL, &result.value));
    TY_TRY(note(tracer, t, result));
  }
  return TY_OK;
}

static ty_status run(const ty_hook *self, ty_call *call) {
  ty_tracer *tracer = (ty_tracer *)self;
  if (tracer->inside_op) return ty_proceed(self, call);
  if (tracer->lowers && *call->op->domain && call->op->composite && !call->destination)
    return ty_execute_parts(call);
  size_t bytes = (size_t)(call->n_inputs + call->n_outputs) * sizeof(int);
  tracer->inside_op = true;
  int *ids = ty_alloc(call->ctx, bytes);
  ty_status status = ids ? run_and_record(tracer, call, ids) : TY_FAILED;
  ty_free(call->ctx, ids, bytes);
  tracer->inside_op = false;
  return status;
}

/* ---- The trace ---- */

static ty_status add_inputs(ty_tracer *tracer, ty_tensor *const *inputs, int count) {
  TY_TRY(make_room(tracer));
  for (int i = 0; i < count; i++) {
    entry input = {.varies = true, .borrowed = true};
    ty_spec spec;
    ty_spec_of(inputs[i], &spec);
    TY_TRY(new_value(tracer, &input.value));
    TY_TRY(ty_graph_add_input(tracer->graph, input.value, &spec));
    TY_TRY(note(tracer, inputs[i], input));
  }
  return TY_OK;
}

ty_tracer *ty_trace_start(ty_graph *graph, ty_tensor *const *inputs, int count, bool lowers) {
  ty_context *ctx = graph->ctx;
  if (ctx->watcher) {
    ty_error_start(ctx, TY_E_BUSY, "a trace cannot start inside another");
    return NULL;
  }
  ty_tracer *tracer = ty_alloc(ctx, sizeof *tracer);
  if (!tracer) return NULL;
  *tracer = (ty_tracer){{run, ctx->hooks->next},
                        {ctx->hooks->run, &tracer->hook},
                        ctx->hooks,
                        {check_read},
                        graph,
                        ctx->last_id,
                        lowers,
                        ctx->modes.no_grad};
  if (add_inputs(tracer, inputs, count) != TY_OK) {
    ty_trace_stop(tracer);
    return NULL;
  }
  ctx->hooks = &tracer->first;
  ctx->watcher = &tracer->watcher;
  return tracer;
}

ty_status ty_trace_output(ty_tracer *tracer, ty_tensor *t) {
  entry found;
  ty_spec spec;
  ty_spec_of(t, &spec);
  TY_TRY(look_up(tracer, t, &found));
  return ty_graph_add_output(tracer->graph, found.value, &spec);
}

void ty_trace_stop(ty_tracer *tracer) {
  ty_context *ctx = tracer->graph->ctx;
  ctx->hooks = tracer->outer_hooks;
  ctx->watcher = NULL;
  for (size_t i = 0; i < tracer->n_tainted; i++) ty_storage_release(tracer->tainted[i]);
  ty_free(ctx, tracer->tainted, tracer->tainted_capacity * sizeof(ty_storage *));
  ty_free(ctx, tracer->entries, tracer->capacity * sizeof *tracer->entries);
  ty_free(ctx, tracer, sizeof *tracer);
}
