// cp.async. The bytes are copied at once, but nobody may touch them until the thread that copies has waited.
#include "decoder.h"
#include "machine.h"

// The source is aligned like the whole copy, even when only its first `size` bytes are read.
static const uint8_t *reach_source(sim_warp *warp, const sim_instruction *in, int lane, size_t size) {
  uint64_t address = sim_address(warp, in, 1, lane);
  if (size == (size_t)in->count || address % in->count) {
    return ty_sim_reach(warp, lane, SIM_GLOBAL, address, in->count, SIM_READ, NULL);
  }
  uint8_t *data = NULL;
  sim_status status = ty_sim_access(warp->block->launch->memory, address, size, SIM_READ, &data);
  if (status) ty_sim_fault(warp, lane, status);
  return status ? NULL : data;
}

static bool copy_lane(sim_warp *warp, const sim_instruction *in, int lane) {
  uint32_t size = (uint32_t)sim_read(warp, in->src[2])[lane];
  if (in->other->kind == SIM_PREDICATE) size = size & 1 ? 0 : in->count;
  if (size > (uint32_t)in->count) {
    return ty_sim_fault(warp, lane,
                        ty_sim_fail(SIM_LAUNCH_FAILED, "a copy of %d bytes reads %u", in->count, size));
  }
  const uint8_t *source = size ? reach_source(warp, in, lane, size) : NULL;
  if (size && !source) return false;
  sim_copy copy = {(uint32_t)sim_address(warp, in, 0, lane), warp->committed[lane], lane, in};
  uint8_t *target = ty_sim_reach(warp, lane, SIM_SHARED, copy.address, in->count, SIM_WRITE, NULL);
  if (!target) return false;
  if (!SIM_PUSH(warp->copies, copy))
    return ty_sim_fault(warp, lane, ty_sim_fail(SIM_OUT_OF_MEMORY, "no room for a copy"));
  memset(target, 0, in->count);
  if (size) memcpy(target, source, size);
  ty_sim_begin_copy(warp, &copy);
  return true;
}

static bool run_copy(sim_warp *warp, const sim_instruction *in) {
  SIM_EACH(lane, warp->active) {
    if (!copy_lane(warp, in, lane)) return false;
  }
  return true;
}

static bool run_commit(sim_warp *warp, const sim_instruction *in) {
  (void)in;
  SIM_EACH(lane, warp->active) warp->committed[lane]++;
  return true;
}

// Finishes all but each lane's `count` newest groups. Copies that were never committed stay pending.
static bool run_wait(sim_warp *warp, const sim_instruction *in) {
  size_t kept = 0;
  for (size_t i = 0; i < warp->copies.count; i++) {
    sim_copy copy = warp->copies.items[i];
    if (warp->active >> copy.lane & 1 && warp->committed[copy.lane] - copy.group > (uint32_t)in->count) {
      ty_sim_finish_copy(warp, &copy);
    } else {
      warp->copies.items[kept++] = copy;
    }
  }
  warp->copies.count = kept;
  return true;
}

static bool run_wait_all(sim_warp *warp, const sim_instruction *in) {
  return run_commit(warp, in) && run_wait(warp, in);
}

static void decode_copy(sim_decoder *d, sim_instruction *in) {
  bool bypasses_l1 = ty_sim_take(d, ".cg");
  bool to_shared = ty_sim_take(d, ".shared") || ty_sim_take(d, ".shared::cta");
  if (!to_shared || !ty_sim_take(d, ".global") || !(bypasses_l1 || ty_sim_take(d, ".ca"))) ty_sim_lacks(d);
  ty_sim_take_hints(d);
  in->run = run_copy;
  ty_sim_address(d, in, 0, SIM_SHARED);
  ty_sim_address(d, in, 1, SIM_GLOBAL);
  in->count = ty_sim_small_constant(d, 0, 16);
  if (in->count != 16 && (bypasses_l1 || (in->count != 4 && in->count != 8))) {
    ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "this cp.async cannot copy %d bytes", in->count);
  }
  in->src[2] = ty_sim_constant(d, in->count);
  if (!ty_sim_more(d)) return;
  // The last operand is the number of bytes to read, or a predicate that says to read none.
  sim_value last = ty_sim_value(d);
  if (last.width == 1) in->other = SIM_TYPE(PRED);
  in->src[2] = last.kind == SIM_IN_REGISTER ? last.slot : ty_sim_constant(d, last.literal.bits);
}

bool ty_sim_decode_async(sim_decoder *d, sim_instruction *in) {
  if (!sim_opcode(d, "cp") || !ty_sim_take(d, ".async")) return false;
  if (ty_sim_take(d, ".commit_group")) {
    in->run = run_commit;
  } else if (ty_sim_take(d, ".wait_all")) {
    in->run = run_wait_all;
  } else if (ty_sim_take(d, ".wait_group")) {
    in->run = run_wait;
    in->count = ty_sim_small_constant(d, 0, UINT16_MAX);
  } else {
    decode_copy(d, in);
  }
  return true;
}
