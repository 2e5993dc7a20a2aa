-- A Muon step on one float32 matrix: muon.lua ROWS COLUMNS

local ty = require "tycho"
local serve = require "scripts.bench.serve"

local shape = { tonumber(arg[1]), tonumber(arg[2]) }
local weight = ty.zeros(shape, { requires_grad = true })
weight.grad = ty.randn(shape)
local opt = ty.optim.Muon({ weight }, { muon = { weight }, weight_decay = 0.1 })

opt:step()
serve(function()
  opt:step()
end, { weight = weight, gradient = weight.grad })
