-- Trains the recipe's GPT from the given weights on the given batches: gpt.lua IN OUT DTYPE SEQ LAYERS HEADS WIDTH

local ty = require "tycho"
local GPT = require "scripts.recipes.gpt"

local weights = ty.load(arg[1])
local batches = weights.batches
weights.batches = nil

local model =
  GPT { seq = tonumber(arg[4]), layers = tonumber(arg[5]), heads = tonumber(arg[6]), width = tonumber(arg[7]) }
ty.load_into(model, weights)
local opt = model:optimizer { lr = 0.02, adamw_lr = 0.003 }

local losses, gradients = {}, {}
for step, windows in ipairs(batches) do
  local loss = model:loss(windows, arg[3])
  loss:backward()
  for name, parameter in ty.parameters(model) do
    gradients[name] = gradients[name] or parameter.grad:clone()
  end
  opt:step()
  opt:zero_grad()
  losses[step] = loss:item()
end
ty.save(arg[2], { losses = ty.tensor(losses), gradients = gradients })
