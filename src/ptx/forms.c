#include "ptx/forms.h"

#include <stdio.h>
#include <string.h>

enum {
  PRED = TY_PTX_ONLY(PRED),
  U32 = TY_PTX_ONLY(U32),
  S32 = TY_PTX_ONLY(S32),
  U64 = TY_PTX_ONLY(U64),
  S64 = TY_PTX_ONLY(S64),
  F16 = TY_PTX_ONLY(F16),
  BF16 = TY_PTX_ONLY(BF16),
  F32 = TY_PTX_ONLY(F32),
  F64 = TY_PTX_ONLY(F64),
  BYTES = TY_PTX_ONLY(U8) | TY_PTX_ONLY(S8),
  INT32 = U32 | S32,
  INT64 = U64 | S64,
  INTEGERS = INT32 | INT64,
  FLOATS = F32 | F64,
  HALVES = F16 | BF16,
  NUMBERS = INTEGERS | FLOATS,
  SIGNED = S32 | S64 | FLOATS,
  VALUES = NUMBERS | HALVES,
  STORED = VALUES | BYTES | TY_PTX_ONLY(U16) | TY_PTX_ONLY(S16),
};

#define UNARY(name, types, opcode) \
  { name, types, "Tt", opcode " $0, $1;" }
#define BINARY(name, types, opcode) \
  { name, types, "Ttt", opcode " $0, $1, $2;" }
#define COMPARE(name, types, test) \
  { name, types, "Ptt", "setp." test ".$t $0, $1, $2;" }
#define CONVERT(to, from, rounding, ...) \
  { "to", to, "To", "cvt" rounding ".$t.$o $0, $1;", from, __VA_ARGS__ }
#define SHUFFLE(name, mode, clamp) \
  { "shuffle " name, INT32 | F32, "Ttu", "shfl.sync." mode ".b32 $0, $1, $2, " clamp ", 0xffffffff;" }
#define ATOMIC(name, types, opcode, ...) \
  { "atomic " name, types, "Twnt", "atom.$s." opcode " $0, #1, $3;", 0, __VA_ARGS__ }
#define MMA(name, types, others, shape, validate) \
  { \
    name, types, "Mmmm", "mma.sync.aligned." shape ".row.col.$d.$t.$o.$d $0, $1, $2, $3;", others, 80, \
        "mma.sync." shape, validate \
  }
#define LDMATRIX(name, modifier) \
  { \
    name, 0, "Mmn", "ldmatrix.sync.aligned.m8n8.x$c" modifier ".shared.b16 $0, #1;", 0, 75, "ldmatrix", \
        ty_ptx_validate_ldmatrix \
  }

/* Float arithmetic names its rounding, which keeps ptxas from fusing it: a GPU then gives the simulator's
 * bits. */
/* clang-format off */
static const ty_ptx_form forms[] = {
  {"parameter", NUMBERS, "Ta", "ld.param.$t $0, [$1];"},
  {"shared", 0, "Us", "mov.u32 $0, $1;"},
  {"thread", 0, "Ux", "mov.u32 $0, %tid.$1;"},
  {"threads", 0, "Ux", "mov.u32 $0, %ntid.$1;"},
  {"block", 0, "Ux", "mov.u32 $0, %ctaid.$1;"},
  {"blocks", 0, "Ux", "mov.u32 $0, %nctaid.$1;"},
  {"lane", 0, "U", "mov.u32 $0, %laneid;"},
  UNARY("set", VALUES | PRED, "mov.$m"),
  {"where", VALUES, "Tptt", "selp.$m $0, $2, $3, $1;"},

  BINARY("add", INTEGERS, "add.$t"), BINARY("add", FLOATS, "add.rn.$t"),
  BINARY("sub", INTEGERS, "sub.$t"), BINARY("sub", FLOATS, "sub.rn.$t"),
  BINARY("mul", INTEGERS, "mul.lo.$t"), BINARY("mul", FLOATS, "mul.rn.$t"),
  BINARY("div", INTEGERS, "div.$t"), BINARY("div", FLOATS, "div.rn.$t"),
  BINARY("mod", INTEGERS, "rem.$t"),
  BINARY("mul_high", INTEGERS, "mul.hi.$t"),
  BINARY("min", NUMBERS, "min.$t"), BINARY("max", NUMBERS, "max.$t"),
  {"fma", INTEGERS, "Tttt", "mad.lo.$t $0, $1, $2, $3;"},
  {"fma", FLOATS, "Tttt", "fma.rn.$t $0, $1, $2, $3;"},
  UNARY("neg", SIGNED, "neg.$t"), UNARY("abs", SIGNED, "abs.$t"),
  UNARY("sqrt", FLOATS, "sqrt.rn.$t"), UNARY("rsqrt", F32, "rsqrt.approx.$t"),
  UNARY("exp2", F32, "ex2.approx.$t"), UNARY("log2", F32, "lg2.approx.$t"),
  UNARY("sin", F32, "sin.approx.$t"), UNARY("cos", F32, "cos.approx.$t"),
  {"tanh", F32, "Tt", "tanh.approx.$t $0, $1;", 0, 75, "tanh"},
  UNARY("floor", FLOATS, "cvt.rmi.$t.$t"), UNARY("ceil", FLOATS, "cvt.rpi.$t.$t"),
  UNARY("round", FLOATS, "cvt.rni.$t.$t"),

  BINARY("and", INTEGERS | PRED, "and.$b"), BINARY("or", INTEGERS | PRED, "or.$b"),
  BINARY("xor", INTEGERS | PRED, "xor.$b"), UNARY("not", INTEGERS | PRED, "not.$b"),
  {"shl", INTEGERS, "Ttu", "shl.$b $0, $1, $2;"},
  {"shr", INTEGERS, "Ttu", "shr.$t $0, $1, $2;"},
  {"popcount", INTEGERS, "Ut", "popc.$b $0, $1;"},

  COMPARE("eq", NUMBERS, "eq"), COMPARE("ne", INTEGERS, "ne"), COMPARE("ne", FLOATS, "neu"),
  COMPARE("lt", NUMBERS, "lt"), COMPARE("le", NUMBERS, "le"),
  COMPARE("gt", NUMBERS, "gt"), COMPARE("ge", NUMBERS, "ge"),

  CONVERT(INTEGERS, INTEGERS, "", 0),
  CONVERT(INTEGERS, FLOATS | F16, ".rzi", 0),
  CONVERT(FLOATS | F16, INTEGERS | F64, ".rn", 0),
  CONVERT(F16, F32, ".rn", 0),
  CONVERT(FLOATS, F16 | F32, "", 0),
  CONVERT(BF16, F32, ".rn", 80, "cvt.bf16"),
  CONVERT(F32, BF16, "", 80, "cvt.bf16"),
  {"bitcast", INT32 | F32, "To", "mov.b32 $0, $1;", INT32 | F32},
  {"bitcast", INT64 | F64, "To", "mov.b64 $0, $1;", INT64 | F64},
  {"pack", HALVES, "Uff", "cvt.rn.$tx2.f32 $0, $2, $1;", 0, 80, "cvt.f16x2"},
  {"unpack", HALVES, "TTu", "mov.b32 {$0, $1}, $2;"},

  /* An address, and an index that counts items of $2 bytes. */
  {"global index", INT32, "Gtng", "mad.wide.$t $0, $1, $2, $3;"},
  {"global index", INT64, "Gtng", "mad.lo.$t $0, $1, $2, $3;"},
  {"shared index", INT32, "Utnu", "mad.lo.$t $0, $1, $2, $3;"},
  {"load", STORED, "Vrn", "ld.$s$v.$m $0, #1;"},
  {"store", STORED, "wnv", "st.$s$v.$m #0, $2;"},
  ATOMIC("add", INT32 | U64 | FLOATS, "add.$t", 0),
  ATOMIC("add", S64, "add.u64", 0),
  ATOMIC("add", F16, "add.noftz.$t", 70, "atom.add.f16"),
  ATOMIC("add", BF16, "add.noftz.$t", 90, "atom.add.bf16"),
  ATOMIC("min", INTEGERS, "min.$t", 0), ATOMIC("max", INTEGERS, "max.$t", 0),
  ATOMIC("and", INTEGERS, "and.$b", 0), ATOMIC("or", INTEGERS, "or.$b", 0),
  ATOMIC("xor", INTEGERS, "xor.$b", 0), ATOMIC("exchange", NUMBERS, "exch.$b", 0),
  {"compare_exchange", NUMBERS, "Twntt", "atom.$s.cas.$b $0, #1, $3, $4;"},

  {"label", 0, "l", "$0:"},
  {"jump", 0, "l", "bra $0;"},
  {"jump if", 0, "pl", "@$0 bra $1;"},
  {"jump unless", 0, "pl", "@!$0 bra $1;"},
  {"exit_if", 0, "p", "@$0 ret;"},
  {"barrier", 0, "", "bar.sync 0;"},
  {"warp_barrier", 0, "", "bar.warp.sync 0xffffffff;"},
  {"fence", 0, "", "membar.gl;"},
  SHUFFLE("xor", "bfly", "31"), SHUFFLE("up", "up", "0"),
  SHUFFLE("down", "down", "31"), SHUFFLE("lane", "idx", "31"),
  {"any", 0, "Pp", "vote.sync.any.pred $0, $1, 0xffffffff;"},
  {"all", 0, "Pp", "vote.sync.all.pred $0, $1, 0xffffffff;"},
  {"ballot", 0, "Up", "vote.sync.ballot.b32 $0, $1, 0xffffffff;"},

  /* The last operand is how many bytes to read; the rest are zeros. Only 16 bytes can bypass the L1 cache. */
  {"cp_async", 0, "wnrnnu", "cp.async.ca.shared.global #0, #2, $4, $5;", 0, 80, "cp.async"},
  {"cp_async 16", 0, "wnrnnu", "cp.async.cg.shared.global #0, #2, $4, $5;", 0, 80, "cp.async"},
  {"cp_async_commit", 0, "", "cp.async.commit_group;", 0, 80, "cp.async"},
  {"cp_async_wait", 0, "n", "cp.async.wait_group $0;", 0, 80, "cp.async"},

  LDMATRIX("ldmatrix", ""), LDMATRIX("ldmatrix transposed", ".trans"),
  /* The generic mma takes bf16 here so that validation can refuse it. */
  MMA("mma", HALVES, HALVES | BYTES, "m16n8k16", ty_ptx_validate_mma),
  MMA("mma", BYTES, HALVES | BYTES, "m16n8k32", ty_ptx_validate_mma),
  MMA("mma_bf16", BF16, BF16, "m16n8k16", ty_ptx_validate_mma_bf16),

  {"wgmma", HALVES, "Mggnn", "wgmma.mma_async.sync.aligned.m64n$nk16.f32.$t.$t $0, $1, $2, 1, 1, 1, $3, $4;",
   0, 90, "wgmma", ty_ptx_validate_wgmma, true},
  {"wgmma_fence", 0, "", "wgmma.fence.sync.aligned;", 0, 90, "wgmma", NULL, true},
  {"wgmma_commit", 0, "", "wgmma.commit_group.sync.aligned;", 0, 90, "wgmma", NULL, true},
  {"wgmma_wait", 0, "n", "wgmma.wait_group.sync.aligned $0;", 0, 90, "wgmma", NULL, true},
  {"proxy_fence", 0, "", "fence.proxy.async.shared::cta;", 0, 90, "fence.proxy.async"},
};
/* clang-format on */

static bool takes(ty_ptx_types types, ty_ptx_type type) { return types ? types >> type & 1 : !type; }

static void refuse_type(ty_context *ctx, const char *name, ty_ptx_types types, ty_ptx_type type) {
  char list[TY_PTX_TYPE_END * sizeof ", bf16"] = "no type";
  size_t length = 0;
  for (ty_ptx_type each = TY_PTX_PRED; each < TY_PTX_TYPE_END; each++) {
    if (!(types >> each & 1)) continue;
    const char *before = !length ? "" : types >> each == 1 ? " or " : ", ";
    length += (size_t)snprintf(list + length, sizeof list - length, "%s%s", before, ty_ptx_type_name(each));
  }
  bool widens = types & F32 && takes(HALVES, type);
  ty_error_start(ctx, TY_E_TYPE, "%s: expected %s, got %s%s", name, list, ty_ptx_type_name(type),
                 widens ? "; convert it with :to \"f32\"" : "");
}

const ty_ptx_form *ty_ptx_find_form(ty_context *ctx, const char *name, ty_ptx_type type, ty_ptx_type other) {
  ty_ptx_types types = 0, others = 0;
  for (const ty_ptx_form *form = forms; form < forms + TY_COUNT(forms); form++) {
    if (strcmp(form->name, name) != 0) continue;
    types |= form->types;
    if (!takes(form->types, type)) continue;
    if (takes(form->others, other)) return form;
    others |= form->others;
  }
  refuse_type(ctx, name, others ? others : types, others ? other : type);
  return NULL;
}

ty_ptx_type ty_ptx_letter_type(char letter, ty_ptx_type type, ty_ptx_type other) {
  switch (ty_ptx_is_destination(letter) ? letter - 'A' + 'a' : letter) {
  case 't':
  case 'v': return ty_ptx_type_table[type].held;
  case 'o': return other;
  case 'p': return TY_PTX_PRED;
  case 'u': return TY_PTX_U32;
  case 'f': return TY_PTX_F32;
  case 'g': return TY_PTX_U64;
  case 'n': return TY_PTX_S32;
  default: return TY_PTX_NO_TYPE;
  }
}
