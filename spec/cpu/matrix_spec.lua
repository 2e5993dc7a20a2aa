-- The kernels that are built on the matrix tiles, on each instruction set. The checks are in matrix/.

local checks = require "spec.cpu.matrix"
local child = require "spec.support.child"
local core = require "tycho.core"

local RUN_ALL = [[
  for _, check in ipairs(require "spec.cpu.matrix") do
    check.run()
  end
  io.write(require("tycho.core").isa())
]]

describe("the CPU's", function()
  for _, check in ipairs(checks) do
    it(check.name .. (check.name:find("number of threads") and " #threads" or ""), check.run)
  end
end)

describe("the matrix kernels", function()
  for _, isa in ipairs { "baseline", "avx2", "avx512", "avx512bf16" } do
    if isa ~= core.isa() then
      it("pass the same checks with " .. isa, function()
        local options = { env = { TYCHO_ISA = isa } }
        local result = child.tycho({ "-e", RUN_ALL }, options)
        if result.stderr:find("this processor runs nothing above avx") then
          result = child.run({ child.build .. "/standin/tycho", "-e", RUN_ALL }, options)
        elseif result.stderr:find("this processor runs nothing above baseline") then
          return pending("the processor has no AVX2, which the stand-ins need")
        end
        assert.same({ status = 0, stdout = isa, stderr = "" }, result)
      end)
    end
  end

  it("load OpenBLAS only for a large float64 product", function()
    local printed = child.output [[
      local ty = require "tycho"
      for _, case in ipairs { { "float32", 100 }, { "float64", 10 }, { "float64", 100 } } do
        local x = ty.ones({ case[2], case[2] }, { dtype = case[1] })
        assert(x:matmul(x):eq(case[2]):all())
        io.write(io.lines("/proc/self/maps", "a")():find("libopenblas") and "loaded " or "absent ")
      end
    ]]
    assert.equal("absent absent loaded ", printed)
  end)
end)
