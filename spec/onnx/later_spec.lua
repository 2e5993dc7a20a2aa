local proto = require "spec.onnx.proto"

local attribute, floats, ints = proto.attribute, proto.floats, proto.ints

-- Applies one op of opset 29 to x and then to the initializers a, b and so on.
local function apply(op, x, initializers, attributes, outputs)
  local inputs = table.move({ "x", "a", "b", "c" }, 1, 1 + #(initializers or {}), 1, {})
  local nodes = { proto.node(op, inputs, outputs or { "y" }, attributes, "late") }
  return proto.apply({ opset = 29, nodes = nodes, initializers = initializers }, x)
end

describe("an op of opsets 27 to 29", function()
  it("keeps small values in Log1p and Expm1", function()
    local closely = { relative = 1e-6 }
    assert.close({ 1e-20, math.log(4), -math.huge, 0 / 0 }, apply("Log1p", { 1e-20, 3, -1, -2 }), closely)
    assert.close({ 1e-20, math.exp(2) - 1, -1, math.huge }, apply("Expm1", { 1e-20, 2, -math.huge, 1e3 }), closely)
  end)

  it("gates", function()
    local value = { floats("a", { 3 }) }
    assert.close({ 3 / (1 + math.exp(-2)) }, apply("SwiGLU", { 1 }, value, { attribute("alpha", "f", 2.0) }))
    assert.close({ 3 * 0.8413447 }, apply("GeGLU", { 1 }, value))
  end)

  it("takes any rank in Gemm", function()
    local rest, turned = { floats("a", { 1, 10 }, { 2, 1 }), floats("b", { 100 }) }, { attribute("transA", "i", 1) }
    assert.same({ 121 }, apply("Gemm", { 1, 2 }, rest, turned))
    assert.same({ { { 131 }, { 142 } } }, apply("Gemm", { { { 1, 2 }, { 3, 4 } } }, rest, turned))
  end)

  it("picks groups in GroupedMatMul", function()
    local rest =
      { floats("a", { 10, 100 }, { 2, 1, 1 }), ints("b", { 1, 0 }, { 2, 1 }), floats("c", { 1, 2 }, { 2, 1 }) }
    assert.same({ { { 302 } }, { { 41 } } }, apply("GroupedMatMul", { { 3 }, { 4 } }, rest))
  end)

  it("convolves with the past, and returns the new past", function()
    local x, weight = { { { 1, 2, 3 } } }, { floats("a", { 10, 1 }, { 1, 1, 2 }) }
    local dilated = { attribute("dilation", "i", 2) }
    assert.same({ { { 1, 2, 13 } } }, apply("CausalConvWithState", x, weight, dilated))
    assert.same({ { { 2, 3 } } }, apply("CausalConvWithState", x, weight, dilated, { "", "y" }))
  end)

  it("sums exponentials that would overflow in LogCumSumExp", function()
    local x = { { -math.huge, 1000, 1000 } }
    assert.close(
      { { -math.huge, 1000, 1000 + math.log(2) } },
      apply("LogCumSumExp", x, {}, { attribute("axis", "i", -1) })
    )
  end)

  it("carries a state through LinearAttention", function()
    local rest = { floats("a", { 1, 2 }, { 1, 2, 1 }), floats("b", { 3, 4 }, { 1, 2, 1 }) }
    local settings =
      { attribute("q_num_heads", "i", 2), attribute("kv_num_heads", "i", 1), attribute("update_rule", "s", "linear") }
    assert.same({ { { 3, 30 }, { 11, 110 } } }, apply("LinearAttention", { { { 1, 10 }, { 1, 10 } } }, rest, settings))
  end)

  it("has the new coefficients in HammingWindow", function()
    local model = { opset = 29, inputs = {}, initializers = { ints("n", { 4 }, {}) } }
    model.nodes = { proto.node("HammingWindow", { "n" }, { "y" }) }
    assert.close({ 0.08, 0.54, 1, 0.54 }, proto.apply(model))
  end)

  it("is refused with what it does not take", function()
    for _, call in ipairs {
      { "Log1p", { 1 }, { floats("a", { 1 }) } },
      { "Log1p", { 1 }, {}, { attribute("base", "f", 2.0) } },
      { "Log1p", { 1 }, {}, {}, { "y", "z" } },
      { "Gemm", { 1 } },
      { "CausalConvWithState", { 1 } },
    } do
      assert.contains(assert.raises("FileError.Malformed", apply, table.unpack(call, 1, 5)), '"late"')
    end
  end)
end)
