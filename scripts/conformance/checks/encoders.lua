-- An encoder's embeddings, and the gradients of SetFit's loss on pairs of them. Also saves it to a folder.

local ty = require "tycho"

local name, texts_path, folder = table.unpack(arg, 3)
local encoder, texts = ty.models.encoder(name), {}
for i, record in ipairs(ty.data.read(texts_path)) do
  texts[i] = record.text
end
local results = { embeddings = encoder:encode(texts) }

local halves = encoder(encoder:tokenize(texts)):chunk(2)
ty.setfit.pair_cosine_mse(halves[1], halves[2], ty.load(arg[1]).labels):backward()
encoder:save(folder)

-- Saving is what knows the published names, so the gradients are saved in the weights' place.
for _, parameter in ty.parameters(encoder) do
  ty.no_grad(ty.copy_, parameter, parameter.grad)
end
encoder:save(folder .. "-gradients")
ty.save(arg[2], results)
