// The modifiers and operands of one statement.
#include "decoder.h"
#include "machine.h"

static const sim_token *untaken(const sim_decoder *d, int i) {
  return d->taken >> i & 1 ? NULL : d->opcode + 1 + i;
}

bool ty_sim_take(sim_decoder *d, const char *modifier) {
  for (int i = 0; i < d->modifiers; i++) {
    const sim_token *token = untaken(d, i);
    if (!token || !sim_is(token, modifier)) continue;
    d->taken |= 1U << i;
    return true;
  }
  return false;
}

int ty_sim_take_one(sim_decoder *d, const char *const modifiers[]) {
  for (int i = 0; modifiers[i]; i++) {
    if (ty_sim_take(d, modifiers[i])) return i;
  }
  return -1;
}

const sim_type *ty_sim_take_type(sim_decoder *d, unsigned kinds) {
  for (int i = 0; i < d->modifiers; i++) {
    const sim_token *token = untaken(d, i);
    const sim_type *type = token ? ty_sim_type_named(token) : NULL;
    if (!type) continue;
    if (!(type->kind & kinds)) return NULL;
    d->taken |= 1U << i;
    return type;
  }
  return NULL;
}

const sim_type *ty_sim_need_type(sim_decoder *d, unsigned kinds) {
  const sim_type *type = ty_sim_take_type(d, kinds);
  if (!type) ty_sim_lacks(d);
  return type ? type : SIM_TYPE(F32);
}

sim_space ty_sim_take_space(sim_decoder *d) {
  if (ty_sim_take(d, ".global") || ty_sim_take(d, ".const")) return SIM_GLOBAL;
  if (ty_sim_take(d, ".shared") || ty_sim_take(d, ".shared::cta")) return SIM_SHARED;
  if (ty_sim_take(d, ".local")) return SIM_LOCAL;
  if (ty_sim_take(d, ".param") || ty_sim_take(d, ".param::entry") || ty_sim_take(d, ".param::func"))
    return SIM_PARAM;
  return SIM_GENERIC;
}

void ty_sim_take_hints(sim_decoder *d) {
  static const char *const hints[] = {".nc",
                                      ".ca",
                                      ".cg",
                                      ".cs",
                                      ".lu",
                                      ".cv",
                                      ".wb",
                                      ".wt",
                                      ".weak",
                                      ".cta",
                                      ".gpu",
                                      ".sys",
                                      ".gl",
                                      ".L1::evict_normal",
                                      ".L1::evict_unchanged",
                                      ".L1::evict_first",
                                      ".L1::evict_last",
                                      ".L1::no_allocate",
                                      ".L2::64B",
                                      ".L2::128B",
                                      ".L2::256B",
                                      NULL};
  while (ty_sim_take_one(d, hints) >= 0) continue;
}

bool ty_sim_lacks(sim_decoder *d) {
  const sim_token *last = d->opcode + d->modifiers;
  sim_token whole = {.text = d->opcode->text, .length = (int)(last->text + last->length - d->opcode->text)};
  return ty_sim_reject(&d->cursor, SIM_NOT_SUPPORTED, "the simulator lacks the instruction %.*s",
                       SIM_SHOW(&whole));
}

bool ty_sim_more(const sim_decoder *d) { return !d->cursor.status && sim_is(d->cursor.at, ","); }

static void begin_operand(sim_decoder *d) {
  if (d->operands++) ty_sim_expect(&d->cursor, ",");
}

static uint64_t read_offset(sim_cursor *cursor) {
  return ty_sim_accept(cursor, "+") || sim_is(cursor->at, "-") ? ty_sim_integer(cursor, UINT64_MAX) : 0;
}

static sim_value read_value(sim_decoder *d) {
  if (d->cursor.at->kind != SIM_NAME)
    return (sim_value){.kind = SIM_LITERAL, .literal = ty_sim_literal(&d->cursor)};
  sim_value value = ty_sim_resolve(d, ty_sim_next(&d->cursor));
  if (value.kind == SIM_ADDRESS_OF) value.literal.bits += read_offset(&d->cursor);
  return value;
}

sim_value ty_sim_value(sim_decoder *d) {
  begin_operand(d);
  return read_value(d);
}

int ty_sim_small_constant(sim_decoder *d, int least, int most) {
  sim_value value = ty_sim_value(d);
  int64_t number = (int64_t)value.literal.bits;
  if (value.kind == SIM_LITERAL && number >= least && number <= most) return (int)number;
  return ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "expected a constant from %d to %d", least, most);
}

// A register may be wider than the type, as it is for ld, st and cvt.
static sim_slot fitting(sim_decoder *d, sim_value value, const sim_type *type) {
  if (value.width && (value.width < sim_width(type) || (type->kind == SIM_PREDICATE && value.width > 1))) {
    ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "%.*s is not a register for %s", SIM_SHOW(d->cursor.at - 1),
                  type->name);
  }
  return value.slot;
}

SIM_LANEWISE(negate, ~a)

static sim_slot read_source(sim_decoder *d, const sim_type *type) {
  bool negated = type->kind == SIM_PREDICATE && ty_sim_accept(&d->cursor, "!");
  sim_value value = read_value(d);
  if (value.kind == SIM_LABEL || value.kind == SIM_LABEL_TABLE) {
    ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "a label is not a value");
  }
  sim_slot slot = value.kind == SIM_IN_REGISTER
                      ? fitting(d, value, type)
                      : ty_sim_constant(d, ty_sim_literal_bits(value.literal, type));
  if (!negated) return slot;
  sim_instruction not = {.run = ty_sim_run_lanewise, .compute = negate, .type = type, .token = d->opcode};
  not .dst[0] = ty_sim_new_registers(d, 1);
  not .src[0] = slot;
  ty_sim_emit(d, &not );
  return not .dst[0];
}

static sim_slot read_destination(sim_decoder *d, const sim_type *type) {
  sim_value value = read_value(d);
  if (value.kind != SIM_IN_REGISTER || (value.slot != SIM_SINK && value.slot < SIM_FIRST_DECLARED)) {
    ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "cannot write to %.*s", SIM_SHOW(d->cursor.at - 1));
  }
  return fitting(d, value, type);
}

sim_slot ty_sim_source(sim_decoder *d, const sim_type *type) {
  begin_operand(d);
  return read_source(d, type);
}

sim_slot ty_sim_destination(sim_decoder *d, const sim_type *type) {
  begin_operand(d);
  return read_destination(d, type);
}

sim_slot ty_sim_second_destination(sim_decoder *d) {
  return ty_sim_accept(&d->cursor, "|") ? read_destination(d, SIM_TYPE(PRED)) : SIM_SINK;
}

int ty_sim_vector_length(const sim_decoder *d) {
  const sim_token *open = d->cursor.at + (d->operands && ty_sim_more(d));
  if (!sim_is(open, "{")) return 0;
  int length = 1;
  for (int i = 1; i < open->span; i++) length += sim_is(open + i, ",");
  return length;
}

static void read_vector(sim_decoder *d, const sim_type *type, sim_slot *slots, int count,
                        sim_slot (*read)(sim_decoder *, const sim_type *)) {
  int length = ty_sim_vector_length(d);
  begin_operand(d);
  if ((length ? length : 1) != count) {
    ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "operand %d needs %d registers", d->operands, count);
  }
  if (length) ty_sim_expect(&d->cursor, "{");
  for (int i = 0; i < count; i++) {
    if (i) ty_sim_expect(&d->cursor, ",");
    slots[i] = read(d, type);
  }
  if (length) ty_sim_expect(&d->cursor, "}");
}

void ty_sim_sources(sim_decoder *d, const sim_type *type, sim_slot *slots, int count) {
  read_vector(d, type, slots, count, read_source);
}

void ty_sim_destinations(sim_decoder *d, const sim_type *type, sim_slot *slots, int count) {
  read_vector(d, type, slots, count, read_destination);
}

sim_space ty_sim_address(sim_decoder *d, sim_instruction *in, int index, sim_space space) {
  begin_operand(d);
  ty_sim_expect(&d->cursor, "[");
  sim_value base = read_value(d);
  if (base.kind == SIM_ADDRESS_OF) {
    // The parameters of a call are kept in local memory.
    if (space != SIM_GENERIC && space != base.space && !(space == SIM_PARAM && base.space == SIM_LOCAL)) {
      ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "the variable is in another state space");
    }
    space = base.space;
  } else if (base.kind != SIM_IN_REGISTER && base.kind != SIM_LITERAL) {
    ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "a label is not an address");
  }
  const sim_type *type = space == SIM_GENERIC || space == SIM_GLOBAL ? SIM_TYPE(U64) : SIM_TYPE(U32);
  in->src[index] = base.kind == SIM_IN_REGISTER ? fitting(d, base, type) : ty_sim_constant(d, 0);
  in->offset[index] = base.literal.bits + read_offset(&d->cursor);
  ty_sim_expect(&d->cursor, "]");
  return space;
}
