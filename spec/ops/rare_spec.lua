-- What the op table cannot judge of ONNX's rarer ops: relative accuracy at the ends of their ranges, missing
-- gradients, and malformed arguments.

local ty = require "tycho"

local HUGE = math.maxinteger

local function ints(data)
  return ty.tensor(data, { dtype = "int64" })
end

local function is_near(expected, actual)
  assert.close(expected, actual, { relative = 1e-6 })
end

describe("the rarer ops", function()
  it("keep the digits of results near 0", function()
    local tiny = ty.tensor { -1e-12 }
    is_near({ -1e-12 }, ty.op("Elu", { tiny }))
    is_near({ -1e-12 }, ty.op("Celu", { tiny }, { alpha = 2 }))
    is_near({ math.exp(-40) }, ty.op("Softplus", { ty.tensor { -40 } }))
    is_near({ -40 * math.exp(-40) }, ty.op("Mish", { ty.tensor { -40 } }))
    is_near({ -math.exp(-20), -20 }, ty.op("LogSoftmax", { ty.tensor { 0, -20 } }))
    is_near({ 5e-30 }, ty.op("ReduceL2", { ty.tensor { 3e-30, 4e-30 } }))
  end)

  it("do not overflow on the way to a finite result", function()
    is_near({ 1e30 }, ty.op("Softplus", { ty.tensor { 1e30 } }))
    is_near({ 1 }, ty.op("ReduceProd", { ty.tensor { 1e30, 1e-30, 1e30, 1e-30 } }))
    is_near({ 0, 0, 0 }, ty.op("CumProd", { ty.tensor { 0, 1e30, 1e30 }, ints(0) }))
    local scales = ty.tensor({ 1e200, 1e200, 1e-200, 1e-200 }, { dtype = "float64" })
    is_near(1, ty.op("Det", { ty.eye(4, { dtype = "float64" }) * scales }))
    local mean = ty.op("ScatterElements", { ints { HUGE }, ints { 0 }, ints { HUGE - 2 } }, { reduction = "mean" })
    assert.equal(HUGE - 1, mean[1])
  end)

  it("give ReduceL2 a gradient of 0 at 0", function()
    local x = ty.zeros({ 2 }, { requires_grad = true })
    ty.op("ReduceL2", { x }):sum():backward()
    assert.close({ 0, 0 }, x.grad, 0)
  end)
end)

describe("an op without a gradient", function()
  for name, attrs in pairs { Bernoulli = {}, BitCast = { to = "bfloat16" } } do
    it("says so in backward, for " .. name, function()
      local y = ty.op(name, { ty.ones({ 2 }, { dtype = "float16", requires_grad = true }) }, attrs):sum()
      assert.contains(assert.raises("AutogradError.NoGradientRule", y.backward, y), name)
    end)
  end
end)

describe("malformed arguments", function()
  local x, image, signal = ty.ones { 2, 3 }, ty.ones { 1, 4, 2, 3 }, ty.ones { 1, 4, 1 }

  local function ngrams(starts, columns)
    local attrs = { mode = "TF", min_gram_length = 1, max_gram_length = 2, max_skip_count = HUGE }
    attrs.pool_int64s, attrs.ngram_counts, attrs.ngram_indexes = { 1, 2 }, starts, columns
    return attrs
  end

  for _, case in ipairs {
    { "WrongShape", "does not broadcast", "PRelu", { x, ty.ones { 2, 2, 3 } } },
    { "WrongDType", "numbers of bits", "BitCast", { x }, { to = "int8" } },
    { "AxisOutOfRange", "axis 3", "Flatten", { x }, { axis = 3 } },
    { "AxisOutOfRange", "axis 5", "Add", { x, x }, { broadcast = 1, axis = 5 }, { opset = 6 } },
    { "InvalidValue", "exactly one", "Constant", {} },
    { "WrongShape", "a matrix", "EyeLike", { image } },
    { "InvalidValue", "sample_size", "Multinomial", { x }, { sample_size = -1 } },
    { "WrongShape", "do not fit", "GatherND", { x, ints { 0, 0, 0 } } },
    { "IndexOutOfRange", "index 3", "GatherND", { x, ints { 0, 3 } } },
    { "WrongShape", "updates of shape [3]", "ScatterND", { x, ints { 0 }, x } },
    { "IndexOutOfRange", "index 4", "TensorScatter", { signal, signal, ints { 1 } } },
    { "InvalidValue", "got -1", "ReverseSequence", { x, ints { 1, 2, -1 } } },
    { "InvalidValue", "blocksize", "DepthToSpace", { image }, { blocksize = HUGE } },
    { "WrongShape", "plane divides", "SpaceToDepth", { image }, { blocksize = 2 } },
    { "WrongShape", "negative", "CenterCropPad", { x, ints { 1, -1 } } },
    { "IndexOutOfRange", "index 2", "Compress", { x, ty.tensor { false, false, true } }, { axis = 0 } },
    { "WrongShape", "square", "Det", { x } },
    { "AxisOutOfRange", "last axis", "DFT", { signal, false, ints(-1) } },
    { "InvalidValue", "at least 1", "DFT", { signal, ints(0) } },
    { "InvalidValue", "1 to 4 samples", "STFT", { signal, ints(1), false, ints(5) } },
    { "InvalidValue", "at least 0", "HannWindow", { ints(-1) } },
    { "InvalidValue", "edges", "MelWeightMatrix", { ints(2), ints(8), ints(8), ty.tensor(3.0), ty.tensor(1.0) } },
    { "InvalidValue", "whole 1-grams", "TfIdfVectorizer", { ints { 1 } }, ngrams({ 0, 9 }, { 0 }) },
    { "InvalidValue", "negative", "TfIdfVectorizer", { ints { 1 } }, ngrams({ 0 }, { 0, -1 }) },
  } do
    local kind, part, name = table.unpack(case)
    it(("are refused by %s with %q"):format(name, part), function()
      local ok, err = pcall(ty.op, table.unpack(case, 3))
      assert.is_false(ok)
      assert.contains(err, name .. ": ")
      assert.contains(err, part)
      while err.source do
        err = err.source
      end
      assert.equal(kind, err.kind)
    end)
  end
end)
