-- ONNX's layers where the op table does not reach: what they refuse, and numbers at the edges.

local ty = require "tycho"

local function ones(...)
  return ty.ones { ... }
end

local function ints(data, dtype)
  return ty.tensor(data, { dtype = dtype or "int64" })
end

local function variable(...)
  return ty.ones({ ... }, { requires_grad = true })
end

local IMAGE, PAIR, BYTE, SCALAR = ones(1, 2, 3, 3), ones(2), ty.ones({ 2, 2 }, { dtype = "uint8" }), ones()
local HEADS, CELL, BOX = ones(1, 2, 3, 4), ones(1, 1, 1), ty.tensor { { 0.0, 0, 2, 2 } }
local HUGE = math.maxinteger

describe("ONNX's layers refuse", function()
  for _, case in ipairs {
    { "LayerNormalization", { IMAGE, PAIR }, {}, "does not broadcast" },
    { "LayerNormalization", { PAIR, PAIR }, { stash_type = 99 }, "stash_type is 99" },
    { "BatchNormalization", { IMAGE, PAIR, PAIR, PAIR, ones(3) }, {}, "expected input_var of shape [2]" },
    { "GroupNormalization", { IMAGE, PAIR, PAIR }, { num_groups = 0 }, "must divide the channels" },
    { "LRN", { IMAGE }, { size = -1 }, "size must be from 1" },
    { "Attention", { CELL, CELL, CELL }, {}, "q_num_heads must be given" },
    { "Attention", { HEADS, HEADS, HEADS, ones(3, 4) }, {}, "attn_mask of shape [3, 4]" },
    { "Attention", { HEADS, HEADS, HEADS, false, HEADS }, {}, "go together" },
    { "RotaryEmbedding", { HEADS, CELL, CELL }, { rotary_embedding_dim = 3 }, "it rotates pairs" },
    { "NegativeLogLikelihoodLoss", { ones(1, 2), ints { -1 } }, {}, "label -1" },
    { "Resize", { PAIR }, {}, "exactly one of scales and sizes" },
    { "Resize", { PAIR, false, ty.tensor { 0 / 0 } }, {}, "a scale must be finite" },
    { "Resize", { PAIR, false, false, ints { HUGE } }, {}, "cannot be resized" },
    { "Resize", { ones(0), false, false, ints { 2 } }, {}, "an axis of 0" },
    { "RNN", { CELL, CELL, CELL }, { activations = { "Cube" } }, 'no activation "Cube"' },
    { "RNN", { CELL, CELL, CELL, false, ints({ 2 }, "int32") }, {}, "sequence_lens must be from 0 to 1" },
    { "LSTM", { CELL, CELL, CELL }, {}, "expected R of shape [1, 4, 1]" },
    { "ConvTranspose", { CELL, CELL }, { pads = { 1, 1 } }, "leave nothing" },
    { "ConvTranspose", { CELL, CELL }, { output_shape = { HUGE } }, "output_shape must have 1 items" },
    { "Col2Im", { CELL, ints { 3 }, ints { 1 } }, {}, "expected input of shape [1, 1, 3]" },
    { "MaxUnpool", { CELL, ints { { { 2 } } } }, { kernel_shape = { 2 } }, "index 2" },
    { "GridSample", { IMAGE, IMAGE }, {}, "needs a grid" },
    { "DeformConv", { CELL, CELL, ones(1, 2, 1) }, {}, "expected offset of shape [1, 1, 1]" },
    { "RoiAlign", { IMAGE, BOX, ints { 1 } }, {}, "box 0 is of image 1" },
    { "RoiAlign", { IMAGE, BOX, ints { 0 } }, { spatial_scale = 1e30 }, "samples a side" },
    { "MaxRoiPool", { IMAGE, ones(1, 5) }, { pooled_shape = { 2 } }, "two lengths" },
    { "NonMaxSuppression", { CELL, CELL }, {}, "expected boxes of shape [1, 1, 4]" },
    { "QuantizeLinear", { IMAGE, ones(3) }, {}, "expected y_scale of shape [2]" },
    { "QuantizeLinear", { IMAGE, SCALAR }, { output_dtype = 17 }, "output_dtype is 17" },
    { "MatMulInteger", { BYTE, BYTE, BYTE }, {}, "a_zero_point of shape [2, 2]" },
  } do
    local op, inputs, attributes, words = table.unpack(case)
    it(("in %s: %s"):format(op, words), function()
      local ok, err = pcall(ty.op, op, inputs, attributes)
      assert.is_true(not ok and ty.is_error(err))
      assert.contains(err, words)
    end)
  end

  it("a gradient for boxes", function()
    local sum = ty.op("RoiAlign", { IMAGE, variable(1, 4), ints { 0 } }):sum()
    assert.contains(assert.raises("ArgumentError.InvalidValue", sum.backward, sum), "no gradient for its rois")
  end)
end)

describe("ONNX's layers", function()
  it("keep a log-probability that is far below the precision of 1", function()
    local tiny = { relative = 1e-5 }
    for _, width in ipairs { 1, 32 } do -- the kernel, and the composite
      local logits = ty.tensor({ { -30.0 }, { 0 }, { -30 } }):expand { 3, width }
      assert.close(-2 * math.exp(-30), ty.op("LogSoftmax", { logits }, { axis = 0 }):totable()[2][1], tiny)
    end
    assert.close(math.exp(-30), ty.op("SoftmaxCrossEntropyLoss", { ty.tensor { { -30.0, 0 } }, ints { 1 } }), tiny)
  end)

  it("resize by the scale that a float32 stands for", function()
    local line, attributes = ty.arange(10), { coordinate_transformation_mode = "asymmetric", nearest_mode = "floor" }
    assert.close({ 0, 1, 3, 5, 6, 8 }, ty.op("Resize", { line, false, ty.tensor { 0.6 } }, attributes), 0)
    assert.same({ 7 }, ty.op("Resize", { line, false, ty.tensor { 0.7 } }).shape)
  end)

  it("sample zeros far outside an image, even beside an infinity", function()
    local image, grid = ty.tensor { { { math.huge, 1 } } }, ty.tensor { { { -5.0 }, { 1e30 } } }
    assert.close({ { { 0, 0 } } }, ty.op("GridSample", { image, grid }), 0)
  end)

  it("train under autocast", function()
    for op, inputs in pairs {
      LSTM = { variable(2, 1, 1), ones(1, 4, 1), ones(1, 4, 1) },
      Attention = { variable(1, 2, 3, 4), HEADS, HEADS, ones(3, 3) },
      DeformConv = { variable(1, 1, 1), CELL, CELL * 0.5, ones(1) },
      ConvTranspose = { variable(1, 1, 1), CELL, ones(1) },
    } do
      local y = ty.autocast("bfloat16", ty.op, op, inputs)
      assert.close(ty.op(op, inputs), y, 0.02, op)
      y:sum():backward()
      assert.equal("float32", inputs[1].grad.dtype)
    end
  end)
end)
