// Shared memory, and the races in it. Two accesses race when different threads make them, one writes, and no
// barrier or collective instruction lies between them.
#include "machine.h"

enum { SIZE = SIM_STATIC_SHARED_END + SIM_MOST_SHARED_BYTES, CHUNK = 16 };

typedef struct {
  uint32_t time; // on the clock of the thread's warp; 0 for no access
  uint32_t thread : 10, atomic : 1, line : 21;
} record;

// The last write, and two reads that are not ordered: a later writer differs from at least one of the
// readers.
typedef struct {
  record write, read, other_read;
} history;

struct sim_shared {
  uint8_t data[SIZE], state[SIZE];
  uint8_t grain[SIZE / CHUNK];     // the bytes that one history covers, in each chunk
  uint32_t products[SIZE / CHUNK]; // the wgmma instructions in flight that read each chunk
  history histories[CHUNK][SIZE / CHUNK];
};

static history *history_at(sim_shared *shared, size_t address) {
  return &shared->histories[address % CHUNK][address / CHUNK];
}

sim_shared *ty_sim_new_shared(void) { return calloc(1, sizeof(sim_shared)); }

static void reset_range(sim_shared *shared, size_t start, size_t size) {
  memset(shared->state + start, SIM_UNWRITTEN, size);
  for (size_t chunk = start / CHUNK; chunk * CHUNK < start + size; chunk++) {
    shared->grain[chunk] = CHUNK;
    shared->products[chunk] = 0;
    shared->histories[0][chunk] = (history){0};
  }
}

void ty_sim_reset_shared(sim_block *block) {
  const sim_kernel *kernel = block->launch->kernel;
  memset(block->shared->state, SIM_FORBIDDEN, kernel->shared_end);
  for (size_t i = 0; i < kernel->shared.count; i++) {
    reset_range(block->shared, kernel->shared.items[i].offset, kernel->shared.items[i].size);
  }
  reset_range(block->shared, kernel->dynamic_start, block->launch->dynamic_bytes);
}

// Splits the histories of a chunk until none is wider than `size`, and returns their width.
static size_t refine(sim_shared *shared, size_t address, size_t size) {
  size_t chunk = address / CHUNK;
  size_t grain = shared->grain[chunk];
  if (grain <= size) return grain;
  for (size_t at = 0; at < CHUNK; at += size)
    shared->histories[at][chunk] = shared->histories[at - at % grain][chunk];
  shared->grain[chunk] = (uint8_t)size;
  return size;
}

static record record_of(const sim_warp *warp, int lane, const sim_instruction *in, bool atomic) {
  return (record){warp->clock.of[warp->index], warp->index * SIM_LANES + lane, atomic, in->token->line};
}

static bool is_ordered(const sim_warp *warp, record earlier, record now) {
  return earlier.time < warp->clock.of[earlier.thread / SIM_LANES] || earlier.thread == now.thread;
}

static bool conflicts(const sim_warp *warp, record earlier, record now) {
  return !is_ordered(warp, earlier, now) && !(earlier.atomic && now.atomic);
}

static void note_read(const sim_warp *warp, history *past, record now) {
  // A reader in another warp is worth more than one in ours, because fewer instructions order it.
  bool keep_other =
      !is_ordered(warp, past->other_read, now) && past->other_read.thread / SIM_LANES != warp->index;
  if (!keep_other && !is_ordered(warp, past->read, now)) past->other_read = past->read;
  past->read = now;
}

static bool report_race(sim_warp *warp, int lane, size_t address, sim_access access, const char *verb,
                        record earlier) {
  const uint32_t *size = warp->block->launch->block;
  uint32_t thread = earlier.thread;
  return ty_sim_fault(
      warp, lane,
      ty_sim_fail(SIM_LAUNCH_FAILED,
                  "race: %s of shared address %#zx, which thread (%u,%u,%u) %s at PTX line %d with no "
                  "barrier between",
                  sim_verb(access), address, thread % size[0], thread / size[0] % size[1],
                  thread / size[0] / size[1], verb, (int)earlier.line));
}

// `repeats` is for a write of the value that is already there: many threads may set one flag.
static bool note_access(sim_warp *warp, int lane, size_t address, size_t size, sim_access access,
                        bool repeats) {
  sim_shared *shared = warp->block->shared;
  record now = record_of(warp, lane, warp->current, access & SIM_ATOMIC);
  size_t grain = refine(shared, address, size);
  for (size_t at = address; at < address + size; at += grain) {
    history *past = history_at(shared, at);
    if (!repeats && conflicts(warp, past->write, now))
      return report_race(warp, lane, at, access, "wrote", past->write);
    if (!(access & SIM_WRITE)) {
      note_read(warp, past, now);
      continue;
    }
    if (conflicts(warp, past->read, now)) return report_race(warp, lane, at, access, "read", past->read);
    if (conflicts(warp, past->other_read, now))
      return report_race(warp, lane, at, access, "read", past->other_read);
    past->write = now;
  }
  return true;
}

static sim_status out_of_bounds(const sim_launch *launch, uint32_t address, size_t size, sim_access access) {
  sim_span near = {.offset = launch->kernel->dynamic_start, .size = launch->dynamic_bytes};
  for (size_t i = 0; i < launch->kernel->shared.count; i++) {
    sim_span span = launch->kernel->shared.items[i];
    int64_t middle = (int64_t)(span.offset + span.size / 2);
    int64_t distance = llabs((int32_t)address - middle) - (int64_t)span.size / 2;
    int64_t best = llabs((int32_t)address - (int64_t)(near.offset + near.size / 2)) - (int64_t)near.size / 2;
    if (distance < best || (!i && !launch->kernel->names_dynamic)) near = span;
  }
  static const sim_token dynamic = {.text = "dynamic shared memory",
                                    .length = sizeof "dynamic shared memory" - 1};
  const sim_token *name = near.name ? near.name : &dynamic;
  return ty_sim_fail(SIM_ILLEGAL_ADDRESS,
                     "out-of-bounds shared %s of %zu bytes at offset %d of %.*s, which has %zu bytes",
                     sim_verb(access), size, (int32_t)(address - near.offset), SIM_SHOW(name), near.size);
}

uint8_t *ty_sim_reach_shared(sim_warp *warp, int lane, uint32_t address, size_t size, sim_access access,
                             const void *stored) {
  const sim_launch *launch = warp->block->launch;
  sim_shared *shared = warp->block->shared;
  size_t dynamic = launch->kernel->dynamic_start;
  size_t end = address >= dynamic ? dynamic + launch->dynamic_bytes : launch->kernel->shared_end;
  sim_status status = address + size > end ? SIM_ILLEGAL_ADDRESS : SIM_OK;
  if (!status && access & SIM_WRITE && shared->products[address / CHUNK]) {
    status =
        ty_sim_fail(SIM_LAUNCH_FAILED,
                    "race: write of shared address %#x before the wait for a wgmma that reads it", address);
  }
  if (!status) {
    uint8_t *state = shared->state + address;
    uint8_t *data = shared->data + address;
    bool repeats = stored && *state == SIM_WRITTEN && !memcmp(data, stored, size);
    if (sim_touch(state, size, access))
      return note_access(warp, lane, address, size, access, repeats) ? data : NULL;
    status = ty_sim_check_state(state, size, access, "shared", address);
  }
  ty_sim_fault(warp, lane,
               status == SIM_ILLEGAL_ADDRESS ? out_of_bounds(launch, address, size, access) : status);
  return NULL;
}

void ty_sim_begin_copy(sim_warp *warp, const sim_copy *copy) {
  memset(warp->block->shared->state + copy->address, SIM_PENDING, copy->in->count);
}

// The write counts as made at the wait, so other threads need a barrier after that.
void ty_sim_finish_copy(sim_warp *warp, const sim_copy *copy) {
  sim_shared *shared = warp->block->shared;
  size_t size = copy->in->count;
  size_t grain = refine(shared, copy->address, size);
  memset(shared->state + copy->address, SIM_WRITTEN, size);
  for (size_t at = copy->address; at < copy->address + size; at += grain) {
    history_at(shared, at)->write = record_of(warp, copy->lane, copy->in, false);
  }
}

void ty_sim_begin_reading(sim_warp *warp, uint32_t address) {
  warp->block->shared->products[address / CHUNK]++;
}

// The read counts as made at the wait, so a writer needs a barrier after that.
bool ty_sim_finish_reading(sim_warp *warp, uint32_t address) {
  warp->block->shared->products[address / CHUNK]--;
  return note_access(warp, 0, address, CHUNK, SIM_READ, false);
}
