// atom and red. Lanes act in order, from lane 0.
#include "decoder.h"
#include "machine.h"

enum { ADD, MIN, MAX, AND, OR, XOR, EXCHANGE, COMPARE_AND_SWAP, INCREMENT, DECREMENT };

static uint64_t add_floats(const sim_instruction *in, uint64_t old, uint64_t operand) {
  const sim_type *type = in->type;
  if (in->flush)
    return sim_flush(type, sim_f32_bits(sim_f32(sim_flush(type, old)) + sim_f32(sim_flush(type, operand))));
  uint64_t sums = 0;
  for (int shift = 0; shift < sim_width(type); shift += type->bits) {
    double sum = sim_decode(type, old >> shift) + sim_decode(type, operand >> shift);
    sums |= ty_sim_encode(type, sum, SIM_NEAREST) << shift;
  }
  return sums;
}

static uint64_t update(const sim_instruction *in, uint64_t old, uint64_t operand, uint64_t swap) {
  const sim_type *type = in->type;
  if (type->kind == SIM_FLOAT) return add_floats(in, old, operand);
  operand &= type->mask;
  bool less = (old ^ type->sign) < (operand ^ type->sign);
  switch (in->mode) {
  case ADD: return old + operand;
  case MIN: return less ? old : operand;
  case MAX: return less ? operand : old;
  case AND: return old & operand;
  case OR: return old | operand;
  case XOR: return old ^ operand;
  case COMPARE_AND_SWAP: return old == operand ? swap : old;
  case INCREMENT: return less ? old + 1 : 0;
  case DECREMENT: return old == 0 || old > operand ? operand : old - 1;
  default: return operand;
  }
}

static bool run_atomic(sim_warp *warp, const sim_instruction *in) {
  size_t size = sim_width(in->type) / 8;
  // An exchange whose result is dropped is a store, and may be the first write.
  bool reads = in->mode != EXCHANGE || in->dst[0] != SIM_SINK;
  sim_access access = SIM_ATOMIC | SIM_WRITE | (reads ? SIM_READ : 0);
  SIM_EACH(lane, warp->active) {
    uint8_t *data = ty_sim_reach(warp, lane, in->space, sim_address(warp, in, 0, lane), size, access, NULL);
    if (!data) return false;
    uint64_t old = 0;
    memcpy(&old, data, size);
    uint64_t result = update(in, old, sim_read(warp, in->src[1])[lane], sim_read(warp, in->src[2])[lane]);
    memcpy(data, &result, size);
    warp->registers[in->dst[0]].lane[lane] = old;
  }
  return true;
}

bool ty_sim_decode_atomic(sim_decoder *d, sim_instruction *in) {
  static const char *const operations[] = {".add",  ".min", ".max", ".and", ".or", ".xor",
                                           ".exch", ".cas", ".inc", ".dec", NULL};
  static const char *const orders[] = {".relaxed", ".acquire", ".release", ".acq_rel", NULL};
  if (!sim_opcode(d, "atom") && !sim_opcode(d, "red")) return false;
  in->run = run_atomic;
  in->mode = ty_sim_take_one(d, operations);
  in->type = ty_sim_need_type(d, in->mode == ADD ? SIM_DATA : SIM_INTEGER);
  if (in->mode < 0) ty_sim_lacks(d);
  ty_sim_take_one(d, orders);
  ty_sim_take(d, ".noftz");
  ty_sim_take_hints(d);
  if (sim_opcode(d, "atom")) in->dst[0] = ty_sim_destination(d, in->type);
  in->space = ty_sim_address(d, in, 0, ty_sim_take_space(d));
  in->flush = in->type == SIM_TYPE(F32) && in->space != SIM_SHARED;
  in->src[1] = ty_sim_source(d, in->type);
  if (in->mode == COMPARE_AND_SWAP) in->src[2] = ty_sim_source(d, in->type);
  return true;
}
