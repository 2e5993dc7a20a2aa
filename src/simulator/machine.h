// The state of a running kernel. Blocks run one after another, and a block's warps take turns.
#ifndef TY_SIMULATOR_MACHINE_H
#define TY_SIMULATOR_MACHINE_H

#include "kernel.h"

enum { SIM_BARRIERS = 16 };

typedef struct sim_block sim_block;
typedef struct sim_shared sim_shared;

// For each warp, a time before which all that it did to shared memory is ordered before us.
typedef struct {
  uint32_t of[SIM_MOST_WARPS];
} sim_clock;

// A cp.async that has not been waited for.
typedef struct {
  uint32_t address, group;
  int lane;
  const sim_instruction *in;
} sim_copy;

// What a wgmma holds until it is waited for: 16 bytes that it reads, or a register with its result.
typedef struct {
  uint32_t address, group;
} sim_reading;

typedef struct {
  sim_slot slot;
  uint32_t group;
  float lane[SIM_LANES];
} sim_sum;

struct sim_warp {
  sim_register *registers;
  const sim_register *constants;
  uint32_t active; // the lanes that run the current instruction
  uint32_t live;   // those that have not exited
  uint32_t parked; // those that wait at a collective instruction for others
  uint32_t pc[SIM_LANES];
  const sim_instruction *current;
  bool at_barrier;
  int index;
  sim_block *block;
  sim_clock clock;
  uint32_t committed[SIM_LANES]; // groups of cp.async
  SIM_ARRAY(sim_copy) copies;
  uint32_t committed_products; // groups of wgmma
  SIM_ARRAY(sim_reading) readings;
  SIM_ARRAY(sim_sum) sums;
};

typedef struct {
  uint32_t arrived, waiting; // a bit for each warp
  uint32_t expected;         // threads, or 0 for the whole block
  uint32_t threads, votes;   // for bar.red
  sim_clock clock;
} sim_barrier;

// Host memory that is kept from one launch to the next.
typedef struct {
  void *registers, *local;
  size_t register_bytes, local_bytes;
  sim_shared *shared;
} sim_scratch;

typedef struct {
  const sim_kernel *kernel;
  uint32_t grid[3], block[3];
  size_t dynamic_bytes;
  uint8_t *parameters;
  sim_memory *memory;
  uint64_t most_steps; // for each block
} sim_launch;

struct sim_block {
  const sim_launch *launch;
  uint32_t id[3];
  int threads, warp_count;
  uint32_t live_warps;
  uint64_t steps;
  sim_status status;
  sim_shared *shared;
  uint8_t *local; // [threads, kernel->local_bytes]
  sim_register *free_files[SIM_MOST_WARPS];
  int free_count;
  sim_allocation recent; // the global allocation used last
  sim_barrier barriers[SIM_BARRIERS];
  sim_warp warps[SIM_MOST_WARPS];
};

// launch.c: runs a grid whose geometry has been checked. It stops at the first fault.
sim_status ty_sim_launch(const sim_launch *launch, sim_scratch *scratch);
void ty_sim_free_scratch(sim_scratch *scratch);

// warp.c: runs a warp until it ends, waits at a barrier, faults or has had its turn.
void ty_sim_run_warp(sim_warp *warp);

// warp.c: ends the launch with the failure just recorded, and adds the kernel, line and thread. It returns
// false.
bool ty_sim_fault(sim_warp *warp, int lane, sim_status status);

// warp.c: faults unless all 32 lanes are active.
bool ty_sim_whole_warp(sim_warp *warp);

// warp.c
sim_run ty_sim_run_lanewise;
void ty_sim_write(sim_warp *warp, sim_slot slot, const uint64_t *values); // to the active lanes
uint32_t ty_sim_true_lanes(const sim_warp *warp, sim_slot predicate);

// op_control.c: lets the warps go on from every barrier that is complete.
void ty_sim_release_barriers(sim_block *block);

// op_memory.c: the host address for one lane's access of 1, 2, 4, 8 or 16 bytes, or NULL after a fault.
// `stored` is what a plain write will put there, and otherwise NULL.
uint8_t *ty_sim_reach(sim_warp *warp, int lane, sim_space space, uint64_t address, size_t size,
                      sim_access access, const void *stored);

// shared.c: shared memory and its races. Addresses are aligned to their sizes.
sim_shared *ty_sim_new_shared(void); // released with free
void ty_sim_reset_shared(sim_block *block);
uint8_t *ty_sim_reach_shared(sim_warp *warp, int lane, uint32_t address, size_t size, sim_access access,
                             const void *stored);
void ty_sim_begin_copy(sim_warp *warp, const sim_copy *copy); // on bytes just reached for writing
void ty_sim_finish_copy(sim_warp *warp, const sim_copy *copy);
void ty_sim_begin_reading(sim_warp *warp, uint32_t address); // of 16 bytes just reached by a wgmma
bool ty_sim_finish_reading(sim_warp *warp, uint32_t address);

static inline const uint64_t *sim_read(const sim_warp *warp, sim_slot slot) {
  return slot < 0 ? warp->constants[~slot].lane : warp->registers[slot].lane;
}

static inline int sim_first_lane(uint32_t mask) { return __builtin_ctz(mask); }

// The address operand `index` in one lane.
static inline uint64_t sim_address(const sim_warp *warp, const sim_instruction *in, int index, int lane) {
  return sim_read(warp, in->src[index])[lane] + in->offset[index];
}

// The lowest set bit of `mask` that is at least `from`, or SIM_LANES.
static inline int sim_next_bit(uint32_t mask, int from) {
  if ((uint64_t)mask >> from & 1) return from;
  return from + __builtin_ctzll((mask | UINT64_C(1) << SIM_LANES) >> from);
}

// Loops over the set bits of `mask`, from the lowest.
#define SIM_EACH(bit, mask) \
  for (int bit = sim_next_bit(mask, 0); (bit) < SIM_LANES; (bit) = sim_next_bit(mask, (bit) + 1))

// Defines a sim_compute from an expression in `in` and one lane's sources `a`, `b`, `c` and `d`. It also sees
// the arbitrary values of inactive lanes, so it must be defined for all operands.
#define SIM_LANEWISE(name, ...) \
  SIM_VECTORIZED static void name(const sim_instruction *in, uint64_t *restrict out, \
                                  const uint64_t *const sources[4]) { \
    for (int lane = 0; lane < SIM_LANES; lane++) { \
      uint64_t a = sources[0][lane], b = sources[1][lane], c = sources[2][lane], d = sources[3][lane]; \
      (void)in, (void)a, (void)b, (void)c, (void)d; \
      out[lane] = (__VA_ARGS__); \
    } \
  }

#endif
