-- Muon's step on the matrices of a transformer's blocks, with random gradients: muon_gpu.lua LAYERS WIDTH

local ty = require "tycho"
local serve = require "scripts.bench.serve"

local layers, width = tonumber(arg[1]), tonumber(arg[2])

local weights = {}
for _ = 1, layers do
  for _, shape in ipairs { { 3 * width, width }, { width, width }, { 4 * width, width }, { width, 4 * width } } do
    local weight = ty.zeros(shape, { device = "cuda", requires_grad = true })
    weight.grad = ty.randn(shape, { device = "cuda" })
    weights[#weights + 1] = weight
  end
end
local opt = ty.optim.Muon(weights, { muon = weights, lr = 0.02 })

local function step()
  opt:step()
end

-- The first block stands for all in the comparison.
step()
local results = { gradients = {}, weights = {} }
for i = 1, 4 do
  results.gradients[i], results.weights[i] = weights[i].grad, weights[i]:detach()
end
serve(step, results, "cuda")
