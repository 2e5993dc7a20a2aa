/* Ops that make a tensor on the call's device. */
#include <inttypes.h>
#include <math.h>

#include "ops/elementwise.h"
#include "ops/rules.h"

static ty_status check_size(ty_context *ctx, const ty_spec *spec) {
  int64_t numel = 0;
  return ty_shape_count(ctx, spec->shape, spec->rank, &numel);
}

static ty_status constant_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *value = call->attrs[0].given ? call->attrs[0].tensor : NULL;
  if (value && (value->numel != 1 || !ty_on_cpu(value)))
    return ty_fail(call->ctx, TY_E_SHAPE, "\"value\" must be one element on cpu, got shape %s on %s",
                   TY_SHAPE(value), value->device->name);
  outputs->dtype = value ? value->dtype : TY_FLOAT32;
  TY_TRY(ty_read_ints(call->ctx, call->inputs[0], "shape", outputs->shape, &outputs->rank));
  return check_size(call->ctx, outputs);
}

static const ty_attr_rule constant_attrs[] = {{"value", TY_ATTR_TENSOR}};

TY_ONNX_OP(constant_of_shape, "ConstantOfShape", 9, .doc = "A tensor full of `value`, or of float32 zeros.",
           .inputs = {{"shape", TY_ONLY(TY_INT64), TY_IN_HOST}}, .n_outputs = 1,
           TY_ATTR_RULES(constant_attrs), .shape = constant_shape);

/* Lengths that overflow are INT64_MAX, which check_size refuses. */
static int64_t integer_range_length(int64_t start, int64_t limit, int64_t delta) {
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  uint64_t span = delta > 0 ? (uint64_t)limit - (uint64_t)start : (uint64_t)start - (uint64_t)limit;
  uint64_t step = delta > 0 ? (uint64_t)delta : -(uint64_t)delta, length = (span - 1) / step + 1;
  return length > INT64_MAX ? INT64_MAX : (int64_t)length;
}

static int64_t float_range_length(double start, double limit, double delta) {
  double length = fmax(ceil((limit - start) / delta), 0);
  return length < 0x1p63 ? (int64_t)length : INT64_MAX;
}

static ty_status range_shape(const ty_call *call, ty_spec *outputs) {
  ty_scalar values[3];
  for (int i = 0; i < 3; i++) {
    const ty_tensor *t = call->inputs[i];
    const char *name = call->op->inputs[i].name;
    if (t->numel != 1)
      return ty_fail(call->ctx, TY_E_SHAPE, "\"%s\" must be one element, got shape %s", name, TY_SHAPE(t));
    values[i] = ty_value_at(t, 0);
    if (values[i].is_float && !isfinite(values[i].f))
      return ty_fail(call->ctx, TY_E_VALUE, "\"%s\" must be finite, got %g", name, values[i].f);
  }
  if (ty_scalar_to_double(values[2]) == 0) return ty_fail(call->ctx, TY_E_VALUE, "the step must not be 0");
  outputs->dtype = call->inputs[0]->dtype;
  outputs->rank = 1;
  outputs->shape[0] = values[0].is_float ? float_range_length(values[0].f, values[1].f, values[2].f)
                                         : integer_range_length(values[0].i, values[1].i, values[2].i);
  return check_size(call->ctx, outputs);
}

#define RANGE_INPUT(name) \
  { name, TY_NUMBERS & ~TY_ONLY(TY_UINT64), TY_IN_HOST | TY_IN_T }

/* Elements are always computed in 64 bits. */
static const ty_attr_rule range_attrs[] = {{"stash_type", TY_ATTR_INT}};

TY_ONNX_OP(range, "Range", 11, .doc = "start, start + delta, and so on, stopping before the limit.",
           .inputs = {RANGE_INPUT("start"), RANGE_INPUT("limit"), RANGE_INPUT("delta")}, .n_outputs = 1,
           TY_ATTR_RULES(range_attrs), .shape = range_shape);

static ty_status random_spec(const ty_call *call, ty_dtypes dtypes, ty_spec *spec) {
  const ty_attr *shape = &call->attrs[TY_RANDOM_SHAPE];
  int64_t code = call->attrs[TY_RANDOM_DTYPE].i;
  if (!ty_dtype_exists(code))
    return ty_fail(call->ctx, TY_E_DTYPE,
                   "\"dtype\" must be the ONNX code of a supported dtype, got %" PRId64, code);
  spec->dtype = (ty_dtype)code;
  if (!ty_dtype_in(spec->dtype, dtypes))
    return ty_fail(call->ctx, TY_E_DTYPE, "expected %s dtype, got %s",
                   dtypes == TY_FLOATS ? "a floating" : "an integer", ty_dtype_name(spec->dtype));
  if (shape->count > TY_MAX_RANK)
    return ty_fail(call->ctx, TY_E_SHAPE, "a tensor has at most %d axes, got %d", TY_MAX_RANK, shape->count);
  spec->rank = shape->count;
  for (int i = 0; i < shape->count; i++) spec->shape[i] = shape->ints[i];
  return check_size(call->ctx, spec);
}

static ty_status uniform_shape(const ty_call *call, ty_spec *outputs) {
  double low = call->attrs[TY_RANDOM_A].f, high = call->attrs[TY_RANDOM_B].f;
  if (!(low <= high && isfinite(high - low)))
    return ty_fail(call->ctx, TY_E_VALUE, "expected a finite range with low <= high, got %g and %g", low,
                   high);
  return random_spec(call, TY_FLOATS, outputs);
}

static ty_status normal_shape(const ty_call *call, ty_spec *outputs) {
  double mean = call->attrs[TY_RANDOM_A].f, scale = call->attrs[TY_RANDOM_B].f;
  if (!(isfinite(mean) && isfinite(scale) && scale >= 0))
    return ty_fail(call->ctx, TY_E_VALUE,
                   "expected a finite mean and a finite scale of 0 or more, got %g and %g", mean, scale);
  return random_spec(call, TY_FLOATS, outputs);
}

static ty_status integers_shape(const ty_call *call, ty_spec *outputs) {
  int64_t low = call->attrs[TY_RANDOM_A].i, high = call->attrs[TY_RANDOM_B].i;
  if (low >= high)
    return ty_fail(call->ctx, TY_E_VALUE, "expected low < high, got %" PRId64 " and %" PRId64, low, high);
  TY_TRY(random_spec(call, TY_INTEGERS, outputs));
  ty_dtype dtype = outputs->dtype;
  if (!ty_scalar_fits(dtype, ty_scalar_int(low)) || !ty_scalar_fits(dtype, ty_scalar_int(high - 1)) ||
      (dtype == TY_UINT64 && low < 0))
    return ty_fail(call->ctx, TY_E_VALUE, "the range from %" PRId64 " to %" PRId64 " does not fit %s", low,
                   high - 1, ty_dtype_name(dtype));
  return TY_OK;
}

static const ty_attr_rule uniform_attrs[] = {{"shape", TY_ATTR_INTS, .required = true},
                                             {"dtype", TY_ATTR_INT, TY_INT(TY_FLOAT32)},
                                             {"low", TY_ATTR_FLOAT, TY_FLOAT(0)},
                                             {"high", TY_ATTR_FLOAT, TY_FLOAT(1)},
                                             {"seed", TY_ATTR_FLOAT}};

static const ty_attr_rule normal_attrs[] = {{"shape", TY_ATTR_INTS, .required = true},
                                            {"dtype", TY_ATTR_INT, TY_INT(TY_FLOAT32)},
                                            {"mean", TY_ATTR_FLOAT, TY_FLOAT(0)},
                                            {"scale", TY_ATTR_FLOAT, TY_FLOAT(1)},
                                            {"seed", TY_ATTR_FLOAT}};

static const ty_attr_rule integers_attrs[] = {{"shape", TY_ATTR_INTS, .required = true},
                                              {"dtype", TY_ATTR_INT, TY_INT(TY_INT64)},
                                              {"low", TY_ATTR_INT, TY_INT(0)},
                                              {"high", TY_ATTR_INT, .required = true},
                                              {"seed", TY_ATTR_FLOAT}};

TY_ONNX_OP(random_uniform, "RandomUniform", 1, .doc = "Uniform draws from `low` up to, but without, `high`.",
           .flags = TY_OP_RANDOM, .n_outputs = 1, TY_ATTR_RULES(uniform_attrs), .shape = uniform_shape);

TY_ONNX_OP(random_normal, "RandomNormal", 1, .doc = "Normal draws, whose standard deviation is `scale`.",
           .flags = TY_OP_RANDOM, .n_outputs = 1, TY_ATTR_RULES(normal_attrs), .shape = normal_shape);

TY_OWN_OP(random_int, "RandomInt", .doc = "Uniform integers from `low` up to, but without, `high`.",
          .flags = TY_OP_RANDOM, .n_outputs = 1, TY_ATTR_RULES(integers_attrs), .shape = integers_shape);

static void transfer_gradient(ty_builder *b, const ty_backward *back) {
  back->input_grads[0] = ty_emit_transfer(b, back->output_grads[0], back->forward.inputs[0]->device);
}

TY_OWN_OP(transfer, "Transfer", .doc = "A dense copy on the call's device.", .flags = TY_OP_TRANSFER,
          .inputs = {{"input", TY_ANY_DTYPE}}, .n_outputs = 1, .shape = ty_shape_of_input,
          .gradient = transfer_gradient);
