local ty = require "tycho"

local DRAWS = 20000

-- Five standard deviations of a frequency, at the worst probability.
local NOISE = { absolute = 5 * math.sqrt(0.25 / DRAWS) }

local function frequencies(classes, draws)
  return draws:one_hot(classes, { dtype = "float64" }):mean(1):totable()
end

describe("sampling", function()
  before_each(function()
    ty.seed(1)
  end)

  it("draws ones at their probabilities", function()
    local shares = ty.tensor({ 0, 0.2, 1 }):expand({ DRAWS, 3 }):bernoulli():mean(1):totable()
    assert.close({ 0, 0.2, 1 }, shares, NOISE)
    assert.same({ 0, 1 }, { shares[1], shares[3] })
  end)

  it("draws classes in proportion, and never one of weight 0", function()
    local shares = frequencies(7, ty.tensor({ 0, 1, 0, 5, 2, 2, 0 }):multinomial(DRAWS, { replacement = true }))
    assert.close({ 0, 0.1, 0, 0.5, 0.2, 0.2, 0 }, shares, NOISE)
    assert.same({ 0, 0, 0 }, { shares[1], shares[3], shares[7] })
    assert.same({ { 2 }, { 0 } }, ty.tensor({ { 0, 0, 3e38 }, { 1e-40, 0, 0 } }):multinomial(1):totable())
    assert.same({ 0, 0 }, ty.ones({ 1 }):multinomial(2, { replacement = true }):totable())
  end)

  it("without replacement, draws the second class from those that are left", function()
    local draws = ty.tensor({ 2, 0, 1, 1 }):expand({ DRAWS, 4 }):multinomial(2)
    local first, second = draws:select(2, 1), draws:select(2, 2)
    assert.is_false(first:eq(second):any())
    assert.close({ 1 / 2, 0, 1 / 4, 1 / 4 }, frequencies(4, first), NOISE)
    assert.close({ 1 / 3, 0, 1 / 3, 1 / 3 }, frequencies(4, second), NOISE)
  end)

  it("shuffles into every order, and the same one for a seed", function()
    local order = ty.randperm(1000)
    assert.is_true(order:sort():equal(ty.arange(1000)))
    ty.seed(1)
    assert.is_true(order:equal(ty.randperm(1000)))
    local counts = {}
    for _ = 1, 600 do
      local key = table.concat(ty.randperm(3):totable())
      counts[key] = (counts[key] or 0) + 1
    end
    for _, key in ipairs { "012", "021", "102", "120", "201", "210" } do
      assert.close(100, counts[key], { absolute = 5 * math.sqrt(600 * 5 / 36) })
    end
    assert.same({ 0 }, ty.randperm(0).shape)
  end)

  it("refuses what cannot be drawn, and leaves the random state", function()
    local before = ty.random_state()
    local function refuses(part, ...)
      assert.contains(assert.raises("ArgumentError.InvalidValue", ...), part)
    end
    refuses("got 1.5 at position 1", ty.bernoulli, ty.tensor { 0, 1.5 })
    refuses("got -1.0 at position 0", ty.multinomial, ty.tensor { -1, 2 }, 1)
    refuses("at position 1", ty.multinomial, ty.tensor { 1, 0 / 0 }, 1)
    refuses("got 0 at position 1", ty.multinomial, ty.tensor { { 1, 1 }, { 0, 0 } }, 1)
    refuses("replacement = true", ty.multinomial, ty.tensor { 1, 0, 1 }, 3)
    refuses("small enough for int8", ty.randperm, 200, { dtype = "int8" })
    assert.raises("ArgumentError.WrongShape", ty.multinomial, ty.ones { 1, 1, 1 }, 1)
    assert.same(before, ty.random_state())
  end)
end)

describe("a draw that runs out of memory", function()
  it("leaves the random state alone", function()
    local weights, refusals = ty.ones { 1 << 14 }, 0
    finally(function()
      ty.set_memory_limit(nil)
    end)
    local calls = { { ty.randperm, 1 << 14 }, { ty.bernoulli, weights }, { ty.multinomial, weights, 2 } }
    calls[4] = { ty.nn.Linear, 128, 128 }
    for _, call in ipairs(calls) do
      local before = ty.random_state()
      for limit = 1, math.maxinteger, 1 << 15 do
        ty.set_memory_limit(limit)
        if pcall(table.unpack(call)) then
          break
        end
        refusals = refusals + 1
        assert.same(before, ty.random_state())
      end
    end
    assert.is_true(refusals >= 16)
  end)
end)
