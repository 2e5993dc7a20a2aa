local isas = require "spec.support.isas"
local philox = require "spec.support.philox"
local ty = require "tycho"

local COUNT = 200000

local function start_at(seed, stream)
  ty.set_random_state { version = 1, seed = seed, stream = stream }
end

-- The largest gap between a sample's distribution function and `expected`, at these points.
local function largest_gap(sample, first, last, step, expected)
  local gap = 0
  for x = first, last, step do
    gap = math.max(gap, math.abs(sample:le(x):sum():item() / COUNT - expected(x)))
  end
  return gap
end

-- Kolmogorov's bound, which a true sample exceeds once in a thousand times.
local LIKELY_GAP = 1.95 / math.sqrt(COUNT)

describe("random numbers", function()
  it("have a reference that gives Philox's published answers", function()
    assert.same({ 0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8 }, philox.draw(0, 0, 0))
    assert.same({ 0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd }, philox.draw(-1, -1, -1))
    local digits_of_pi = philox.draw(0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88)
    assert.same({ 0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1 }, digits_of_pi)
  end)

  it("come from Philox, a stream to each call", function()
    local seed, stream = 0x299f31d0a4093822, 0x0370734413198a2e
    start_at(seed, stream)
    for call = 0, 1 do
      local drawn = ty.rand { 20001 }
      for _, i in ipairs { 0, 1, 2, 3, 4, 511, 512, 8191, 8192, 20000 } do
        assert.equal(philox.unit_float(seed, stream + call, i), drawn[i + 1])
      end
    end
  end)

  for _, dtype in ipairs { "float32", "float64" } do
    it("are uniform, and normal, in " .. dtype, function()
      ty.seed(1)
      local uniform, normal = ty.rand({ COUNT }, { dtype = dtype }), ty.randn({ COUNT }, { dtype = dtype })
      assert.is_true(LIKELY_GAP > largest_gap(uniform, 0, 1, 1 / 32, function(x)
        return x
      end))
      assert.is_true(LIKELY_GAP > largest_gap(normal, -4, 4, 1 / 4, function(x)
        return (1 + ty.tensor(x / math.sqrt(2), { dtype = "float64" }):erf():item()) / 2
      end))
      local neighbours = normal:narrow(1, 1, COUNT - 1) * normal:narrow(1, 2, COUNT - 1)
      assert.close(0, neighbours:mean():item(), 4 / math.sqrt(COUNT))
    end)
  end

  it("give each integer of a range as often", function()
    ty.seed(2)
    assert.is_true(LIKELY_GAP > largest_gap(ty.randint(-3, 4, { COUNT }), -4, 3, 1, function(x)
      return (x + 4) / 7
    end))
  end)

  it("never round up to 1 in 16 bits", function()
    assert.equal(1 - 2 ^ -8, ty.rand({ COUNT }, { dtype = "bfloat16" }):max():item())
    assert.equal(1 - 2 ^ -11, ty.rand({ COUNT }, { dtype = "float16" }):max():item())
  end)

  it("do not depend on the threads #threads", function()
    local before, found = ty.threads(), {}
    finally(function()
      ty.set_threads(before)
    end)
    for threads = 1, 3 do
      ty.set_threads(threads)
      ty.seed(3)
      found[threads] = ty.randn({ 70001 }):dropout(0.5):bytes()
    end
    assert.is_true(found[1] == found[2] and found[1] == found[3])
  end)

  isas.each(function(isa, run)
    it("drop the elements for which rand would draw less than p, with " .. isa, function()
      local source = [[
        local ty = require "tycho"
        local state = { version = 1, seed = 0x299f31d0a4093822, stream = 0x0370734413198a2e }
        ty.set_random_state(state)
        local kept = ty.ones({ 70001 }):dropout(0.375):gt(0)
        ty.set_random_state(state)
        print(ty.equal(kept, ty.rand({ 70001 }):ge(0.375)))]]
      assert.equal("true\n", run { "-e", source })
    end)
  end, pending)
end)
