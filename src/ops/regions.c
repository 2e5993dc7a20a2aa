/* The ops of object detection, which work on boxes. They have kernels on the CPU alone. */
#include "ops/regions.h"

#include <math.h>

#include "ops/layer.h"

/* ---- RoiAlign and MaxRoiPool ---- */

enum { POOLED_SHAPE = TY_ROI_SCALE + 1 };

/* For a call whose X is input `first`. */
static ty_status pooled_spec(const ty_call *call, int first, ty_spec *y) {
  const ty_tensor *x = call->inputs[first], *boxes = call->inputs[first + TY_ROI_BOXES];
  const ty_attr *attrs = call->attrs;
  bool aligns = ty_input(call, first + TY_ROI_IMAGES) != NULL;
  TY_TRY(ty_expect_rank(call, first, 4, 4, "[batch, channels, height, width]"));
  if (x->shape[2] == 0 || x->shape[3] == 0)
    return ty_fail(call->ctx, TY_E_SHAPE, "there is nothing to pool in X of shape %s", TY_SHAPE(x));
  TY_TRY(ty_expect_float_attr(call, TY_ROI_SCALE, -INFINITY));
  *y = (ty_spec){x->dtype, 4, {boxes->rank > 0 ? boxes->shape[0] : 1, x->shape[1]}};
  TY_TRY(ty_expect_shape(call, first + TY_ROI_BOXES, TY_DIMS(y->shape[0], aligns ? 4 : 5)));
  TY_TRY(ty_expect_shape(call, first + TY_ROI_IMAGES, y->shape, 1));
  if (aligns) TY_TRY(ty_expect_int_attr(call, TY_ROI_SAMPLES, INT64_MIN, TY_ROI_MOST_SAMPLES));
  for (int i = 0; i < 2 && (aligns || attrs[POOLED_SHAPE].count == 2); i++)
    y->shape[2 + i] = aligns ? attrs[TY_ROI_HEIGHT + i].i : attrs[POOLED_SHAPE].ints[i];
  if (y->shape[2] >= 1 && y->shape[3] >= 1) return TY_OK;
  return ty_fail(call->ctx, TY_E_VALUE, "%s must be two lengths of at least 1",
                 aligns ? "output_height and output_width" : "pooled_shape");
}

static ty_status pool_shape(const ty_call *call, ty_spec *outputs) { return pooled_spec(call, 0, outputs); }

static ty_status pool_grad_shape(const ty_call *call, ty_spec *outputs) {
  ty_spec y;
  ty_spec_of(call->inputs[1], outputs);
  TY_TRY(pooled_spec(call, 1, &y));
  return ty_expect_spec(call, 0, &y);
}

static void pool_gradient(ty_builder *b, const ty_backward *back) {
  const ty_call *call = &back->forward;
  if (ty_needed(back, TY_ROI_BOXES)) {
    b->status =
        ty_fail(b->ctx, TY_E_VALUE, "%s has no gradient for its rois; :detach() them", call->op->name);
    return;
  }
  ty_attr attrs[TY_ROI_MAPPING + 1] = {[TY_ROI_MAPPING] = TY_INT(TY_ROI_OUTPUT_HALF_PIXEL)};
  for (int i = 0; i < call->n_attrs; i++) attrs[i] = call->attrs[i];
  const ty_op *op = call->op == &ty_op_max_roi_pool ? &ty_op_max_roi_pool_grad : &ty_op_roi_align_grad;
  ty_tensor *inputs[] = {back->output_grads[0], call->inputs[TY_ROI_X], call->inputs[TY_ROI_BOXES],
                         ty_input(call, TY_ROI_IMAGES)};
  back->input_grads[TY_ROI_X] = ty_emit(b, op, attrs, op->n_attrs, inputs, call->n_inputs + 1);
}

#define SCALE_RULE \
  { "spatial_scale", TY_ATTR_FLOAT, TY_FLOAT(1) }

static const ty_attr_rule align_attrs[] = {
    SCALE_RULE,
    {"output_height", TY_ATTR_INT, TY_INT(1)},
    {"output_width", TY_ATTR_INT, TY_INT(1)},
    {"sampling_ratio", TY_ATTR_INT, TY_INT(0)},
    TY_CHOICE_RULE("mode", "avg", "max"),
    TY_CHOICE_RULE("coordinate_transformation_mode", "half_pixel", "output_half_pixel"),
};
static const ty_attr_rule pool_attrs[] = {SCALE_RULE, {"pooled_shape", TY_ATTR_INTS, .required = true}};

#define POOL_INPUTS \
  {"X", TY_FLOATS, TY_IN_T, TY_READS_INPUT(0) | TY_READS_INPUT(1) | TY_READS_INPUT(2)}, TY_FLOAT_INPUT("roi" \
                                                                                                       "s")
#define ALIGN_INPUTS \
  POOL_INPUTS, { "batch_indices", TY_ONLY(TY_INT64) }
#define POOL_OP(c_name, op_type, first, ...) \
  TY_ONNX_OP(c_name, op_type, first, .flags = TY_OP_AUTOCAST_WIDEN, .n_outputs = 1, .shape = pool_shape, \
             .gradient = pool_gradient, __VA_ARGS__)

POOL_OP(roi_align, "RoiAlign", 16, .inputs = {ALIGN_INPUTS}, TY_ATTR_RULES(align_attrs),
        .doc = "Divides each box [x1, y1, x2, y2] into bins, and pools bilinear samples of each bin.");

POOL_OP(roi_align_10, "RoiAlign", 10, .until = 15, .inputs = {ALIGN_INPUTS}, .attrs = align_attrs,
        .n_attrs = TY_ROI_MAPPING, .doc = "RoiAlign with the coordinates of output_half_pixel.");

POOL_OP(max_roi_pool, "MaxRoiPool", 1, .inputs = {POOL_INPUTS}, TY_ATTR_RULES(pool_attrs),
        .doc = "Divides each box [image, x1, y1, x2, y2] into bins, and takes the greatest element of each.");

TY_OWN_OP(roi_align_grad, "RoiAlignGrad", .doc = "The gradient of RoiAlign's X.",
          .inputs = {TY_FLOAT_INPUT("grad"), ALIGN_INPUTS}, .n_outputs = 1, TY_ATTR_RULES(align_attrs),
          .shape = pool_grad_shape);

TY_OWN_OP(max_roi_pool_grad, "MaxRoiPoolGrad", .doc = "The gradient of MaxRoiPool's X.",
          .inputs = {TY_FLOAT_INPUT("grad"), POOL_INPUTS}, .n_outputs = 1, TY_ATTR_RULES(pool_attrs),
          .shape = pool_grad_shape);

/* ---- NonMaxSuppression ---- */

static ty_status suppression_shape(const ty_call *call, ty_spec *outputs) {
  const int64_t *scores = call->inputs[TY_NMS_SCORES]->shape;
  TY_TRY(ty_expect_rank(call, TY_NMS_SCORES, 3, 3, "[batch, classes, boxes]"));
  TY_TRY(ty_expect_shape(call, TY_NMS_BOXES, TY_DIMS(scores[0], scores[2], 4)));
  for (int i = TY_NMS_MOST; i < call->n_inputs; i++)
    if (call->inputs[i] && call->inputs[i]->numel > 1) TY_TRY(ty_expect_shape(call, i, NULL, 0));
  outputs[0] = (ty_spec){TY_INT64, 2, {TY_DIM_UNKNOWN, 3}};
  return ty_expect_int_attr(call, 0, 0, 1);
}

static const ty_attr_rule suppression_attrs[] = {{"center_point_box", TY_ATTR_INT, TY_INT(0)}};

TY_ONNX_OP(
    non_max_suppression, "NonMaxSuppression", 10,
    .doc = "Lists [image, class, box] for the boxes with the highest scores, leaving out each that overlaps "
           "a better one of its class by too much.",
    .flags = TY_OP_OWN_OUTPUTS,
    .inputs = {TY_FLOAT_INPUT("boxes"),
               TY_FLOAT_INPUT("scores"),
               {"max_output_boxes_per_class", TY_ONLY(TY_INT64), TY_IN_HOST | TY_IN_OPTIONAL},
               {"iou_threshold", TY_FLOATS, TY_IN_HOST | TY_IN_OPTIONAL},
               {"score_threshold", TY_FLOATS, TY_IN_HOST | TY_IN_OPTIONAL}},
    .n_outputs = 1, TY_ATTR_RULES(suppression_attrs), .shape = suppression_shape);
