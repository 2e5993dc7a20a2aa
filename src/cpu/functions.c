/* The rare elementwise ops, an element at a time: the C library's functions, and those on bits. */
#include <math.h>

#include "cpu/loop.h"

typedef double real_function(double);

/* The inputs in a dtype of 64 bits, dense and in the output's shape. */
static ty_status spread_inputs(const ty_call *call, ty_dtype dtype, ty_tensor *arrays) {
  const ty_tensor *out = call->outputs[0];
  for (int i = 0; i < call->n_inputs; i++) {
    void *data = ty_scratch(call, (size_t)out->numel * sizeof(uint64_t));
    if (!data) return TY_FAILED;
    arrays[i] = ty_cpu_array(out, data, dtype);
    ty_cpu_copy(&arrays[i], call->inputs[i]);
  }
  return TY_OK;
}

static ty_status apply_real(const ty_call *call) {
  real_function *function = *(real_function *const *)ty_kernel_of(call)->detail;
  ty_tensor x = {0};
  TY_TRY(spread_inputs(call, TY_FLOAT64, &x));
  double *values = x.data;
  for (int64_t i = 0; i < x.numel; i++) values[i] = function(values[i]);
  ty_cpu_copy(call->outputs[0], &x);
  return TY_OK;
}

/* Narrower integers come with their sign extended, and are cut to their width afterwards. */
static uint64_t shifted(uint64_t bits, uint64_t distance, bool left, bool is_signed) {
  uint64_t fill = !left && is_signed && bits >> 63 ? UINT64_MAX : 0;
  if (distance > 63) return fill;
  return left ? bits << distance : ((bits ^ fill) >> distance) ^ fill;
}

static uint64_t combined(const ty_call *call, uint64_t a, uint64_t b) {
  switch (call->op->id) {
  case ty_id_bitwise_and: return a & b;
  case ty_id_bitwise_or: return a | b;
  case ty_id_bitwise_xor: return a ^ b;
  case ty_id_bitwise_not: return ~a;
  default:
    return shifted(a, b, call->attrs[0].i == TY_SHIFT_LEFT, ty_dtype_in(call->inputs[0]->dtype, TY_SIGNED));
  }
}

static ty_status apply_bitwise(const ty_call *call) {
  ty_tensor arrays[2] = {0};
  TY_TRY(spread_inputs(call, TY_UINT64, arrays));
  uint64_t *first = arrays[0].data, *second = arrays[call->n_inputs - 1].data;
  for (int64_t i = 0; i < arrays[0].numel; i++) first[i] = combined(call, first[i], second[i]);
  ty_cpu_copy(call->outputs[0], &arrays[0]);
  return TY_OK;
}

static ty_status bit_cast(const ty_call *call) {
  static const ty_dtype of_size[] = {[1] = TY_UINT8, [2] = TY_UINT16, [4] = TY_UINT32, [8] = TY_UINT64};
  ty_tensor from = *call->inputs[0], to = *call->outputs[0];
  from.dtype = of_size[ty_dtype_size(from.dtype)];
  if (to.dtype != TY_BOOL) to.dtype = from.dtype;
  ty_cpu_copy(&to, &from);
  return TY_OK;
}

#define REAL(name) \
  { \
    &ty_op_##name, apply_real, .detail = &(real_function *const) { name } \
  }

const ty_kernel ty_cpu_functions_kernels[] = {
    REAL(tan),
    REAL(asin),
    REAL(acos),
    REAL(atan),
    REAL(sinh),
    REAL(cosh),
    REAL(asinh),
    REAL(acosh),
    REAL(atanh),
    {&ty_op_bitwise_and, apply_bitwise},
    {&ty_op_bitwise_or, apply_bitwise},
    {&ty_op_bitwise_xor, apply_bitwise},
    {&ty_op_bitwise_not, apply_bitwise},
    {&ty_op_bit_shift, apply_bitwise},
    {&ty_op_bit_cast, bit_cast},
    {0},
};
