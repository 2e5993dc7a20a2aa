// Branches, exits, barriers and fences.
#include "decoder.h"
#include "machine.h"

enum { SYNC, ARRIVE, COUNT_VOTES, ALL_VOTES, ANY_VOTE };

static bool run_nothing(sim_warp *warp, const sim_instruction *in) {
  (void)warp, (void)in;
  return true;
}

static bool run_trap(sim_warp *warp, const sim_instruction *in) {
  (void)in;
  return ty_sim_fault(warp, sim_first_lane(warp->active),
                      ty_sim_fail(SIM_LAUNCH_FAILED, "the kernel trapped"));
}

static void join(sim_clock *into, const sim_clock *from) {
  for (int i = 0; i < SIM_MOST_WARPS; i++)
    into->of[i] = into->of[i] > from->of[i] ? into->of[i] : from->of[i];
}

static void give_votes(sim_warp *warp, const sim_barrier *barrier) {
  const sim_instruction *in = warp->current;
  uint64_t result = in->mode == ALL_VOTES  ? barrier->votes == barrier->threads
                    : in->mode == ANY_VOTE ? barrier->votes > 0
                                           : barrier->votes;
  SIM_EACH(lane, warp->live) warp->registers[in->dst[0]].lane[lane] = result;
}

// A barrier for the whole block does not wait for warps that have exited.
static void release(sim_block *block, sim_barrier *barrier) {
  if (barrier->expected) {
    if ((uint32_t)__builtin_popcount(barrier->arrived) * SIM_LANES < barrier->expected) return;
  } else {
    if (block->live_warps & ~barrier->arrived) return;
    SIM_EACH(i, ~block->live_warps) barrier->clock.of[i] = UINT32_MAX;
  }
  SIM_EACH(i, barrier->waiting) {
    sim_warp *warp = &block->warps[i];
    join(&warp->clock, &barrier->clock);
    if (warp->current->mode != SYNC) give_votes(warp, barrier);
    warp->at_barrier = false;
  }
  *barrier = (sim_barrier){0};
}

void ty_sim_release_barriers(sim_block *block) {
  for (int i = 0; i < SIM_BARRIERS; i++) {
    if (block->barriers[i].arrived) release(block, &block->barriers[i]);
  }
}

static bool run_barrier(sim_warp *warp, const sim_instruction *in) {
  int lane = sim_first_lane(warp->active);
  uint32_t id = (uint32_t)sim_read(warp, in->src[0])[lane];
  uint32_t expected = (uint32_t)sim_read(warp, in->src[1])[lane];
  if (id >= SIM_BARRIERS || expected % SIM_LANES) {
    return ty_sim_fault(
        warp, lane, ty_sim_fail(SIM_LAUNCH_FAILED, "there is no barrier %u for %u threads", id, expected));
  }
  sim_barrier *barrier = &warp->block->barriers[id];
  warp->clock.of[warp->index]++;
  join(&barrier->clock, &warp->clock);
  barrier->expected = expected;
  barrier->arrived |= 1U << warp->index;
  barrier->threads += __builtin_popcount(warp->active);
  barrier->votes += __builtin_popcount(warp->active & ty_sim_true_lanes(warp, in->src[2]));
  warp->at_barrier = in->mode != ARRIVE;
  if (warp->at_barrier) barrier->waiting |= 1U << warp->index;
  release(warp->block, barrier);
  return false;
}

static int operands_left(const sim_decoder *d) {
  int count = 0;
  for (const sim_token *token = d->cursor.at; !strchr(";}", *token->text); token++)
    count += sim_is(token, ",");
  return count;
}

static void decode_barrier(sim_decoder *d, sim_instruction *in) {
  static const char *const modes[] = {".sync", ".arrive", ".popc", ".and", ".or", NULL};
  in->flow = SIM_COLLECTIVE;
  in->mode = ty_sim_take_one(d, modes);
  if (in->mode == SYNC && ty_sim_take(d, ".warp")) {
    in->run = run_nothing;
    in->members = ty_sim_source(d, SIM_TYPE(B32));
    return;
  }
  ty_sim_take(d, ".cta");
  ty_sim_take(d, ".aligned");
  bool reduces = in->mode >= COUNT_VOTES;
  if (in->mode < 0 || reduces != ty_sim_take(d, ".red")) ty_sim_lacks(d);
  in->run = run_barrier;
  in->members = ty_sim_constant(d, UINT32_MAX);
  if (reduces) in->dst[0] = ty_sim_destination(d, ty_sim_need_type(d, SIM_UNSIGNED | SIM_PREDICATE));
  in->src[0] = ty_sim_source(d, SIM_TYPE(U32));
  in->src[1] = operands_left(d) > reduces ? ty_sim_source(d, SIM_TYPE(U32)) : ty_sim_constant(d, 0);
  if (reduces) in->src[2] = ty_sim_source(d, SIM_TYPE(PRED));
}

static uint32_t label_of(sim_decoder *d, sim_value value) {
  if (value.kind != SIM_LABEL) ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "expected a label");
  return (uint32_t)value.slot;
}

// Emits a jump over a table of branches, and the table. `in` then follows it.
static void decode_branch_table(sim_decoder *d, sim_instruction *in) {
  in->flow = SIM_BRANCH_TABLE;
  in->src[0] = ty_sim_source(d, SIM_TYPE(U32));
  sim_value table = ty_sim_value(d);
  if (table.kind != SIM_LABEL_TABLE) ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "expected a table of labels");
  sim_slot after = ty_sim_new_label(d);
  if (d->cursor.status) return;
  sim_instruction branch = {.flow = SIM_BRANCH, .target = (uint32_t)after, .token = in->token};
  ty_sim_emit(d, &branch);
  const sim_token *resume = d->cursor.at;
  d->cursor.at = table.list;
  do {
    branch.target = label_of(d, ty_sim_resolve(d, ty_sim_name(&d->cursor)));
    ty_sim_emit(d, &branch);
    in->count++;
  } while (ty_sim_accept(&d->cursor, ","));
  d->cursor.at = resume;
  d->labels.items[after] = (uint32_t)d->kernel->code.count;
}

// Memory is always consistent here, and there is no cache to warm.
static bool decode_hint(sim_decoder *d, sim_instruction *in) {
  static const char *const orders[] = {".sc", ".acq_rel", ".acquire", ".release", NULL};
  static const char *const levels[] = {".L1", ".L2", ".L2::evict_last", ".L2::evict_normal", NULL};
  in->run = run_nothing;
  if (sim_opcode(d, "membar") || sim_opcode(d, "fence")) {
    ty_sim_take_one(d, orders);
    if (ty_sim_take(d, ".proxy") && ty_sim_take(d, ".async")) ty_sim_take_space(d);
    ty_sim_take_hints(d);
  } else if (sim_opcode(d, "prefetch")) {
    ty_sim_take_one(d, levels);
    ty_sim_address(d, in, 0, ty_sim_take_space(d));
  } else if (sim_opcode(d, "nanosleep")) {
    ty_sim_source(d, ty_sim_need_type(d, SIM_UNSIGNED));
  } else {
    return false;
  }
  return true;
}

bool ty_sim_decode_control(sim_decoder *d, sim_instruction *in) {
  ty_sim_take(d, ".uni");
  if (sim_opcode(d, "bra")) {
    in->flow = SIM_BRANCH;
    in->target = label_of(d, ty_sim_value(d));
  } else if (sim_opcode(d, "ret") && d->call_depth) {
    in->flow = SIM_BRANCH;
    in->target = (uint32_t)d->return_label;
  } else if (sim_opcode(d, "ret") || sim_opcode(d, "exit")) {
    in->flow = SIM_EXIT;
  } else if (sim_opcode(d, "brx") && ty_sim_take(d, ".idx")) {
    decode_branch_table(d, in);
  } else if (sim_opcode(d, "bar") || sim_opcode(d, "barrier")) {
    decode_barrier(d, in);
  } else if (sim_opcode(d, "trap")) {
    in->run = run_trap;
  } else {
    return decode_hint(d, in);
  }
  return true;
}
