#include "memory.h"

#include <inttypes.h>

// Each allocation starts in the middle of a window of its own, so a stray access never lands in another.
enum { WINDOW_BITS = 37 };
#define HALF_WINDOW (UINT64_C(1) << (WINDOW_BITS - 1))
#define MOST_WINDOWS ((size_t)1 << (SIM_SPACE_SHIFT - WINDOW_BITS))

// Windows are not reused until there are this many, so that a use after free is seen.
enum { FRESH_WINDOWS = 1 << 16 };

static size_t window_of(uint64_t address) {
  return (address - ((uint64_t)SIM_GLOBAL << SIM_SPACE_SHIFT)) >> WINDOW_BITS;
}

static sim_allocation *free_window(sim_memory *memory) {
  size_t count = memory->device.count;
  for (size_t tries = 0; count >= FRESH_WINDOWS && tries < count; tries++) {
    memory->next = (memory->next + 1) % count;
    if (!memory->device.items[memory->next].data) return &memory->device.items[memory->next];
  }
  uint64_t address =
      ((uint64_t)SIM_GLOBAL << SIM_SPACE_SHIFT) + ((uint64_t)count << WINDOW_BITS) + HALF_WINDOW;
  if (count == MOST_WINDOWS || !SIM_PUSH(memory->device, (sim_allocation){.address = address})) return NULL;
  return &memory->device.items[count];
}

sim_status ty_sim_allocate(sim_memory *memory, size_t size, uint64_t *address) {
  if (!size) return ty_sim_fail(SIM_INVALID_VALUE, "cannot allocate 0 bytes");
  if (size > memory->limit - memory->used || size > HALF_WINDOW) {
    return ty_sim_fail(SIM_OUT_OF_MEMORY, "cannot allocate %zu bytes: %zu of %zu are in use", size,
                       memory->used, memory->limit);
  }
  sim_allocation *allocation = free_window(memory);
  uint8_t *data = allocation ? calloc(2, size) : NULL;
  if (!data) return ty_sim_fail(SIM_OUT_OF_MEMORY, "the host has no room for %zu bytes", size);
  *allocation = (sim_allocation){allocation->address, size, data, data + size};
  memory->used += size;
  *address = allocation->address;
  return SIM_OK;
}

sim_status ty_sim_free(sim_memory *memory, uint64_t address) {
  size_t window = window_of(address);
  sim_allocation *allocation = window < memory->device.count ? &memory->device.items[window] : NULL;
  if (!allocation || allocation->address != address || !allocation->data) {
    return ty_sim_fail(SIM_INVALID_VALUE, "%#" PRIx64 " is not the start of a live allocation", address);
  }
  free(allocation->data);
  allocation->data = allocation->state = NULL;
  memory->used -= allocation->size;
  return SIM_OK;
}

sim_status ty_sim_allocate_pinned(sim_memory *memory, size_t size, void **pointer) {
  enum { PAGE = 4096 };
  void *data = NULL;
  if (size > HALF_WINDOW || posix_memalign(&data, PAGE, size ? size : 1) ||
      !SIM_PUSH(memory->pinned, (sim_allocation){(uintptr_t)data, size, data, NULL})) {
    free(data);
    return ty_sim_fail(SIM_OUT_OF_MEMORY, "cannot pin %zu bytes", size);
  }
  *pointer = data;
  return SIM_OK;
}

sim_status ty_sim_free_pinned(sim_memory *memory, void *pointer) {
  for (size_t i = 0; i < memory->pinned.count; i++) {
    if (memory->pinned.items[i].data != pointer) continue;
    free(pointer);
    memory->pinned.items[i] = memory->pinned.items[--memory->pinned.count];
    return SIM_OK;
  }
  return ty_sim_fail(SIM_INVALID_VALUE, "%p is not the start of pinned memory", pointer);
}

void ty_sim_free_all(sim_memory *memory) {
  for (size_t i = 0; i < memory->device.count; i++) free(memory->device.items[i].data);
  for (size_t i = 0; i < memory->pinned.count; i++) free(memory->pinned.items[i].data);
  free(memory->device.items);
  free(memory->pinned.items);
  *memory = (sim_memory){.limit = memory->limit};
}

static const sim_allocation *nearest(const sim_memory *memory, uint64_t address) {
  size_t window = window_of(address);
  if (window < memory->device.count) return &memory->device.items[window];
  for (size_t i = 0; i < memory->pinned.count; i++) {
    const sim_allocation *pinned = &memory->pinned.items[i];
    if (address - pinned->address < pinned->size) return pinned;
  }
  return NULL;
}

// A caching allocator may have put the end of an allocation out of bounds.
static size_t size_in_use(const sim_allocation *allocation) {
  const uint8_t *end = allocation->state ? memchr(allocation->state, SIM_FORBIDDEN, allocation->size) : NULL;
  return end ? (size_t)(end - allocation->state) : allocation->size;
}

static sim_status overrun(const sim_allocation *near, uint64_t address, size_t size, sim_access access) {
  return ty_sim_fail(SIM_ILLEGAL_ADDRESS,
                     "out-of-bounds %s of %zu bytes at offset %" PRId64 " of %s allocation of %zu bytes",
                     sim_verb(access), size, (int64_t)(address - near->address),
                     near->data ? "an" : "a freed", size_in_use(near));
}

const sim_allocation *ty_sim_find(const sim_memory *memory, uint64_t address, size_t size,
                                  sim_access access) {
  const sim_allocation *near = nearest(memory, address);
  if (!near) {
    ty_sim_fail(SIM_ILLEGAL_ADDRESS,
                "out-of-bounds %s of %zu bytes at %#" PRIx64 ", which is not device memory", sim_verb(access),
                size, address);
    return NULL;
  }
  uint64_t offset = address - near->address;
  if (near->data && offset <= near->size && size <= near->size - offset) return near;
  overrun(near, address, size, access);
  return NULL;
}

sim_status ty_sim_check_state(const uint8_t *state, size_t size, sim_access access, const char *space,
                              uint64_t address) {
  unsigned any = 0;
  unsigned all = SIM_WRITTEN;
  for (size_t i = 0; i < size; i++) {
    any |= state[i];
    all &= state[i];
  }
  if (any & SIM_FORBIDDEN) {
    return ty_sim_fail(SIM_ILLEGAL_ADDRESS, "out-of-bounds %s of %zu bytes at %s address %#" PRIx64,
                       sim_verb(access), size, space, address);
  }
  if (any & SIM_PENDING) {
    return ty_sim_fail(SIM_LAUNCH_FAILED, "%s of %s address %#" PRIx64 " before the wait for its cp.async",
                       sim_verb(access), space, address);
  }
  if (all || !(access & SIM_READ)) return SIM_OK;
  return ty_sim_fail(SIM_LAUNCH_FAILED, "read of unwritten %s memory: %zu bytes at %#" PRIx64, space, size,
                     address);
}

sim_status ty_sim_access(const sim_memory *memory, uint64_t address, size_t size, sim_access access,
                         uint8_t **data) {
  const sim_allocation *allocation = ty_sim_find(memory, address, size, access);
  if (!allocation) return SIM_ILLEGAL_ADDRESS;
  size_t offset = address - allocation->address;
  *data = allocation->data + offset;
  if (!allocation->state) return SIM_OK;
  sim_status status = ty_sim_check_state(allocation->state + offset, size, access, "global", address);
  if (status == SIM_ILLEGAL_ADDRESS) return overrun(allocation, address, size, access);
  if (status) {
    ty_sim_locate("at offset %zu of an allocation of %zu bytes", offset, size_in_use(allocation));
  } else if (access & SIM_WRITE) {
    memset(allocation->state + offset, SIM_WRITTEN, size);
  }
  return status;
}
