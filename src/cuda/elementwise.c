/* The elementwise ops, Cast and Concat. */
#include "cuda/elementwise.h"

#include "cuda/copy.h"
#include "cuda/steps.h"
#include "cuda/tables.h"

enum { PACK_ALIGNMENT = 16, LARGEST_UNIT = 16 };

static bool is_narrow_float(int32_t dtype) { return ty_is_float((ty_dtype)dtype) && dtype != TY_FLOAT64; }

static const char *arithmetic(const ty_map_params *p) {
  ty_dtypes inputs = 0;
  for (int i = 1; i < TY_STRIDED_OPERANDS; i++) inputs |= TY_ONLY(p->arrays[i].dtype);
  if (!(inputs & TY_FLOATS)) return inputs & TY_ONLY(TY_UINT64) ? "unsigned" : "signed";
  return inputs & (TY_ONLY(TY_FLOAT64) | TY_INTEGERS) ? "double" : "float";
}

static bool packs(const ty_map_params *p) {
  if (p->function >= TY_FN_FIRST_UNPACKED) return false;
  for (int i = 0; i < TY_STRIDED_OPERANDS && p->arrays[i].data; i++) {
    bool is_stretched = i > 0 && p->walk.strides[i][0] == 0;
    if (!is_narrow_float(p->arrays[i].dtype)) return false;
    if (!is_stretched && !ty_cuda_walk_packs(&p->walk, i, p->arrays[i].data, TY_PACK, PACK_ALIGNMENT))
      return false;
  }
  return true;
}

static ty_status launch_map(ty_device *device, ty_map_params p) {
  bool packed = packs(&p);
  if (packed) ty_cuda_walk_pack(&p.walk, TY_PACK);
  return ty_cuda_launch(device, ty_cuda_cover(p.walk.count, TY_CUDA_THREADS), &p, "ty_map_%s",
                        packed ? "packed" : arithmetic(&p));
}

/* `operands` are the output and then the inputs. */
static ty_status map(int function, const ty_tensor *const *operands, int count) {
  ty_device *device = operands[0]->device;
  ty_map_params p = {
      .function = function, .fault = ty_cuda_of(device)->fault, .walk = ty_cuda_walk_over(operands, count)};
  for (int i = 0; i < count; i++) p.arrays[i] = ty_cuda_array(operands[i]);
  int64_t rest = p.walk.count % TY_PACK, whole = p.walk.count - rest;
  if (p.walk.rank > 1 || rest == 0 || whole < TY_CUDA_THREADS) return launch_map(device, p);

  /* A few elements at the end must not keep a long run from being packed. */
  p.walk.count = p.walk.shape[0] = whole;
  TY_TRY(launch_map(device, p));
  for (int i = 0; i < count; i++)
    p.arrays[i].data =
        (char *)p.arrays[i].data + whole * p.walk.strides[i][0] * ty_dtype_size(operands[i]->dtype);
  p.walk.count = p.walk.shape[0] = rest;
  return launch_map(device, p);
}

/* Moves bytes, in the largest units that the layouts allow. */
static ty_status move(const ty_tensor *to, const ty_tensor *from) {
  int64_t size = ty_dtype_size(to->dtype), unit = LARGEST_UNIT;
  ty_copy_params p = {to->data, from->data, .walk = ty_cuda_walk_over((const ty_tensor *[]){to, from}, 2)};
  while (unit > size && !(ty_cuda_walk_packs(&p.walk, 0, p.to, unit / size, unit) &&
                          ty_cuda_walk_packs(&p.walk, 1, p.from, unit / size, unit)))
    unit /= 2;
  p.unit = (int32_t)unit;
  ty_cuda_walk_pack(&p.walk, unit / size);
  for (int i = 0; i < 2; i++) ty_cuda_walk_in_units(&p.walk, i, unit / size);
  return ty_cuda_launch(to->device, ty_cuda_cover(p.walk.count, TY_CUDA_THREADS), &p, "ty_copy");
}

ty_status ty_cuda_copy(const ty_tensor *to, const ty_tensor *from) {
  if (to->numel == 0) return TY_OK;
  return to->dtype == from->dtype ? move(to, from) : map(TY_FN_CAST, (const ty_tensor *[]){to, from}, 2);
}

static ty_status apply(const ty_call *call, int function) {
  const ty_tensor *operands[TY_STRIDED_OPERANDS] = {call->outputs[0]};
  for (int i = 0; i < call->n_inputs; i++) operands[i + 1] = call->inputs[i];
  return map(function, operands, call->n_inputs + 1);
}

/* The entry's detail is its function. */
static ty_status run_function(const ty_call *call) {
  return apply(call, *(const int *)ty_kernel_of(call)->detail);
}

/* The entry's detail has a function for each value of the op's attribute. */
static ty_status run_variant(const ty_call *call) {
  return apply(call, ((const int *)ty_kernel_of(call)->detail)[call->attrs[0].i != 0]);
}

static ty_status run_is_inf(const ty_call *call) {
  static const int functions[2][2] = {{TY_FN_NEVER, TY_FN_IS_POSITIVE_INF},
                                      {TY_FN_IS_NEGATIVE_INF, TY_FN_IS_INF}};
  return apply(call,
               functions[call->attrs[TY_IS_INF_NEGATIVE].i != 0][call->attrs[TY_IS_INF_POSITIVE].i != 0]);
}

static ty_status run_cast(const ty_call *call) { return ty_cuda_copy(call->outputs[0], call->inputs[0]); }

static ty_status run_concat(const ty_call *call) {
  int axis = ty_axis_attr(call, 0);
  ty_tensor part = *call->outputs[0];
  for (int i = 0; i < call->n_inputs; i++) {
    const ty_tensor *input = call->inputs[i];
    part.shape[axis] = input->shape[axis];
    part.numel = input->numel;
    TY_TRY(ty_cuda_copy(&part, input));
    part.data = (char *)part.data + part.shape[axis] * part.strides[axis] * ty_dtype_size(part.dtype);
  }
  return TY_OK;
}

static bool has_two_inputs(const ty_call *call) { return call->n_inputs == 2; }

#define FUNCTION(op, name) \
  { \
    &ty_op_##op, run_function, .detail = &(const int) { TY_FN_##name } \
  }
#define PAIRWISE(op, name) \
  { \
    &ty_op_##op, run_function, .accepts = has_two_inputs, .detail = &(const int) { TY_FN_##name } \
  }
#define VARIANTS(op, unset, set) \
  { \
    &ty_op_##op, run_variant, .detail = (const int[]) { TY_FN_##unset, TY_FN_##set } \
  }

const ty_kernel ty_cuda_elementwise_kernels[] = {
    FUNCTION(neg, NEG),
    FUNCTION(abs, ABS),
    FUNCTION(sign, SIGN),
    FUNCTION(floor, FLOOR),
    FUNCTION(ceil, CEIL),
    FUNCTION(round, ROUND),
    FUNCTION(exp, EXP),
    FUNCTION(log, LOG),
    FUNCTION(sqrt, SQRT),
    FUNCTION(reciprocal, RECIPROCAL),
    FUNCTION(sin, SIN),
    FUNCTION(cos, COS),
    FUNCTION(erf, ERF),
    FUNCTION(tanh, TANH),
    FUNCTION(sigmoid, SIGMOID),
    FUNCTION(relu, RELU),
    FUNCTION(relu_grad, RELU_GRAD),
    VARIANTS(gelu, GELU, GELU_TANH),
    VARIANTS(gelu_grad, GELU_GRAD, GELU_TANH_GRAD),
    FUNCTION(add, ADD),
    FUNCTION(sub, SUB),
    FUNCTION(mul, MUL),
    FUNCTION(div, DIV),
    {&ty_op_pow, run_function, .accepts = ty_has_one_dtype, .detail = &(const int){TY_FN_POW}},
    VARIANTS(mod, MOD, FMOD),
    PAIRWISE(min, MIN),
    PAIRWISE(max, MAX),
    FUNCTION(equal, EQUAL),
    FUNCTION(less, LESS),
    FUNCTION(less_or_equal, LESS_OR_EQUAL),
    FUNCTION(greater, GREATER),
    FUNCTION(greater_or_equal, GREATER_OR_EQUAL),
    FUNCTION(and, MIN),
    FUNCTION(or, MAX),
    FUNCTION(xor, UNEQUAL),
    FUNCTION(not, IS_ZERO),
    FUNCTION(is_nan, IS_NAN),
    FUNCTION(where, WHERE),
    {&ty_op_is_inf, run_is_inf},
    {&ty_op_cast, run_cast},
    {&ty_op_concat, run_concat},
    {0},
};
