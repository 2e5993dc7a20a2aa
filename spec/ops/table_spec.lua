-- Every registered op against its row of the table in rows/.

local check = require "spec.ops.check"
local child = require "spec.support.child"
local core = require "tycho.core"
local rows = require "spec.ops.rows"
local trial = require "spec.ops.trial"

local DEFAULT_OPSET = 26

local function row_for(op)
  for _, row in ipairs(rows) do
    local opset = row.opset or row.domain and 1 or DEFAULT_OPSET
    local covered = op.since <= opset and opset <= (op["until"] or opset)
    if row.op == op.op_type and (row.domain or "") == op.domain and covered then
      return row
    end
  end
end

local function has_empty_case(row)
  for _, case in ipairs(row.cases) do
    local t = trial.size_of(case) <= trial.SMALL and trial.new(row, case, (case.dtypes or row.dtypes)[1], "cpu")
    for _, a in ipairs(t and table.move(t.arrays, 1, #t.arrays, 2, { t:expected()[1] }) or {}) do
      if a and #a.data == 0 then
        return true
      end
    end
  end
  return false
end

local function run_table(program, options, ...)
  local result = child.run({ program, "spec/ops/run.lua", ... }, options)
  assert(result.status == 0, result.stdout .. result.stderr)
end

describe("the op table", function()
  it("has a row for every built-in op", function()
    local missing = {}
    for _, op in ipairs(core.ops()) do
      missing[#missing + 1] = not row_for(op) and ("%s since opset %d"):format(op.op_type, op.since) or nil
    end
    assert.same({}, missing)
    assert.equal(#core.ops(), #rows)
  end)

  for _, row in ipairs(rows) do
    it(row.name .. " gives its reference's values, and on meta its shapes", function()
      assert.is_true(has_empty_case(row))
      assert.is_true(check.values(row) > 0)
      assert.is_true(check.meta(row) > 0)
      check.refusals(row)
    end)

    if row.differentiable ~= false and trial.lists(row.dtypes, "float64") then
      it(row.name .. " has the gradient of finite differences", function()
        assert.is_true(check.gradients(row) > 0)
        check.narrow_gradients(row)
      end)
    end
  end

  -- Each refusal collects Lua's whole heap, which is small in a process of its own.
  it("fails cleanly wherever memory runs out", function()
    run_table(child.build .. "/tycho", {}, "--checks", "memory")
  end)

  it("gives the same bits with 1 thread as with 2", function()
    local count = 0
    for _, row in ipairs(rows) do
      count = count + check.threads(row)
    end
    assert.is_true(count > 0)
  end)

  -- The stand-in build runs the 512-bit and bfloat16 code on any processor with AVX2.
  local ISAS = { [""] = { "baseline", "avx2", "avx512", "avx512bf16" }, ["/standin"] = { "avx512", "avx512bf16" } }
  for _, build in ipairs { "", "/standin" } do
    for _, isa in ipairs(ISAS[build]) do
      local program, options = child.build .. build .. "/tycho", { env = { TYCHO_ISA = isa } }
      local name = ("holds with TYCHO_ISA=%s%s"):format(isa, build == "" and "" or " on stand-ins")
      if child.run({ program, "-e", "require('tycho').ones{1}" }, options).status ~= 0 then
        pending(name .. " (this processor cannot run it)")
      elseif build ~= "" or isa ~= core.isa() then
        it(name, function()
          run_table(program, options, "--dtypes", "float32,bfloat16,float16", "--most", trial.MEDIUM)
        end)
      end
    end
  end
end)
