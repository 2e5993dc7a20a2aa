local child = require "spec.support.child"
local files = require "spec.support.files"

local REPORT = 'require "tycho" io.write(require("tycho.core").isa())'

local function chosen_with(value)
  return child.tycho({ "-e", REPORT }, { env = { TYCHO_ISA = value } })
end

-- What the kernel says that the processor has.
local function has(...)
  local flags = (files.read("/proc/cpuinfo"):match "\nflags%s*:([^\n]*)" or "") .. " "
  for _, flag in ipairs { ... } do
    if not flags:find(" " .. flag .. " ", 1, true) then
      return false
    end
  end
  return true
end

local RUNS = { baseline = true, avx2 = has("avx2", "fma") }
RUNS.avx512 = RUNS.avx2 and has("avx512f", "avx512bw", "avx512dq", "avx512vl")
RUNS.avx512bf16 = RUNS.avx512 and has "avx512_bf16"

describe("the instruction set", function()
  it("is the widest that the processor has", function()
    local widest = RUNS.avx512 and "avx512" or RUNS.avx2 and "avx2" or "baseline"
    local bf16_is_faster = RUNS.avx512bf16 and files.read("/proc/cpuinfo"):find "AuthenticAMD"
    assert.equal(bf16_is_faster and "avx512bf16" or widest, chosen_with("").stdout)
  end)

  it("is the one that TYCHO_ISA names, unless the processor lacks it", function()
    for isa, runs in pairs(RUNS) do
      local result = chosen_with(isa)
      assert.equal(runs and 0 or 1, result.status)
      assert.contains(runs and result.stdout or result.stderr, runs and isa or "this processor runs nothing above")
    end
  end)

  it("cannot be one that does not exist", function()
    local result = chosen_with "sse9"
    assert.equal(1, result.status)
    assert.contains(result.stderr, "TYCHO_ISA must be baseline, avx2, avx512 or avx512bf16, got 'sse9'")
  end)
end)
