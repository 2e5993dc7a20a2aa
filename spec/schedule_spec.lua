local ty = require "tycho"

local function factors(schedule, steps)
  local list = {}
  for step = 1, steps do
    list[step] = schedule(step)
  end
  return list
end

describe("ty.schedule", function()
  it("warmup rises to 1 and stays", function()
    assert.close({ 0.25, 0.5, 0.75, 1, 1 }, factors(ty.schedule.warmup { steps = 4 }, 5))
  end)

  it("linear falls after the warm-up, and stays at its end", function()
    assert.close({ 0.5, 1, 1, 0.75, 0.5, 0.25, 0, 0 }, factors(ty.schedule.linear { steps = 6, warmup = 2 }, 8))
    assert.close({ 1, 0.6, 0.2, 0.2 }, factors(ty.schedule.linear { steps = 2, final = 0.2 }, 4))
  end)

  it("cosine falls along half a wave", function()
    assert.close({ 1, 1, 0.775, 0.325, 0.1 }, factors(ty.schedule.cosine { steps = 4, warmup = 1, final = 0.1 }, 5))
  end)

  it("trapezoid holds until the cooldown", function()
    local schedule = ty.schedule.trapezoid { steps = 8, warmup = 2 }
    assert.close({ 0.5, 1, 1, 1, 1, 0.75, 0.5, 0.25, 0 }, factors(schedule, 9))
    assert.close({ 1, 1, 1 }, factors(ty.schedule.trapezoid { steps = 2, cooldown = 0 }, 3))
  end)

  it("can fall by a fraction of the run instead of by steps", function()
    local schedule = ty.schedule.trapezoid { steps = 1000, warmup = 4 }
    assert.close({ 0.25, 0.2, 0 }, { schedule(1, 0.1), schedule(5, 0.9), schedule(6, 1.5) })
  end)

  it("takes a warm-up as long as the run, or longer", function()
    assert.close({ 0.5, 1, 1 }, factors(ty.schedule.cosine { steps = 2, warmup = 2 }, 3))
    assert.close({ 0.1, 0.2, 0.3 }, factors(ty.schedule.linear { steps = 2, warmup = 10 }, 3))
  end)

  it("refuses bad settings and steps", function()
    assert.raises("ArgumentError.WrongType", ty.schedule.trapezoid)
    assert.raises("ArgumentError.WrongType", ty.schedule.linear, {})
    assert.raises("ArgumentError.UnknownSetting", ty.schedule.cosine, { steps = 5, cooldown = 0.5 })
    for key, value in pairs { steps = 0, warmup = -1, final = 2, cooldown = 0 / 0 } do
      local settings = { steps = 5 }
      settings[key] = value
      assert.contains(assert.raises("ArgumentError.InvalidValue", ty.schedule.trapezoid, settings), key)
    end
    assert.raises("ArgumentError.InvalidValue", ty.schedule.linear { steps = 5 }, 0)
  end)
end)
