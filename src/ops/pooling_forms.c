/* Pooling over whole planes, and pooling by a norm. */
#include "ops/layer.h"
#include "ops/pooling.h"

#define P_RULE \
  { "p", TY_ATTR_INT, TY_INT(2) }

/* ---- Whole planes ---- */

static ty_spec global_spec(const ty_tensor *x) {
  ty_spec y;
  ty_spec_of(x, &y);
  for (int i = 2; i < y.rank; i++) y.shape[i] = 1;
  return y;
}

static ty_status global_shape(const ty_call *call, ty_spec *outputs) {
  outputs[0] = global_spec(call->inputs[0]);
  if (call->op == &ty_op_global_lp_pool) TY_TRY(ty_expect_int_attr(call, 0, 1, INT32_MAX));
  return ty_expect_rank(call, 0, 2, TY_MAX_RANK, "[batch, channels, ...]");
}

static void global_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0];
  ty_spec pooled = global_spec(x);
  ty_tensor *y =
      ty_emit_reshape(b, x, TY_DIMS(x->shape[0], x->shape[1], ty_dim_product(x->shape + 2, x->rank - 2)));
  if (call->op == &ty_op_global_lp_pool) {
    int64_t p = call->attrs[0].i;
    y = ty_emit_root(b, ty_emit_reduce_axis(b, &ty_op_reduce_sum, ty_emit_powers(b, y, p), 2, false), p);
  } else {
    const ty_op *reduce = call->op == &ty_op_global_max_pool ? &ty_op_reduce_max : &ty_op_reduce_mean;
    y = ty_emit_reduce_axis(b, reduce, y, 2, false);
  }
  outputs[0] = ty_emit_reshape(b, ty_emit_cast(b, y, x->dtype), pooled.shape, pooled.rank);
}

static const ty_attr_rule global_lp_attrs[] = {P_RULE};

#define GLOBAL_OP(c_name, op_type, first, ...) \
  TY_ONNX_OP(c_name, op_type, first, .inputs = {{"X", TY_FLOATS}}, .n_outputs = 1, .shape = global_shape, \
             .composite = global_composite, __VA_ARGS__)

GLOBAL_OP(global_average_pool, "GlobalAveragePool", 1, .doc = "The mean of each channel of each sample.");
GLOBAL_OP(global_max_pool, "GlobalMaxPool", 1, .doc = "The greatest element of each channel of each sample.");
GLOBAL_OP(global_lp_pool, "GlobalLpPool", 2, .doc = "The Lp norm of each channel of each sample.",
          TY_ATTR_RULES(global_lp_attrs));

/* ---- LpPool ---- */

enum { LP_P = TY_POOL_CEIL_MODE + 1 };

/* The windows are AveragePool's, and that op reads its last attribute only when it runs. */
static ty_status lp_shape(const ty_call *call, ty_spec *outputs) {
  TY_TRY(ty_expect_int_attr(call, LP_P, 1, INT32_MAX));
  return ty_op_average_pool.shape(call, outputs);
}

/* With padding under every window, overhanging ones too, each mean is over all the taps. */
static void lp_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0];
  ty_window window;
  b->status = ty_pool_window(call, x->shape, x->rank, &window);
  if (ty_failed(b)) return;
  int64_t pads[2 * TY_WINDOW_AXES], p = call->attrs[LP_P].i;
  double taps = 1;
  for (int i = 0; i < window.rank; i++) {
    const ty_window_axis *axis = &window.axes[i];
    int64_t reach = (axis->out - 1) * axis->stride + ty_window_span(axis) - axis->before;
    pads[i] = axis->before;
    pads[window.rank + i] = ty_max(reach - axis->in, 0);
    taps *= (double)axis->kernel;
  }
  const ty_attr attrs[] = {[TY_WINDOW_KERNEL] = call->attrs[TY_WINDOW_KERNEL],
                           [TY_WINDOW_STRIDES] = call->attrs[TY_WINDOW_STRIDES],
                           [TY_WINDOW_DILATIONS] = call->attrs[TY_WINDOW_DILATIONS],
                           [TY_WINDOW_PADS] = TY_INTS(pads, 2 * window.rank),
                           [TY_POOL_COUNT_PADDING] = TY_INT(1)};
  ty_tensor *mean =
      ty_emit(b, &ty_op_average_pool, attrs, TY_COUNT(attrs), TY_TENSORS(ty_emit_powers(b, x, p)));
  outputs[0] = ty_emit_cast(b, ty_emit_root(b, ty_emit_scale(b, mean, taps), p), x->dtype);
}

static const ty_attr_rule lp_attrs[] = {
    TY_WINDOW_ATTR_RULES(true), {"ceil_mode", TY_ATTR_INT, TY_INT(0)}, P_RULE};

TY_ONNX_OP(lp_pool, "LpPool", 2, .doc = "The Lp norm of each window.", .inputs = {{"X", TY_FLOATS}},
           .n_outputs = 1, TY_ATTR_RULES(lp_attrs), .shape = lp_shape, .composite = lp_composite);
