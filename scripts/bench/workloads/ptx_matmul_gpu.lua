-- The PTX builder's example product of two square bfloat16 matrices: ptx_matmul_gpu.lua SIDE

local ty = require "tycho"
local serve = require "scripts.bench.serve"

local build = assert(loadfile "scripts/examples/matmul.lua") "library"

local side = tonumber(arg[1])
local shape, options = { side, side }, { dtype = "bfloat16", device = "cuda" }
local a, b, product = ty.randn(shape, options), ty.randn(shape, options), ty.zeros(shape, options)
local multiply = build(side, side, side, ty.ptx.target "cuda")

local function step()
  multiply(a, b, product)
end

step()
serve(step, { a = a, b = b, product = product }, "cuda")
