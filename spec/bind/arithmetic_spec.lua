local ty = require "tycho"

local function of(dtype, data)
  return ty.tensor(data or { 1 }, { dtype = dtype })
end

local OPERATORS = {}
for _, symbol in ipairs { "+", "-", "*", "/", "//", "%" } do
  OPERATORS[symbol] = assert(load("local a, b = ...; return a " .. symbol .. " b"))
end

describe("operators", function()
  it("agree with Lua's on numbers, with a number on either side", function()
    local samples = { float64 = { -7.5, -2, 0.1, 1, 3.25 }, int64 = { -7, -2, 1, 3, 6 } }
    for dtype, values in pairs(samples) do
      for symbol, apply in pairs(OPERATORS) do
        for _, a in ipairs(values) do
          for _, b in ipairs(values) do
            local expected = apply(a, b)
            if symbol == "//" and dtype == "float64" then
              expected = math.floor((a - a % b) / b + 0.5) -- Lua takes the floor of the rounded quotient
            end
            local label = ("%s %s %s"):format(a, symbol, b)
            assert.close(expected, apply(of(dtype, a), of(dtype, b)), 1e-7, label)
            assert.close(expected, apply(of(dtype, a), b), 1e-7, label)
            assert.close(expected, apply(a, of(dtype, b)), 1e-7, label)
          end
        end
      end
    end
    assert.close(
      { 4, 9, 4, 8, -2, -3 },
      ty.cat { of("float32", { 2, 3 }) ^ 2, 2 ^ ty.tensor { 2, 3 }, -ty.tensor { 2, 3 } }
    )
  end)

  it("divide by zero as floats do, and refuse to for integers", function()
    assert.close({ math.huge, -math.huge, 0 / 0 }, ty.tensor { 1, -1, 0 } // 0)
    assert.equal("DivisionByZero", assert.raises("EagerError.Kernel", OPERATORS["//"], of "int32", 0).source.kind)
  end)

  it("promote dtypes as PyTorch does", function()
    local cases = {
      { "float32", of "int64", of "float32" },
      { "float32", of "float16", of "bfloat16" },
      { "float64", of "float32", of "float64" },
      { "int16", of "uint8", of "int8" },
      { "int8", of "bool", of "int8" },
      { "float32", of "float32", of("float64", 1) }, -- a tensor without axes counts only by its kind
      { "float64", of "int32", of("float64", 1) },
      { "uint8", of "uint8", 1 },
      { "float32", of "uint8", 0.5 },
      { "bfloat16", of "bfloat16", 0.1 },
      { "int64", of "bool", 1 },
      { "bool", of "bool", of "bool" },
    }
    for _, case in ipairs(cases) do
      assert.same({ case[1], case[1] }, { (case[2] + case[3]).dtype, (case[3] * case[2]).dtype })
    end
    assert.same({ "float32", "float32" }, { (of "int64" / of "int64").dtype, of("int64"):exp().dtype })
    assert.equal("int64", of("uint8"):sum().dtype)
  end)

  it("do not round a Lua number to 16 bits first", function()
    assert.equal(7, (of("float16", 2 ^ -14) * (7 * 2 ^ 14)):item())
  end)

  it("refuse other values", function()
    assert.contains(assert.raises("ArgumentError.WrongType", OPERATORS["+"], of "float32", {}), "a table")
    assert.raises("ArgumentError.WrongType", OPERATORS["+"], of "float32", "1")
    assert.raises("ArgumentError.WrongType", ty.add, 1, 2)
    assert.raises("ArgumentError.WrongType", ty.exp, of "float32", 2)
  end)
end)

describe("conditions", function()
  it("mean identity for ==, and are refused for <", function()
    local a, b = ty.ones { 1 }, ty.ones { 1 }
    assert.is_false(a == b)
    for _, source in ipairs { "a < b", "a <= 1", "1 > b" } do
      local err = assert.raises("ArgumentError.WrongType", load("local a, b = ...; return " .. source), a, b)
      assert.contains(err, "t:lt(u)")
      assert.contains(err, "t:item()")
    end
  end)

  it("compare elements", function()
    local t = of("uint8", { 0, 5, 255 })
    assert.same({ true, false, false }, t:lt(5):totable())
    assert.same({ true, false, true }, t:ne(5):totable())
    assert.same({ true, true, true }, t:gt(-1):totable())
    assert.same({ false, true, false }, (t:ge(5) & ~t:eq(255)):totable())
    assert.same({ 0, 1, 1 }, ty.where(t:gt(0), 1, t):totable())
    assert.same({ 3, 5, 9 }, t:clamp(3, 9):totable())
  end)

  it("give Lua booleans for whole tensors", function()
    local t, empty = ty.tensor { { 0, 2 }, { 0, 0 } }, ty.zeros { 0 }
    assert.same({ true, false, false, true }, { t:any(), t:all(), empty:any(), empty:all() })
    assert.same({ true, false }, t:any(2):totable())
    assert.same({ true, false, false }, { t:equal(t:clone()), t:equal(t + 1), t:equal(t[1]) })
    assert.same({ true, false }, { t:allclose(t + 1e-9), t:allclose(t + 1e-3) })
    assert.is_true(ty.allclose(t, t + 1e-3, { atol = 1e-2 }))
    local infinite, nan = ty.tensor(math.huge), ty.tensor(0 / 0)
    assert.same({ true, false, false }, { infinite:allclose(infinite), t:allclose(infinite), nan:allclose(nan) })
    assert.is_true(nan:allclose(nan, { equal_nan = true }))
  end)
end)

describe("reductions", function()
  local t = ty.tensor { { 1, 5, 3 }, { 4, 2, 6 } }

  it("take one axis, several or none", function()
    assert.same({ 21, 3.5, 6, 5 }, { t:sum():item(), t:mean():item(), t:max():item(), t:argmax():item() })
    assert.same({ { 9 }, { 12 } }, t:sum(2, { keepdim = true }):totable())
    assert.same({ { 21 } }, t:sum({ keepdim = true }):totable())
    assert.same({ 21 }, t:unsqueeze(1):sum({ 2, 3 }):totable())
    assert.same({ 0, 1, 0 }, t:argmin(1):totable())
    assert.close({ 1, 1 }, t:softmax(2):sum(2))
  end)

  it("refuse what has no answer", function()
    assert.raises("ArgumentError.WrongShape", ty.max, ty.zeros { 0 })
    assert.raises("ArgumentError.WrongShape", ty.argmax, ty.zeros { 2, 0 }, 2)
    assert.raises("ArgumentError.WrongDType", ty.mean, of "int64")
    assert.raises("ArgumentError.InvalidValue", t.sum, t, { 1, -2 })
    assert.raises("ArgumentError.UnknownSetting", t.sum, t, 1, { keepdims = true })
  end)
end)

describe("in place", function()
  it("updates and returns the tensor", function()
    local t = ty.tensor { 1, 2 }
    assert.equal(t, t:add_(1):mul_(of("float64", { 2, 4 })):sub_(ty.ones {}):div_(2))
    assert.same({ "float32", { 1.5, 5.5 } }, { t.dtype, t:totable() })
    assert.same({ 7, 7 }, t:copy_(of("int8", 7)):totable())
    assert.same({ 0, 0 }, t:zero_():totable())
  end)

  it("reads an overlapping operand before it writes", function()
    local t = ty.tensor { { 1, 2 }, { 3, 4 } }
    assert.same({ { 2, 5 }, { 5, 8 } }, t:add_(t:transpose(1, 2)):totable())
    local v = ty.arange(5)
    v:narrow(1, 2, 4):copy_(v:narrow(1, 1, 4))
    assert.same({ 0, 0, 1, 2, 3 }, v:totable())
  end)

  it("changes nothing when the result does not fit", function()
    local t = of("int32", { 1, 2 })
    assert.raises("ArgumentError.WrongDType", t.add_, t, 0.5)
    assert.raises("ArgumentError.WrongDType", t.div_, t, 2)
    assert.raises("EagerError.ShapeInferEngine", t.add_, t, of("int32", { { 1, 2 }, { 3, 4 } }))
    assert.raises("EagerError.MixedDeviceInputs", t.add_, t, t:to "meta")
    assert.same({ 1, 2 }, t:totable())
  end)
end)

describe("layers as functions", function()
  it("report a bad label or id with its place and range", function()
    local labels = of("int64", { { 0, 1 }, { 3, 2 } })
    local err = assert.raises("OpError.OutOfVocabulary", ty.cross_entropy, ty.zeros { 2, 2, 3 }, labels)
    assert.same({ 3, 3, 2 }, { err.id, err.vocab_size, err.position })
    assert.contains(err, "0 to 2")
    assert.equal(3, assert.raises("OpError.OutOfVocabulary", ty.embedding, ty.zeros { 3, 4 }, labels).id)
    assert.raises("ArgumentError.WrongDType", ty.embedding, ty.zeros { 3, 4 }, ty.zeros { 1 })
    assert.raises("ArgumentError.WrongShape", ty.cross_entropy, ty.zeros { 4, 3 }, labels)
  end)

  it("take their settings", function()
    local logits, labels = ty.zeros { 1, 2, 4 }, of("uint8", { { 1, 0 } })
    assert.close(math.log(4), ty.cross_entropy(logits, labels))
    assert.close({ { math.log(4), 0 } }, ty.cross_entropy(logits, labels, { ignore_index = 0, reduction = "none" }))
    assert.close({ -0.5, 0.5 }, ty.layer_norm(ty.tensor { 1, 3 }, nil, nil, { eps = 3 }))
    assert.close({ 1, 1 }, ty.rms_norm(ty.tensor { 1, 1 }, ty.tensor { 2, 2 }, { eps = 3 }))
    assert.raises("ArgumentError.InvalidValue", ty.gelu, logits, { approximate = "fast" })
    assert.raises("ArgumentError.InvalidValue", ty.rms_norm, logits, nil, { eps = -1 })
  end)

  it("attend causally, and give zeros for a row with every key masked", function()
    local function leaf(t)
      t.requires_grad = true
      return t
    end
    local q, k = leaf(ty.zeros { 1, 1, 2, 2 }), leaf(ty.randn { 1, 1, 2, 2 })
    local v = leaf(ty.tensor { { { { 2, 4 }, { 4, 8 } } } })
    assert.close({ { 2, 4 }, { 3, 6 } }, ty.attention(q, k, v, { causal = true })[1][1])
    local masks = { { { false, false }, { false, true } }, { { -math.huge, -math.huge }, { -math.huge, 0 } } }
    for _, mask in ipairs(masks) do
      local out = ty.attention(q, k, v, { mask = ty.tensor(mask) })
      assert.close({ { 0, 0 }, { 4, 8 } }, out[1][1])
      out:sum():backward()
      assert.is_true(ty.cat({ q.grad, k.grad, v.grad }):isfinite():all())
    end
  end)
end)
