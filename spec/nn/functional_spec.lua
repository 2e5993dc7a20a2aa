local child = require "spec.support.child"
local ty = require "tycho"

-- The values of `f` at these points, and its slopes.
local function with_slopes(f, points, ...)
  local x = ty.tensor(points, { requires_grad = true })
  local y = f(x, ...)
  y:sum():backward()
  return { y, x.grad }
end

describe("an activation", function()
  local exp = math.exp

  it("has its formula's values and slopes, also far from 0", function()
    local gate = 1 / (1 + exp(-1))
    assert.close({ { 0, 0, gate, 200 }, { 0, 0.5, gate * (2 - gate), 1 } }, with_slopes(ty.silu, { -200, 0, 1, 200 }))
    assert.close({ { -0.5, 0, 3 }, { 0.25, 0.25, 1 } }, with_slopes(ty.leaky_relu, { -2, 0, 3 }, 0.25))
    assert.close({ { -2, 2 * exp(-1) - 2, 200 }, { 0, 2 * exp(-1), 1 } }, with_slopes(ty.elu, { -200, -1, 200 }, 2))
    local expected = { { exp(-30), math.log(2), 200 }, { exp(-30), 0.5, 1 } }
    assert.close(expected, with_slopes(ty.softplus, { -30, 0, 200 }), { relative = 1e-6 })
  end)

  it("is a method before its module has loaded", function()
    assert.equal("-1.0\n", child.output 'print(require("tycho").tensor(-4):leaky_relu(0.25):item())')
  end)

  it("takes only floating tensors", function()
    assert.raises("ArgumentError.WrongType", ty.silu, 1)
    assert.raises("ArgumentError.WrongDType", ty.softplus, ty.arange(3))
  end)
end)

describe("rotary positions", function()
  it("turn each pair by the position times its rate", function()
    local x, cos, sin = ty.tensor { { 1, 1, 0, 0 }, { 1, 1, 0, 0 } }, math.cos, math.sin
    assert.close({ { 1, 1, 0, 0 }, { cos(1), cos(0.1), sin(1), sin(0.1) } }, x:rotary { base = 100 })
    assert.close({ cos(3) - sin(3), sin(3) + cos(3), 0, 0 }, x:rotary({ interleaved = true, offset = 2 })[2])
  end)

  it("need an even width", function()
    assert.raises("ArgumentError.WrongShape", ty.rotary, ty.zeros { 2, 3 })
  end)
end)

describe("a loss", function()
  local prediction, target = ty.tensor { 1, 2, 6 }, ty.tensor { 1, 2.5, 3 }

  it("has its formula's value under each reduction", function()
    assert.close(9.25 / 3, ty.mse_loss(prediction, target))
    assert.close(3.5, ty.l1_loss(prediction, target, { reduction = "sum" }))
    assert.close({ 0, 0.125, 4 }, ty.huber_loss(prediction, target, { reduction = "none", delta = 2 }))
  end)

  it("from logits stays finite at any logit", function()
    local settings = { reduction = "none", pos_weight = 2 }
    local found =
      with_slopes(ty.binary_cross_entropy_with_logits, { 0, 500, -500 }, ty.tensor { true, false, true }, settings)
    assert.close({ { 2 * math.log(2), 500, 1000 }, { -1, 1, -2 } }, found)
  end)

  it("of log-probabilities leaves out ignored targets, and refuses a label that is no class", function()
    local scores = ty.tensor { { -1, -2 }, { -3, -4 }, { -5, -6 } }
    assert.close(3.5, ty.nll_loss(scores, ty.tensor({ 1, -100, 0 }, { dtype = "int64" })))
    local err =
      assert.raises("OpError.OutOfVocabulary", ty.nll_loss, scores, ty.tensor({ 1, 0, -1 }, { dtype = "int64" }))
    assert.same({ -1, 2, 2 }, { err.id, err.position, err.vocab_size })
  end)

  it("does not broadcast its target", function()
    local err = assert.raises("ArgumentError.WrongShape", ty.mse_loss, prediction:unsqueeze(2), target)
    assert.contains(err, "mse_loss: the target must be [3, 1], got [3]")
  end)
end)

describe("pooling", function()
  local image = ty.tensor { { { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 } } }

  it("steps by its kernel unless told otherwise", function()
    assert.close({ { { 5 } } }, image:max_pool2d(2))
    assert.close({ { { 5, 6 }, { 8, 9 } } }, image:max_pool2d(2, { ceil_mode = true }))
    assert.close({ { { 3, 4 }, { 6, 7 } } }, image:avg_pool2d(2, { stride = 1 }))
    assert.close({ { { 3 }, { 6 }, { 9 } } }, image:max_pool1d(2, { dilation = 2 }))
  end)

  it("counts the padding in an average unless told otherwise", function()
    assert.close({ 0.5, 2.5 }, image:avg_pool1d(2, { padding = 1 })[1][1])
    assert.close({ 1, 2.5 }, image:avg_pool1d(2, { padding = 1, count_include_pad = false })[1][1])
  end)

  it("adapts its windows to a size", function()
    assert.close({ { { 5 } } }, image:adaptive_avg_pool2d(1))
    assert.close({ { { 3.5 }, { 6.5 } } }, image:adaptive_avg_pool2d { 2, 1 })
    assert.close({ 1.5, 2.5 }, image:adaptive_avg_pool1d(2)[1][1])
  end)

  it("refuses a window that does not fit, or that could hold only padding", function()
    assert.contains(
      assert.raises("EagerError.ShapeInferEngine", ty.max_pool2d, image, 4),
      "a window of 4 does not fit an axis of 3"
    )
    assert.contains(
      assert.raises("EagerError.ShapeInferEngine", ty.avg_pool2d, image, 2, { padding = 2 }),
      "could hold nothing else"
    )
    assert.raises("EagerError.ShapeInferEngine", ty.max_pool1d, image, 1 << 40)
  end)
end)

describe("rms_norm", function()
  it("takes the precision of its arithmetic as the default eps, as PyTorch does", function()
    for dtype, eps in pairs { float32 = 2 ^ -23, bfloat16 = 2 ^ -23, float64 = 2 ^ -52 } do
      local x = math.sqrt(2 * eps)
      assert.close({ math.sqrt(2 / 3) }, ty.tensor({ x }, { dtype = dtype }):rms_norm(), 0.01, dtype)
    end
  end)
end)

describe("adaptive pooling", function()
  it("keeps an infinity to the windows that hold it", function()
    assert.close({ { 1.5, 3, math.huge } }, ty.tensor({ { 1, 2, 3, 4, math.huge } }):adaptive_avg_pool1d(3))
  end)

  it("answers a size that cannot fit at once", function()
    local err = assert.raises("EagerError.Kernel", ty.adaptive_avg_pool1d, ty.ones { 1, 2 }, 1 << 50)
    assert.equal("OutOfMemory", err.source.kind)
  end)
end)

describe("an initialiser", function()
  it("takes its draws back when it fails", function()
    local before, expanded = ty.random_state(), ty.ones({ 2 }):expand { 2, 2 }
    for _, name in ipairs { "uniform_", "normal_", "trunc_normal_", "orthogonal_" } do
      assert.raises("EagerError.ShapeInferEngine", ty.nn.init[name], expanded)
    end
    assert.same(before, ty.random_state())
  end)
end)

describe("cross_entropy on sequences", function()
  it("indexes a bad label as the caller would", function()
    local targets = ty.tensor({ { 0, 1 }, { 5, 1 } }, { dtype = "int32" })
    local err = assert.raises("OpError.OutOfVocabulary", ty.cross_entropy, ty.zeros { 2, 2, 3 }, targets)
    assert.contains(err, "label 5 at targets[2][1]")
    assert.same({ 5, 3, 2 }, { err.id, err.vocab_size, err.position })
  end)
end)

describe("conv2d", function()
  it("promotes dtypes, as linear does", function()
    local y = ty.conv2d(ty.ones { 1, 1, 2, 2 }, ty.ones({ 1, 1, 2, 2 }, { dtype = "float64" }))
    assert.same({ "float64", 4 }, { y.dtype, y:item() })
  end)
end)
