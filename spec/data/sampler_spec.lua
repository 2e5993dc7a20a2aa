local files = require "spec.support.files"
local ty = require "tycho"

local function take(sampler, count)
  local batches = {}
  for i = 1, count do
    batches[i] = sampler:next():totable()
  end
  return batches
end

describe("ty.data.sampler", function()
  it("gives each item once an epoch", function()
    for _, count in ipairs { 1, 2, 15, 16, 17, 1000 } do
      local order = ty.data.sampler({ count = count, batch = count }):next():totable()
      table.sort(order)
      assert.same(ty.arange(count):totable(), order)
    end
  end)

  it("puts each item in each place about equally often", function()
    local count, epochs, seen = 5, 2000, {}
    for _, order in ipairs(take(ty.data.sampler { count = count, batch = count }, epochs)) do
      for place, item in ipairs(order) do
        seen[place + count * item] = (seen[place + count * item] or 0) + 1
      end
    end
    local chi_squared, expected = 0, epochs / count
    for cell = 1, count * count do
      chi_squared = chi_squared + (seen[cell] - expected) ^ 2 / expected
    end
    assert.is_true(chi_squared * (count - 1) / count < 39.25, chi_squared) -- 16 degrees of freedom, p = 0.001
  end)

  it("follows its seed alone, and changes the order each epoch", function()
    local first = take(ty.data.sampler { count = 50, batch = 50, seed = 3 }, 2)
    ty.rand { 1 }
    assert.same(first, take(ty.data.sampler { count = 50, batch = 50, seed = 3 }, 2))
    assert.not_same(first[1], first[2])
    assert.not_same(first, take(ty.data.sampler { count = 50, batch = 50, seed = 4 }, 2))
  end)

  it("keeps or drops a short last batch", function()
    local keeping = ty.data.sampler { count = 5, batch = 2, shuffle = false }
    assert.same({ { 0, 1 }, { 2, 3 }, { 4 }, { 0, 1 } }, take(keeping, 4))
    local dropping = ty.data.sampler { count = 5, batch = 2, shuffle = false, drop_last = true }
    assert.same({ { 0, 1 }, { 2, 3 }, { 0, 1 } }, take(dropping, 3))
    assert.same({ 3, 2, 2 }, { #keeping, #dropping, dropping.epoch })
  end)

  it("goes on from a saved state with the same batches, among a trillion items too", function()
    for _, count in ipairs { 10, 1 << 40 } do
      local settings, path = { count = count, batch = 4, seed = 9 }, files.path()
      local sampler, resumed = ty.data.sampler(settings), ty.data.sampler(settings)
      take(sampler, 4)
      ty.save(path, sampler:state())
      resumed:load(ty.load(path))
      assert.same(take(sampler, 5), take(resumed, 5))
    end
  end)

  it("batches tensors and lists alike, to the end of the epoch", function()
    local sampler, words, seen = ty.data.sampler { count = 3, batch = 2 }, { "a", "b", "c" }, ""
    for rows, batch in sampler:batches(ty.tensor { { 1, 0 }, { 2, 0 }, { 3, 0 } }, words) do
      for i, word in ipairs(batch) do
        assert.equal(words[rows[i][1]], word)
        seen = seen .. word
      end
    end
    assert.same({ 3, 2 }, { #seen, sampler.epoch })
  end)

  it("refuses bad settings, another sampler's state and items of another length", function()
    assert.raises("ArgumentError.WrongType", ty.data.sampler, { count = 3 })
    assert.raises("ArgumentError.InvalidValue", ty.data.sampler, { count = 0, batch = 1 })
    assert.raises("ArgumentError.InvalidValue", ty.data.sampler, { count = 3, batch = 4, drop_last = true })
    local sampler = ty.data.sampler { count = 10, batch = 4 }
    local before = sampler:state()
    for key, value in pairs { count = 11, seed = 1, position = 12, epoch = 0 } do
      local state = sampler:state()
      state[key] = value
      assert.contains(assert.raises("ArgumentError.InvalidValue", sampler.load, sampler, state), key)
    end
    assert.raises("ArgumentError.WrongShape", sampler.batches, sampler, ty.zeros { 10 }, { 1, 2 })
    assert.same(before, sampler:state())
  end)
end)
