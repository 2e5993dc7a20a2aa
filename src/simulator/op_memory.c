// ld and st, and the checks that every access by a kernel passes.
#include "decoder.h"
#include "machine.h"

#include <inttypes.h>

// These are inlined where the size is a constant, so that their copies and comparisons are single
// instructions.
#define SIZED static inline __attribute__((always_inline))

enum { MOST_BYTES = 16 };

static uint8_t *refuse(sim_warp *warp, int lane, sim_status status) {
  ty_sim_fault(warp, lane, status);
  return NULL;
}

static uint8_t *reach_new_allocation(sim_warp *warp, int lane, uint64_t address, size_t size,
                                     sim_access access) {
  const sim_memory *memory = warp->block->launch->memory;
  uint8_t *data = NULL;
  sim_status status = ty_sim_access(memory, address, size, access, &data);
  if (status) return refuse(warp, lane, status);
  warp->block->recent = *ty_sim_find(memory, address, size, access);
  return data;
}

SIZED uint8_t *reach_global(sim_warp *warp, int lane, uint64_t address, size_t size, sim_access access) {
  const sim_allocation *recent = &warp->block->recent;
  uint64_t offset = address - recent->address;
  bool inside = offset < recent->size && size <= recent->size - offset;
  if (inside && recent->state && sim_touch(recent->state + offset, size, access))
    return recent->data + offset;
  return reach_new_allocation(warp, lane, address, size, access);
}

SIZED uint8_t *reach_private(sim_warp *warp, int lane, sim_space space, uint32_t address, size_t size,
                             sim_access access) {
  const sim_block *block = warp->block;
  const sim_kernel *kernel = block->launch->kernel;
  size_t limit = space == SIM_LOCAL ? kernel->local_bytes : kernel->parameter_bytes;
  if (address + size > limit) {
    return refuse(warp, lane,
                  ty_sim_fail(SIM_ILLEGAL_ADDRESS,
                              "out-of-bounds %s of %zu bytes at offset %d of %zu bytes of %s",
                              sim_verb(access), size, (int32_t)address, limit,
                              space == SIM_LOCAL ? "local memory" : "parameters"));
  }
  if (space == SIM_LOCAL) return block->local + (size_t)(warp->index * SIM_LANES + lane) * limit + address;
  if (access & SIM_WRITE)
    return refuse(warp, lane, ty_sim_fail(SIM_ILLEGAL_ADDRESS, "write to a kernel parameter"));
  return block->launch->parameters + address;
}

SIZED uint8_t *reach(sim_warp *warp, int lane, sim_space space, uint64_t address, size_t size,
                     sim_access access, const void *stored) {
  if (space == SIM_GENERIC) {
    uint64_t window = address >> SIM_SPACE_SHIFT;
    bool in_window =
        window >= SIM_SHARED && window <= SIM_PARAM && address - (window << SIM_SPACE_SHIFT) <= UINT32_MAX;
    space = in_window ? (sim_space)window : SIM_GLOBAL;
  }
  if (space != SIM_GLOBAL) address = (uint32_t)address;
  if (address & (size - 1)) {
    return refuse(warp, lane,
                  ty_sim_fail(SIM_MISALIGNED_ADDRESS, "misaligned %s of %zu bytes at %#" PRIx64,
                              sim_verb(access), size, address));
  }
  if (space == SIM_GLOBAL) return reach_global(warp, lane, address, size, access);
  if (space == SIM_SHARED) return ty_sim_reach_shared(warp, lane, (uint32_t)address, size, access, stored);
  return reach_private(warp, lane, space, (uint32_t)address, size, access);
}

uint8_t *ty_sim_reach(sim_warp *warp, int lane, sim_space space, uint64_t address, size_t size,
                      sim_access access, const void *stored) {
  return reach(warp, lane, space, address, size, access, stored);
}

// A narrow integer is extended to fill its register.
SIZED uint64_t element_at(const sim_instruction *in, const uint8_t *data, size_t size) {
  uint64_t bits = 0;
  memcpy(&bits, data, size);
  return (bits ^ in->type->sign) - in->type->sign;
}

SIZED bool load(sim_warp *warp, const sim_instruction *in, size_t size, int count) {
  SIM_EACH(lane, warp->active) {
    const uint8_t *data =
        reach(warp, lane, in->space, sim_address(warp, in, 0, lane), size * count, in->mode, NULL);
    if (!data) return false;
    for (int i = 0; i < count; i++)
      warp->registers[in->dst[i]].lane[lane] = element_at(in, data + i * size, size);
  }
  return true;
}

SIZED bool store(sim_warp *warp, const sim_instruction *in, size_t size, int count) {
  SIM_EACH(lane, warp->active) {
    uint8_t bytes[MOST_BYTES];
    for (int i = 0; i < count; i++) memcpy(bytes + i * size, &sim_read(warp, in->src[1 + i])[lane], size);
    uint8_t *data =
        reach(warp, lane, in->space, sim_address(warp, in, 0, lane), size * count, in->mode, bytes);
    if (!data) return false;
    memcpy(data, bytes, size * count);
  }
  return true;
}

// Every lane usually reads the same parameter.
static bool load_parameter(sim_warp *warp, const sim_instruction *in) {
  size_t size = sim_width(in->type) / 8;
  int first = sim_first_lane(warp->active);
  const uint8_t *data =
      ty_sim_reach(warp, first, SIM_PARAM, sim_address(warp, in, 0, first), size * in->count, SIM_READ, NULL);
  for (int i = 0; data && i < in->count; i++) {
    uint64_t values[SIM_LANES];
    uint64_t bits = element_at(in, data + i * size, size);
    for (int lane = 0; lane < SIM_LANES; lane++) values[lane] = bits;
    ty_sim_write(warp, in->dst[i], values);
  }
  return data;
}

#define SHAPES(X) X(1, 1) X(1, 2) X(1, 4) X(2, 1) X(2, 2) X(2, 4) X(4, 1) X(4, 2) X(4, 4) X(8, 1) X(8, 2)

#define DEFINE_SHAPE(size, count) \
  static bool load_##size##x##count(sim_warp *warp, const sim_instruction *in) { \
    return load(warp, in, size, count); \
  } \
  static bool store_##size##x##count(sim_warp *warp, const sim_instruction *in) { \
    return store(warp, in, size, count); \
  }
SHAPES(DEFINE_SHAPE)

#define LIST_SHAPE(size, count) {size, count, load_##size##x##count, store_##size##x##count},
static const struct {
  int size, count;
  sim_run *load, *store;
} shapes[] = {SHAPES(LIST_SHAPE)};

bool ty_sim_decode_memory(sim_decoder *d, sim_instruction *in) {
  static const char *const orders[] = {".volatile", ".relaxed", ".acquire", ".release", NULL};
  bool loads = sim_opcode(d, "ld") || sim_opcode(d, "ldu");
  if (!loads && !sim_opcode(d, "st")) return false;
  in->mode = (loads ? SIM_READ : SIM_WRITE) | (ty_sim_take_one(d, orders) >= 0 ? SIM_ATOMIC : 0);
  in->count = ty_sim_take(d, ".v4") ? 4 : ty_sim_take(d, ".v2") ? 2 : 1;
  in->type = ty_sim_need_type(d, SIM_DATA);
  ty_sim_take_hints(d);
  for (size_t i = 0; i < SIM_COUNT(shapes); i++) {
    if (shapes[i].size * 8 != sim_width(in->type) || shapes[i].count != in->count) continue;
    in->run = loads ? shapes[i].load : shapes[i].store;
  }
  if (!in->run) ty_sim_lacks(d);
  if (loads) ty_sim_destinations(d, in->type, in->dst, in->count);
  in->space = ty_sim_address(d, in, 0, ty_sim_take_space(d));
  if (!loads) ty_sim_sources(d, in->type, in->src + 1, in->count);
  if (loads && in->space == SIM_PARAM && in->src[0] < 0) in->run = load_parameter;
  return true;
}
