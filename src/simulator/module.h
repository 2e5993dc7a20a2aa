// A loaded PTX module: its variables, and where each function lies in its tokens.
#ifndef TY_SIMULATOR_MODULE_H
#define TY_SIMULATOR_MODULE_H

#include "lexer.h"
#include "memory.h"

typedef struct {
  const sim_token *name;
  const sim_type *type;
  size_t size, alignment; // in bytes; the size of `name[]` is 0
  sim_space space;        // constants are kept in global memory
  uint64_t address;       // of a global variable
} sim_variable;

typedef struct {
  const sim_token *name;
  const sim_token *results, *parameters; // at "(", or NULL
  const sim_token *body;                 // at "{"
  bool is_entry;
  uint64_t most_threads;   // from .maxntid, or 0
  uint64_t exact_block[3]; // from .reqntid, or zeros
} sim_function;

typedef struct {
  char *text;
  sim_tokens tokens;
  SIM_ARRAY(sim_variable) variables;
  SIM_ARRAY(sim_function) functions;
  sim_memory *memory;
  int capability; // of its target: 90 for sm_90 and sm_90a
  bool exact;     // the target ends in "a", and runs on that chip alone
} sim_module;

// Copies `text` and allocates its variables in `memory`. Function bodies are read later, by ty_sim_compile.
// The module is to be unloaded even when this fails.
sim_status ty_sim_load(sim_module *module, const char *text, sim_memory *memory);
void ty_sim_unload(sim_module *module);

// NULL when there is none. Functions that are only declared are not kept.
const sim_function *ty_sim_function_named(const sim_module *module, const sim_token *name);
const sim_variable *ty_sim_variable_named(const sim_module *module, const sim_token *name);

// Reads ".align 8 .b8 name[4][2]", which follows a state space.
sim_variable ty_sim_declaration(sim_cursor *cursor, sim_space space);

#endif
