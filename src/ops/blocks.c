/* Moving blocks of an image between its channels and its plane, and cutting out its centre. */
#include <inttypes.h>

#include "ops/rules.h"

enum { BLOCK_SIZE, BLOCK_CHANNELS_FIRST };
enum { BATCH, CHANNEL, ROW, COLUMN, BLOCK_ROW, BLOCK_COLUMN, PARTS };

/* The order of those parts in memory: of an image with its blocks in the plane, and of one with them in the
 * channels, in each mode. */
static const int in_plane[PARTS] = {BATCH, CHANNEL, ROW, BLOCK_ROW, COLUMN, BLOCK_COLUMN};
static const int in_depth[][PARTS] = {{BATCH, BLOCK_ROW, BLOCK_COLUMN, CHANNEL, ROW, COLUMN},
                                      {BATCH, CHANNEL, BLOCK_ROW, BLOCK_COLUMN, ROW, COLUMN}};

static ty_status blocks_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  int64_t side = call->attrs[BLOCK_SIZE].i, *shape = outputs->shape;
  bool to_space = call->op == &ty_op_depth_to_space;
  if (side < 1 || side > INT32_MAX)
    return ty_fail(call->ctx, TY_E_VALUE, "blocksize must be from 1 to %d, got %" PRId64, INT32_MAX, side);
  if (x->rank != 4 || (to_space ? x->shape[1] % (side * side) : x->shape[2] % side + x->shape[3] % side) != 0)
    return ty_fail(call->ctx, TY_E_SHAPE,
                   "expected [batch, channels, height, width] whose %s into blocks of %" PRId64 " by %" PRId64
                   ", got %s",
                   to_space ? "channels divide" : "plane divides", side, side, TY_SHAPE(x));
  ty_spec_of(x, outputs);
  shape[1] = to_space ? shape[1] / (side * side) : ty_dim_product((int64_t[]){shape[1], side, side}, 3);
  for (int i = 2; i < 4; i++)
    shape[i] = to_space ? ty_dim_product((int64_t[]){shape[i], side}, 2) : shape[i] / side;
  return TY_OK;
}

static void blocks_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0];
  ty_spec result = {0};
  b->status = blocks_shape(call, &result);
  bool to_space = call->op == &ty_op_depth_to_space;
  const int *deep = in_depth[call->attrs[BLOCK_CHANNELS_FIRST].i];
  const int *from = to_space ? deep : in_plane, *to = to_space ? in_plane : deep;
  const int64_t *wide = to_space ? result.shape : x->shape, *small = to_space ? x->shape : result.shape;
  const int64_t side = call->attrs[BLOCK_SIZE].i,
                lengths[PARTS] = {wide[0], wide[1], small[2], small[3], side, side};
  int64_t shape[PARTS], place[PARTS] = {0}, order[PARTS];
  for (int i = 0; i < PARTS; i++) shape[i] = lengths[from[i]], place[from[i]] = i;
  for (int i = 0; i < PARTS; i++) order[i] = place[to[i]];
  x = TY_EMIT_WITH(b, transpose, TY_ATTRS(TY_INTS(order, PARTS)), ty_emit_reshape(b, x, shape, PARTS));
  outputs[0] = ty_emit_reshape(b, x, result.shape, 4);
}

static const ty_attr_rule block_attrs[] = {
    {"blocksize", TY_ATTR_INT, .required = true},
    {"mode", TY_ATTR_CHOICE, TY_INT(0), .choices = (const char *const[]){"DCR", "CRD", NULL}}};

#define BLOCKS_OP(c_name, op_type, text) \
  TY_ONNX_OP(c_name, op_type, 1, .doc = text, .inputs = {{"input", TY_ANY_DTYPE}}, .n_outputs = 1, \
             TY_ATTR_RULES(block_attrs), .shape = blocks_shape, .composite = blocks_composite)

BLOCKS_OP(depth_to_space, "DepthToSpace", "Spreads channels over square blocks of the plane.");
BLOCKS_OP(space_to_depth, "SpaceToDepth", "Gathers square blocks of the plane into channels.");

static ty_status center_shape(const ty_call *call, ty_spec *outputs) {
  const ty_tensor *x = call->inputs[0];
  const ty_attr *axes = &call->attrs[0];
  ty_spec asked;
  uint32_t listed = 0;
  TY_TRY(ty_check_axis_list(call->ctx, axes->ints, axes->count, x->rank, &listed));
  TY_TRY(ty_expect_shape(call, 1, (int64_t[]){axes->given ? axes->count : x->rank}, 1));
  TY_TRY(ty_read_shape(call, 1, x->dtype, &asked));
  ty_spec_of(x, outputs);
  for (int i = 0; i < asked.rank; i++)
    outputs->shape[axes->given ? (axes->ints[i] + x->rank) % x->rank : i] = asked.shape[i];
  return TY_OK;
}

/* Of an odd difference, the larger half goes at the end. */
static void center_composite(ty_builder *b, const ty_call *call, ty_tensor **outputs) {
  ty_tensor *x = call->inputs[0];
  ty_spec result = {0};
  int64_t pads[2 * TY_MAX_RANK];
  b->status = center_shape(call, &result);
  for (int i = 0; i < x->rank; i++) {
    int64_t growth = result.shape[i] - x->shape[i];
    pads[i] = growth / 2;
    pads[x->rank + i] = growth - pads[i];
  }
  outputs[0] = TY_EMIT(b, pad, x, ty_emit_ints(b, pads, 2 * (int64_t)x->rank));
}

static const ty_attr_rule center_attrs[] = {{"axes", TY_ATTR_INTS}};

TY_ONNX_OP(center_crop_pad, "CenterCropPad", 18,
           .doc = "Crops, or pads with zeros, about the centre to a shape.",
           .inputs = {{"input_data", TY_ANY_DTYPE}, {"shape", TY_INDICES, TY_IN_HOST}}, .n_outputs = 1,
           TY_ATTR_RULES(center_attrs), .shape = center_shape, .composite = center_composite);
