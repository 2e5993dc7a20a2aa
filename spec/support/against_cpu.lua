-- Holds a function's result and gradients on the CUDA device to those on the CPU in float64.

local assert = require "luassert"
local cuda = require "spec.support.cuda"
local ty = require "tycho"

-- Of the largest error, as a share of the largest expected magnitude.
local TOLERANCES = { float64 = 1e-12, float32 = 1e-5, float16 = 2 ^ -9, bfloat16 = 2 ^ -6 }

local function assert_near(expected, actual, tolerance, label)
  assert.same(expected.shape, actual.shape)
  expected, actual = expected:detach():to("float64"), actual:detach():to("cpu"):to("float64")
  local error, size = (expected - actual):abs():max():item(), expected:abs():max():item()
  assert(error <= tolerance * size, ("%s is off by %g, where the largest value is %g"):format(label, error, size))
end

-- Runs `f` on random tensors of these shapes, and compares its result and gradients. A tensor among the shapes is
-- passed as it is.
local function check(dtype, shapes, f)
  local here, there = {}, {}
  for i, shape in ipairs(shapes) do
    local random = not ty.is_tensor(shape)
    local t = random and ty.randn(shape, { dtype = dtype }) or shape
    here[i], there[i] = random and t:to("float64"):clone() or t, t:to(cuda.DEVICE)
    here[i].requires_grad, there[i].requires_grad = random, random
  end
  local expected, actual = f(table.unpack(here)), f(table.unpack(there))
  assert_near(expected, actual, TOLERANCES[dtype], dtype .. " result")

  local seed = ty.randn(expected.shape, { dtype = dtype })
  expected:backward(seed:to("float64"))
  actual:backward(seed:to(cuda.DEVICE))
  for i, t in ipairs(here) do
    if t.requires_grad then
      assert_near(t.grad, there[i].grad, TOLERANCES[dtype], ("%s gradient %d"):format(dtype, i))
    end
  end
end

return { TOLERANCES = TOLERANCES, assert_near = assert_near, check = check }
