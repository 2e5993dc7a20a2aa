-- Traces and exports the recipes' models with a dynamic batch, and runs them on the given inputs. Then loads and
-- saves each MODEL that it can, as FOLDER/N.onnx: onnx_export.lua IN OUT FOLDER MODEL...

local ty = require "tycho"

local inputs, outputs, folder = ty.load(arg[1]), {}, arg[3]
local models = {
  gpt = require "scripts.recipes.gpt" { seq = 32, layers = 2, heads = 4, width = 64 },
  fashion = require "scripts.recipes.fashion"(8):eval(),
}
for name, model in pairs(models) do
  local graph = ty.trace(model, inputs[name]:narrow(1, 1, 2))
  ty.onnx.save(("%s/%s.onnx"):format(folder, name), graph, { batch = "batch", external_data = name == "fashion" })
  outputs[name] = model(inputs[name])
end
ty.save(arg[2], outputs)

for i = 4, #arg do
  local loaded, graph = pcall(ty.onnx.load, arg[i])
  if loaded then
    ty.onnx.save(("%s/%d.onnx"):format(folder, i - 4), graph)
  end
end
