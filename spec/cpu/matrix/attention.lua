-- Blockwise attention, at lengths on both sides of a block of 128.

local support = require "spec.cpu.matrix.support"
local ty = require "tycho"

-- 16-bit results are rounded, as are the weights within them, and the gradients start from those results.
local TOLERANCES = { float32 = 1e-5, float16 = 4 * support.ROUNDING.float16, bfloat16 = 4 * support.ROUNDING.bfloat16 }

local function operands(case)
  local heads, dim = case.heads or 1, case.dim or 8
  local function draw(count, length, width)
    return ty.randn({ case.batch or 1, count, length, width }):to(case.dtype or "float32")
  end
  local key_heads = case.key_heads or heads
  return {
    draw(heads, case.queries, dim),
    draw(key_heads, case.keys, dim),
    draw(key_heads, case.keys, case.value_dim or dim),
  }
end

local function expect(case, inputs, run)
  local function attend(q, k, v)
    local mask = case.mask and case.mask.dtype ~= "bool" and case.mask:to(q.dtype) or case.mask
    return ty.attention(q, k, v, { causal = case.causal, mask = mask })
  end
  local label = ("%d queries, %d keys, causal %s"):format(case.queries, case.keys, case.causal)
  support.expect_as_float64(attend, inputs or operands(case), TOLERANCES[case.dtype or "float32"], label, run)
end

local checks = {}

checks["spans blocks, with and without a causal mask"] = function()
  for _, lengths in ipairs { { 2, 300 }, { 128, 128 }, { 131, 131 }, { 270, 19 }, { 19, 270 }, { 150, 260 } } do
    expect { queries = lengths[1], keys = lengths[2], causal = false }
    expect { queries = lengths[1], keys = lengths[2], causal = true }
  end
end

checks["shares heads of keys, and takes any widths and dtypes"] = function()
  expect { heads = 2, queries = 1, keys = 200, dim = 64 } -- as when a model decodes
  for dtype in pairs(TOLERANCES) do
    expect { batch = 2, heads = 4, key_heads = 2, queries = 21, keys = 35, dim = 5, value_dim = 19, dtype = dtype }
    expect { heads = 2, queries = 133, keys = 133, dim = 33, causal = true, dtype = dtype }
  end
end

checks["takes operands with any strides"] = function()
  local case = { heads = 2, queries = 20, keys = 40, dim = 17, causal = true }
  for _, layout in ipairs { support.by_columns, support.scattered } do
    local q, k, v = table.unpack(operands(case))
    expect(case, { layout(q), layout(k), layout(v) })
  end
end

checks["broadcasts masks of both kinds"] = function()
  for _, shape in ipairs { { 2, 3, 9, 140 }, { 2, 1, 1, 140 }, { 3, 9, 1 }, { 9, 140 } } do
    for _, mask in ipairs { ty.rand(shape):lt(0.7), ty.randn(shape) } do
      expect { batch = 2, heads = 3, queries = 9, keys = 140, mask = mask }
      expect { batch = 2, heads = 3, queries = 9, keys = 140, mask = mask, causal = true }
    end
  end
end

checks["skips the blocks outside a sliding window"] = function()
  local distance = ty.arange(290):unsqueeze(2) - ty.arange(290)
  expect { queries = 290, keys = 290, mask = distance:lt(20), causal = true }
  expect { queries = 290, keys = 290, mask = (distance + 140):abs():lt(9) } -- the last queries see nothing
end

checks["follows scores that grow from block to block"] = function()
  local q, k = ty.ones { 1, 1, 3, 1 }, ty.arange(400):to("float32"):reshape { 1, 1, 400, 1 }
  local v = ty.randn { 1, 1, 400, 20 }
  local expected = q:to("float64"):matmul(k:to("float64"):transpose(3, 4)):softmax(4):matmul(v:to("float64"))
  support.expect(expected, ty.attention(q, k, v), 1e-6, "growing scores")
end

checks["has the same bits on any number of threads"] = function()
  expect({ batch = 2, heads = 4, key_heads = 2, queries = 130, keys = 130, causal = true }, nil, support.repeatable)
end

return checks
