-- What the checks of the matrix kernels share. They run in busted and in the plain program, so they use `assert`.

local ty = require "tycho"

local support = {}

-- Half a unit in the last place.
support.ROUNDING = { float32 = 2 ^ -24, float16 = 2 ^ -11, bfloat16 = 2 ^ -8 }

-- Whole numbers, which every dtype holds and every order of summation adds exactly.
function support.integers(shape, dtype)
  return ty.randint(-3, 4, shape):to(dtype or "float32")
end

-- The same values, laid out with the last two axes exchanged.
function support.by_columns(t)
  return t:transpose(-1, -2):contiguous():transpose(-1, -2)
end

-- The same values, with a NaN after each, so that no axis has adjacent elements.
function support.scattered(t)
  return ty.stack({ t, t * (0 / 0) }, #t.shape + 1):select(#t.shape + 1, 1)
end

local function describe(t)
  return ("%s [%s]"):format(t.dtype, table.concat(t.shape, ", "))
end

-- No element may be further off than `tolerance` times the largest that is expected.
function support.expect(expected, actual, tolerance, label)
  assert(table.concat(expected.shape, " ") == table.concat(actual.shape, " "), label .. ": got " .. describe(actual))
  if expected:numel() == 0 then
    return
  end
  local off, bound = (actual:to("float64") - expected):abs(), tolerance * expected:abs():max():item()
  if not off:le(bound):all() then
    error(("%s, %s: off by %g, where %g is allowed"):format(label, describe(actual), off:max():item(), bound), 2)
  end
end

-- Returns the tensors that `compute` returns, having checked that they have the same bits on more threads.
function support.repeatable(compute)
  local before, first = ty.threads(), nil
  local _ <close> = setmetatable({}, {
    __close = function()
      ty.set_threads(before)
    end,
  })
  for _, threads in ipairs { 1, 2, 5 } do
    ty.set_threads(threads)
    local results = { compute() }
    first = first or results
    for i, result in ipairs(results) do
      assert(result:bytes() == first[i]:bytes(), ("%s differs on %d threads"):format(describe(result), threads))
    end
  end
  return table.unpack(first)
end

-- The result of `fn` on copies of `inputs` in `dtype`, and then their gradients for a fixed `seed`.
function support.with_gradients(fn, inputs, seed, dtype)
  local leaves = {}
  for i, input in ipairs(inputs) do
    leaves[i] = input:to(dtype):detach()
    leaves[i].requires_grad = true
  end
  local results = { fn(table.unpack(leaves)) }
  results[1]:backward(seed:to(dtype))
  for i, leaf in ipairs(leaves) do
    results[i + 1] = leaf.grad
  end
  return table.unpack(results)
end

-- Compares `fn` and its gradients with float64, which runs the op's composite.
function support.expect_as_float64(fn, inputs, tolerance, label, run)
  local dtype = inputs[1].dtype
  local seed = support.integers(fn(table.unpack(inputs)).shape)
  local expected = { support.with_gradients(fn, inputs, seed, "float64") }
  local function compute()
    return support.with_gradients(fn, inputs, seed, dtype)
  end
  for i, actual in ipairs { (run or compute)(compute) } do
    support.expect(expected[i], actual, tolerance, label .. (i == 1 and "" or ", gradient " .. i - 1))
  end
end

return support
