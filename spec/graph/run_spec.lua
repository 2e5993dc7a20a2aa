local ty = require "tycho"

local MINE = { domain = "spec.graph" }

-- Each node is { op_type, inputs, outputs, attributes, settings }.
local function graph(nodes, settings)
  local g = ty.graph.new(settings or { inputs = { "x" }, outputs = { "y" } })
  for _, node in ipairs(nodes) do
    g:node(table.unpack(node))
  end
  return g
end

local function register(op_type, kernel)
  local function shape(inputs)
    return inputs[1]
  end
  ty.register_op { domain = MINE.domain, op_type = op_type, shape = shape, kernels = { cpu = kernel } }
end

local function ints(data)
  return ty.tensor(data, { dtype = "int64" })
end

describe("a graph", function()
  it("runs its nodes in any order", function()
    local g = graph { { "Relu", { "t" }, { "y" } }, { "Neg", { "x" }, { "t" } } }
    assert.same({ 2, 0 }, g:run({ x = ty.tensor { -2, 3 } }).y:totable())
    assert.same({ { "x" }, { "y" }, 26 }, { g.inputs, g.outputs, g.opset })
  end)

  it("keeps its own opset, and leaves optional inputs out", function()
    for opset, share in pairs { [11] = 0.25, [13] = 0.5 } do
      local g = graph({ { "Softmax", { "x" }, { "y" } } }, { inputs = { "x" }, outputs = { "y" }, opset = opset })
      assert.equal(share, ty.opset(12, g.run, g, { x = ty.zeros { 1, 2, 2 } }).y[1][1][1])
    end
    local g = graph({ { "Clip", { "x", "", "high" }, { "y" } } }):constant("high", ty.tensor(2))
    assert.same({ -9, 1, 2 }, g:run({ x = ty.tensor { -9, 1, 5 } }).y:totable())
  end)

  it("takes a constant as the default of an input", function()
    local g = graph({ { "Add", { "x", "b" }, { "y" } } }, { inputs = { "x", "b" }, outputs = { "y", "x" } })
    g:constant("b", ty.tensor(10))
    assert.same({ { "x" }, { "b" } }, { g.inputs, g.optional_inputs })
    local out = g:run { x = ty.tensor(1) }
    assert.same({ 11, 1, 3 }, { out.y:item(), out.x:item(), g:run({ x = ty.tensor(1), b = ty.tensor(2) }).y:item() })
  end)

  it("finds a custom op when it runs, and its replacement later", function()
    local g = graph { { "Late", { "x" }, { "y" }, {}, MINE } }
    for factor = 2, 3 do
      register("Late", function(inputs)
        return inputs[1] * factor
      end)
      assert.equal(factor, g:run({ x = ty.tensor(1) }).y:item())
    end
  end)

  it("frees each value at its last use", function()
    local nodes, most = {}, 0
    register("Watch", function(inputs)
      collectgarbage()
      most = math.max(most, ty.memory().live)
      return inputs[1]
    end)
    for i = 1, 40 do
      nodes[i] = { "Neg", { i == 1 and "x" or "v" .. i - 1 }, { "v" .. i } }
    end
    nodes[41] = { "Watch", { "v40" }, { "y" }, {}, MINE }
    local x = ty.ones { 1 << 18 }
    collectgarbage()
    local before = ty.memory().live
    graph(nodes):run { x = x }
    assert.is_true(most - before < 2 << 20)
  end)

  it("builds, runs and frees 100,000 nodes, listed backward", function()
    local g = ty.graph.new({ inputs = { "0" }, outputs = { "100000" } }):constant("one", ints(1))
    for i = 100000, 1, -1 do
      g:node("Add", { tostring(i - 1), "one" }, { tostring(i) })
    end
    assert.equal(100000, g:run({ ["0"] = ints(0) })["100000"]:item())
  end)

  it("moves shapes and scalars to the inputs' device, but not weights", function()
    local g = graph { { "Mul", { "x", "two" }, { "h" } }, { "Add", { "h", "w" }, { "y" } } }
    g:constant("two", ty.tensor(2)):constant("w", ty.ones { 3 })
    local x = ty.ones({ 3 }, { device = "meta" })
    local err = assert.raises("BackendError.KernelFailed", g.run, g, { x = x })
    assert.same({ "Add", "MixedDeviceInputs" }, { err.op_type, err.source.kind })
    assert.equal("meta", g:to("meta"):run({ x = x }).y.device)
  end)

  it("runs under autocast", function()
    local g = graph { { "MatMul", { "x", "w" }, { "h" } }, { "Add", { "h", "w" }, { "y" } } }
    g:constant("w", ty.ones { 2, 2 })
    assert.same({ 3, 3 }, ty.autocast("bfloat16", g.run, g, { x = ty.ones { 2, 2 } }).y[1]:totable())
  end)
end)

describe("a graph's parameters", function()
  local function network(op_type, attributes, w)
    w.requires_grad = true
    return graph({ { op_type, { "x", "w" }, { "y" }, attributes } }):constant("w", w):constant("k", ty.ones { 2 })
  end

  it("are the constants that require a gradient", function()
    local w = ty.ones { 2, 1 }
    local g = network("MatMul", nil, w)
    assert.same({ w = w }, g:parameters())
    g:run({ x = ty.tensor { { 3, 4 } } }).y:backward()
    assert.same({ { 3 }, { 4 } }, w.grad:totable())
    assert.is_not_nil(g:tensors().k)
  end)

  it("have their layout in Muon", function()
    -- 2 inputs and 8 outputs scale the step by 2, and a lone gradient entry is orthogonalised to 0.6964.
    local cases = {
      { 2, "MatMul", nil, { 2, 8 } },
      { 2, "Gemm", nil, { 2, 8 } },
      { 2, "Gemm", { transB = 1 }, { 8, 2 } },
      { 1, "MatMul", nil, { 2, 8 }, "out_in" },
    }
    for _, case in ipairs(cases) do
      local w = ty.zeros(case[4])
      local model = network(case[2], case[3], w):parameters()
      local opt = ty.optim.Muon(model, { muon = ty.optim.matrices(model), lr = 1, layout = case[5] })
      w.grad = ty.zeros(w.shape)
      w.grad[1][1] = 1
      opt:step()
      assert.close(-0.6964 * case[1], w:detach()[1][1], 0.02)
    end
  end)

  it("leave a looked-up table to AdamW", function()
    local g = graph({ { "Gather", { "w", "x" }, { "y" } } }):constant("w", ty.ones({ 4, 2 }, { requires_grad = true }))
    assert.same({}, ty.optim.matrices(g:parameters()))
  end)
end)

describe("shapes before running", function()
  local function declared(nodes)
    local x = { name = "x", dtype = "float32", shape = { "batch", -1, 4 } }
    local mask = { name = "mask", dtype = "bool", shape = { "batch" } }
    return graph(nodes, { inputs = { x, mask }, outputs = { "y" } })
  end

  it("follow named dimensions, and values that are computed from constants", function()
    local g = declared {
      { "MatMul", { "x", "w" }, { "h" } },
      { "Concat", { "keep", "rest" }, { "target" }, { axis = 0 } },
      { "Reshape", { "h", "target" }, { "y" } },
    }
    g:constant("w", ty.ones { 4, 6 }):constant("keep", ints { 0 }):constant("rest", ints { -1, 3 })
    local shapes = g:shapes()
    assert.same({ dtype = "float32", shape = { "batch", -1, 6 } }, shapes.h)
    assert.same({ "batch", -1, 3 }, shapes.y.shape)
    assert.same({ 5, 14, 3 }, g:shapes({ x = ty.zeros { 5, 7, 4 } }).y.shape)
  end)

  it("are checked against what the inputs declare", function()
    local g, mask = declared { { "Relu", { "x" }, { "y" } } }, ty.tensor { true, true }
    local function refused(kind, x)
      return assert.raises("ArgumentError." .. kind, g.run, g, { x = x, mask = mask })
    end
    assert.equal("x", refused("WrongDType", ty.zeros({ 2, 1, 4 }, { dtype = "float64" })).name)
    assert.contains(refused("WrongShape", ty.zeros { 2, 4 }), "3 axes")
    assert.contains(refused("WrongShape", ty.zeros { 2, 1, 5 }), "length 4")
    assert.contains(refused("WrongShape", ty.zeros { 3, 1, 4 }), '"batch", which is 3 in "x"')
    assert.contains(refused("WrongType", 1), '"x"')
    assert.contains(
      assert.raises("GraphError.UnknownInput", g.run, g, { x = ty.zeros { 2, 1, 4 }, msk = mask }),
      '"mask"'
    )
  end)
end)

describe("BackendError", function()
  local x = ty.tensor { 1, 2 }

  it("MissingInput names the value and the op", function()
    local g = graph { { "Add", { "x", "b" }, { "y" } } }
    local err = assert.raises("BackendError.MissingInput", g.run, g, { z = x })
    assert.same({ "x", "Add" }, { err.name, err.op_type })
    assert.equal("b", assert.raises("BackendError.MissingInput", g.run, g, { x = x }).name)
    assert.same({ 2, 4 }, g:constant("b", x):run({ x = x }).y:totable())
  end)

  it("OutputNotTensor is a kernel's wrong result", function()
    register("Number", function()
      return 1
    end)
    local g = graph { { "Number", { "x" }, { "y" }, {}, MINE } }
    assert.equal("Number", assert.raises("BackendError.OutputNotTensor", g.run, g, { x = x }).op_type)
  end)

  it("KernelFailed names the node, and a refused shape comes before anything runs", function()
    local runs = 0
    register("Count", function(inputs)
      runs = runs + 1
      return inputs[1]
    end)
    local g = graph { { "Count", { "x" }, { "h" }, {}, MINE }, { "Add", { "h", "b" }, { "y" }, {}, { name = "sum" } } }
    g:constant("b", ty.ones { 3 })
    local err = assert.raises("BackendError.KernelFailed", g.run, g, { x = x })
    assert.same({ "Add", "ShapeInferEngine", 0 }, { err.op_type, err.source.kind, runs })
    assert.contains(err, 'node 2 (Add, "sum")')
    assert.same({ 2, 2, 2 }, g:run({ x = ty.ones { 1 } }).y:totable())

    local bad = graph { { "Softmax", { "x" }, { "y" }, { axes = 1 } } }
    assert.equal("Ir", assert.raises("BackendError.KernelFailed", bad.run, bad, { x = x }).source.kind)
  end)

  it("KernelFailed leaves the random state, and the graph cannot change while it runs", function()
    local g = graph { { "RandomNormal", {}, { "h" }, { shape = { 2 } } }, { "Meddle", { "h" }, { "y" }, {}, MINE } }
    register("Meddle", function()
      g:node("Relu", { "h" }, { "z" })
    end)
    local state = ty.random_state()
    assert.equal("Busy", assert.raises("BackendError.KernelFailed", g.run, g).source.source.kind)
    assert.same(state, ty.random_state())
  end)

  it("DefaultWalker is a malformed graph", function()
    local cases = {
      Cycle = { { "Add", { "x", "t" }, { "y" } }, { "Neg", { "y" }, { "t" } } },
      DuplicateName = { { "Neg", { "x" }, { "y" } }, { "Neg", { "y" }, { "x" } } },
      UnknownOp = { { "Rellu", { "x" }, { "y" } } },
      TooManyOutputs = { { "Relu", { "x" }, { "y", "z" } } },
      UnproducedOutput = { { "Relu", { "x" }, { "z" } } },
    }
    for kind, nodes in pairs(cases) do
      local g = graph(nodes)
      assert.equal(kind, assert.raises("BackendError.DefaultWalker", g.run, g, { x = x }).source.kind)
      assert.contains(tostring(g), "input x")
    end
  end)
end)

describe("building a graph", function()
  it("refuses bad arguments, and adds nothing", function()
    local g = graph { { "Neg", { "x" }, { "y" } } }
    assert.raises("ArgumentError.UnknownSetting", ty.graph.new, { input = {} })
    assert.raises("ArgumentError.WrongType", ty.graph.new, { inputs = { 1 } })
    assert.raises("ArgumentError.InvalidValue", ty.graph.new, { opset = 27 })
    assert.raises("ArgumentError.WrongType", g.node, g, "Neg", { "x" }, { "y", 2 })
    assert.raises("ArgumentError.MalformedNode", g.node, g, "Neg", { "x" }, { "y" }, { a = print })
    assert.raises("ArgumentError.InvalidValue", g.node, g, "If", { "x" }, { "y" }, { then_branch = g })
    assert.raises("ArgumentError.WrongType", g.constant, g, "y", 1)
    assert.equal(-1, g:run({ x = ty.ones {} }).y:item())
  end)

  it("limits the nesting of subgraphs, and seals them", function()
    local inner = ty.graph.new()
    local err = assert.raises("GraphError.TooDeep", function()
      for _ = 1, 100 do
        inner = ty.graph.new():node("If", {}, {}, { then_branch = inner })
      end
    end)
    assert.contains(err, "24")
    local branch = ty.graph.new()
    ty.graph.new():node("If", {}, {}, { then_branch = branch })
    assert.raises("StateError.Busy", branch.constant, branch, "c", ty.ones {})
  end)
end)

describe("showing a graph", function()
  local input = { name = "x", dtype = "float32", shape = { "n", 2 } }
  local g = graph({ { "Softmax", { 'h"' }, { "y" }, { axis = 0 } }, { "MatMul", { "x", "w" }, { 'h"' } } }, {
    name = "net",
    inputs = { input },
    outputs = { "y" },
  }):constant("w", ty.ones({ 2, 3 }, { requires_grad = true }))

  it("as text lists it in running order, with shapes", function()
    local lines = {
      "graph net (opset 26)",
      "  input x: float32 [n, 2]",
      "  parameter w: float32 [2, 3]",
      '  h": float32 [n, 3] = MatMul(x, w)',
      '  y: float32 [n, 3] = Softmax(h", axis = 0)',
      "  output y: float32 [n, 3]",
    }
    assert.equal(table.concat(lines, "\n"), tostring(g))
  end)

  it("for Graphviz has an edge for each use, and escapes names", function()
    local dot = g:graphviz()
    assert.equal(4, select(2, dot:gsub("%->", "")))
    assert.contains(dot, [[label="h\": float32 [n, 3]"]])
    assert.contains(dot, [[label="Softmax\naxis = 0"]])
  end)
end)

describe("a graph's opset", function()
  local function softmax()
    return ty.graph.new({ inputs = { "x" }, outputs = { "y" } }):node("Softmax", { "x" }, { "y" })
  end

  it("is that of the scope where it was made, wherever it runs", function()
    local inputs, old, new = { x = ty.zeros { 1, 2, 2 } }, ty.opset(11, softmax), softmax()
    assert.close(0.25, old:run(inputs).y:max())
    assert.close(0.5, ty.opset(11, new.run, new, inputs).y:max())
  end)
end)
