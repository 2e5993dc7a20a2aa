/* The elementwise ops, and Cast. */
#include "cpu/loop.h"

/* An entry's detail is its function. */
#define FUNCTION(name) (&(const ty_map_id){ty_map_##name})

static ty_map_id function_of(const ty_call *call) { return *(const ty_map_id *)ty_kernel_of(call)->detail; }

/* Computes in the working dtype of the last input, which for Where is not the condition. */
static ty_status apply(const ty_call *call, ty_map_id id) {
  ty_dtype working = ty_working_dtype(call->inputs[call->n_inputs - 1]->dtype);
  ty_cpu_map(id, working, call->outputs[0], call->inputs, call->n_inputs);
  return TY_OK;
}

static ty_status map(const ty_call *call) { return apply(call, function_of(call)); }

/* The op's float attributes are the function's further inputs. */
static ty_status map_with_attrs(const ty_call *call) {
  ty_tensor scalars[TY_MAP_INPUTS], *inputs[TY_MAP_INPUTS] = {call->inputs[0]};
  for (int i = 0; i < call->n_attrs; i++) {
    scalars[i] = (ty_tensor){(void *)&call->attrs[i].f, call->device, TY_FLOAT64, .numel = 1, .dense = true};
    inputs[i + 1] = &scalars[i];
  }
  ty_cpu_map(function_of(call), ty_working_dtype(inputs[0]->dtype), call->outputs[0], inputs,
             call->n_attrs + 1);
  return TY_OK;
}

static ty_status cast(const ty_call *call) {
  ty_cpu_copy(call->outputs[0], call->inputs[0]);
  return TY_OK;
}

static ty_status check_divisor(const ty_call *call) {
  if (ty_is_float(call->inputs[1]->dtype)) return TY_OK;
  const ty_tensor *divisor = ty_dense_as(call, call->inputs[1], TY_INT64);
  if (!divisor) return TY_FAILED;
  const int64_t *values = divisor->data;
  for (int64_t i = 0; i < divisor->numel; i++) {
    if (values[i] != 0) continue;
    ty_error_start(
        call->ctx, TY_E_DIVISION_BY_ZERO,
        "integer division by zero, at position %lld of the divisor; convert to a floating dtype to get "
        "an infinity",
        (long long)i);
    ty_error_int(call->ctx, "position", i);
    return TY_FAILED;
  }
  return TY_OK;
}

static ty_status divide(const ty_call *call) {
  TY_TRY(check_divisor(call));
  return apply(call, ty_map_div);
}

static ty_status modulo(const ty_call *call) {
  TY_TRY(check_divisor(call));
  return apply(call, call->attrs[0].i ? ty_map_fmod : ty_map_mod);
}

/* The general power is computed an element at a time, and is far slower than these. */
static bool common_power(const ty_call *call) {
  static const struct {
    double exponent;
    ty_map_id id;
  } powers[] = {{2, ty_map_square},
                {3, ty_map_cube},
                {0.5, ty_map_root},
                {-0.5, ty_map_inverse_root},
                {-1, ty_map_reciprocal}};
  const ty_tensor *base = call->inputs[0], *exponent = call->inputs[1], *out = call->outputs[0];
  if (!ty_is_float(base->dtype) || exponent->numel != 1) return false;
  double value = ty_scalar_to_double(ty_value_at(exponent, 0));
  if (value == 1) {
    ty_cpu_copy(out, base);
    return true;
  }
  for (int i = 0; i < TY_COUNT(powers); i++) {
    if (value != powers[i].exponent) continue;
    ty_cpu_map(powers[i].id, ty_working_dtype(base->dtype), out, call->inputs, 1);
    return true;
  }
  return false;
}

static ty_status power(const ty_call *call) { return common_power(call) ? TY_OK : apply(call, ty_map_pow); }

static ty_status gelu(const ty_call *call) {
  return apply(call, call->attrs[0].i == TY_GELU_TANH ? ty_map_gelu_tanh : ty_map_gelu);
}

static ty_status gelu_grad(const ty_call *call) {
  return apply(call, call->attrs[0].i == TY_GELU_TANH ? ty_map_gelu_tanh_grad : ty_map_gelu_grad);
}

static ty_status is_inf(const ty_call *call) {
  bool negative = call->attrs[TY_IS_INF_NEGATIVE].i, positive = call->attrs[TY_IS_INF_POSITIVE].i;
  if (negative) return apply(call, positive ? ty_map_is_inf : ty_map_is_negative_inf);
  return apply(call, positive ? ty_map_is_positive_inf : ty_map_never);
}

static bool is_silu(const ty_call *call) { return call->attrs[0].f == 1; }
static bool has_two_inputs(const ty_call *call) { return call->n_inputs == 2; }
static bool has_both_bounds(const ty_call *call) { return ty_input(call, 1) && ty_input(call, 2); }

#define MAP_AS(name, function) \
  { &ty_op_##name, map, .detail = FUNCTION(function) }
#define MAP(op) MAP_AS(op, op)
#define FLOAT_MAP(op) \
  { &ty_op_##op, map, TY_FLOATS, .detail = FUNCTION(op) }

const ty_kernel ty_cpu_elementwise_kernels[] = {
    {&ty_op_cast, cast},
    MAP(neg),
    MAP(abs),
    MAP(sign),
    FLOAT_MAP(floor),
    FLOAT_MAP(ceil),
    FLOAT_MAP(round),
    FLOAT_MAP(exp),
    FLOAT_MAP(log),
    FLOAT_MAP(sqrt),
    FLOAT_MAP(reciprocal),
    FLOAT_MAP(sin),
    FLOAT_MAP(cos),
    FLOAT_MAP(erf),
    FLOAT_MAP(tanh),
    FLOAT_MAP(sigmoid),
    MAP(relu),
    MAP(relu_grad),
    {&ty_op_gelu, gelu, TY_FLOATS},
    {&ty_op_gelu_grad, gelu_grad, TY_FLOATS},
    {&ty_op_swish, map, TY_FLOATS, is_silu, FUNCTION(silu)},
    {&ty_op_swish_grad, map, TY_FLOATS, is_silu, FUNCTION(silu_grad)},
    {&ty_op_leaky_relu, map_with_attrs, .detail = FUNCTION(leaky_relu)},
    {&ty_op_p_relu, map, TY_FLOATS, .detail = FUNCTION(leaky_relu)},
    {&ty_op_hard_sigmoid, map_with_attrs, .detail = FUNCTION(hard_sigmoid)},
    FLOAT_MAP(hard_swish),
    {&ty_op_elu, map_with_attrs, .detail = FUNCTION(elu)},
    FLOAT_MAP(softplus),
    FLOAT_MAP(mish),
    MAP(add),
    MAP(sub),
    MAP(mul),
    {&ty_op_div, divide},
    {&ty_op_pow, power, .accepts = ty_has_one_dtype},
    {&ty_op_mod, modulo},
    {&ty_op_min, map, .accepts = has_two_inputs, .detail = FUNCTION(min)},
    {&ty_op_max, map, .accepts = has_two_inputs, .detail = FUNCTION(max)},
    {&ty_op_clip, map, .accepts = has_both_bounds, .detail = FUNCTION(clip)},
    MAP(equal),
    MAP(less),
    MAP(less_or_equal),
    MAP(greater),
    MAP(greater_or_equal),
    MAP_AS(and, min),
    MAP_AS(or, max),
    MAP_AS(xor, unequal),
    MAP_AS(not, is_zero),
    FLOAT_MAP(is_nan),
    {&ty_op_is_inf, is_inf, TY_FLOATS},
    MAP(where),
    {0},
};
