-- ty.onnx: reading and writing ONNX files.

local Source = require "tycho.onnx.source"
local check = require "tycho.check"
local core = require "tycho.core"
local schema = require "tycho.onnx.schema"

local onnx = {}

---Calls `fn`, and puts the operation's name before the message of what it raises.
---@param operation string
---@param fn function
---@return any
local function naming(operation, fn)
  local ok, result = pcall(fn)
  if ok then
    return result
  elseif core.public.is_error(result) and result.message:sub(1, #operation) ~= operation then
    result.message = operation .. ": " .. result.message
  end
  error(result, 0)
end

---Loads a model on the CPU. Its floating weights require a gradient, except running statistics and scalars.
---@param path string
---@return tycho.Graph
function onnx.load(path)
  check.path("onnx.load", path)
  return naming("onnx.load", function()
    local file <close> = core.open_file(path)
    return require("tycho.onnx.import").graph(Source.new(path, file), core.protobuf_decode(file, schema.Model))
  end)
end

---Loads a file that holds one TensorProto, as ONNX's test data does.
---@param path string
---@return tycho.Tensor
function onnx.load_tensor(path)
  check.path("onnx.load_tensor", path)
  return naming("onnx.load_tensor", function()
    local file <close> = core.open_file(path)
    return Source.new(path, file):tensor(core.protobuf_decode(file, schema.Tensor), "the tensor")
  end)
end

return onnx
