-- The op table on the device: the references that judge the CPU's values, and the CPU's own gradients.

local check = require "spec.ops.check"
local cuda = require "spec.support.cuda"
local dtypes = require "spec.ops.dtypes"
local rows = require "spec.ops.rows"
local trial = require "spec.ops.trial"

-- cuBLAS multiplies no integers.
local FEWER_DTYPES = { MatMul = dtypes.FLOATS, Einsum = dtypes.FLOATS }

describe("the op table on CUDA", function()
  for _, row in ipairs(rows) do
    local options =
      { device = cuda.DEVICE, dtypes = FEWER_DTYPES[row.op], most = cuda.simulated and trial.SMALL or nil }
    if row.cpu_only then
      cuda.it(row.name .. " has no kernel, and does not fall back to the CPU", function()
        local t = trial.new(row, row.cases[1], (row.cases[1].dtypes or row.dtypes)[1], cuda.DEVICE)
        local _, err = pcall(t.run, t, t:tensors "dense")
        while err.source do -- a composite wraps the error of its part
          err = err.source
        end
        assert.same({ "NoKernel", cuda.DEVICE }, { err.kind, err.device })
      end)
    else
      cuda.it(row.name .. " gives its reference's values, and the CPU's gradients", function()
        assert.is_true(check.values(row, options) > 0)
        check.narrow_gradients(row, options)
      end)
    end
  end
end)
