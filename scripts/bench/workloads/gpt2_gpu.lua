-- A training step of GPT-2's shape on random tokens: gpt2_gpu.lua SEQ LAYERS HEADS WIDTH VOCABULARY BATCH

local ty = require "tycho"
local GPT = require "scripts.recipes.gpt"
local serve = require "scripts.bench.serve"

local size = {}
for i, name in ipairs { "seq", "layers", "heads", "width", "vocabulary", "batch" } do
  size[name] = tonumber(arg[i])
end

-- GPT-2's head is its table of tokens, whose deviation starts at 0.02.
local model = GPT(size)
model.head.weight, model.head.bias = model.tokens.weight, nil
model.tokens.weight:detach():mul_(0.2)

local initial = {}
for name, tensor in ty.tensors(model) do
  initial[name] = tensor:detach():clone()
end

ty.to(model, "cuda")
local windows = ty.randint(0, size.vocabulary, { size.batch, size.seq + 1 }, { device = "cuda" })
local opt = model:optimizer { lr = 0.02, adamw_lr = 0.003 }

---@return tycho.Tensor
local function step()
  local loss = model:loss(windows, "bfloat16")
  loss:backward()
  opt:step()
  opt:zero_grad()
  return loss:detach()
end

serve(step, { model = initial, windows = windows, losses = ty.stack({ step(), step(), step() }, 1) }, "cuda")
