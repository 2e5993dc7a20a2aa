-- What finite differences cannot judge: gradients at ties, bounds and zeros, which follow PyTorch. And the inputs that
-- shape rules refuse.

local ty = require "tycho"

local INF, NAN = math.huge, 0 / 0

-- The gradient of the result's sum, for each input.
local function gradients(f, ...)
  local inputs, found = {}, {}
  for i, data in ipairs { ... } do
    inputs[i] = ty.tensor(data, { dtype = "float64", requires_grad = true })
  end
  f(table.unpack(inputs)):sum():backward()
  for i, t in ipairs(inputs) do
    found[i] = t.grad:totable()
  end
  return found
end

local function op(name)
  return function(...)
    return ty.op(name, { ... })
  end
end

describe("gradients at edges", function()
  it("are 0 at the corner of Abs and Relu", function()
    assert.close({ { -1, 0, 1 } }, gradients(op "Abs", { -2, 0, 2 }), 0)
    assert.close({ { 0, 0, 1 } }, gradients(op "Relu", { -2, 0, 2 }), 0)
  end)

  it("are shared among ties, and follow a NaN", function()
    assert.close({ { 0.5, 0, 1 }, { 0.5, 1, 1 } }, gradients(op "Max", { 1, 1, NAN }, { 1, 2, 0 }), 0)
    assert.close({ 1 / 3, 1 / 3, 1 / 3 }, gradients(op "Min", 1, 1, 1), 0)
    assert.close({ { 0.5, 0, 0.5 } }, gradients(op "ReduceMax", { 3, 1, 3 }), 0)
    assert.close({ { 0, 1, 0 } }, gradients(op "ReduceMin", { 3, NAN, -INF }), 0)
  end)

  it("go to the bounds of Clip, and are shared with the tensors that clamp takes", function()
    assert.close({ { 0, 0.5, 1, 0.5, 0 }, 1.5, 1.5 }, gradients(ty.clamp, { 0, 1, 2, 3, 4 }, 1, 3), 0)
    assert.close({ { 0, 0, 1, 0, 0 }, 2, 2 }, gradients(op "Clip", { 0, 1, 2, 3, 4 }, 1, 3), 0)
    assert.close({ { 0, 0 }, 0, 2 }, gradients(op "Clip", { 0, 5 }, 3, 1), 0)
  end)

  it("are finite where a power of 0 is flat", function()
    assert.close({ { 0, 1, 0, INF }, { 0, 0, 0, 0 } }, gradients(op "Pow", { 0, 0, 0, 0 }, { 0, 1, 2, 0.5 }), 0)
  end)

  it("keep a mean of more elements than float16 can count", function()
    local x = ty.zeros({ 1 << 17 }, { dtype = "float16", requires_grad = true })
    x:mean():backward()
    assert.equal(2 ^ -17, x.grad[1])
  end)
end)

describe("shape rules", function()
  local x = ty.ones { 2, 3 }

  local function ints(data)
    return ty.tensor(data, { dtype = "int64" })
  end

  for _, case in ipairs {
    { "WrongShape", "[2, 3] and [4]", "Add", { x, ty.ones { 4 } } },
    { "WrongDType", "one dtype", "Mul", { x, x:to "float64" } },
    { "WrongDType", "got 8", "Cast", { x }, { to = 8 } },
    { "AxisOutOfRange", "axis 2", "ReduceSum", { x, ints { 2 } } },
    { "AxisOutOfRange", "twice", "ReduceMax", { x, ints { 0, -2 } } },
    { "WrongShape", "rank 1", "ReduceMean", { x, ints { { 0 } } } },
    { "AxisOutOfRange", "scalar", "Softmax", { ty.ones {} } },
    { "WrongShape", "empty", "ArgMax", { ty.ones { 0 } } },
    { "WrongShape", "negative", "ConstantOfShape", { ints { 2, -1 } } },
    { "WrongShape", "at most 12", "ConstantOfShape", { ty.ones({ 13 }, { dtype = "int64" }) } },
    { "WrongShape", "one element", "ConstantOfShape", { ints { 2 } }, { value = x } },
    { "InvalidValue", "step", "Range", { ints(0), ints(1), ints(0) } },
    { "SizeOverflow", "too large", "Range", { ints(math.mininteger), ints(math.maxinteger), ints(1) } },
    { "InvalidValue", "finite", "Range", { ty.tensor(0), ty.tensor(INF), ty.tensor(1) } },
    { "InvalidValue", "low <= high", "RandomUniform", {}, { shape = { 1 }, low = 2 } },
    { "WrongDType", "floating", "RandomNormal", {}, { shape = { 1 }, dtype = 7 } },
    { "WrongShape", "[4]", "Pad", { x, ints { 1, 1 } } },
    { "WrongShape", "empty axis", "Pad", { ty.ones { 0 }, ints { 1, 1 } }, { mode = "wrap" } },
    { "InvalidValue", "negative", "Tile", { x, ints { 1, -1 } } },
    { "InvalidValue", "got 4", "TopK", { x, ints { 4 } } },
    { "InvalidValue", "depth", "OneHot", { ints { 0 }, ints(0), ints { 0, 1 } } },
    { "WrongShape", "one element", "CumSum", { x, ints {} } },
  } do
    local kind, part, name = table.unpack(case)
    it(("refuse for %s with %q"):format(name, part), function()
      local err = assert.raises("EagerError.ShapeInferEngine", ty.op, table.unpack(case, 3))
      assert.equal(kind, err.source.kind)
      assert.contains(err, part)
    end)
  end
end)
