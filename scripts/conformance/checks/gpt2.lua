-- GPT-2's logits, gradients and greedy text, and the model after a step: gpt2.lua IN OUT NAME FOLDER PROMPT

local ty = require "tycho"
local network = require "tycho.models.gpt2.network"

local given, model = ty.load(arg[1]), ty.models.gpt2(arg[3])
local _, greedy = model:generate(arg[5], { temperature = 0, max_tokens = given.count:item() })

local logits, seq = model(given.ids), given.ids:size(2) - 1
local loss = ty.cross_entropy(logits:narrow(2, 1, seq), given.ids:narrow(2, 2, seq))
loss:backward()
local gradients = {}
for name, parameter in ty.parameters(model) do
  gradients[name] = network.is_transposed(name) and parameter.grad:transpose() or parameter.grad
end
model:muon({ lr = 0.002 }):step()
model:save(arg[4])

ty.save(arg[2], {
  greedy = ty.tensor(greedy, { dtype = "int64" }),
  logits = logits,
  loss = loss,
  gradients = gradients,
  stepped = ty.no_grad(model, given.ids),
})
