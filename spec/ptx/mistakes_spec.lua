-- A mistake while building is a precise error at its line, after which the kernel is still good.
local child = require "spec.support.child"
local ty = require "tycho"

describe("building", function()
  local m, k, env
  before_each(function()
    m = ty.ptx.module()
    env = { m = m, ty = ty }
    k, env.x, env.raw, env.n, env.f =
      m:kernel("first", { { "x", "f32*" }, { "raw", "ptr" }, { "n", "u32" }, { "f", "f32" } })
    env.k, env.half, env.tile, env.p = k, k:reg "bf16", k:shared("f32", 8), env.n:eq(0)
    env.foreign = m:kernel("second", {}):reg "u32"
  end)

  -- stylua: ignore
  for _, case in ipairs {
    { "ty.ptx.module { traget = 'sm_80' }", "UnknownSetting", "target" },
    { "ty.ptx.module { target = 80 }", "WrongType", "target must be a string" },
    { "ty.ptx.target 'cpu'", "WrongDevice", "expected a CUDA device, got cpu" },
    { "m.kernel('k', {})", "WrongType", "call it with a colon" },
    { "m:kernel('first', {})", "InvalidValue", "already has a kernel named first" },
    { "m:kernel('a b', {})", "InvalidValue", 'got "a b"' },
    { "m:kernel(('k'):rep(64), {})", "InvalidValue", "at most 63 characters" },
    { "m:kernel('k', { 'x', 'ptr' })", "WrongType", "a name and a type" },
    { "m:kernel('k', { { 'x', 'ptr' }, { 'x', 'u32' } })", "InvalidValue", "two parameters are named x" },
    { "m:kernel('k', { { 'x', 'bfloat16*' } })", "InvalidValue", 'did you mean "bf16"' },
    { "m:kernel('k', { { 'x', 'f16' } })", "WrongType", "expected u32, s32, u64, s64, f32 or f64, got f16" },
    { "m:kernel('k', { { 'x', 'ptr', align = 12 } })", "InvalidValue", "a power of two" },
    { "m:kernel('k', { { 'x', 'ptr', alignment = 16 } })", "UnknownSetting", "align" },
    { "m:kernel('k', {}, { threads = { 64, 32 } })", "InvalidValue", "at most 1024 threads, got 2048" },
    { "k:reg 'u8'", "WrongType", "u32 holds such values" },
    { "k:reg()", "WrongType", "a type, a value or a pointer" },
    { "k.thread.w", "InvalidValue", '"x", "y", "z"' },
    { "n + f", "WrongType", 'add: expected u32, got f32; convert it with :to "u32"' },
    { "n * 1.5", "InvalidValue", "mul: u32 cannot hold 1.5" },
    { "n + -1", "InvalidValue", "u32 cannot hold -1" },
    { "n + nil", "WrongType", "a value or a number, got nil" },
    { "n + '1'", "WrongType", 'got the string "1"' },
    { "n + foreign", "InvalidValue", "kernel first cannot use a value of kernel second" },
    { "half * half", "WrongType", 'got bf16; convert it with :to "f32"' },
    { "n / 2", "WrongType", "use //" },
    { "f % 2", "WrongType", "for integers" },
    { "n // 0", "DivisionByZero", "the divisor is 0" },
    { "n < 3", "WrongType", "x:lt(y)" },
    { "n:exp()", "WrongType", "exp: expected f32, got u32" },
    { "f:bitcast 'u64'", "WrongType", "got f32" },
    { "n:set(1)", "InvalidValue", "k:reg" },
    { "n:shuffle('bfly', 1)", "InvalidValue", '"down", "lane", "up", "xor"' },
    { "raw[0]", "WrongType", "a ptr has no element type" },
    { "x[f]", "WrongType", "got f32" },
    { "x[0.5]", "InvalidValue", "an index must be an integer" },
    { "tile[n:to 'u64']", "WrongType", "expected u32 or s32, got u64" },
    { "x + x", "WrongType", "got a pointer to f32 in global memory" },
    { "x:store(n, { where = p })", "WrongType", "store: expected f32, got u32" },
    { "x:as('u8'):store(1.5, { where = p })", "InvalidValue", "cannot hold 1.5" },
    { "x:store(foreign:bitcast 'f32', { where = p })", "InvalidValue", "kernel second" },
    { "x:load { count = 3 }", "InvalidValue", "1, 2 or 4" },
    { "x:as('f64'):load { count = 4, where = p }", "InvalidValue", "at most 16 bytes" },
    { "x:atomic('min', f)", "WrongType", "atomic min: expected u32, s32, u64 or s64, got f32" },
    { "k:reg(x):set(tile)", "WrongType", "must be a pointer to f32 in global memory" },
    { "k:shared('f32', 1 << 61)", "InvalidValue", "at most 232448 bytes of shared memory" },
    { "k:when(n == 0, function() end)", "WrongType", "a predicate such as x:lt(y) or x:eq(y), got false" },
    { "k:when(p)", "WrongType", "the body must be a function" },
    { "k:range(n, f)", "WrongType", "limit must be a number or a value of type u32" },
    { "k:range(n, -1)", "InvalidValue", "cannot hold -1" },
    { "k:range(0, n, 0)", "InvalidValue", "the step is 0" },
    { "k:break_if(p)", "InvalidValue", "no loop" },
    { "k:cp_async { dst = x, src = x }", "WrongType", "dst must be a pointer into shared memory" },
    { "k:cp_async { dst = tile, src = x, bytes = 2 }", "InvalidValue", "one of 4, 8, 16" },
    { "k:cp_async_wait(n)", "WrongType", "a Lua number" },
    { "k:fragment('a', 'f32')", "InvalidValue", '"bf16", "f16", "s8", "u8"' },
    { "k:fragment('c', 'f32', { columns = 12 })", "InvalidValue", "a multiple of 8" },
    { "k:mma { a = 1 }", "WrongType", "d must be a fragment" },
    { "k:ldmatrix { dst = { 1 }, addr = n }", "WrongType", "dst[1] must be a register" },
    { "k:descriptor(tile, { stride = 8 })", "InvalidValue", "a multiple of 16" },
  } do
    it("refuses " .. case[1], function()
      local err = assert.raises("ArgumentError." .. case[2], load("\nlocal _ = " .. case[1], "@mine.lua", "t", env))
      assert.contains(err.message, case[3])
      assert.same({ "mine.lua", 2 }, { err.file, err.line })
      m:validate()
    end)
  end

  it("counts a module's memory against the limit, and gives it back", function()
    local source = [[
      local ty = require "tycho"
      ty.set_memory_limit(1 << 20)
      for _ = 1, 3 do
        local k, added = ty.ptx.module():kernel("big", {}), 0
        local _, err = pcall(function()
          repeat k:barrier() added = added + 1 until false
        end)
        print(err.kind, added > 4000)
      end
    ]]
    assert.equal(("OutOfMemory\ttrue\n"):rep(3), child.output(source))
  end)

  it("survives any call of the private functions", function()
    local source = [[
      local ty, ptx = require "tycho", require("tycho.core").ptx
      local names = { "label", "jump if", "shared", "parameter", "thread", "load", "store", "ldmatrix", "mma", "?" }
      local types = { false, false, "u32", "f16", "pred" }
      local groups = { {}, { 0 }, { -1 }, { 0.5 }, { 1 << 40 }, { { id = 9 } }, { { id = 0 }, { id = 2 } }, { {} } }
      for id = 0, 3 do
        table.insert(groups, { { id = id } })
      end
      math.randomseed(1)
      local emitted = 0
      for _ = 1, 10000 do
        local handle = ptx.module "sm_90a"
        ptx.kernel(handle, "k", { { "x", "f32", true, 1 } })
        ptx.label(handle, 0)
        for _, register_type in ipairs { "u32", "u64", "f32", "pred" } do
          ptx.reg(handle, 0, register_type)
        end
        local operands = {}
        for i = 1, math.random(4) do
          operands[i] = groups[math.random(#groups)]
        end
        local name, first = names[math.random(#names)], types[math.random(#types)]
        local ok, err = pcall(function()
          ptx.instruction(handle, 0, name, first, name == "mma" and first, table.unpack(operands))
          ptx.emit(handle)
          emitted = emitted + 1
        end)
        assert(ok or ty.is_error(err), err)
      end
      print(emitted > 0)
    ]]
    assert.equal("true\n", child.output(source))
  end)
end)
