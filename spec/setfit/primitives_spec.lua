local ty = require "tycho"

local setfit = ty.setfit
local NAN = 0 / 0

local function raises(kind, fields, ...)
  local err = assert.raises("OpError." .. kind, ...)
  for key, value in pairs(fields) do
    assert.same(value, err[key])
  end
  return err
end

local rows = ty.tensor { { 0, 1 }, { 2, 3 }, { 4, 5 } }
local hidden = ty.tensor { { { 1, 2 }, { 3, 4 } }, { { 5, 6 }, { 70, 80 } } }

describe("the SetFit primitives", function()
  it("compute their formulas, from lists and from tensors", function()
    for _, as_tensor in ipairs { false, true } do
      local function given(list)
        return as_tensor and ty.tensor(list, { dtype = "int64" }) or list
      end
      assert.same({ { { 4, 5 } }, { { 0, 1 } } }, setfit.embedding_gather(rows, given { 2, 0 }, 2, 1):totable())
      assert.same({ { { { 0, -1e9 } } } }, setfit.additive_attention_mask(given { 1, 0 }, 1, 2):totable())
      assert.close({ { 2, 3 }, { 5, 6 } }, setfit.masked_mean_pool(hidden, given { 1, 1, 1, 0 }))
      assert.close(2.5, setfit.mse_loss(ty.tensor { 1, 2 }, given { 2, 4 }))
      assert.close(
        0.18,
        setfit.pair_cosine_mse(ty.tensor { { 3, 4 }, { 1, 0 } }, ty.tensor { { 1, 0 }, { 2, 0 } }, given { 0, 1 })
      )
    end
    local x = ty.tensor { { 3, 4 }, { 3e30, 4e30 }, { 0, 0 }, { 3e-3, 4e-3 } }
    assert.close({ { 0.6, 0.8 }, { 0.6, 0.8 }, { 0, 0 }, { 0.3, 0.4 } }, setfit.l2_normalize_rows(x, 0.01))
    assert.close({ 1, 1, 0, 0.25 }, setfit.cosine_similarity_rows(x, x, 0.01))
  end)

  it("have the gradient of finite differences, end to end", function()
    local function loss(table_)
      local pooled = setfit.masked_mean_pool(setfit.embedding_gather(table_, { 0, 1, 2, 1 }, 2, 2), { 1, 1, 1, 0 })
      local unit = setfit.l2_normalize_rows(pooled, 1e-6)
      return setfit.pair_cosine_mse(unit, pooled:flip(1) + 1, { 1, 0 }) + unit[1][1]
    end
    local data, step = { { 0.3, -1 }, { 0.8, 0.1 }, { -0.5, 0.7 } }, 1e-6
    local leaf = ty.tensor(data, { dtype = "float64", requires_grad = true })
    loss(leaf):backward()
    for i = 1, 6 do
      local nudge = ty.zeros({ 3, 2 }, { dtype = "float64" })
      nudge:flatten()[i] = step
      assert.close(((loss(leaf + nudge) - loss(leaf - nudge)) / (2 * step)):item(), leaf.grad:flatten()[i], 1e-6)
    end
  end)

  it("give a finite gradient at a row of zeros", function()
    local x = ty.zeros({ 1, 2 }, { requires_grad = true })
    setfit.l2_normalize_rows(x, 0.5):sum():backward()
    assert.same({ { 2, 2 } }, x.grad:totable())
  end)
end)

describe("OpError", function()
  it("ShapeMismatch", function()
    raises("ShapeMismatch", { expected = { 0, 0 }, got = { 2, 2, 2 } }, setfit.embedding_gather, hidden, {}, 0, 0)
    raises("ShapeMismatch", { expected = { 2, 2 }, got = { 1 } }, setfit.embedding_gather, rows, { 0 }, 2, 2)
    raises("ShapeMismatch", { expected = { 0, 0, 0 } }, setfit.masked_mean_pool, rows, {})
    raises("ShapeMismatch", { expected = { 3, 2 }, got = { 2, 2 } }, setfit.cosine_similarity_rows, rows, hidden[1], 1)
  end)

  it("ZeroDimension", function()
    raises("ZeroDimension", { which = "batch" }, setfit.embedding_gather, rows, {}, 0, 0)
    raises("ZeroDimension", { which = "seq" }, setfit.additive_attention_mask, {}, 1, 0)
    raises("ZeroDimension", { which = "hidden" }, setfit.l2_normalize_rows, ty.zeros { 1, 0 }, -1)
    raises("ZeroDimension", { which = "vocab_size" }, setfit.embedding_gather, ty.zeros { 0, 2 }, { 0 }, 1, 1)
  end)

  it("ShapeOverflow", function()
    raises("ShapeOverflow", { dims = { 1 << 31, 1 << 31, 2 } }, setfit.embedding_gather, rows, {}, 1 << 31, 1 << 31)
    raises("ShapeOverflow", { dims = { 1 << 62, 2 } }, setfit.additive_attention_mask, {}, 1 << 62, 2)
  end)

  it("LengthMismatch", function()
    raises("LengthMismatch", { ids = 4, mask = 3 }, setfit.masked_mean_pool, hidden, { 1, 2, 3 })
    raises("LengthMismatch", { ids = 3, mask = 1 }, setfit.pair_cosine_mse, rows, rows, { 1 })
  end)

  it("InvalidEpsilon, as a float32", function()
    for eps, bits in pairs { [0] = 0, [1e-60] = 0, [-1] = 0xbf800000, [1e60] = 0x7f800000 } do
      raises("InvalidEpsilon", { eps_bits = bits }, setfit.l2_normalize_rows, rows * NAN, eps)
    end
    local err = raises("InvalidEpsilon", {}, setfit.l2_normalize_rows, rows, NAN)
    assert.is_true(err == raises("InvalidEpsilon", {}, setfit.cosine_similarity_rows, rows, rows, NAN))
    assert.equal(-1, raises("InvalidEpsilon", {}, setfit.l2_normalize_rows, rows, -1):epsilon())
    assert.raises("ArgumentError.WrongType", setfit.l2_normalize_rows, rows)
  end)

  it("OutOfVocabulary", function()
    local err = raises(
      "OutOfVocabulary",
      { id = 9, vocab_size = 3, position = 1 },
      setfit.embedding_gather,
      rows,
      { 1, 9 },
      1,
      2
    )
    assert.equal("embedding_gather: token id 9 at ids[2] is outside the vocabulary (0 to 2)", err.message)
    raises("OutOfVocabulary", { id = -1, position = 0 }, setfit.embedding_gather, rows, { -1, 9 }, 2, 1)
  end)

  it("NonBinaryMaskValue and AllPaddingRow", function()
    raises("NonBinaryMaskValue", { value = 2, position = 3 }, setfit.masked_mean_pool, hidden, { 0, 0, 1, 2 })
    raises("AllPaddingRow", { row = 1 }, setfit.additive_attention_mask, { 1, 0, 0, 0 }, 2, 2)
  end)

  it("NonFiniteInput, also after a table that was clean has changed", function()
    local table_ = rows:clone()
    setfit.embedding_gather(table_, { 0 }, 1, 1)
    table_[3][1] = math.huge
    raises("NonFiniteInput", { position = 4 }, setfit.embedding_gather, table_, { 0 }, 1, 1)
    raises("NonFiniteInput", { position = 1 }, setfit.mse_loss, ty.ones { 2 }, { 1, NAN })
    raises("NonFiniteInput", { position = 4 }, setfit.pair_cosine_mse, rows, table_, { 1, 1, 1 })
    assert.close({ { 0.6, 0.8 } }, setfit.l2_normalize_rows(ty.tensor { { 2.4e38, 3.2e38 } }, 1))
  end)
end)
