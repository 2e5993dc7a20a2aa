-- MiniLM's ONNX graph on tokenized sentences: encode.lua MODEL INPUTS

local ty = require "tycho"
local serve = require "scripts.bench.serve"

local graph, inputs = ty.onnx.load(arg[1]), ty.load(arg[2])

---@return table<string, tycho.Tensor>
local function encode()
  return ty.no_grad(graph.run, graph, inputs)
end

serve(encode, encode())
