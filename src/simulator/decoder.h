// What the decoder offers to the files that each decode and run one family of instructions.
#ifndef TY_SIMULATOR_DECODER_H
#define TY_SIMULATOR_DECODER_H

#include "kernel.h"

typedef enum { SIM_IN_REGISTER, SIM_LITERAL, SIM_ADDRESS_OF, SIM_LABEL, SIM_LABEL_TABLE } sim_value_kind;

// What a name or a number stands for.
typedef struct {
  sim_value_kind kind;
  sim_slot slot;       // a register, or the number of a label
  int width;           // of a register in bits; 0 for the sink and for special registers, which fit any type
  sim_space space;     // of a variable
  sim_literal literal; // a number, or a variable's address
  const sim_token *list; // the first name of a label table
} sim_value;

typedef struct {
  sim_token name;
  sim_value value;
  uint32_t range;  // N for registers declared as name<N>, or 0
  size_t previous; // 1 + the index of the binding before it in its bucket, or 0
} sim_binding;

enum { SIM_BUCKETS = 1024, SIM_MOST_MODIFIERS = 16 };

typedef struct {
  sim_cursor cursor;
  const sim_module *module;
  sim_kernel *kernel;
  SIM_ARRAY(sim_binding) bindings; // a stack, innermost scope last
  size_t buckets[SIM_BUCKETS];
  size_t visible;             // bindings below this index belong to callers
  SIM_ARRAY(uint32_t) labels; // the position of each
  sim_slot recent_constants[SIM_BUCKETS];
  sim_slot return_label; // of the function being inlined
  int call_depth;
  size_t tokens_read; // counts a function once for each call, to bound inlining

  // The statement being decoded.
  const sim_token *opcode;
  int modifiers;  // the tokens after the opcode
  unsigned taken; // a bit for each modifier that has been understood
  int operands;   // read so far
} sim_decoder;

// Reads the modifiers and operands of one statement into `in`. False means that the opcode and types belong
// to another family; then no operand has been read.
typedef bool sim_family(sim_decoder *d, sim_instruction *in);
sim_family ty_sim_decode_integer, ty_sim_decode_float, ty_sim_decode_compare, ty_sim_decode_convert,
    ty_sim_decode_move, ty_sim_decode_memory, ty_sim_decode_atomic, ty_sim_decode_async, ty_sim_decode_warp,
    ty_sim_decode_matrix, ty_sim_decode_warpgroup, ty_sim_decode_control;

// scope.c: names.
void ty_sim_bind(sim_decoder *d, const sim_token *name, sim_value value, uint32_t range);
void ty_sim_unbind(sim_decoder *d, size_t count); // keeps the first `count` bindings
sim_value ty_sim_resolve(sim_decoder *d, const sim_token *name);
sim_value ty_sim_place(sim_decoder *d, const sim_variable *variable);
sim_slot ty_sim_new_registers(sim_decoder *d, size_t count);
sim_slot ty_sim_new_label(sim_decoder *d);
sim_slot ty_sim_constant(sim_decoder *d, uint64_t bits);
sim_slot ty_sim_lane_constant(sim_decoder *d, const sim_register *lanes);

// compile.c
void ty_sim_emit(sim_decoder *d, const sim_instruction *in);

// operand.c: modifiers. Any that is left untaken makes the statement unsupported.
bool ty_sim_take(sim_decoder *d, const char *modifier);
int ty_sim_take_one(sim_decoder *d, const char *const modifiers[]); // NULL-terminated; the index, or -1
const sim_type *ty_sim_take_type(sim_decoder *d, unsigned kinds);   // the next type, if it is of these kinds
const sim_type *ty_sim_need_type(sim_decoder *d,
                                 unsigned kinds); // the same, but fails instead of giving NULL
sim_space ty_sim_take_space(sim_decoder *d);
void ty_sim_take_hints(sim_decoder *d); // cache and ordering hints, which change nothing here
bool ty_sim_lacks(sim_decoder *d);      // fails, naming the whole instruction

// operand.c: each of these reads the next operand.
bool ty_sim_more(const sim_decoder *d);
sim_value ty_sim_value(sim_decoder *d);
int ty_sim_small_constant(sim_decoder *d, int least, int most);
sim_slot ty_sim_source(sim_decoder *d, const sim_type *type);
sim_slot ty_sim_destination(sim_decoder *d, const sim_type *type);
sim_slot ty_sim_second_destination(sim_decoder *d); // the predicate in "d|p", or the sink
int ty_sim_vector_length(const sim_decoder *d);     // of the next operand, without reading it; 0 for a scalar
void ty_sim_sources(sim_decoder *d, const sim_type *type, sim_slot *slots, int count);
void ty_sim_destinations(sim_decoder *d, const sim_type *type, sim_slot *slots, int count);

// Reads "[base+offset]" into src[index] and offset[index]. It returns `space`, or a variable's own.
sim_space ty_sim_address(sim_decoder *d, sim_instruction *in, int index, sim_space space);

static inline bool sim_opcode(const sim_decoder *d, const char *name) { return sim_is(d->opcode, name); }

#endif
