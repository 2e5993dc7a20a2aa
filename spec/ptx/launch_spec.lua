local child = require "spec.support.child"
local cuda = require "spec.support.cuda"
local ty = require "tycho"

local ONE = { blocks = 1, threads = 4 }

local function scale_kernel(module, settings)
  local parameters = { { "x", "f32*", align = 8 }, { "out", "f32*" }, { "factor", "u32" } }
  local k, x, out, factor = (module or ty.ptx.module()):kernel("scale", parameters, settings)
  out[k.thread.x] = x[k.thread.x] * factor:to "f32"
  return k
end

local function vector(values, requires_grad)
  return ty.tensor(values, { device = cuda.DEVICE, requires_grad = requires_grad })
end

describe("launch", function()
  it("says to move a tensor that is on the CPU", function()
    local k = scale_kernel()
    local err = assert.raises("ArgumentError.WrongDevice", k.launch, k, { ty.ones { 4 }, ty.ones { 4 }, 2 }, ONE)
    assert.equal('scale: x must be on a CUDA device, got cpu; move it with :to "cuda"', err.message)
  end)

  cuda.it("refuses wrong arguments and grids, and writes nothing", function()
    local k, x, out = scale_kernel(), vector { 1, 2, 3, 4 }, vector { 9, 9, 9, 9 }
    local wide, leaf = vector { { 1, 2 }, { 3, 4 }, { 5, 6 }, { 7, 8 } }, vector({ 9, 9, 9, 9 }, true)
    -- stylua: ignore
    for _, case in ipairs {
      { "InvalidValue", "scale takes { x, out, factor }, got 2 arguments", { x, out } },
      { "WrongType", "out must be a tensor", { x, 2, 2 } },
      { "WrongType", "factor must be a number", { x, out, x } },
      { "InvalidValue", "factor is u32, which cannot hold -1", { x, out, -1 } },
      { "InvalidValue", "factor is u32, which cannot hold 0.5", { x, out, 0.5 } },
      { "WrongDType", "x must be float32, got float64", { x:to "float64", out, 2 } },
      { "InvalidValue", "x must be contiguous", { wide:select(2, 1), out, 2 } },
      { "InvalidValue", "x must start at a multiple of 8 bytes", { wide:flatten():narrow(1, 2, 4), out, 2 } },
      { "InvalidValue", "writes to out, which requires a gradient", { x, leaf, 2 } },
      { "InvalidValue", "needs the setting blocks", { x, out, 2 }, { threads = 4 } },
      { "InvalidValue", "needs the setting threads", { x, out, 2 }, { blocks = 1 } },
      { "UnknownSetting", "blocks", { x, out, 2 }, { block = 1, threads = 4 } },
      { "InvalidValue", "along y must be from 0 to 65535", { x, out, 2 }, { blocks = { 1, 65536 }, threads = 4 } },
      { "InvalidValue", "threads along x must be from 1 to 1024", { x, out, 2 }, { blocks = 1, threads = 0 } },
      { "InvalidValue", "1 to 3 axes", { x, out, 2 }, { blocks = { 1, 1, 1, 1 }, threads = 4 } },
    } do
      assert.contains(assert.raises("ArgumentError." .. case[1], k.launch, k, case[3], case[4] or ONE), case[2])
    end
    k:launch({ x, out, 2 }, { blocks = { 1, 0 }, threads = 4 })
    assert.same({ { 9, 9, 9, 9 }, { 9, 9, 9, 9 } }, { out:totable(), leaf:totable() })
    k:launch({ x, out, 2 }, ONE)
    assert.same({ 2, 4, 6, 8 }, out:totable())
  end)

  cuda.it("uses the threads that the kernel was made for, and no others", function()
    local k, x = scale_kernel(nil, { threads = 2 }), vector { 1, 2, 3, 4 }
    k:launch({ x, x, 10 }, { blocks = 1 })
    assert.same({ 10, 20, 3, 4 }, x:totable())
    assert.contains(assert.raises("ArgumentError.InvalidValue", k.launch, k, { x, x, 2 }, ONE), "threads = {2, 1, 1}")
  end)

  cuda.it("passes every type of number, and gives each axis its place", function()
    local parameters = { { "out", "f64*" }, { "a", "s32" }, { "b", "u64" }, { "c", "f32" }, { "d", "f64" } }
    local k, out, a, b, c, d = ty.ptx.module():kernel("numbers", parameters)
    local place = k.block.z * 4 + k.block.y * 2 + k.thread.z
    out[place] = a:to "f64" + b:to "f64" + c:to "f64" + d * place:to "f64"
    local result = ty.zeros({ 8 }, { dtype = "float64", device = cuda.DEVICE })
    k:launch({ result, -3, 1 << 40, 0.5, 0.125 }, { blocks = { 1, 2, 2 }, threads = { 1, 1, 2 } })
    assert.close(ty.arange(8):to "float64" * 0.125 + (2 ^ 40 - 2.5), result, 0)
  end)

  cuda.it("counts as a write in place for the tensors that the kernel stores to, and no others", function()
    local k, weight = scale_kernel(), vector({ 1, 1, 1, 1 }, true)
    local read, written = vector { 1, 2, 3, 4 }, vector { 1, 2, 3, 4 }
    local from_read, from_written = (weight * read):sum(), (weight * written):sum()
    k:launch({ read, written, 2 }, ONE)
    from_read:backward()
    assert.same({ 1, 2, 3, 4 }, weight.grad:totable())
    assert.raises("AutogradError.ModifiedInPlace", from_written.backward, from_written)
    ty.no_grad(k.launch, k, { read, weight, 3 }, ONE)
    assert.same({ 3, 6, 9, 12 }, weight:totable())
  end)

  cuda.it("compiles again when the module has grown", function()
    local m, x = ty.ptx.module(), vector { 1, 2, 3, 4 }
    local first = scale_kernel(m)
    first:launch({ x, x, 2 }, ONE)
    local second, out = m:kernel("clear", { { "out", "f32*" } })
    out[0] = 0
    second:launch({ x }, ONE)
    out[1] = 0
    second:launch({ x }, ONE)
    first:launch({ x, x, 2 }, ONE)
    assert.same({ 0, 0, 12, 16 }, x:totable())
  end)

  cuda.it("validates first, and refuses a target that the device cannot run", function()
    local x = vector { 1, 2, 3, 4 }
    local k = scale_kernel(ty.ptx.module { target = "sm_75" })
    k:cp_async_commit()
    assert.raises("ValidationError.SmTooLow", k.launch, k, { x, x, 2 }, ONE)
    k = scale_kernel(ty.ptx.module { target = "sm_999" })
    assert.contains(assert.raises("ValidationError.UnsupportedTarget", k.launch, k, { x, x, 2 }, ONE), "ty.ptx.target")
  end)

  cuda.it_simulated("refuses more shared memory than the device has", function()
    local k, x = scale_kernel(), vector { 1, 2, 3, 4 }
    k:shared("u8", 200000)
    assert.contains(assert.raises("ArgumentError.InvalidValue", k.launch, k, { x, x, 2 }, ONE), "cuda:0 allows 166912")
  end)

  cuda.it_simulated("reports an overrun of one element with the script's line", function()
    local k, x = scale_kernel(), vector { 1, 2, 3 }
    local err = assert.raises("DeviceError.DriverFailed", k.launch, k, { x, x, 2 }, ONE)
    assert.matches(
      "ld.global.f32, launch_spec.lua:%d+%), block %(0,0,0%), thread %(3,0,0%): .*out%-of%-bounds",
      err.message
    )
  end)

  cuda.it("lets a script end with modules that are loaded", function()
    local source = [[
      local ty = require "tycho"
      local k, x = ty.ptx.module():kernel("seven", { { "x", "f32*" } })
      x[0] = 7
      KEPT = { k, ty.zeros({}, { device = "cuda" }) }
      k:launch({ KEPT[2] }, { blocks = 1, threads = 1 })
      print(KEPT[2]:item())
    ]]
    assert.equal("7.0\n", child.output(source, { env = cuda.environment(), stock = true }))
  end)
end)
