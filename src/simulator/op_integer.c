// Integer arithmetic and logic. One function serves every width, by extending its operands to 64 bits.
#include "decoder.h"
#include "machine.h"

__extension__ typedef unsigned __int128 wide;

#define EXTEND(x) sim_extend(in->type, x)

static bool is_negative(const sim_type *type, uint64_t a) { return a & type->sign; }

static bool is_less(const sim_type *type, uint64_t a, uint64_t b) {
  return ((a & type->mask) ^ type->sign) < ((b & type->mask) ^ type->sign);
}

static uint64_t magnitude(const sim_type *type, uint64_t a) {
  return (is_negative(type, a) ? -a : a) & type->mask;
}

static uint64_t low_mask(uint64_t bits) { return bits >= 64 ? UINT64_MAX : (UINT64_C(1) << bits) - 1; }

static uint64_t high_product(const sim_type *type, uint64_t a, uint64_t b) {
  if (type->bits < 64) return sim_extend(type, a) * sim_extend(type, b) >> type->bits;
  return (uint64_t)((wide)a * b >> 64) - (is_negative(type, a) ? b : 0) - (is_negative(type, b) ? a : 0);
}

// Division by zero is unspecified, and does not trap.
static uint64_t quotient(const sim_type *type, uint64_t a, uint64_t b) {
  uint64_t divisor = magnitude(type, b);
  if (!divisor) return UINT64_MAX;
  uint64_t result = magnitude(type, a) / divisor;
  return is_negative(type, a ^ b) ? -result : result;
}

static uint64_t shift_right(const sim_type *type, uint64_t a, uint32_t count) {
  uint64_t fill = is_negative(type, a) ? UINT64_MAX : 0;
  return (count < 64 ? (sim_extend(type, a) ^ fill) >> count : 0) ^ fill;
}

static uint64_t bit_length(uint64_t a) { return a ? 64 - (uint64_t)__builtin_clzll(a) : 0; }

static uint64_t find_bit(const sim_type *type, uint64_t a, bool as_shift) {
  uint64_t length = bit_length((is_negative(type, a) ? ~a : a) & type->mask);
  return as_shift && length ? type->bits - length : length - 1;
}

static uint64_t reverse(const sim_type *type, uint64_t a) {
  uint64_t result = 0;
  for (int i = 0; i < type->bits; i++) result = result << 1 | (a >> i & 1);
  return result;
}

static uint64_t extract(const sim_type *type, uint64_t a, uint8_t start, uint8_t length) {
  uint64_t field = shift_right(type, a, start) & low_mask(length);
  bool fills = type->sign && length && (shift_right(type, a, start + length - 1U) & 1);
  return fills ? field | ~low_mask(length) : field;
}

static uint64_t insert(uint64_t field, uint64_t into, uint8_t start, uint8_t length) {
  if (start >= 64) return into;
  uint64_t mask = low_mask(length) << start;
  return (into & ~mask) | (field << start & mask);
}

static uint64_t pair(uint64_t low, uint64_t high) { return high << 32 | (uint32_t)low; }

static uint64_t funnel_count(uint32_t count, bool clamps) { return clamps && count > 31 ? 32 : count & 31; }

static uint64_t permute(uint64_t bytes, uint64_t selectors) {
  uint64_t result = 0;
  for (int i = 0; i < 4; i++, selectors >>= 4) {
    uint64_t byte = bytes >> 8 * (selectors & 7) & 0xff;
    result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

static uint64_t look_up(uint64_t a, uint64_t b, uint64_t c, uint64_t table) {
  uint64_t result = 0;
  for (int i = 0; i < 8; i++)
    result |= -(table >> i & 1) & (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
  return result;
}

static uint64_t dot_bytes(const sim_instruction *in, uint64_t a, uint64_t b, uint64_t sum) {
  const sim_type *left = in->type->sign ? SIM_TYPE(S8) : SIM_TYPE(U8);
  const sim_type *right = in->other->sign ? SIM_TYPE(S8) : SIM_TYPE(U8);
  for (int shift = 0; shift < 32; shift += 8)
    sum += sim_extend(left, a >> shift) * sim_extend(right, b >> shift);
  return sum;
}

static uint64_t clamp_s32(uint64_t sum) {
  int64_t value = (int64_t)sum;
  return (uint64_t)(value < INT32_MIN ? INT32_MIN : value > INT32_MAX ? INT32_MAX : value);
}

SIM_LANEWISE(add, a + b)
SIM_LANEWISE(sub, a - b)
SIM_LANEWISE(add_sat, clamp_s32(EXTEND(a) + EXTEND(b)))
SIM_LANEWISE(sub_sat, clamp_s32(EXTEND(a) - EXTEND(b)))
SIM_LANEWISE(mad_lo, (a * b) + c)
SIM_LANEWISE(mad_hi, high_product(in->type, a, b) + c)
SIM_LANEWISE(mad_wide, (EXTEND(a) * EXTEND(b)) + c)
SIM_LANEWISE(divide, quotient(in->type, a, b))
SIM_LANEWISE(rem, b & in->type->mask ? a - quotient(in->type, a, b) * b : UINT64_MAX)
SIM_LANEWISE(sad, c + (is_less(in->type, a, b) ? b - a : a - b))
SIM_LANEWISE(absolute, magnitude(in->type, a))
SIM_LANEWISE(neg, -a)
SIM_LANEWISE(min, is_less(in->type, a, b) ? a : b)
SIM_LANEWISE(max, is_less(in->type, a, b) ? b : a)
SIM_LANEWISE(bit_and, (a & b))
SIM_LANEWISE(bit_or, a | b)
SIM_LANEWISE(bit_xor, a ^ b)
SIM_LANEWISE(bit_not, ~a)
SIM_LANEWISE(cnot, !EXTEND(a))
SIM_LANEWISE(lop3, look_up(a, b, c, d))
SIM_LANEWISE(shl, (a << (b & 63)) & -(uint64_t)((b & UINT32_MAX) < 64))
SIM_LANEWISE(shr, shift_right(in->type, a, (uint32_t)b))
SIM_LANEWISE(shf_left, pair(a, b) << funnel_count((uint32_t)c, in->mode) >> 32)
SIM_LANEWISE(shf_right, pair(a, b) >> funnel_count((uint32_t)c, in->mode))
SIM_LANEWISE(popc, (uint64_t)__builtin_popcountll(a & in->type->mask))
SIM_LANEWISE(clz, in->type->bits - bit_length(a & in->type->mask))
SIM_LANEWISE(bfind, find_bit(in->type, a, in->mode))
SIM_LANEWISE(brev, reverse(in->type, a))
SIM_LANEWISE(bfe, extract(in->type, a, (uint8_t)b, (uint8_t)c))
SIM_LANEWISE(bfi, insert(a, b, (uint8_t)c, (uint8_t)d))
SIM_LANEWISE(prmt, permute(pair(a, b), c))
SIM_LANEWISE(dp4a, dot_bytes(in, a, b, c))

// `operands` has a letter for each, from the destination: t is the instruction's type, u is u32 and w is
// twice as wide. Sources that are left out are 0, so mul is mad.
static const struct operation {
  const char *opcode, *modifier, *operands;
  sim_compute *compute;
} operations[] = {
    {"add", ".sat", "ttt", add_sat},    {"add", NULL, "ttt", add},        {"sub", ".sat", "ttt", sub_sat},
    {"sub", NULL, "ttt", sub},          {"mul", ".lo", "ttt", mad_lo},    {"mad", ".lo", "tttt", mad_lo},
    {"mul", ".hi", "ttt", mad_hi},      {"mad", ".hi", "tttt", mad_hi},   {"mul", ".wide", "wtt", mad_wide},
    {"mad", ".wide", "wttw", mad_wide}, {"div", NULL, "ttt", divide},     {"rem", NULL, "ttt", rem},
    {"abs", NULL, "tt", absolute},      {"neg", NULL, "tt", neg},         {"min", NULL, "ttt", min},
    {"max", NULL, "ttt", max},          {"and", NULL, "ttt", bit_and},    {"or", NULL, "ttt", bit_or},
    {"xor", NULL, "ttt", bit_xor},      {"not", NULL, "tt", bit_not},     {"cnot", NULL, "tt", cnot},
    {"lop3", NULL, "ttttu", lop3},      {"shl", NULL, "ttu", shl},        {"shr", NULL, "ttu", shr},
    {"shf", ".l", "tttu", shf_left},    {"shf", ".r", "tttu", shf_right}, {"popc", NULL, "ut", popc},
    {"clz", NULL, "ut", clz},           {"bfind", NULL, "ut", bfind},     {"brev", NULL, "tt", brev},
    {"bfe", NULL, "ttuu", bfe},         {"bfi", NULL, "tttuu", bfi},      {"prmt", NULL, "tttu", prmt},
    {"dp4a", NULL, "tttt", dp4a},       {"sad", NULL, "tttt", sad},
};

enum { CARRY_IN = 1, CARRY_OUT = 2, SUBTRACTS = 4 };

// The extended-precision forms. `compute` gives a product to add to src[3]; without it they add src[0] and
// src[1].
static bool run_with_carry(sim_warp *warp, const sim_instruction *in) {
  const uint64_t *sources[4];
  for (int i = 0; i < 4; i++) sources[i] = sim_read(warp, in->src[i]);
  uint64_t product[SIM_LANES];
  if (in->compute) in->compute(in, product, sources);
  uint64_t *carries = warp->registers[SIM_CARRY].lane;
  SIM_EACH(lane, warp->active) {
    wide left = (in->compute ? product : sources[0])[lane] & in->type->mask;
    wide right = sources[in->compute ? 3 : 1][lane] & in->type->mask;
    if (in->mode & CARRY_IN) right += carries[lane] & 1;
    wide result = in->mode & SUBTRACTS ? left - right : left + right;
    if (in->mode & CARRY_OUT) carries[lane] = (uint64_t)(result >> in->type->bits);
    warp->registers[in->dst[0]].lane[lane] = (uint64_t)result;
  }
  return true;
}

static bool decode_with_carry(sim_decoder *d, sim_instruction *in) {
  bool carries_in = sim_opcode(d, "addc") || sim_opcode(d, "subc") || sim_opcode(d, "madc");
  bool carries_out = (carries_in || sim_opcode(d, "add") || sim_opcode(d, "sub") || sim_opcode(d, "mad")) &&
                     ty_sim_take(d, ".cc");
  if (!carries_in && !carries_out) return false;
  char initial = d->opcode->text[0];
  in->run = run_with_carry;
  in->mode = (carries_in ? CARRY_IN : 0) | (carries_out ? CARRY_OUT : 0) | (initial == 's' ? SUBTRACTS : 0);
  in->dst[0] = ty_sim_destination(d, in->type);
  for (int i = 0; i < 2; i++) in->src[i] = ty_sim_source(d, in->type);
  if (initial != 'm') return true;
  in->compute = ty_sim_take(d, ".lo") ? mad_lo : ty_sim_take(d, ".hi") ? mad_hi : NULL;
  if (!in->compute) ty_sim_lacks(d);
  in->src[2] = ty_sim_constant(d, 0);
  in->src[3] = ty_sim_source(d, in->type);
  return true;
}

static const sim_type *operand_type(const sim_type *type, char letter) {
  if (letter == 'w') return type->bits == 16 ? SIM_TYPE(B32) : SIM_TYPE(B64);
  return letter == 'u' ? SIM_TYPE(U32) : type;
}

bool ty_sim_decode_integer(sim_decoder *d, sim_instruction *in) {
  in->type = ty_sim_take_type(d, SIM_INTEGER | SIM_PREDICATE);
  if (!in->type) return false;
  if (decode_with_carry(d, in)) return true;
  for (const struct operation *op = operations; op < operations + SIM_COUNT(operations); op++) {
    if (!sim_opcode(d, op->opcode) || (op->modifier && !ty_sim_take(d, op->modifier))) continue;
    if (sim_opcode(d, "shf")) in->mode = !ty_sim_take(d, ".wrap") && ty_sim_take(d, ".clamp");
    if (sim_opcode(d, "bfind")) in->mode = ty_sim_take(d, ".shiftamt");
    if (sim_opcode(d, "dp4a")) in->other = ty_sim_need_type(d, SIM_SIGNED | SIM_UNSIGNED);
    in->run = ty_sim_run_lanewise;
    in->compute = op->compute;
    in->dst[0] = ty_sim_destination(d, operand_type(in->type, op->operands[0]));
    size_t count = strlen(op->operands) - 1;
    for (size_t i = 0; i < 4; i++) {
      in->src[i] =
          i < count ? ty_sim_source(d, operand_type(in->type, op->operands[i + 1])) : ty_sim_constant(d, 0);
    }
    return true;
  }
  return false;
}
