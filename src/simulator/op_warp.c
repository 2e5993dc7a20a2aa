// Exchanges between the lanes of a warp: shfl, vote, match, redux and activemask.
#include "decoder.h"
#include "machine.h"

enum { UP, DOWN, BUTTERFLY, INDEX };
enum { ALL, ANY, UNIFORM, BALLOT };
enum { ADD, MIN, MAX, AND, OR, XOR };

// The lanes that take part with `lane`.
static uint32_t partners(const sim_warp *warp, const sim_instruction *in, int lane) {
  return (uint32_t)sim_read(warp, in->members)[lane] & warp->active;
}

// The lane that `lane` reads, or -1 when it is outside the lane's segment.
static int shuffle_source(int mode, int lane, int distance, uint64_t control) {
  int segment = (int)(control >> 8 & 31);
  int first = lane & segment;
  int bound = first | ((int)(control & 31) & ~segment);
  if (mode == UP) return lane - distance >= bound ? lane - distance : -1;
  int source = mode == DOWN        ? lane + distance
               : mode == BUTTERFLY ? lane ^ distance
                                   : first | (distance & ~segment);
  return source <= bound ? source : -1;
}

// A value from a lane that takes no part is undefined, which is no error until it is used. It comes as NaN.
static bool run_shuffle(sim_warp *warp, const sim_instruction *in) {
  const uint64_t *values = sim_read(warp, in->src[0]);
  const uint64_t *distances = sim_read(warp, in->src[1]);
  const uint64_t *controls = sim_read(warp, in->src[2]);
  uint64_t result[SIM_LANES];
  uint64_t in_range[SIM_LANES];
  for (int lane = 0; lane < SIM_LANES; lane++) {
    int source = shuffle_source(in->mode, lane, (int)(distances[lane] & 31), controls[lane]);
    in_range[lane] = source >= 0;
    if (source < 0) source = lane;
    result[lane] = partners(warp, in, lane) >> source & 1 ? values[source] : UINT64_MAX;
  }
  ty_sim_write(warp, in->dst[0], result);
  ty_sim_write(warp, in->dst[1], in_range);
  return true;
}

static bool run_vote(sim_warp *warp, const sim_instruction *in) {
  uint32_t ayes = ty_sim_true_lanes(warp, in->src[0]);
  SIM_EACH(lane, warp->active) {
    uint32_t voters = partners(warp, in, lane);
    uint32_t ballot = ayes & voters;
    const uint32_t results[] = {ballot == voters, ballot != 0, ballot == voters || !ballot, ballot};
    warp->registers[in->dst[0]].lane[lane] = results[in->mode];
  }
  return true;
}

static bool run_match(sim_warp *warp, const sim_instruction *in) {
  const uint64_t *values = sim_read(warp, in->src[0]);
  uint64_t result[SIM_LANES] = {0};
  uint64_t unanimous[SIM_LANES] = {0};
  SIM_EACH(lane, warp->active) {
    SIM_EACH(other, partners(warp, in, lane)) {
      if (!((values[lane] ^ values[other]) & in->type->mask)) result[lane] |= 1U << other;
    }
    unanimous[lane] = result[lane] == partners(warp, in, lane);
    if (in->mode == ALL && !unanimous[lane]) result[lane] = 0;
  }
  ty_sim_write(warp, in->dst[0], result);
  ty_sim_write(warp, in->dst[1], unanimous);
  return true;
}

static int64_t reduce(int mode, int64_t a, int64_t b) {
  const int64_t results[] = {a + b, a < b ? a : b, a < b ? b : a, a & b, a | b, a ^ b};
  return results[mode];
}

static bool run_reduction(sim_warp *warp, const sim_instruction *in) {
  const uint64_t *values = sim_read(warp, in->src[0]);
  uint64_t result[SIM_LANES] = {0};
  SIM_EACH(lane, warp->active) {
    int64_t total = (int64_t)sim_extend(in->type, values[lane]);
    SIM_EACH(other, partners(warp, in, lane) & ~(1U << lane)) {
      total = reduce(in->mode, total, (int64_t)sim_extend(in->type, values[other]));
    }
    result[lane] = (uint64_t)total;
  }
  ty_sim_write(warp, in->dst[0], result);
  return true;
}

static bool run_active_mask(sim_warp *warp, const sim_instruction *in) {
  SIM_EACH(lane, warp->active) warp->registers[in->dst[0]].lane[lane] = warp->active;
  return true;
}

static const struct exchange {
  const char *opcode;
  const char *modes[7];
  int sources;
  sim_run *run;
} exchanges[] = {
    {"shfl", {".up", ".down", ".bfly", ".idx"}, 3, run_shuffle},
    {"vote", {".all", ".any", ".uni", ".ballot"}, 1, run_vote},
    {"match", {".all", ".any"}, 1, run_match},
    {"redux", {".add", ".min", ".max", ".and", ".or", ".xor"}, 1, run_reduction},
};

static void decode_exchange(sim_decoder *d, sim_instruction *in, const struct exchange *exchange) {
  bool votes = exchange->run == run_vote;
  bool matches = exchange->run == run_match;
  in->flow = SIM_COLLECTIVE;
  in->run = exchange->run;
  in->mode = ty_sim_take_one(d, exchange->modes);
  in->type = ty_sim_need_type(d, SIM_INTEGER | (votes ? SIM_PREDICATE : 0));
  if (in->mode < 0 || !ty_sim_take(d, ".sync") || (in->type->bits > 32 && !matches)) ty_sim_lacks(d);
  in->dst[0] = ty_sim_destination(d, matches ? SIM_TYPE(B32) : in->type);
  in->dst[1] = ty_sim_second_destination(d);
  for (int i = 0; i < exchange->sources; i++)
    in->src[i] = ty_sim_source(d, votes ? SIM_TYPE(PRED) : in->type);
  in->members = ty_sim_source(d, SIM_TYPE(B32));
}

bool ty_sim_decode_warp(sim_decoder *d, sim_instruction *in) {
  for (size_t i = 0; i < SIM_COUNT(exchanges); i++) {
    if (!sim_opcode(d, exchanges[i].opcode)) continue;
    decode_exchange(d, in, &exchanges[i]);
    return true;
  }
  if (!sim_opcode(d, "activemask")) return false;
  in->run = run_active_mask;
  in->dst[0] = ty_sim_destination(d, ty_sim_need_type(d, SIM_BITS));
  return true;
}
