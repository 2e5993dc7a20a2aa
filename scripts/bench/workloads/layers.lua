-- A layer's forward and backward pass: layers.lua EXPRESSION LENGTH...

local ty = require "tycho"
local serve = require "scripts.bench.serve"

local layer, shape = assert(load("local nn = ... return " .. arg[1]))(ty.nn), {}
for i = 2, #arg do
  shape[i - 1] = tonumber(arg[i])
end
local x = ty.randn(shape, { requires_grad = true })
local y = layer(x)
local seed, leaves = ty.randn(y.shape), { x }
for _, parameter in ty.parameters(layer) do
  leaves[#leaves + 1] = parameter
end

serve(function()
  layer(x):backward(seed)
  for _, leaf in ipairs(leaves) do
    leaf.grad = nil
  end
end, { model = layer, x = x, y = y, seed = seed })
