// Runs one warp. When its lanes diverge, those earliest in the code go first, until they meet the others.
#include "machine.h"

enum { TURN = 1 << 14 }; // instructions, after which a warp that spins lets the others run

// The comment at the end of a token's line, where the builder names the script's line. It may be empty.
static sim_token comment_after(const sim_token *token) {
  size_t length = strcspn(token->text, "\r\n");
  const char *comment = memmem(token->text, length, "// ", strlen("// "));
  if (!comment) return (sim_token){.text = ""};
  comment += strlen("// ");
  return (sim_token){.text = comment, .length = (int)(token->text + length - comment)};
}

bool ty_sim_fault(sim_warp *warp, int lane, sim_status status) {
  sim_block *block = warp->block;
  const uint32_t *size = block->launch->block;
  const sim_token *token = warp->current->token;
  uint32_t thread = (uint32_t)(warp->index * SIM_LANES + lane);
  sim_token opcode = {.text = token->text, .length = (int)strcspn(token->text, " \t\r\n;")};
  sim_token comment = comment_after(token);
  ty_sim_locate("kernel %.*s: PTX line %d (%.*s%s%.*s), block (%u,%u,%u), thread (%u,%u,%u)",
                SIM_SHOW(block->launch->kernel->function->name), token->line, SIM_SHOW(&opcode),
                comment.length ? ", " : "", SIM_SHOW(&comment), block->id[0], block->id[1], block->id[2],
                thread % size[0], thread / size[0] % size[1], thread / size[0] / size[1]);
  block->status = status;
  return false;
}

bool ty_sim_whole_warp(sim_warp *warp) {
  return warp->active == UINT32_MAX ||
         ty_sim_fault(
             warp, sim_first_lane(warp->active),
             ty_sim_fail(SIM_LAUNCH_FAILED, "the instruction needs all 32 lanes, but has %#x", warp->active));
}

SIM_VECTORIZED static void blend(uint64_t *restrict lanes, const uint64_t *restrict values, uint64_t mask) {
  for (uint64_t lane = 0; lane < SIM_LANES; lane++) {
    uint64_t chosen = -(mask >> lane & 1);
    lanes[lane] = (values[lane] & chosen) | (lanes[lane] & ~chosen);
  }
}

void ty_sim_write(sim_warp *warp, sim_slot slot, const uint64_t *values) {
  blend(warp->registers[slot].lane, values, warp->active);
}

SIM_VECTORIZED static uint32_t gather_bits(const uint64_t *lanes) {
  uint64_t mask = 0;
  for (uint64_t lane = 0; lane < SIM_LANES; lane++) mask |= (lanes[lane] & 1) << lane;
  return (uint32_t)mask;
}

uint32_t ty_sim_true_lanes(const sim_warp *warp, sim_slot predicate) {
  return gather_bits(sim_read(warp, predicate));
}

bool ty_sim_run_lanewise(sim_warp *warp, const sim_instruction *in) {
  const uint64_t *sources[4];
  bool in_place = warp->active == warp->live; // lanes that have exited keep nothing
  for (int i = 0; i < 4; i++) {
    sources[i] = sim_read(warp, in->src[i]);
    in_place &= in->src[i] != in->dst[0];
  }
  uint64_t result[SIM_LANES];
  in->compute(in, in_place ? warp->registers[in->dst[0]].lane : result, sources);
  if (!in_place) ty_sim_write(warp, in->dst[0], result);
  return true;
}

SIM_VECTORIZED static void move_to(sim_warp *warp, uint32_t lanes, uint32_t pc) {
  for (uint32_t lane = 0; lane < SIM_LANES; lane++) warp->pc[lane] = lanes >> lane & 1 ? pc : warp->pc[lane];
}

// The least position among `lanes`, or UINT32_MAX.
SIM_VECTORIZED static uint32_t earliest(const sim_warp *warp, uint32_t lanes) {
  uint32_t least = UINT32_MAX;
  for (uint32_t lane = 0; lane < SIM_LANES; lane++) {
    uint32_t pc = warp->pc[lane] | ((lanes >> lane & 1) - 1);
    least = pc < least ? pc : least;
  }
  return least;
}

SIM_VECTORIZED static uint32_t lanes_at(const sim_warp *warp, uint32_t pc) {
  uint32_t lanes = 0;
  for (uint32_t lane = 0; lane < SIM_LANES; lane++) lanes |= (uint32_t)(warp->pc[lane] == pc) << lane;
  return lanes;
}

// Runs a collective instruction for the lanes whose members have all arrived, and parks the rest.
static void rendezvous(sim_warp *warp, const sim_instruction *in, uint32_t pc) {
  uint32_t arrived = warp->active | (warp->parked & lanes_at(warp, pc));
  const uint64_t *members = sim_read(warp, in->members);
  uint32_t ready = 0;
  SIM_EACH(lane, arrived) {
    if (!(members[lane] >> lane & 1)) {
      ty_sim_fault(warp, lane, ty_sim_fail(SIM_LAUNCH_FAILED, "the thread is not in its own member mask"));
      return;
    }
    if (!(members[lane] & warp->live & ~arrived)) ready |= 1U << lane;
  }
  warp->parked = (warp->parked | arrived) & ~ready;
  move_to(warp, arrived & ~ready, pc);
  move_to(warp, ready, pc + 1);
  warp->active = ready;
  if (ready && in->run(warp, in)) warp->clock.of[warp->index]++;
}

static void branch_by_table(sim_warp *warp, const sim_instruction *in, uint32_t pc) {
  SIM_EACH(lane, warp->active) {
    uint32_t index = (uint32_t)sim_read(warp, in->src[0])[lane];
    if (index >= (uint32_t)in->count) {
      ty_sim_fault(warp, lane,
                   ty_sim_fail(SIM_LAUNCH_FAILED, "branch %u of a table of %d", index, in->count));
      return;
    }
    warp->pc[lane] = pc - (uint32_t)in->count + index;
  }
}

// An instruction after which the lanes of `group` may no longer be together.
static void regroup(sim_warp *warp, const sim_instruction *in, uint32_t group, uint32_t pc) {
  move_to(warp, group, pc + 1);
  if (in->flow == SIM_COLLECTIVE) rendezvous(warp, in, pc);
  if (in->flow == SIM_BRANCH) move_to(warp, warp->active, in->target);
  if (in->flow == SIM_BRANCH_TABLE) branch_by_table(warp, in, pc);
  if (in->flow == SIM_EXIT) {
    warp->live &= ~warp->active;
    warp->parked = 0; // they may have been waiting for these lanes, so they try again
  }
}

// Runs the lanes of `group` from `pc` until they part, reach `meeting` or have taken the block to
// `last_step`.
static void run_group(sim_warp *warp, uint32_t group, uint32_t pc, uint32_t meeting, uint64_t last_step) {
  sim_block *block = warp->block;
  const sim_instruction *code = block->launch->kernel->code.items;
  while (pc < meeting && block->steps++ < last_step) {
    const sim_instruction *in = warp->current = &code[pc];
    uint32_t active = group;
    if (in->guard != SIM_SINK) active &= ty_sim_true_lanes(warp, in->guard) ^ (in->negated ? UINT32_MAX : 0);
    warp->active = active;
    if (!active) {
      pc++;
    } else if (in->flow == SIM_STEP) {
      if (!in->run(warp, in)) return;
      pc++;
    } else if (in->flow == SIM_BRANCH && active == group) {
      pc = in->target;
    } else {
      regroup(warp, in, group, pc);
      return;
    }
  }
  move_to(warp, group, pc);
}

static void report_deadlock(sim_warp *warp) {
  const sim_instruction *code = warp->block->launch->kernel->code.items;
  int lane = sim_first_lane(warp->live);
  uint32_t elsewhere = warp->live & ~lanes_at(warp, warp->pc[lane]);
  int other = elsewhere ? sim_first_lane(elsewhere) : lane;
  warp->current = &code[warp->pc[lane]];
  ty_sim_fault(warp, lane,
               ty_sim_fail(SIM_LAUNCH_FAILED,
                           "deadlock: the thread waits for its warp, but lane %d waits at PTX line %d", other,
                           code[warp->pc[other]].token->line));
}

void ty_sim_run_warp(sim_warp *warp) {
  sim_block *block = warp->block;
  uint64_t last_step = block->steps + TURN;
  while (warp->live && !warp->at_barrier && !block->status && block->steps < last_step) {
    uint32_t runnable = warp->live & ~warp->parked;
    if (!runnable) {
      report_deadlock(warp);
      return;
    }
    uint32_t pc = earliest(warp, runnable);
    uint32_t group = runnable & lanes_at(warp, pc);
    run_group(warp, group, pc, earliest(warp, runnable & ~group), last_step);
  }
}
