local core = require "tycho.core"
local lower = require "tycho.graph.lower"
local ty = require "tycho"

local function run(g, ...)
  local inputs = {}
  for i, name in ipairs(g.inputs) do
    inputs[name] = select(i, ...)
  end
  return g:run(inputs)[g.outputs[1]]
end

local function op_types(g)
  local types = {}
  for i, node in ipairs(core.graph_describe(g).nodes) do
    types[i] = (node.domain == "" and "" or node.domain .. ".") .. node.op_type
  end
  return table.concat(types, " ")
end

describe("ty.trace", function()
  it("gives a graph that computes the function on other values", function()
    local function fn(a, factor, b)
      local _ = a:exp() -- not needed
      return (a * factor + b):softmax(2)[1]:narrow(1, 1, 2)
    end
    local example = ty.ones { 2, 3 }
    local g, a, b = ty.trace(fn, example, 0.5, example), ty.randn { 2, 3 }, ty.randn { 2, 3 }
    assert.same({ { "input1", "input2" }, { "output" } }, { g.inputs, g.outputs })
    assert.close(fn(a, 0.5, b), run(g, a, b))
    assert.equal("Mul Add Softmax Slice Squeeze Slice", op_types(g))
    assert.raises("ArgumentError.WrongShape", run, g, ty.ones { 4, 3 }, b)
  end)

  it("shares a layer's weights, under their names", function()
    local layer, x = ty.nn.Linear(3, 2), ty.randn { 4, 3 }
    local g = ty.trace(layer, x)
    assert.same({ weight = layer.weight, bias = layer.bias }, g:parameters())
    ty.no_grad(ty.mul_, layer.weight, 2)
    assert.close(layer(x), run(g, x))
    run(g, x):sum():backward()
    assert.same({ 4, 4 }, layer.bias.grad:totable())
  end)

  it("names outputs by a table's keys, even an input or one tensor twice", function()
    local g = ty.trace(function(x)
      local y = -x
      return { same = x, a = y, b = y }
    end, ty.ones {})
    local out = g:run { input = ty.tensor(3) }
    assert.same({ 3, -3, -3 }, { out.same:item(), out.a:item(), out.b:item() })
  end)

  it("keeps detach, no_grad, autocast and chance", function()
    local g = ty.trace(function(x)
      return x * x:detach() * ty.no_grad(ty.add, x, 1)
    end, ty.ones {})
    local x = ty.tensor(2, { requires_grad = true })
    run(g, x):backward()
    assert.equal(6, x.grad:item())
    local square = ty.ones { 2, 2 }
    assert.equal("Cast Cast MatMul", op_types(ty.trace(ty.autocast, "bfloat16", ty.matmul, square, square)))
    local noisy = ty.trace(ty.rand, { 8 })
    assert.is_false(run(noisy):equal(run(noisy)))
  end)

  it("follows writes to whole tensors, and tensors filled from Lua", function()
    local function fn(x)
      local mask = ty.zeros { 2 }
      mask[2] = 5
      return (x * 2):add_(mask):mul_(x) + ty.zeros({ 2 }):copy_(x:sum())
    end
    assert.close(fn(ty.tensor { 3, 4 }), run(ty.trace(fn, ty.ones { 2 }), ty.tensor { 3, 4 }))
  end)

  it("refuses a function that reads a value", function()
    local reads = { ty.item, ty.any, ty.totable, tostring }
    reads[#reads + 1] = function(t)
      return t:flatten()[1]
    end
    reads[#reads + 1] = function(t)
      return ty.allclose(t, t)
    end
    for _, read in ipairs(reads) do
      local err = assert.raises("TraceError.ValueRead", ty.trace, function(x)
        return read(x:sum()) and x or -x
      end, ty.ones { 2 })
      assert.contains(err, "branch")
      assert.equal("spec/graph/trace_spec.lua", err.file)
    end
    assert.equal(2, ty.ones({ 2 }):sum():item())
  end)

  it("refuses writes that a graph cannot express, before they happen", function()
    local buffer, x = ty.zeros { 2 }, ty.ones { 2 }
    assert.raises("TraceError.Untraceable", ty.trace, ty.add_, x, 1)
    assert.raises("TraceError.Untraceable", ty.trace, function(input)
      return buffer:narrow(1, 1, 2):add_(input)
    end, x)
    assert.raises("TraceError.Untraceable", ty.trace, function(input)
      local rows = ty.zeros { 2, 2 }
      rows[1] = input
      return rows
    end, x)
    assert.same({ { 0, 0 }, { 1, 1 } }, { buffer:totable(), x:totable() })
    assert.raises("ArgumentError.WrongType", ty.trace, ty.numel, x)
    assert.raises("StateError.Busy", ty.trace, ty.trace, ty.neg, x)
  end)
end)

describe("dynamic dimensions", function()
  local norm, linear = ty.nn.LayerNorm(4), ty.nn.Linear(4, 4)
  local function model(x)
    local batch, seq = x:size(1), x:size(2)
    local heads = linear(norm(x)):reshape({ batch, seq, 2, 2 }):transpose(2, 3)
    local mixed = ty.attention(heads, heads, heads, { causal = true }):transpose(2, 3)
    return mixed:reshape { batch * seq, 4 } / seq + ty.zeros { batch * seq, 1 }
  end

  it("let a trace take other lengths", function()
    local settings = { inputs = { "x" }, outputs = { "y" }, dynamic = { "batch", "seq" } }
    local g, x = ty.graph.trace(model, { ty.randn { 1, 2, 4 } }, settings), ty.randn { 9, 11, 4 }
    assert.close(model(x), g:run({ x = x }).y)
  end)

  it("are refused where the function does not follow them simply", function()
    local function refused(fn)
      assert.raises("TraceError.Untraceable", ty.graph.trace, fn, { ty.ones { 2 } }, { dynamic = { "n" } })
    end
    refused(function(x)
      return x * math.sqrt(#x)
    end)
    refused(function(x)
      return ty.cat(x:split(1))
    end)
  end)

  it("can be asked of export, which also replaces fused ops", function()
    local g, x = ty.trace(model, ty.randn { 2, 3, 4 }), ty.randn { 8, 3, 4 }
    assert.contains(op_types(g), "tycho.Attention")
    local exported = lower.to_onnx(g, { batch = "batch" })
    assert.is_nil(op_types(exported):find "tycho")
    assert.close(model(x), run(exported, x))
    assert.close(model(x:narrow(1, 1, 2)), run(lower.to_onnx(g), x:narrow(1, 1, 2)))
  end)

  it("are not taken from a function that has changed since", function()
    local factor = 2
    local g = ty.trace(function(x)
      return x * factor
    end, ty.ones { 2 })
    factor = 3
    assert.raises("GraphError.Stale", lower.to_onnx, g, { batch = "batch" })
  end)
end)

describe("lowering a built graph", function()
  local function with(op_type, definition)
    definition.domain, definition.op_type = "spec.lower", op_type
    ty.register_op(definition)
    local g = ty.graph.new { inputs = { "x" }, outputs = { "y" } }
    return g:node(op_type, { "x" }, { "y" }, {}, { domain = definition.domain })
  end

  it("writes out a composite, with the types of the latest run", function()
    local g = with("Cube", {
      composite = function(inputs)
        return inputs[1] * inputs[1] * inputs[1]
      end,
    })
    assert.raises("GraphError.Untyped", lower.to_onnx, g)
    run(g, ty.ones { 2, 3 })
    local exported = lower.to_onnx(g, { batch = "n" })
    assert.equal("Mul Mul", op_types(exported))
    assert.same({ name = "y", dtype = "float32", shape = { "n", 3 } }, core.graph_describe(exported).outputs[1])
  end)

  it("refuses an op that has only a kernel", function()
    local function first(inputs)
      return inputs[1]
    end
    local g = with("Opaque", { shape = first, kernels = { cpu = first } })
    run(g, ty.ones { 2 })
    assert.contains(assert.raises("GraphError.NotExportable", lower.to_onnx, g), "spec.lower.Opaque")
  end)
end)
