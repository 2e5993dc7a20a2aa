local ty = require "tycho"

local function int(value)
  return ty.tensor(value, { dtype = "int64" })
end

describe("a subgraph", function()
  local function conditional(then_input)
    local yes = ty.graph.new({ outputs = { "r" } }):node("Mul", { then_input, "w" }, { "r" })
    local no = ty.graph.new { outputs = { "x" } }
    local g = ty.graph.new { inputs = { "c", "x" }, outputs = { "y" } }
    g:node("If", { "c" }, { "y" }, { then_branch = yes, else_branch = no }):node("Neg", { "x" }, { "late" })
    return g:constant("w", ty.tensor({ 3, 4 }, { requires_grad = true }))
  end

  it("takes values from the graph around it, with their gradients", function()
    local g, x = conditional "late", ty.tensor { 1, 2 }
    local y = g:run({ c = ty.tensor(true), x = x }).y
    y:sum():backward()
    assert.same({ { -3, -8 }, { -1, -2 } }, { y:totable(), g:parameters().w.grad:totable() })
    assert.same({ 1, 2 }, g:run({ c = ty.tensor(false), x = x }).y:totable())
  end)

  it("is checked for names that nothing defines, even if it would not run", function()
    local g = conditional "nowhere"
    local err = assert.raises("BackendError.MissingInput", g.run, g, { c = ty.tensor(false), x = ty.ones { 2 } })
    assert.same({ "nowhere", "If" }, { err.name, err.op_type })
  end)

  it("reaches through two levels, and its weights are the graph's parameters", function()
    local inner = ty.graph.new({ outputs = { "r" } }):constant("k", ty.tensor(2, { requires_grad = true }))
    inner:node("Sum2", { "v", "x", "k" }, { "r" }, {}, { domain = "spec.control" })
    ty.register_op {
      domain = "spec.control",
      op_type = "Sum2",
      composite = function(inputs)
        return inputs[1] + inputs[2] * inputs[3]
      end,
    }
    local body = ty.graph.new { inputs = { "turn", "go", "v" }, outputs = { "go", "next" } }
    body:node("If", { "go" }, { "next" }, { then_branch = inner, else_branch = inner })
    local g = ty.graph.new { inputs = { "n", "x" }, outputs = { "y" } }
    g:node("Loop", { "n", "", "x" }, { "y" }, { body = body })
    local y = g:run({ n = int(1000), x = ty.tensor(1) }).y
    y:backward()
    local name, k = next(g:parameters())
    assert.same({ 2001, "y/body/next/else_branch/k", 1000 }, { y:item(), name, k.grad:item() })
  end)
end)

describe("Loop", function()
  local row = { name = "row", dtype = "int64", shape = {} }
  local body = ty.graph.new { inputs = { "turn", "go" }, outputs = { "go", row } }
  body:node("Identity", { "turn" }, { "row" })

  it("gives an empty stack of the declared type after no turn", function()
    assert.same({ 0, 1, 2 }, ty.op("Loop", { int(3) }, { body = body }):totable())
    local none = ty.op("Loop", { int(3), ty.tensor(false) }, { body = body })
    assert.same({ "int64", { 0 } }, { none.dtype, none.shape })
  end)

  it("refuses a body or a count that does not fit", function()
    assert.contains(
      assert.raises("EagerError.Kernel", ty.op, "Loop", { int(3), false, int(0) }, { body = body }),
      "3 inputs"
    )
    assert.contains(assert.raises("EagerError.Kernel", ty.op, "Loop", { int { 1, 2 } }, { body = body }), "trip count")
  end)
end)
