// Names in scope, and the registers, constants and memory that they stand for.
#include "decoder.h"

enum { MOST_REGISTERS = 1 << 18, MOST_LOCAL_BYTES = 512 * 1024, SHARED_GAP = 128 };

static size_t bucket_of(const sim_token *name) {
  size_t hash = 0;
  for (int i = 0; i < name->length; i++) hash = hash * 31 + (unsigned char)name->text[i];
  return hash % SIM_BUCKETS;
}

static void no_room(sim_decoder *d) {
  ty_sim_reject(&d->cursor, SIM_OUT_OF_MEMORY, "no room for the kernel");
}

void ty_sim_bind(sim_decoder *d, const sim_token *name, sim_value value, uint32_t range) {
  size_t *bucket = &d->buckets[bucket_of(name)];
  if (SIM_PUSH(d->bindings, (sim_binding){*name, value, range, *bucket})) {
    *bucket = d->bindings.count;
  } else {
    no_room(d);
  }
}

void ty_sim_unbind(sim_decoder *d, size_t count) {
  while (d->bindings.count > count) {
    const sim_binding *binding = &d->bindings.items[--d->bindings.count];
    d->buckets[bucket_of(&binding->name)] = binding->previous;
  }
}

// The innermost binding of `name` itself when `index` is negative, or of a range name<N> that holds `index`.
static const sim_binding *innermost(const sim_decoder *d, const sim_token *name, int64_t index) {
  for (size_t at = d->buckets[bucket_of(name)]; at > d->visible; at = d->bindings.items[at - 1].previous) {
    const sim_binding *binding = &d->bindings.items[at - 1];
    if (sim_same(&binding->name, name) && (index < 0 ? !binding->range : index < binding->range))
      return binding;
  }
  return NULL;
}

static bool find_declared(const sim_decoder *d, const sim_token *name, sim_value *value) {
  sim_token stem = *name;
  int64_t index = 0;
  for (int64_t scale = 1; stem.length > 1 && scale < MOST_REGISTERS; scale *= 10, stem.length--) {
    char digit = stem.text[stem.length - 1];
    if (digit < '0' || digit > '9') break;
    index += scale * (digit - '0');
  }
  const sim_binding *whole = innermost(d, name, -1);
  const sim_binding *range = stem.length < name->length ? innermost(d, &stem, index) : NULL;
  if (range && (!whole || range > whole)) {
    *value = range->value;
    value->slot += (sim_slot)index;
  } else if (whole) {
    *value = whole->value;
  }
  return whole || range;
}

static int read_axis(sim_cursor *cursor) {
  if (ty_sim_accept(cursor, ".z")) return 2;
  if (ty_sim_accept(cursor, ".y")) return 1;
  ty_sim_expect(cursor, ".x");
  return 0;
}

static bool find_special(sim_decoder *d, const sim_token *name, sim_slot *slot) {
  static const struct {
    const char *name;
    sim_slot slot;
    bool has_axes;
  } specials[] = {
      {"_", SIM_SINK, false},           {"%laneid", SIM_LANE_ID, false},
      {"%warpid", SIM_WARP_ID, false},  {"%tid", SIM_THREAD_ID, true},
      {"%ntid", SIM_BLOCK_SIZE, true},  {"%ctaid", SIM_BLOCK_ID, true},
      {"%nctaid", SIM_GRID_SIZE, true}, {"%dynamic_smem_size", SIM_DYNAMIC_SIZE, false},
  };
  for (size_t i = 0; i < SIM_COUNT(specials); i++) {
    if (!sim_is(name, specials[i].name)) continue;
    *slot = specials[i].slot + (specials[i].has_axes ? read_axis(&d->cursor) : 0);
    return true;
  }
  return false;
}

static bool find_lane_mask(sim_decoder *d, const sim_token *name, sim_slot *slot) {
  // Bit 0 of the index takes the lanes below, bit 1 the lane itself, and bit 2 the lanes above.
  static const char *const names[] = {"", "%lanemask_lt", "%lanemask_eq", "%lanemask_le", "%lanemask_gt",
                                      "", "%lanemask_ge"};
  for (size_t i = 0; i < SIM_COUNT(names); i++) {
    if (!sim_is(name, names[i])) continue;
    sim_register masks;
    for (int lane = 0; lane < SIM_LANES; lane++) {
      uint64_t own = UINT64_C(1) << lane;
      masks.lane[lane] = (i & 1 ? own - 1 : 0) | (i & 2 ? own : 0) | (i & 4 ? ~(2 * own - 1) : 0);
    }
    *slot = ty_sim_lane_constant(d, &masks);
    return true;
  }
  return false;
}

sim_value ty_sim_resolve(sim_decoder *d, const sim_token *name) {
  sim_value value = {.kind = SIM_IN_REGISTER};
  if (find_declared(d, name, &value)) return value;
  if (find_special(d, name, &value.slot) || find_lane_mask(d, name, &value.slot)) return value;
  if (sim_is(name, "WARP_SZ")) return (sim_value){.kind = SIM_LITERAL, .literal.bits = SIM_LANES};
  const sim_variable *variable = ty_sim_variable_named(d->module, name);
  if (variable) return ty_sim_place(d, variable);
  if (!strncmp(name->text, "%clock", strlen("%clock")) ||
      !strncmp(name->text, "%globaltimer", strlen("%globaltimer"))) {
    ty_sim_reject(&d->cursor, SIM_NOT_SUPPORTED, "the simulator keeps no time, so it lacks %.*s",
                  SIM_SHOW(name));
  }
  ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "%.*s is not declared", SIM_SHOW(name));
  return value;
}

// Takes room for a variable at `*end`, and returns its offset.
static size_t extend(sim_decoder *d, const sim_variable *variable, size_t *end, size_t most) {
  size_t offset = (*end + variable->alignment - 1) / variable->alignment * variable->alignment;
  if (offset + variable->size > most) {
    ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "%.*s does not fit in its state space",
                  SIM_SHOW(variable->name));
    return 0;
  }
  *end = offset + variable->size;
  return offset;
}

// A kernel has one copy of a shared variable, however often its function is inlined.
static size_t place_shared(sim_decoder *d, const sim_variable *variable) {
  sim_kernel *kernel = d->kernel;
  kernel->names_dynamic |= !variable->size;
  if (!variable->size) return kernel->dynamic_start;
  for (size_t i = 0; i < kernel->shared.count; i++) {
    if (kernel->shared.items[i].name == variable->name) return kernel->shared.items[i].offset;
  }
  extend(d, variable, &kernel->shared_bytes, SIM_DEFAULT_SHARED_BYTES);
  kernel->shared_end += SHARED_GAP;
  size_t offset = extend(d, variable, &kernel->shared_end, SIM_STATIC_SHARED_END - 2 * SIM_DYNAMIC_ALIGNMENT);
  if (!SIM_PUSH(kernel->shared, (sim_span){variable->name, offset, variable->size})) no_room(d);
  return offset;
}

sim_value ty_sim_place(sim_decoder *d, const sim_variable *variable) {
  sim_kernel *kernel = d->kernel;
  uint64_t address = variable->address;
  if (variable->space == SIM_SHARED) address = place_shared(d, variable);
  if (variable->space == SIM_LOCAL) address = extend(d, variable, &kernel->local_bytes, MOST_LOCAL_BYTES);
  if (variable->space == SIM_PARAM) {
    address = extend(d, variable, &kernel->parameter_bytes, SIM_MOST_PARAMETER_BYTES);
    if (!SIM_PUSH(kernel->parameters, (sim_span){variable->name, address, variable->size})) no_room(d);
  }
  return (sim_value){.kind = SIM_ADDRESS_OF, .literal.bits = address, .space = variable->space};
}

sim_slot ty_sim_new_registers(sim_decoder *d, size_t count) {
  if (count > MOST_REGISTERS - d->kernel->registers) {
    ty_sim_reject(&d->cursor, SIM_NOT_SUPPORTED, "the kernel declares more than %d registers",
                  MOST_REGISTERS);
    return SIM_SINK;
  }
  d->kernel->registers += count;
  return (sim_slot)(d->kernel->registers - count);
}

sim_slot ty_sim_new_label(sim_decoder *d) {
  if (!SIM_PUSH(d->labels, 0)) no_room(d);
  return (sim_slot)d->labels.count - 1;
}

sim_slot ty_sim_lane_constant(sim_decoder *d, const sim_register *lanes) {
  if (SIM_PUSH(d->kernel->constants, *lanes)) return ~(sim_slot)(d->kernel->constants.count - 1);
  no_room(d);
  return SIM_SINK;
}

sim_slot ty_sim_constant(sim_decoder *d, uint64_t bits) {
  sim_slot *recent = &d->recent_constants[(bits * UINT64_C(0x9e3779b97f4a7c15) >> 32) % SIM_BUCKETS];
  if (*recent < 0 && d->kernel->constants.items[~*recent].lane[0] == bits) return *recent;
  sim_register lanes;
  for (int lane = 0; lane < SIM_LANES; lane++) lanes.lane[lane] = bits;
  *recent = ty_sim_lane_constant(d, &lanes);
  return *recent;
}
