-- Runs an ONNX model on the given inputs: onnx_real.lua IN OUT MODEL

local ty = require "tycho"

local graph = ty.onnx.load(arg[3])
ty.save(arg[2], ty.no_grad(graph.run, graph, ty.load(arg[1])))
