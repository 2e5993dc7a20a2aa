local ty = require "tycho"

local w = ty.ones({ 2, 2 }, { requires_grad = true })

local function state()
  local y = w:matmul(w)
  return (y.requires_grad and "recording " or "not recording ") .. y.dtype
end

describe("a scope", function()
  after_each(function()
    assert.equal("recording float32", state())
  end)

  it("passes arguments and results through", function()
    assert.same({ n = 3, 1, nil, 3 }, table.pack(ty.no_grad(table.unpack, { 1, nil, 3 }, 1, 3)))
    assert.equal("not recording bfloat16", ty.no_grad(ty.autocast, "bfloat16", state))
    assert.equal("recording float32", ty.no_grad(ty.enable_grad, state))
    assert.equal("recording float32", ty.autocast("float16", ty.autocast, "float32", state))
  end)

  it("ends with an error, which passes unchanged", function()
    local raised = {}
    assert.same({ false, raised }, { pcall(ty.no_grad, error, raised) })
  end)

  it("is a guard without a function", function()
    local _ <close> = ty.no_grad()
    do
      local _ <close> = ty.autocast "bfloat16"
      assert.equal("not recording bfloat16", state())
    end
    assert.equal("not recording float32", state())
  end)

  it("belongs to its coroutine, which may yield or be dropped inside it", function()
    local resume = coroutine.wrap(function()
      coroutine.yield(state())
      coroutine.yield(ty.no_grad(function()
        coroutine.yield(state())
        return state()
      end))
      local _ <close> = ty.autocast "bfloat16"
      coroutine.yield(state())
    end)
    assert.equal("recording float32", ty.no_grad(ty.autocast, "float16", resume))
    for _, expected in ipairs { "not recording float32", "not recording float32", "recording bfloat16" } do
      assert.same({ expected, "recording float32" }, { resume(), state() })
    end
  end)

  it("does not pass to a new coroutine at a dead one's address", function()
    for _ = 1, 5 do
      coroutine.wrap(ty.no_grad)(coroutine.yield)
      collectgarbage()
      assert.is_true(coroutine.wrap(ty.is_grad_enabled)())
    end
  end)

  it("checks its arguments", function()
    assert.raises("ArgumentError.WrongType", ty.no_grad, nil)
    assert.raises("ArgumentError.WrongDType", ty.autocast, "int8", state)
  end)
end)

describe("autocast", function()
  it("lowers products, widens the rest, and leaves float32 gradients", function()
    local x, weight = ty.randn { 4, 8 }, ty.randn({ 3, 8 }, { requires_grad = true })
    local labels = ty.tensor({ 0, 1, 2, 0 }, { dtype = "int64" })
    local logits, loss = ty.autocast("bfloat16", function()
      local y = ty.linear(x, weight)
      return y, ty.cross_entropy(y, labels)
    end)
    loss:backward()
    assert.same({ "bfloat16", "float32", "float32" }, { logits.dtype, loss.dtype, weight.grad.dtype })
    local lowered = weight.grad
    weight.grad = nil
    ty.cross_entropy(ty.linear(x, weight), labels):backward()
    assert.close(weight.grad, lowered, 0.03)
    assert.equal("float32", ty.autocast("bfloat16", ty.layer_norm, logits).dtype)
    assert.equal("float64", ty.autocast("bfloat16", ty.linear, x:to "float64", weight:to "float64").dtype)
  end)
end)
