local isas = require "spec.support.isas"
local ty = require "tycho"

local INF, NAN = math.huge, 0 / 0
local ULPS = { exp = 1.5, log = 1, tanh = 1.5, erf = 1.5, sigmoid = 3 }

describe("the float32 functions", function()
  isas.each(function(isa, run)
    it("stay within their ulps with " .. isa, function()
      local count = 0
      for name, worst in run({ "spec/cpu/accuracy.lua", 20011 }):gmatch "(%a+)\t(%S+)" do
        assert(tonumber(worst) and tonumber(worst) <= ULPS[name], ("%s is off by %s ulps"):format(name, worst))
        count = count + 1
      end
      assert.equal(5, count)
    end)
  end, pending)

  it("treat zeros, infinities and NaN as C's library does", function()
    local x = ty.tensor { -INF, -1e30, -0.0, 0, 1e30, INF, NAN }
    assert.close({ 0, 0, 1, 1, INF, INF, NAN }, x:exp(), 0)
    assert.close({ NAN, NAN, -INF, -INF, 30 * math.log(10), INF, NAN }, x:log(), 1e-7)
    assert.close({ -1, -1, 0, 0, 1, 1, NAN }, x:tanh(), 0)
    assert.close({ -1, -1, 0, 0, 1, 1, NAN }, x:erf(), 0)
    assert.close({ 0, 0, 0.5, 0.5, 1, 1, NAN }, x:sigmoid(), 0)
    assert.equal(-INF, 1 / x:tanh()[3])
    assert.equal(-INF, 1 / x:erf()[3])
  end)

  it("keep GELU's lower tail accurate, where 1 + erf would cancel", function()
    local x = ty.arange(-12, 6, 0.01)
    assert.close(x:to("float64"):gelu(), x:gelu(), { relative = 1e-5 })
  end)
end)

describe("long reductions", function()
  it("lose no small terms, along either axis", function()
    local tenth = ty.tensor(0.1):item()
    assert.close(tenth * 2 ^ 24, ty.tensor(0.1):expand({ 1 << 24 }):sum():item(), { relative = 1e-6 })
    local sums = ty.full({ 1 << 17, 16 }, 0.1):sum(1)
    assert.close(tenth * 2 ^ 17, sums[16], { relative = 1e-5 })
  end)

  it("are carried in float32 for 16-bit floats", function()
    assert.equal(4096, ty.ones({ 4096 }, { dtype = "bfloat16" }):sum():item())
    assert.equal(1000, ty.full({ 4096 }, 1000, { dtype = "float16" }):mean():item())
  end)

  it("find a NaN wherever it is", function()
    for _, position in ipairs { 1, 8, 33, 513, 32769, 70001 } do
      local x = ty.arange(0, 70001.0)
      x[position] = NAN
      assert.close({ NAN, NAN, position - 1 }, { x:max():item(), x:min():item(), x:argmax():item() }, 0)
    end
  end)

  it("give a softmax over many classes that sums to 1", function()
    ty.seed(1)
    assert.close(1, ty.randn({ 300000 }):softmax(1):to("float64"):sum():item(), 2e-7)
  end)
end)

describe("conversion", function()
  it("rounds float64 to 16 bits once", function()
    local above_tie = ty.tensor({ 1 + 2 ^ -8 + 2 ^ -40, 1 + 2 ^ -11 + 2 ^ -40 }, { dtype = "float64" })
    assert.equal(1 + 2 ^ -7, above_tie:to("bfloat16")[1])
    assert.equal(1 + 2 ^ -10, above_tie:to("float16")[2])
  end)

  it("saturates a float that an integer cannot hold", function()
    assert.same({ 127, -128, 0, -1 }, ty.tensor({ 1e9, -INF, NAN, -1.9 }):to("int8"):totable())
  end)

  isas.each(function(isa, run)
    it("takes every 16-bit float to float32 and back with " .. isa, function()
      local source = [[
        local ty = require "tycho"
        for _, dtype in ipairs { "float16", "bfloat16" } do
          local all = ty.from_bytes(ty.arange(65536):to("uint16"):bytes(), dtype)
          local wide = all:to "float32"
          io.write(wide:to "float64":eq(all:to "float64"):sum():item(), " ", wide:to(dtype):eq(all):sum():item(), " ")
        end]]
      local halves, brains = 65536 - 2 * 1023, 65536 - 2 * 127 -- all but the NaNs
      assert.equal(("%d %d %d %d "):format(halves, halves, brains, brains), run { "-e", source })
    end)
  end, pending)
end)
