// mov, selp, and the conversion of addresses between state spaces.
#include "decoder.h"
#include "machine.h"

static inline uint64_t pack_parts(const sim_instruction *in, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
  int bits = in->other->bits;
  uint64_t mask = in->other->mask;
  // With two parts, the upper pair is shifted by 0 and masked away.
  uint64_t upper = ((c & mask) | (d & mask) << bits) & (in->count == 4 ? UINT64_MAX : 0);
  return (a & mask) | (b & mask) << bits | upper << (2 * bits & 63);
}

SIM_LANEWISE(copy, a)
SIM_LANEWISE(pack, pack_parts(in, a, b, c, d))
SIM_LANEWISE(choose, b ^ ((a ^ b) & -(c & 1)))
SIM_LANEWISE(displace, a + in->offset[0])
SIM_LANEWISE(is_in_space, (a >> SIM_SPACE_SHIFT ? a >> SIM_SPACE_SHIFT : SIM_GLOBAL) == in->space)

static bool run_unpack(sim_warp *warp, const sim_instruction *in) {
  uint64_t parts[SIM_LANES];
  memcpy(parts, sim_read(warp, in->src[0]), sizeof parts);
  for (int i = 0; i < in->count; i++) {
    ty_sim_write(warp, in->dst[i], parts);
    for (int lane = 0; lane < SIM_LANES; lane++) parts[lane] >>= in->other->bits;
  }
  return true;
}

// Sets `count` and `other` for a vector operand that splits the instruction's type.
static bool split_type(sim_decoder *d, sim_instruction *in) {
  in->count = ty_sim_vector_length(d);
  if (!in->count) return false;
  int bits = sim_width(in->type) / in->count;
  in->other = bits == 32 ? SIM_TYPE(B32) : bits == 16 ? SIM_TYPE(B16) : SIM_TYPE(B8);
  if ((in->count == 2 || in->count == 4) && bits >= 8) return true;
  return ty_sim_reject(&d->cursor, SIM_INVALID_PTX, "%s does not split into %d parts", in->type->name,
                       in->count);
}

static void decode_mov(sim_decoder *d, sim_instruction *in) {
  in->type = ty_sim_need_type(d, SIM_DATA | SIM_PREDICATE);
  in->compute = copy;
  if (split_type(d, in)) {
    in->run = run_unpack;
    ty_sim_destinations(d, in->other, in->dst, in->count);
    in->src[0] = ty_sim_source(d, in->type);
    return;
  }
  in->dst[0] = ty_sim_destination(d, in->type);
  if (split_type(d, in)) {
    in->compute = pack;
    ty_sim_sources(d, in->other, in->src, in->count);
  } else {
    in->src[0] = ty_sim_source(d, in->type);
  }
}

static void decode_selp(sim_decoder *d, sim_instruction *in) {
  in->type = ty_sim_need_type(d, SIM_DATA);
  in->compute = choose;
  in->dst[0] = ty_sim_destination(d, in->type);
  for (int i = 0; i < 3; i++) in->src[i] = ty_sim_source(d, i < 2 ? in->type : SIM_TYPE(PRED));
}

// A global address is already a generic one.
static void decode_cvta(sim_decoder *d, sim_instruction *in) {
  in->space = ty_sim_take_space(d);
  if (in->space == SIM_GENERIC || !ty_sim_take(d, ".u64")) ty_sim_lacks(d);
  uint64_t window = in->space == SIM_GLOBAL ? 0 : (uint64_t)in->space << SIM_SPACE_SHIFT;
  in->offset[0] = ty_sim_take(d, ".to") ? -window : window;
  in->compute = displace;
  in->dst[0] = ty_sim_destination(d, SIM_TYPE(U64));
  in->src[0] = ty_sim_source(d, SIM_TYPE(U64));
}

static void decode_isspacep(sim_decoder *d, sim_instruction *in) {
  if (ty_sim_take(d, ".const")) ty_sim_lacks(d);
  in->space = ty_sim_take_space(d);
  in->compute = is_in_space;
  in->dst[0] = ty_sim_destination(d, SIM_TYPE(PRED));
  in->src[0] = ty_sim_source(d, SIM_TYPE(U64));
}

bool ty_sim_decode_move(sim_decoder *d, sim_instruction *in) {
  in->run = ty_sim_run_lanewise;
  if (sim_opcode(d, "mov")) {
    decode_mov(d, in);
  } else if (sim_opcode(d, "selp")) {
    decode_selp(d, in);
  } else if (sim_opcode(d, "cvta")) {
    decode_cvta(d, in);
  } else if (sim_opcode(d, "isspacep")) {
    decode_isspacep(d, in);
  } else {
    return false;
  }
  return true;
}
