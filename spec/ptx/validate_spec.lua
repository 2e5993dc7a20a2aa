local ty = require "tycho"

local function kernel(target)
  local m = ty.ptx.module { target = target }
  return m, m:kernel("tile", { { "out", "ptr" }, { "n", "u32" } })
end

local function product(k, element, sum, more)
  local c = k:fragment("c", sum)
  local operands = { d = c, a = k:fragment("a", element), b = k:fragment("b", element), c = c }
  for key, value in pairs(more or {}) do
    operands[key] = value
  end
  return operands
end

-- The error that `build` leads to. Validation changes nothing, so a second one and emit raise the same.
local function refusal(kind, target, build)
  local m, k, out = kernel(target)
  build(k, out)
  local err = assert.raises("ValidationError." .. kind, m.validate, m)
  assert.equal(err, assert.raises("ValidationError." .. kind, m.validate, m))
  assert.equal(err, assert.raises("ValidationError." .. kind, m.emit, m))
  return err
end

-- A feature, the first target with it, the one before, and a use of it.
-- stylua: ignore
local FEATURES = {
  { "mma.sync.m16n8k16", 80, 70, function(k) k:mma(product(k, "f16", "f32", { a_ty = "f16", b_ty = "f16" })) end },
  { "mma.sync.m16n8k16", 80, 75, function(k) k:mma_bf16(product(k, "bf16", "f32")) end },
  { "mma.sync.m16n8k32", 80, 75, function(k) k:mma(product(k, "s8", "s32")) end },
  { "cp.async", 80, 75, function(k, out) k:cp_async { dst = k:shared("u32", 4), src = out } end },
  { "cp.async", 80, 75, function(k) k:cp_async_wait() end },
  { "ldmatrix", 75, 70, function(k) k:ldmatrix { dst = { k:reg "u32", k:reg "u32" }, addr = k:reg "u32" } end },
  { "cvt.bf16", 80, 75, function(k) k:reg("f32", 1):to "bf16" end },
  { "atom.add.bf16", 90, 89, function(k, out) out:as("bf16"):atomic("add", k:reg "bf16") end },
}

describe("validate", function()
  for _, case in ipairs(FEATURES) do
    local feature, required, actual, build = table.unpack(case)
    it(("raises SmTooLow for %s on sm_%d"):format(feature, actual), function()
      local err = refusal("SmTooLow", "sm_" .. actual, build)
      assert.same({ required, actual, feature }, { err.required, err.actual, err.feature })
      for _, target in ipairs { "sm_" .. required, "sm_90a", "sm_120" } do
        local m, k, out = kernel(target)
        build(k, out)
        assert.contains(m:emit(), ".target " .. target)
      end
    end)
  end

  it("raises MmaSyncBf16Rejected for the first bf16 operand of the generic mma", function()
    for _, case in ipairs { { "bf16", "f16", "a_ty" }, { "f16", "bf16", "b_ty" }, { "bf16", "bf16", "a_ty" } } do
      local err = refusal("MmaSyncBf16Rejected", "sm_80", function(k)
        k:mma(product(k, "f16", "f32", { a_ty = case[1], b_ty = case[2] }))
      end)
      assert.equal(case[3], err.operand)
      assert.contains(err, "use mma_bf16")
    end
    refusal("MmaSyncBf16Rejected", "sm_80", function(k)
      k:mma(product(k, "bf16", "f32"))
    end)
  end)

  it("raises LdMatrixBadRegType with the operand and its type", function()
    for _, case in ipairs {
      { "f32", "u32", "dst", "f32" },
      { "u32", "u64", "addr", "u64" },
      { "s32", "u64", "dst", "s32" },
    } do
      local err = refusal("LdMatrixBadRegType", "sm_80", function(k)
        k:ldmatrix { dst = { k:reg "u32", k:reg(case[1]) }, addr = k:reg(case[2]) }
      end)
      assert.same({ case[3], case[4] }, { err.operand, err.found })
    end
    local err = refusal("LdMatrixBadRegType", "sm_80", function(k, out)
      k:ldmatrix { dst = k:fragment("a", "f16"), addr = out }
    end)
    assert.contains(err, "an address in shared memory")
  end)

  it("checks instructions in order, and each one's types before the target", function()
    local function bad_load(k)
      k:ldmatrix { dst = { k:reg "f32" }, addr = k:reg "u32" }
    end
    refusal("LdMatrixBadRegType", "sm_70", bad_load)
    refusal("MmaSyncBf16Rejected", "sm_70", function(k)
      k:mma(product(k, "bf16", "f32"))
    end)
    refusal("SmTooLow", "sm_70", function(k)
      k:mma(product(k, "f16", "f32"))
      bad_load(k)
    end)
  end)

  it("names the kernel and the line that added the instruction", function()
    local line
    local err = refusal("SmTooLow", "sm_75", function(k)
      line = debug.getinfo(1, "l").currentline + 1
      k:cp_async_commit()
    end)
    assert.contains(err, ("kernel tile at validate_spec.lua:%d: cp.async needs sm_80 or later"):format(line))
  end)

  it("refuses fragments of another type or size", function()
    -- stylua: ignore
    for operand, build in pairs {
      a = function(k) k:mma_bf16(product(k, "f16", "f32")) end,
      b = function(k) k:mma(product(k, "f16", "f32", { b = k:fragment("a", "f16") })) end,
      c = function(k) k:mma(product(k, "s8", "f32")) end,
      d = function(k) k:mma(product(k, "f16", "f32", { d = k:fragment("d", "f16") })) end,
      b_ty = function(k) k:mma(product(k, "f16", "f32", { b = k:fragment("b", "s8") })) end,
      dst = function(k) k:ldmatrix { dst = { k:reg "u32", k:reg "u32", k:reg "u32" }, addr = k:reg "u32" } end,
    } do
      assert.equal(operand, refusal("BadFragment", "sm_80", build).operand)
    end
  end)

  it("refuses a target that cannot be parsed, even for an empty kernel", function()
    for _, target in ipairs {
      "",
      "sm_",
      "sm80",
      "sm_8",
      "sm_80a",
      "sm_90b",
      "sm_080",
      "compute_80",
      "sm_80\n.x",
      "sm_99999",
    } do
      assert.equal(target, refusal("UnsupportedTarget", target, function() end).target)
    end
  end)

  it("allows wgmma on sm_90a alone", function()
    local function build(k)
      k:wgmma_fence()
    end
    assert.equal(90, refusal("SmTooLow", "sm_80", build).required)
    assert.contains(refusal("UnsupportedTarget", "sm_90", build), "only on sm_90a")
    refusal("UnsupportedTarget", "sm_100a", build)
  end)

  it("refuses a loop or branch whose body was cut short", function()
    refusal("UnfinishedBlock", "sm_80", function(k)
      k:range(0, 4)()
    end)
    refusal("UnfinishedBlock", "sm_80", function(k)
      k:loop()()
    end)
    refusal("UnfinishedBlock", "sm_80", function(k)
      pcall(k.when, k, k.lane:eq(0), error)
    end)
  end)
end)
