-- The smallest GPU kernel: each thread adds one pair of numbers.
-- Without a GPU: TYCHO_CUDA=simulate build/tycho scripts/examples/vector_add.lua

local ty = require "tycho"

local THREADS = 256

local m = ty.ptx.module()
local k, x, y, out, n = m:kernel("vector_add", { { "x", "f32*" }, { "y", "f32*" }, { "out", "f32*" }, { "n", "u32" } })
local i = k.block.x * k.threads.x + k.thread.x
k:exit_if(i:ge(n))
out[i] = x[i] + y[i]

print(m:emit())

local count = 1000
local a, b = ty.randn({ count }, { device = "cuda" }), ty.randn({ count }, { device = "cuda" })
local sum = ty.zeros({ count }, { device = "cuda" })
k:launch({ a, b, sum, count }, { blocks = (count + THREADS - 1) // THREADS, threads = THREADS })

assert(ty.equal(sum:to "cpu", a:to "cpu" + b:to "cpu"))
print(("%d sums agree with the CPU's"):format(count))
