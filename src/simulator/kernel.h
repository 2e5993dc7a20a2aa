// A kernel, decoded once into instructions that each act on a whole warp.
#ifndef TY_SIMULATOR_KERNEL_H
#define TY_SIMULATOR_KERNEL_H

#include "module.h"

enum { SIM_LANES = 32, SIM_MOST_THREADS = 1024, SIM_MOST_WARPS = SIM_MOST_THREADS / SIM_LANES };

// Shared addresses: static variables lie apart from each other, and the dynamic array follows them.
enum {
  SIM_STATIC_SHARED = 1024,
  SIM_STATIC_SHARED_END = 128 * 1024,
  SIM_DYNAMIC_ALIGNMENT = 1024,
  SIM_DEFAULT_SHARED_BYTES = 48 * 1024,
  SIM_MOST_SHARED_BYTES = 227 * 1024, // on any chip
};

enum { SIM_MOST_BLOCK_Z = 64, SIM_MOST_PARAMETER_BYTES = 32764 };

// A register in every lane. Bits above the register's width are arbitrary; a predicate is bit 0.
typedef struct {
  uint64_t lane[SIM_LANES];
} sim_register;

// Register number `slot`, or constant number `~slot` when negative.
typedef int32_t sim_slot;

// The first registers of every warp.
enum {
  SIM_SINK, // takes unwanted results
  SIM_CARRY,
  SIM_LANE_ID,
  SIM_WARP_ID,
  SIM_THREAD_ID,
  SIM_BLOCK_SIZE = SIM_THREAD_ID + 3,
  SIM_BLOCK_ID = SIM_BLOCK_SIZE + 3,
  SIM_GRID_SIZE = SIM_BLOCK_ID + 3,
  SIM_DYNAMIC_SIZE = SIM_GRID_SIZE + 3,
  SIM_FIRST_DECLARED
};

typedef enum {
  SIM_STEP,
  SIM_COLLECTIVE, // waits for the lanes in `members`, then runs
  SIM_BRANCH,
  SIM_BRANCH_TABLE, // src[0] picks one of the `count` branches just before it
  SIM_EXIT,
} sim_flow;

typedef struct sim_instruction sim_instruction;
typedef struct sim_warp sim_warp;

// Acts on the warp's active lanes. False stops the warp: it has faulted, or waits at a barrier.
typedef bool sim_run(sim_warp *warp, const sim_instruction *in);

// Computes every lane of a result from the first four sources.
typedef void sim_compute(const sim_instruction *in, uint64_t *restrict out, const uint64_t *const sources[4]);

struct sim_instruction {
  sim_run *run;
  sim_compute *compute;
  const sim_type *type;
  const sim_type *other;       // the second type, where an instruction has one
  const sim_type *accumulator; // of mma
  sim_flow flow;
  sim_slot guard; // SIM_SINK when there is none
  bool negated;   // the guard
  bool flush, saturate, relu;
  sim_rounding rounding;
  sim_space space;
  int mode;        // an operation's own variant
  int count;       // elements of a vector, or bytes of a copy
  uint32_t target; // of a branch; for wgmma, where its accumulator starts in the kernel's `long_vectors`
  sim_slot members;
  sim_slot dst[4], src[10];
  uint64_t offset[2]; // added to the addresses in src[0] and src[1]
  const sim_token *token;
};

typedef struct {
  const sim_token *name;
  size_t offset, size;
} sim_span;

typedef SIM_ARRAY(sim_span) sim_spans;

typedef struct {
  const sim_function *function;
  SIM_ARRAY(sim_instruction) code; // ends with an exit
  SIM_ARRAY(sim_register) constants;
  SIM_ARRAY(sim_slot) long_vectors;
  sim_spans parameters, shared;
  size_t registers;
  size_t parameter_bytes, local_bytes;
  size_t shared_bytes; // the sum of the static variables
  size_t shared_end;   // the address after the last of them
  size_t dynamic_start, most_dynamic_bytes;
  bool names_dynamic;
} sim_kernel;

// Decodes an entry, with the functions that it calls inlined. The kernel borrows from the module, and is to
// be discarded even when this fails.
sim_status ty_sim_compile(sim_kernel *kernel, const sim_module *module, const sim_function *entry);
void ty_sim_discard(sim_kernel *kernel);

static inline uint64_t sim_most_threads(const sim_kernel *kernel) {
  uint64_t stated = kernel->function->most_threads;
  return stated && stated < SIM_MOST_THREADS ? stated : SIM_MOST_THREADS;
}

#endif
