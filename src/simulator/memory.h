// Global memory: allocations, and what is known about each of their bytes.
#ifndef TY_SIMULATOR_MEMORY_H
#define TY_SIMULATOR_MEMORY_H

#include "array.h"
#include "fault.h"

#include <stdint.h>

// An address carries its state space in its top bits. Host pointers have none of them set.
typedef enum { SIM_GENERIC, SIM_GLOBAL, SIM_SHARED, SIM_LOCAL, SIM_PARAM } sim_space;
enum { SIM_SPACE_SHIFT = 60 };

// The state of a byte. A PENDING byte is the target of a cp.async that has not been waited for.
enum { SIM_UNWRITTEN = 0, SIM_WRITTEN = 1, SIM_FORBIDDEN = 2, SIM_PENDING = 4 };

// What stands for a value that is undefined: NaN in every float type.
enum { SIM_POISON = 0xff };

// Flags. SIM_COPY only checks bounds: the caller passes the bytes' states on.
typedef enum { SIM_COPY = 0, SIM_READ = 1, SIM_WRITE = 2, SIM_ATOMIC = 4 } sim_access;

typedef struct {
  uint64_t address;
  size_t size;
  uint8_t *data;  // NULL once freed
  uint8_t *state; // NULL for pinned memory, which the host writes unseen
} sim_allocation;

typedef struct {
  SIM_ARRAY(sim_allocation) device; // indexed by bits of the address
  SIM_ARRAY(sim_allocation) pinned;
  size_t next; // where the search for a free entry of `device` resumes
  size_t used, limit;
} sim_memory;

sim_status ty_sim_allocate(sim_memory *memory, size_t size, uint64_t *address);
sim_status ty_sim_free(sim_memory *memory, uint64_t address);
sim_status ty_sim_allocate_pinned(sim_memory *memory, size_t size, void **pointer);
sim_status ty_sim_free_pinned(sim_memory *memory, void *pointer);
void ty_sim_free_all(sim_memory *memory);

// The live allocation that holds all of the range. Otherwise NULL, and the fault says what is near.
const sim_allocation *ty_sim_find(const sim_memory *memory, uint64_t address, size_t size, sim_access access);

// Checks an access, marks the bytes if it writes, and gives their place on the host.
sim_status ty_sim_access(const sim_memory *memory, uint64_t address, size_t size, sim_access access,
                         uint8_t **data);

// Explains why bytes in these states refuse an access. SIM_OK if they allow it.
sim_status ty_sim_check_state(const uint8_t *state, size_t size, sim_access access, const char *space,
                              uint64_t address);

// Whether an access of 1, 2, 4, 8 or 16 bytes is allowed. A write that is marks them.
static inline bool sim_touch(uint8_t *state, size_t size, sim_access access) {
  const uint64_t ones = UINT64_MAX / 0xff;
  uint64_t seen[2] = {ones, ones};
  memcpy(seen, state, size);
  uint64_t ignored = access & SIM_READ ? 0 : ones;
  if ((seen[0] | ignored) != ones || (seen[1] | ignored) != ones) return false;
  if (access & SIM_WRITE) memset(state, SIM_WRITTEN, size);
  return true;
}

static inline const char *sim_verb(sim_access access) {
  return access & SIM_WRITE ? "write" : access & SIM_READ ? "read" : "copy";
}

#endif
