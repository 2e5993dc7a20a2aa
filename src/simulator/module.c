#include "module.h"

enum { MOST_ALIGNMENT = 1024, MOST_VARIABLE = 1 << 30, MOST_EXTENT = 1 << 16 };

static size_t read_alignment(sim_cursor *cursor) {
  size_t alignment = ty_sim_integer(cursor, MOST_ALIGNMENT);
  if (alignment && !(alignment & (alignment - 1))) return alignment;
  ty_sim_reject(cursor, SIM_INVALID_PTX, "an alignment must be a power of two");
  return 1;
}

sim_variable ty_sim_declaration(sim_cursor *cursor, sim_space space) {
  sim_variable variable = {.space = space};
  if (ty_sim_accept(cursor, ".align")) variable.alignment = read_alignment(cursor);
  size_t count = ty_sim_accept(cursor, ".v4") ? 4 : ty_sim_accept(cursor, ".v2") ? 2 : 1;
  variable.type = ty_sim_type_named(ty_sim_next(cursor));
  if (!variable.type || variable.type->kind == SIM_PREDICATE) {
    ty_sim_reject(cursor, SIM_INVALID_PTX, "expected the type of a variable");
    variable.type = SIM_TYPE(B8);
  }
  variable.size = count * sim_width(variable.type) / 8;
  if (!variable.alignment) variable.alignment = variable.size;
  if (ty_sim_accept(cursor, ".ptr")) {
    if (cursor->at->kind == SIM_DOTTED && !sim_is(cursor->at, ".align")) ty_sim_next(cursor);
    if (ty_sim_accept(cursor, ".align")) read_alignment(cursor);
  }
  variable.name = ty_sim_name(cursor);
  while (ty_sim_accept(cursor, "[")) {
    uint64_t most = MOST_VARIABLE / (variable.size ? variable.size : 1);
    variable.size *= sim_is(cursor->at, "]") ? 0 : ty_sim_integer(cursor, most);
    ty_sim_expect(cursor, "]");
  }
  return variable;
}

const sim_function *ty_sim_function_named(const sim_module *module, const sim_token *name) {
  for (size_t i = 0; i < module->functions.count; i++) {
    if (sim_same(module->functions.items[i].name, name)) return &module->functions.items[i];
  }
  return NULL;
}

const sim_variable *ty_sim_variable_named(const sim_module *module, const sim_token *name) {
  for (size_t i = 0; i < module->variables.count; i++) {
    if (sim_same(module->variables.items[i].name, name)) return &module->variables.items[i];
  }
  return NULL;
}

static void read_initializer(sim_cursor *cursor, const sim_variable *variable, uint8_t *data) {
  size_t size = sim_width(variable->type) / 8;
  bool is_list = ty_sim_accept(cursor, "{");
  size_t offset = 0;
  do {
    if (cursor->at->kind == SIM_NAME || sim_is(cursor->at, "{")) {
      ty_sim_reject(cursor, SIM_NOT_SUPPORTED,
                    "the simulator lacks initializers other than a list of numbers");
    }
    uint64_t bits = ty_sim_literal_bits(ty_sim_literal(cursor), variable->type);
    if (offset == variable->size) ty_sim_reject(cursor, SIM_INVALID_PTX, "too many initial values");
    if (cursor->status) return;
    memcpy(data + offset, &bits, size);
    offset += size;
  } while (is_list && ty_sim_accept(cursor, ","));
  if (is_list) ty_sim_expect(cursor, "}");
}

static void read_variable(sim_module *module, sim_cursor *cursor, sim_space space) {
  sim_variable declared = ty_sim_declaration(cursor, space);
  if (space == SIM_GLOBAL && !declared.size) {
    ty_sim_reject(cursor, SIM_NOT_SUPPORTED, "the simulator lacks global arrays of unstated size");
  }
  if (!SIM_PUSH(module->variables, declared))
    ty_sim_reject(cursor, SIM_OUT_OF_MEMORY, "no room for a variable");
  if (cursor->status) return;
  if (space == SIM_GLOBAL) {
    sim_variable *variable = &module->variables.items[module->variables.count - 1];
    uint8_t *data = NULL;
    cursor->status = ty_sim_allocate(module->memory, variable->size, &variable->address);
    if (cursor->status) return;
    cursor->status = ty_sim_access(module->memory, variable->address, variable->size, SIM_WRITE, &data);
    if (ty_sim_accept(cursor, "=")) read_initializer(cursor, variable, data);
  }
  ty_sim_expect(cursor, ";");
}

// Checks "(.param ..., .param ...)" and returns its start, or NULL when the list is left out.
static const sim_token *read_parameters(sim_cursor *cursor) {
  const sim_token *start = cursor->at;
  if (!ty_sim_accept(cursor, "(")) return NULL;
  if (ty_sim_accept(cursor, ")")) return start;
  do {
    if (ty_sim_accept(cursor, ".reg"))
      ty_sim_reject(cursor, SIM_NOT_SUPPORTED, "the simulator lacks .reg parameters");
    ty_sim_expect(cursor, ".param");
    ty_sim_declaration(cursor, SIM_PARAM);
  } while (ty_sim_accept(cursor, ","));
  ty_sim_expect(cursor, ")");
  return start;
}

static uint64_t read_extents(sim_cursor *cursor, uint64_t extents[3]) {
  for (int i = 0; i < 3; i++)
    extents[i] = !i || ty_sim_accept(cursor, ",") ? ty_sim_integer(cursor, MOST_EXTENT) : 1;
  return extents[0] * extents[1] * extents[2];
}

static void read_tuning(sim_cursor *cursor, sim_function *function) {
  for (;;) {
    uint64_t extents[3];
    if (ty_sim_accept(cursor, ".maxntid")) {
      function->most_threads = read_extents(cursor, extents);
    } else if (ty_sim_accept(cursor, ".reqntid")) {
      function->most_threads = read_extents(cursor, function->exact_block);
    } else if (ty_sim_accept(cursor, ".minnctapersm") || ty_sim_accept(cursor, ".maxnreg")) {
      ty_sim_integer(cursor, MOST_EXTENT);
    } else if (!ty_sim_accept(cursor, ".noreturn")) {
      return;
    }
  }
}

// Steps over "{ ... }" and returns its start.
static const sim_token *skip_block(sim_cursor *cursor) {
  const sim_token *open = cursor->at;
  if (ty_sim_expect(cursor, "{")) cursor->at += open->span;
  return open;
}

static void read_function(sim_module *module, sim_cursor *cursor, bool is_entry) {
  sim_function function = {.is_entry = is_entry};
  if (!is_entry) function.results = read_parameters(cursor);
  function.name = ty_sim_name(cursor);
  function.parameters = read_parameters(cursor);
  read_tuning(cursor, &function);
  if (ty_sim_accept(cursor, ";")) return;
  if (ty_sim_function_named(module, function.name)) {
    ty_sim_reject(cursor, SIM_INVALID_PTX, "%.*s is defined twice", SIM_SHOW(function.name));
  }
  function.body = skip_block(cursor);
  if (!SIM_PUSH(module->functions, function))
    ty_sim_reject(cursor, SIM_OUT_OF_MEMORY, "no room for a function");
}

static void read_directive(sim_module *module, sim_cursor *cursor) {
  const sim_token *token = ty_sim_next(cursor);
  if (sim_is(token, ".visible") || sim_is(token, ".extern") || sim_is(token, ".weak"))
    token = ty_sim_next(cursor);
  if (sim_is(token, ".entry") || sim_is(token, ".func")) {
    read_function(module, cursor, sim_is(token, ".entry"));
  } else if (sim_is(token, ".global") || sim_is(token, ".const")) {
    read_variable(module, cursor, SIM_GLOBAL);
  } else if (sim_is(token, ".shared")) {
    read_variable(module, cursor, SIM_SHARED);
  } else if (sim_is(token, ".file")) {
    ty_sim_skip_line(cursor);
  } else if (sim_is(token, ".pragma")) {
    ty_sim_skip_statement(cursor);
  } else if (sim_is(token, ".section")) {
    ty_sim_next(cursor);
    skip_block(cursor);
  } else {
    ty_sim_reject(cursor, SIM_INVALID_PTX, "unexpected '%.*s'", SIM_SHOW(token));
  }
}

static void read_target(sim_module *module, const sim_token *name) {
  if (strncmp(name->text, "sm_", strlen("sm_")) != 0) return;
  char *end;
  long capability = strtol(name->text + strlen("sm_"), &end, 10);
  module->capability = capability < INT16_MAX ? (int)capability : INT16_MAX;
  module->exact = *end == 'a';
}

static void read_header(sim_module *module, sim_cursor *cursor) {
  ty_sim_literal(cursor);
  ty_sim_expect(cursor, ".target");
  do read_target(module, ty_sim_name(cursor));
  while (ty_sim_accept(cursor, ","));
  ty_sim_expect(cursor, ".address_size");
  ty_sim_expect(cursor, "64");
}

sim_status ty_sim_load(sim_module *module, const char *text, sim_memory *memory) {
  *module = (sim_module){.text = strdup(text), .memory = memory};
  if (!module->text) return ty_sim_fail(SIM_OUT_OF_MEMORY, "no room for the PTX");
  sim_status status = ty_sim_tokenize(module->text, &module->tokens);
  if (status) return status;
  sim_cursor cursor = {.at = module->tokens.items};
  if (!ty_sim_accept(&cursor, ".version")) {
    return ty_sim_fail(SIM_INVALID_PTX, "PTX line %d: expected '.version'", cursor.at->line);
  }
  read_header(module, &cursor);
  while (!cursor.status && cursor.at->kind != SIM_END) read_directive(module, &cursor);
  return cursor.status;
}

void ty_sim_unload(sim_module *module) {
  for (size_t i = 0; i < module->variables.count; i++) {
    if (module->variables.items[i].address) ty_sim_free(module->memory, module->variables.items[i].address);
  }
  free(module->variables.items);
  free(module->functions.items);
  free(module->tokens.items);
  free(module->text);
}
