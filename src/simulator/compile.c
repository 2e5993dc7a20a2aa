// Function bodies: scopes, declarations, labels, statements and inlined calls.
#include "decoder.h"
#include "machine.h"

enum { MOST_CALL_DEPTH = 16, MOST_ARGUMENTS = 64, MOST_INSTRUCTIONS = 1 << 20, MOST_TOKENS = 1 << 24 };

static sim_family *const families[] = {
    ty_sim_decode_move,    ty_sim_decode_integer, ty_sim_decode_float,   ty_sim_decode_compare,
    ty_sim_decode_control, ty_sim_decode_memory,  ty_sim_decode_convert, ty_sim_decode_matrix,
    ty_sim_decode_warp,    ty_sim_decode_async,   ty_sim_decode_atomic,  ty_sim_decode_warpgroup,
};

static void read_block(sim_decoder *d);

void ty_sim_emit(sim_decoder *d, const sim_instruction *in) {
  if (d->kernel->code.count == MOST_INSTRUCTIONS) {
    ty_sim_reject(&d->cursor, SIM_NOT_SUPPORTED, "the kernel has more than %d instructions",
                  MOST_INSTRUCTIONS);
  } else if (!SIM_PUSH(d->kernel->code, *in)) {
    ty_sim_reject(&d->cursor, SIM_OUT_OF_MEMORY, "no room for the kernel");
  }
}

static void place_label(sim_decoder *d, sim_slot label) {
  if (!d->cursor.status) d->labels.items[label] = (uint32_t)d->kernel->code.count;
}

// Reads "(a, b)", the variables that a call passes, and returns how many there are now.
static int read_arguments(sim_decoder *d, sim_value *arguments, int count) {
  if (!ty_sim_expect(&d->cursor, "(") || ty_sim_accept(&d->cursor, ")")) return count;
  do {
    sim_value argument = ty_sim_resolve(d, ty_sim_name(&d->cursor));
    if (count == MOST_ARGUMENTS || argument.kind != SIM_ADDRESS_OF || argument.space != SIM_LOCAL) {
      ty_sim_reject(&d->cursor, SIM_NOT_SUPPORTED, "a call may pass up to %d .param variables",
                    MOST_ARGUMENTS);
      break;
    }
    arguments[count++] = argument;
  } while (ty_sim_accept(&d->cursor, ","));
  ty_sim_expect(&d->cursor, ")");
  return count;
}

// Binds a list of parameters, which the module has checked, and returns how many are bound now. A kernel's
// own have no `arguments`, and get room in the parameter space.
static int bind_parameters(sim_decoder *d, const sim_token *list, const sim_value *arguments, int bound) {
  if (!list) return bound;
  sim_cursor cursor = {.at = list + 1};
  while (!d->cursor.status && ty_sim_accept(&cursor, ".param")) {
    sim_variable parameter = ty_sim_declaration(&cursor, SIM_PARAM);
    ty_sim_accept(&cursor, ",");
    if (!arguments) ty_sim_bind(d, parameter.name, ty_sim_place(d, &parameter), 0);
    if (arguments && bound < MOST_ARGUMENTS) ty_sim_bind(d, parameter.name, arguments[bound], 0);
    bound++;
  }
  return bound;
}

// The callee's parameters are the caller's variables under other names, and its ret is a branch to `after`.
static void inline_call(sim_decoder *d, const sim_function *callee, const sim_value *arguments, int count,
                        sim_slot after) {
  size_t visible = d->visible;
  sim_slot return_label = d->return_label;
  d->visible = d->bindings.count;
  d->return_label = after;
  int bound =
      bind_parameters(d, callee->parameters, arguments, bind_parameters(d, callee->results, arguments, 0));
  if (bound != count)
    ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "the call does not match %.*s", SIM_SHOW(callee->name));
  d->tokens_read += callee->body + callee->body->span - (callee->results ? callee->results : callee->name);
  if (++d->call_depth > MOST_CALL_DEPTH || d->tokens_read > MOST_TOKENS) {
    ty_sim_reject(&d->cursor, SIM_NOT_SUPPORTED,
                  "the simulator lacks recursion, and calls that expand this far");
  }
  if (!d->cursor.status) {
    const sim_token *resume = d->cursor.at;
    d->cursor.at = callee->body;
    read_block(d);
    d->cursor.at = resume;
  }
  d->call_depth--;
  ty_sim_unbind(d, d->visible);
  d->visible = visible;
  d->return_label = return_label;
}

// printf and assert call functions that the driver supplies. Only a call that is reached is an error.
static bool run_external_call(sim_warp *warp, const sim_instruction *in) {
  (void)in;
  return ty_sim_fault(
      warp, sim_first_lane(warp->active),
      ty_sim_fail(SIM_NOT_SUPPORTED, "the simulator lacks functions from outside the module"));
}

static void read_call(sim_decoder *d, sim_instruction *in) {
  sim_value arguments[MOST_ARGUMENTS] = {0};
  int count = 0;
  ty_sim_take(d, ".uni");
  if (sim_is(d->cursor.at, "(")) {
    count = read_arguments(d, arguments, count);
    ty_sim_expect(&d->cursor, ",");
  }
  const sim_function *callee = ty_sim_function_named(d->module, ty_sim_name(&d->cursor));
  if (ty_sim_accept(&d->cursor, ",")) count = read_arguments(d, arguments, count);
  if (ty_sim_more(d)) ty_sim_reject(&d->cursor, SIM_NOT_SUPPORTED, "the simulator lacks indirect calls");
  ty_sim_expect(&d->cursor, ";");
  if (!callee) {
    in->run = run_external_call;
    ty_sim_emit(d, in);
    return;
  }
  sim_slot after = ty_sim_new_label(d);
  if (in->guard != SIM_SINK) {
    in->flow = SIM_BRANCH;
    in->negated = !in->negated;
    in->target = (uint32_t)after;
    ty_sim_emit(d, in);
  }
  inline_call(d, callee, arguments, count, after);
  place_label(d, after);
}

static void decode(sim_decoder *d, const sim_instruction *guarded) {
  for (size_t i = 0; i < SIM_COUNT(families); i++) {
    sim_instruction in = *guarded;
    d->taken = 0;
    if (!families[i](d, &in)) continue;
    if (d->taken != (1U << d->modifiers) - 1) break;
    ty_sim_expect(&d->cursor, ";");
    ty_sim_emit(d, &in);
    return;
  }
  ty_sim_lacks(d);
}

static void read_instruction(sim_decoder *d) {
  sim_instruction in = {.type = SIM_TYPE(B32), .other = SIM_TYPE(B32)};
  d->operands = 0;
  if (ty_sim_accept(&d->cursor, "@")) {
    in.negated = ty_sim_accept(&d->cursor, "!");
    in.guard = ty_sim_destination(d, SIM_TYPE(PRED));
    d->operands = 0;
  }
  in.token = d->opcode = ty_sim_name(&d->cursor);
  if (d->cursor.status) return;
  for (d->modifiers = 0; d->cursor.at->kind == SIM_DOTTED && d->modifiers < SIM_MOST_MODIFIERS;
       d->modifiers++) {
    d->cursor.at++;
  }
  if (sim_opcode(d, "call")) {
    read_call(d, &in);
  } else {
    decode(d, &in);
  }
}

static void read_registers(sim_decoder *d) {
  const sim_token *token = ty_sim_next(&d->cursor);
  const sim_type *type = ty_sim_type_named(token);
  if (!type) {
    ty_sim_reject(&d->cursor, SIM_NOT_SUPPORTED, "the simulator lacks %.*s registers", SIM_SHOW(token));
    return;
  }
  do {
    const sim_token *name = ty_sim_name(&d->cursor);
    uint32_t range = 0;
    if (ty_sim_accept(&d->cursor, "<")) {
      range = (uint32_t)ty_sim_integer(&d->cursor, UINT32_MAX);
      ty_sim_expect(&d->cursor, ">");
    }
    sim_slot first = ty_sim_new_registers(d, range ? range : 1);
    ty_sim_bind(d, name, (sim_value){.kind = SIM_IN_REGISTER, .slot = first, .width = sim_width(type)},
                range);
  } while (ty_sim_accept(&d->cursor, ","));
  ty_sim_expect(&d->cursor, ";");
}

static void read_directive(sim_decoder *d) {
  const sim_token *token = ty_sim_next(&d->cursor);
  if (sim_is(token, ".extern")) token = ty_sim_next(&d->cursor);
  if (sim_is(token, ".reg")) {
    read_registers(d);
  } else if (sim_is(token, ".shared") || sim_is(token, ".local") || sim_is(token, ".param")) {
    sim_variable variable = ty_sim_declaration(&d->cursor, sim_is(token, ".shared") ? SIM_SHARED : SIM_LOCAL);
    ty_sim_bind(d, variable.name, ty_sim_place(d, &variable), 0);
    ty_sim_expect(&d->cursor, ";");
  } else if (sim_is(token, ".loc")) {
    ty_sim_skip_line(&d->cursor);
  } else if (sim_is(token, ".pragma") || sim_is(token, ".branchtargets")) {
    ty_sim_skip_statement(&d->cursor);
  } else {
    ty_sim_reject(&d->cursor, SIM_NOT_SUPPORTED, "the simulator lacks %.*s inside a function",
                  SIM_SHOW(token));
  }
}

static bool is_label(const sim_token *token) { return token->kind == SIM_NAME && sim_is(token + 1, ":"); }

// A branch may come before its label, so a block's labels are bound on entry.
static void bind_labels(sim_decoder *d, const sim_token *open) {
  for (const sim_token *token = open + 1; token < open + open->span; token += token->span + 1) {
    if (!is_label(token)) continue;
    sim_value_kind kind = sim_is(token + 2, ".branchtargets") ? SIM_LABEL_TABLE : SIM_LABEL;
    ty_sim_bind(d, token, (sim_value){.kind = kind, .slot = ty_sim_new_label(d), .list = token + 3}, 0);
  }
}

static void read_label(sim_decoder *d) {
  sim_value label = ty_sim_resolve(d, ty_sim_next(&d->cursor));
  ty_sim_expect(&d->cursor, ":");
  if (label.kind == SIM_LABEL) {
    place_label(d, label.slot);
  } else if (label.kind != SIM_LABEL_TABLE) {
    ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "a label has the name of a variable");
  }
}

static void read_block(sim_decoder *d) {
  size_t outer = d->bindings.count;
  bind_labels(d, ty_sim_next(&d->cursor));
  while (!d->cursor.status && !ty_sim_accept(&d->cursor, "}")) {
    const sim_token *token = d->cursor.at;
    if (sim_is(token, "{")) {
      read_block(d);
    } else if (token->kind == SIM_DOTTED) {
      read_directive(d);
    } else if (is_label(token)) {
      read_label(d);
    } else if (!ty_sim_accept(&d->cursor, ";")) {
      read_instruction(d);
    }
  }
  ty_sim_unbind(d, outer);
}

static void read_entry(sim_decoder *d, const sim_function *entry) {
  sim_kernel *kernel = d->kernel;
  d->cursor.at = entry->body;
  bind_parameters(d, entry->parameters, NULL, 0);
  if (!d->cursor.status) read_block(d);
  ty_sim_emit(d, &(sim_instruction){.flow = SIM_EXIT, .token = entry->body + entry->body->span});
  for (size_t i = 0; !d->cursor.status && i < kernel->code.count; i++) {
    sim_instruction *in = &kernel->code.items[i];
    if (in->flow == SIM_BRANCH) in->target = d->labels.items[in->target];
  }
  kernel->most_dynamic_bytes = SIM_DEFAULT_SHARED_BYTES - kernel->shared_bytes;
}

static sim_status compile(sim_kernel *kernel, const sim_module *module, const sim_function *entry,
                          size_t dynamic_start) {
  *kernel = (sim_kernel){.function = entry,
                         .registers = SIM_FIRST_DECLARED,
                         .shared_end = SIM_STATIC_SHARED,
                         .dynamic_start = dynamic_start};
  sim_decoder d = {.module = module, .kernel = kernel};
  read_entry(&d, entry);
  free(d.bindings.items);
  free(d.labels.items);
  if (d.cursor.status) ty_sim_locate("kernel %.*s", SIM_SHOW(entry->name));
  return d.cursor.status;
}

// The dynamic array's address is a constant in the code, and is known only when all static variables have
// been seen.
sim_status ty_sim_compile(sim_kernel *kernel, const sim_module *module, const sim_function *entry) {
  sim_status status = compile(kernel, module, entry, SIM_STATIC_SHARED);
  if (status || !kernel->shared.count) return status;
  size_t start = (kernel->shared_end / SIM_DYNAMIC_ALIGNMENT + 2) * SIM_DYNAMIC_ALIGNMENT;
  kernel->dynamic_start = start;
  if (!kernel->names_dynamic) return SIM_OK;
  ty_sim_discard(kernel);
  return compile(kernel, module, entry, start);
}

void ty_sim_discard(sim_kernel *kernel) {
  free(kernel->long_vectors.items);
  free(kernel->code.items);
  free(kernel->constants.items);
  free(kernel->parameters.items);
  free(kernel->shared.items);
}
