// setp, set and testp.
#include "decoder.h"
#include "machine.h"

#include <math.h>

// A comparison is the set of relations for which it holds.
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

// How the result is combined with a predicate.
enum { ALONE = -1, AND, OR, XOR };

static const struct {
  const char *name;
  int relations;
} comparisons[] = {
    {".eq", EQUAL},
    {".ne", LESS | GREATER},
    {".lt", LESS},
    {".le", LESS | EQUAL},
    {".gt", GREATER},
    {".ge", GREATER | EQUAL},
    {".lo", LESS},
    {".ls", LESS | EQUAL},
    {".hi", GREATER},
    {".hs", GREATER | EQUAL},
    {".equ", UNORDERED | EQUAL},
    {".neu", UNORDERED | LESS | GREATER},
    {".ltu", UNORDERED | LESS},
    {".leu", UNORDERED | LESS | EQUAL},
    {".gtu", UNORDERED | GREATER},
    {".geu", UNORDERED | GREATER | EQUAL},
    {".num", LESS | EQUAL | GREATER},
    {".nan", UNORDERED},
};

static inline uint64_t holds(int relations, uint64_t less, uint64_t equal, uint64_t greater) {
  uint64_t set = (uint64_t)relations;
  return ((less & set) | (equal & set >> 1) | (greater & set >> 2) | (~(less | equal | greater) & set >> 3)) &
         1;
}

static inline uint64_t test_floats(int relations, double x, double y) {
  return holds(relations, x<y, x == y, x> y);
}

static inline uint64_t test_integers(const sim_instruction *in, uint64_t a, uint64_t b) {
  uint64_t x = (a & in->type->mask) ^ in->type->sign;
  uint64_t y = (b & in->type->mask) ^ in->type->sign;
  return holds(in->mode, x<y, x == y, x> y);
}

SIM_LANEWISE(compare_integers, test_integers(in, a, b))
SIM_LANEWISE(compare_f32, test_floats(in->mode, sim_f32(a), sim_f32(b)))

static bool test_element(const sim_instruction *in, uint64_t a, uint64_t b) {
  const sim_type *type = in->type;
  if (type->kind != SIM_FLOAT) return test_integers(in, a, b);
  if (in->flush) {
    a = sim_flush(type, a);
    b = sim_flush(type, b);
  }
  return test_floats(in->mode, sim_decode(type, a), sim_decode(type, b));
}

static bool combine(int how, bool result, bool with) {
  return how == AND ? result && with : how == OR ? result || with : how == XOR ? result != with : result;
}

// Any form. The second result is for the upper half of a packed type, and otherwise for the opposite
// comparison.
static bool run_comparison(sim_warp *warp, const sim_instruction *in) {
  bool packed = in->type->count == 2;
  uint64_t truth = in->other->kind == SIM_FLOAT ? ty_sim_encode(in->other, 1, SIM_NEAREST) : UINT64_MAX;
  SIM_EACH(lane, warp->active) {
    uint64_t a = sim_read(warp, in->src[0])[lane];
    uint64_t b = sim_read(warp, in->src[1])[lane];
    bool with = sim_read(warp, in->src[2])[lane] & 1;
    bool result = test_element(in, a, b);
    uint64_t first = combine(in->count, result, with) ? truth : 0;
    uint64_t second =
        combine(in->count, packed ? test_element(in, a >> 16, b >> 16) : !result, with) ? truth : 0;
    warp->registers[in->dst[1]].lane[lane] = second;
    warp->registers[in->dst[0]].lane[lane] = packed ? (first & 0xffff) | second << 16 : first;
  }
  return true;
}

static void decode_comparison(sim_decoder *d, sim_instruction *in) {
  static const char *const combinations[] = {".and", ".or", ".xor", NULL};
  for (size_t i = 0; !in->mode && i < SIM_COUNT(comparisons); i++) {
    if (ty_sim_take(d, comparisons[i].name)) in->mode = comparisons[i].relations;
  }
  if (!in->mode) ty_sim_lacks(d);
  in->count = ty_sim_take_one(d, combinations);
  in->flush = ty_sim_take(d, ".ftz");
  in->other = sim_opcode(d, "set") ? ty_sim_need_type(d, SIM_DATA) : SIM_TYPE(PRED);
  in->type = ty_sim_need_type(d, SIM_DATA);
  in->dst[0] = ty_sim_destination(d, in->other);
  in->dst[1] = ty_sim_second_destination(d);
  for (int i = 0; i < 2; i++) in->src[i] = ty_sim_source(d, in->type);
  if (in->count != ALONE) in->src[2] = ty_sim_source(d, SIM_TYPE(PRED));
  in->compute = in->type->kind != SIM_FLOAT ? compare_integers
                : in->type == SIM_TYPE(F32) ? compare_f32
                                            : NULL;
  bool plain = sim_opcode(d, "setp") && in->count == ALONE && in->dst[1] == SIM_SINK && !in->flush;
  in->run = plain && in->compute ? ty_sim_run_lanewise : run_comparison;
}

// testp counts zero as normal.
static bool is_in_class(const sim_instruction *in, uint64_t a) {
  double x = sim_decode(in->type, a);
  bool subnormal = sim_flush(in->type, a) != a;
  const bool classes[] = {isfinite(x), isinf(x), !isnan(x), isnan(x), isfinite(x) && !subnormal, subnormal};
  return classes[in->mode];
}

SIM_LANEWISE(classify, is_in_class(in, a))

static void decode_class_test(sim_decoder *d, sim_instruction *in) {
  static const char *const classes[] = {".finite", ".infinite",  ".number", ".notanumber",
                                        ".normal", ".subnormal", NULL};
  in->mode = ty_sim_take_one(d, classes);
  if (in->mode < 0) ty_sim_lacks(d);
  in->type = ty_sim_need_type(d, SIM_FLOAT);
  in->run = ty_sim_run_lanewise;
  in->compute = classify;
  in->dst[0] = ty_sim_destination(d, SIM_TYPE(PRED));
  in->src[0] = ty_sim_source(d, in->type);
}

bool ty_sim_decode_compare(sim_decoder *d, sim_instruction *in) {
  if (sim_opcode(d, "setp") || sim_opcode(d, "set")) {
    decode_comparison(d, in);
  } else if (sim_opcode(d, "testp")) {
    decode_class_test(d, in);
  } else {
    return false;
  }
  return true;
}
