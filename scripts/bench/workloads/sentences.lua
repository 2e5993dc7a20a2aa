-- A sentence encoder from texts to embeddings. The arguments are the model and a table of texts.

local serve = require "scripts.bench.serve"
local ty = require "tycho"

local encoder, texts = ty.models.encoder(arg[1]), {}
for i, record in ipairs(ty.data.read(arg[2])) do
  texts[i] = record.text
end

serve(function()
  encoder:encode(texts)
end, { embeddings = encoder:encode(texts) })
