-- What built kernels compute, beside the same formulas in Lua or on the CPU.
local cuda = require "spec.support.cuda"
local ty = require "tycho"

local DTYPES = { u32 = "uint32", s32 = "int32", s64 = "int64", f32 = "float32", f64 = "float64" }

local function on_device(values, dtype)
  return ty.tensor(values, { dtype = dtype }):to(cuda.DEVICE)
end

local function zeros(shape, dtype)
  return ty.zeros(shape, { dtype = dtype, device = cuda.DEVICE })
end

-- `formula(x, k)` for each of the inputs, a thread to each.
local function map(from, to, inputs, formula)
  local k, x, y = ty.ptx.module():kernel("map", { { "x", from .. "*" }, { "y", to .. "*" } })
  y[k.thread.x] = formula(x[k.thread.x], k)
  local out = zeros({ #inputs }, DTYPES[to])
  k:launch({ on_device(inputs, DTYPES[from]), out }, { blocks = 1, threads = #inputs })
  return out:totable()
end

local function each(inputs, formula)
  local results = {}
  for i, input in ipairs(inputs) do
    results[i] = formula(input)
  end
  return results
end

local function count_to(count)
  return ty.arange(count):totable()
end

describe("a built kernel", function()
  cuda.it("does integer arithmetic as Lua does", function()
    local inputs = { -100, -9, -7, -1, 1, 6, 7, 1000 }
    for _, expression in ipairs {
      "x // 7",
      "x % 7",
      "x // -7",
      "x % -7",
      "50 // x",
      "50 % x",
      "3 - -x * x",
      "~x & 12 | 1 ~ x",
    } do
      local formula = load("local x = ... return " .. expression)
      assert.same(each(inputs, formula), map("s32", "s32", inputs, formula))
      assert.same(each(inputs, formula), map("s64", "s64", inputs, formula))
    end
    local function unsigned(x)
      return (x & ~7) // 3 + (x << 2) + (x >> 1) + (1 << x % 5)
    end
    assert.same(each(count_to(40), unsigned), map("u32", "u32", count_to(40), unsigned))
  end)

  cuda.it("divides by constants exactly, at the ends of each type", function()
    local INPUTS = {
      u32 = { 0, 1, 6, 7, 640, 641, (1 << 31) - 1, 1 << 31, (1 << 32) - 2, (1 << 32) - 1 },
      s32 = { -(1 << 31), -9, -8, -1, 0, 7, (1 << 31) - 1 },
      s64 = { math.mininteger, -1, 1 << 40, math.maxinteger },
    }
    local DIVISORS = {
      u32 = { 1, 3, 7, 8, 641, 1 << 31, (1 << 31) + 1, (1 << 32) - 1 },
      s32 = { 1, 8, 1 << 30 },
      s64 = { 1 << 62 },
    }
    for value_type, inputs in pairs(INPUTS) do
      for _, divisor in ipairs(DIVISORS[value_type]) do
        for _, operator in ipairs { "//", "%" } do
          local formula = load(("return ... %s %d"):format(operator, divisor))
          assert.same(each(inputs, formula), map(value_type, value_type, inputs, formula))
        end
      end
    end
  end)

  cuda.it("does float arithmetic", function()
    local inputs = { 0.25, 0.5, 1.5, 2.5, 3 }
    -- stylua: ignore
    for name, expected in pairs {
      sqrt = math.sqrt, exp = math.exp, log = math.log, sin = math.sin, cos = math.cos,
      floor = math.floor, ceil = math.ceil,
      rsqrt = function(x) return x ^ -0.5 end,
      round = function(x) return x == 0.5 and 0 or x == 2.5 and 2 or math.floor(x + 0.5) end,
    } do
      assert.close(each(inputs, expected), map("f32", "f32", inputs, function(x) return x[name](x) end), 2e-6, name)
    end
    local function formula(x)
      return (2 - x ^ 2) / -x + 0.1
    end
    assert.same(each(inputs, formula), map("f64", "f64", inputs, formula))
  end)

  -- stylua: ignore
  cuda.it("compares, chooses and converts", function()
    local inputs = { -2.75, 0, 1 + 2 ^ -8, 0 / 0 }
    assert.same({ 1, 0, 1, 1 }, map("f32", "u32", inputs, function(x) return x:ne(0):to "u32" end))
    assert.same({ 5, -1, -1, 5 }, map("f32", "s32", inputs, function(x, k)
      return k:where(x:ge(0) & ~x:gt(2), -1, 5)
    end))
    assert.same({ -2, 0, 1, 0 }, map("f32", "s32", inputs, function(x) return x:to "s32" end))
    assert.close({ -2.75, 0, 1, 0 / 0 }, map("f32", "f64", inputs, function(x) return x:to("bf16"):to "f64" end), 0)
    assert.same({ 0x3f800000 }, map("f32", "u32", { 1 }, function(x) return x:bitcast "u32" end))
    assert.same({ 0x40003c00 }, map("f32", "u32", { 1 }, function(x, k) return k:pack("f16", x, 2) end))
    assert.same({ -2 }, map("u32", "f32", { 0xc0003f80 }, function(x) return select(2, x:unpack "bf16") end))
  end)

  cuda.it("loops, branches and breaks, differently in each thread", function()
    local function expected(x)
      local total = 0
      for i = 0, x - 1 do
        for j = i, 1, -2 do
          total = total + (j % 3 == 0 and 100 or j)
        end
      end
      while x > 1 do
        x, total = x // 2, total + 10000
      end
      return total
    end
    local totals = map("s32", "s32", count_to(40), function(x, k)
      local total, rest = k:reg("s32", 0), k:reg(x)
      for i in k:range(0, x) do
        for j in k:range(i, 0, -2) do
          k:when((j % 3):eq(0), function()
            total:set(total + 100)
          end, function()
            total:set(total + j)
          end)
        end
      end
      for _ in k:loop() do
        k:break_if(rest:le(1))
        rest:set(rest // 2)
        total:set(total + 10000)
      end
      return total
    end)
    assert.same(each(count_to(40), expected), totals)
  end)

  cuda.it("counts an unsigned value down past what a step divides", function()
    local turns = map("u32", "u32", { 0, 1, 4, 5 }, function(x, k)
      local total = k:reg("u32", 0)
      for _ in k:range(x, 0, -2) do
        total:set(total + 1)
      end
      return total
    end)
    assert.same({ 0, 1, 2, 3 }, turns)
  end)

  cuda.it("sums over a grid with shuffles, shared memory and an atomic", function()
    local k, x, sum, n = ty.ptx.module():kernel("sum", { { "x", "f32*" }, { "sum", "f32*" }, { "n", "u32" } })
    local total, partials = k:reg("f32", 0), k:shared("f32", 2)
    for i in k:range(k.block.x * k.threads.x + k.thread.x, n, k.blocks.x * k.threads.x) do
      total:set(total + x[i])
    end
    for _, distance in ipairs { 16, 8, 4, 2, 1 } do
      total:set(total + total:shuffle("xor", distance))
    end
    local own = partials + k.thread.x // 32
    own:store(total, { where = k.lane:eq(0) })
    k:barrier()
    k:exit_if(k.thread.x:ne(0))
    sum:atomic("add", partials[0] + partials[1])

    local result = zeros { 1 }
    k:launch({ on_device(count_to(1000), "float32"), result, 1000 }, { blocks = 3, threads = 64 })
    assert.equal(999 * 1000 / 2, result:item())
  end)

  -- stylua: ignore
  cuda.it("exchanges values in a warp", function()
    local lanes = count_to(32)
    for _, case in ipairs {
      { function(x) return x:shuffle("up", 1) end, function(x) return math.max(x - 1, 0) end },
      { function(x) return x:shuffle("down", 1) end, function(x) return math.min(x + 1, 31) end },
      { function(x) return x:shuffle("lane", 31 - x) end, function(x) return 31 - x end },
      { function(x, k) return k:ballot(x:lt(5)):popcount() end, function() return 5 end },
      { function(x, k) return (k:any(x:eq(3)) & ~k:all(x:eq(3))):to "u32" end, function() return 1 end },
    } do
      assert.same(each(lanes, case[2]), map("u32", "u32", lanes, case[1]))
    end
  end)

  cuda.it("walks pointers, in vectors and narrow types, and skips what `where` excludes", function()
    local k, bytes, out = ty.ptx.module():kernel("walk", { { "bytes", "s8*" }, { "out", "ptr" } })
    local cursor = k:reg(out:as "s32")
    local start = cursor + 0
    for i in k:range(0, 3) do
      cursor:store { (bytes + i * 4):load { count = 4, where = i:lt(2) } }
      cursor:set(cursor + 4)
    end
    local last = cursor - k:reg("u32", 1)
    last[0] = start[1]
    last[-1] = start:compare_exchange(-1, 9)
    local result = zeros({ 12 }, "int32")
    k:launch({ on_device({ -1, 2, -3, 4, 5, 6, 7, -128 }, "int8"), result }, { blocks = 1, threads = 1 })
    assert.same({ 9, 2, -3, 4, 5, 6, 7, -128, 0, 0, -1, 2 }, result:totable())
  end)

  cuda.it("keeps arrays apart in more than 48 KB of shared memory", function()
    local results = map("u32", "u32", { 7 }, function(x, k)
      local first, second = k:shared("u32", 15000), k:shared("u32", 3)
      first[14999], second[0], second[2] = x, 20, 300
      return first[14999] + second[0] + second[2]
    end)
    assert.same({ 327 }, results)
  end)

  for _, case in ipairs {
    { "f16", "float16", "f32", "float32", 16 },
    { "f16", "float16", "f16", "float16", 16 },
    { "bf16", "bfloat16", "f32", "float32", 16 },
    { "s8", "int8", "s32", "int32", 32 },
  } do
    local element, dtype, sum, sum_dtype, depth = table.unpack(case)
    cuda.it(("multiplies %s into %s, with fragments placed by their positions"):format(element, sum), function()
      local k, a, b, c =
        ty.ptx.module():kernel("one", { { "a", element .. "*" }, { "b", element .. "*" }, { "c", sum .. "*" } })
      local left, right, product = k:fragment("a", element), k:fragment("b", element), k:fragment("c", sum)
      for i, register in ipairs(left) do
        local row, column = left:position(i)
        register:set((a + row * depth + column):as("u32")[0])
      end
      for i, register in ipairs(right) do
        local row, column = right:position(i)
        register:set((b + column * depth + row):as("u32")[0])
      end
      k[element == "bf16" and "mma_bf16" or "mma"](k, { d = product, a = left, b = right })
      for i, register in ipairs(product) do
        local row, column = product:position(i)
        local place = c + row * 8 + column
        place:as(register.type):store(register)
      end

      local x, y, out = ty.randint(-5, 6, { 16, depth }), ty.randint(-5, 6, { 8, depth }), zeros({ 16, 8 }, sum_dtype)
      k:launch({ x:to(dtype):to(cuda.DEVICE), y:to(dtype):to(cuda.DEVICE), out }, { blocks = 1, threads = 32 })
      assert.close(x:matmul(y:transpose(1, 2)), out, 0)
    end)
  end
end)
