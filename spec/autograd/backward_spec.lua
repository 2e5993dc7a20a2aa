local ty = require "tycho"

local function leaf(data, dtype)
  return ty.tensor(data, { requires_grad = true, dtype = dtype })
end

describe("backward", function()
  it("sums over the axes that were broadcast", function()
    local a, b = leaf { { 1 }, { 2 } }, leaf { { 10, 20, 30 } };
    (a * b):sum():backward()
    assert.same({ { { 60 }, { 60 } }, { { 3, 3, 3 } } }, { a.grad:totable(), b.grad:totable() })
  end)

  it("accumulates over uses and over calls, into gradients that share nothing", function()
    local a, b = leaf { 1, 2 }, leaf { 3, 4 };
    (a + b):sum():backward();
    (a * a):sum():backward()
    assert.same({ { 3, 5 }, { 1, 1 } }, { a.grad:totable(), b.grad:totable() })
  end)

  it("gives each leaf a gradient of its own dtype", function()
    local a, b = leaf({ 2 }, "bfloat16"), leaf({ 3 }, "float64");
    (a * b):backward()
    assert.same({ "bfloat16", 3, "float64", 2 }, { a.grad.dtype, a.grad:item(), b.grad.dtype, b.grad:item() })
  end)

  it("takes a gradient to start from, and leaves it unchanged", function()
    local x, seed = leaf { 1, 2 }, ty.tensor { 5, 7 }
    x:backward(seed)
    x:backward(seed)
    assert.same({ { 10, 14 }, { 5, 7 } }, { x.grad:totable(), seed:totable() })
    assert.raises("ArgumentError.WrongShape", x.backward, x)
    assert.raises("ArgumentError.WrongShape", x.backward, x, ty.ones { 3 })
  end)

  it("frees the graph unless asked not to", function()
    local x = leaf(3)
    local y = x * x
    y:backward { retain_graph = true }
    y:backward()
    assert.raises("AutogradError.GraphFreed", y.backward, y)
    assert.equal(12, x.grad:item())
  end)

  it("stops at detach, and refuses a tensor with no history", function()
    local x = leaf(3);
    (x * x:detach()):backward()
    assert.equal(3, x.grad:item())
    assert.raises("AutogradError.NotRecorded", ty.backward, x:detach())
    assert.raises("AutogradError.NotALeaf", function()
      (x * 2).requires_grad = false
    end)
  end)

  it("leaves every gradient as it was when it fails", function()
    local a, b = leaf { 1 }, leaf { 2 }
    a.grad, b.grad = ty.tensor { 7 }, ty.ones { 5 }
    assert.raises("AutogradError.BadGradient", ty.backward, a * b)
    assert.same({ 7 }, a.grad:totable())
  end)

  it("walks and frees a chain of 200,000 ops", function()
    local x = leaf(0)
    local y = x
    for _ = 1, 200000 do
      y = y + x
    end
    y:backward()
    assert.equal(200001, x.grad:item())
  end)
end)

describe("a write in place", function()
  it("to a saved tensor is an error, also through a view", function()
    local writes = {
      function(x)
        x:add_(1)
      end,
      function(x)
        x[1][2] = 5
      end,
      function(x)
        x:transpose(1, 2):narrow(1, 1, 1):zero_()
      end,
      function(x)
        ty.no_grad(ty.mul_, x:detach(), 2)
      end,
    }
    for _, write in ipairs(writes) do
      local x, w = ty.ones { 2, 2 }, leaf { { 1 }, { 2 } }
      local loss = x:matmul(w):sum()
      write(x)
      assert.equal("MatMul", assert.raises("AutogradError.ModifiedInPlace", loss.backward, loss).op_type)
      assert.is_nil(w.grad)
    end
  end)

  it("to a tensor that no gradient needs is fine", function()
    local x, w = ty.ones { 2 }, leaf { 1, 2 }
    local loss = (x + w):sum()
    x:add_(1)
    loss:backward()
    assert.same({ 1, 1 }, w.grad:totable())
  end)

  it("to a trainable leaf is refused while recording", function()
    local p = leaf { 1, 2 }
    assert.raises("AutogradError.LeafWrittenInPlace", p.add_, p, 5)
    assert.raises("AutogradError.LeafWrittenInPlace", p.zero_, p:narrow(1, 1, 1))
    assert.raises("AutogradError.LeafWrittenInPlace", function()
      p[1] = 0
    end)
    assert.same({ 1, 2 }, p:totable())
    ty.no_grad(p.add_, p, 5)
    assert.same({ 6, 7 }, p:totable())
  end)

  it("is differentiated, through views made before and after it", function()
    local programs = {
      function(x)
        local y = x * 1
        return y:mul_(x):add_(y)
      end,
      function(x)
        local y = ty.zeros({ 2, 3 }, { dtype = "float64" })
        local column = y:select(2, 2)
        y[1] = x[2]:exp()
        y[2]:add_(x[1] * x[1])
        return y * column:sum()
      end,
      function(x)
        local y = x:sin()
        y:transpose(1, 2):narrow(1, 2, 2):mul_(x:narrow(2, 1, 2))
        y[1][1] = 4
        y[y:lt(0)] = 0
        return y
      end,
    }
    local data, step = { { 0.3, -1.2, 0.8 }, { 1.1, 0.4, -0.6 } }, 1e-6
    local weights = ty.tensor({ { 1, 2, 3 }, { 4, 5, 6 } }, { dtype = "float64" })
    for number, program in ipairs(programs) do
      local x = leaf(data, "float64");
      (program(x) * weights):sum():backward()
      for i = 1, 6 do
        local function moved(by)
          local t = ty.tensor(data, { dtype = "float64" })
          t:flatten()[i] = t:flatten()[i] + by
          return (program(t) * weights):sum():item()
        end
        assert.close((moved(step) - moved(-step)) / (2 * step), x.grad:flatten()[i], 1e-6, "program " .. number)
      end
    end
  end)
end)
