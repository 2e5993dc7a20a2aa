-- Prepares a graph for export: only ops of ONNX's default domain, and types on its inputs and outputs. Fused and
-- custom ops are replaced by tracing their composites.

local build = require "tycho.graph.build"
local core = require "tycho.core"
local dimensions = require "tycho.graph.dimensions"
local dynamic = require "tycho.graph.dynamic"
local trace = require "tycho.graph.trace"

local ty = core.public

local lower = {}

---@param kind string
---@param format string
local function refuse(kind, format, ...)
  core.raise("GraphError", kind, "onnx.save: " .. format:format(...))
end

---An input that declares no type takes that of its default, or of the latest run.
---@param description tycho.GraphDescription
---@param batch string? the name for the first axis of each input
---@return tycho.Port[] the inputs that must be given
local function complete_inputs(description, batch)
  local defaults, required = {}, {}
  for _, constant in ipairs(description.constants) do
    defaults[constant.name] = constant.tensor
  end
  for _, port in ipairs(description.inputs) do
    local seen = defaults[port.name] or port.last_run or {}
    port.dtype, port.shape = port.dtype or seen.dtype, port.shape or seen.shape
    if not port.dtype or not port.shape then
      refuse("Untyped", "the input %q has no dtype and shape; declare them, or run the graph once", port.name)
    end
    if not defaults[port.name] then
      required[#required + 1] = port
      port.shape[1] = math.type(port.shape[1]) and batch or port.shape[1]
    end
  end
  return required
end

---@param graph tycho.Graph
---@param description tycho.GraphDescription
---@param ports tycho.Port[]
---@return tycho.TraceJob
local function job_of_graph(graph, description, ports)
  local job = { arguments = { n = #ports }, inputs = graph.inputs, outputs = graph.outputs, shapes = {}, weights = {} }
  local device, ones = "cpu", {}
  for _, constant in ipairs(description.constants) do
    job.weights[constant.tensor] = constant.name
    device = constant.tensor.device ~= "cpu" and constant.tensor.device or device
  end
  for _, name in ipairs(dimensions.names(ports)) do
    ones[name] = 1
  end
  for i, port in ipairs(ports) do
    job.shapes[i] = port.shape
    job.arguments[i] = ty.zeros(dimensions.concrete(port.shape, ones), { dtype = port.dtype, device = device })
  end
  function job.fn(...)
    local inputs, results = {}, {}
    for i, tensor in ipairs { ... } do
      inputs[job.inputs[i]] = tensor
    end
    local outputs = graph:run(inputs)
    for i, name in ipairs(job.outputs) do
      results[i] = outputs[name]
    end
    return results
  end
  return job
end

---A traced graph has its example's batch built in, so only its function can give another.
---@param graph tycho.Graph
---@param batch string
---@return tycho.TraceJob
local function job_of_function(graph, batch)
  local job = {}
  for key, value in pairs(trace.jobs[graph]) do
    job[key] = value
  end
  if not dynamic.same_trace(core.graph_describe(build.from(trace.describe(job))), core.graph_describe(graph)) then
    refuse("Stale", "the function no longer does what was traced; trace it with ty.graph.trace and `dynamic`")
  end
  job.shapes = trace.named_shapes(job, { batch })
  return job
end

---@param description tycho.GraphDescription
---@return tycho.Node? the first that is not of the default domain
local function foreign_node(description)
  for _, node in ipairs(description.nodes) do
    if (node.domain or "") ~= "" then
      return node
    end
  end
end

---@param description tycho.GraphDescription
---@param all boolean whether the inputs changed, so that what was declared no longer holds
local function complete_outputs(description, all)
  local types
  for _, port in ipairs(description.outputs) do
    if all or not port.dtype or not port.shape then
      types = types or build.from(description):shapes()
      local found = types[port.name] or port
      if found == port and all and port.shape then
        port.shape[1] = port.shape[1] and -1
      end
      port.dtype, port.shape = found.dtype, found.shape
    end
    if not port.dtype or not port.shape then
      refuse("Untyped", "the dtype and shape of the output %q depend on data; declare them", port.name)
    end
  end
end

---@param graph tycho.Graph
---@param settings? { batch: string? } a name makes the first axis of each input dynamic
---@return tycho.Graph
function lower.to_onnx(graph, settings)
  core.graph_check(graph)
  local batch, description, state = settings and settings.batch, core.graph_describe(graph), ty.random_state()
  local ports = complete_inputs(description, batch)
  local retraces = batch and trace.jobs[graph] and not trace.jobs[graph].shapes
  if retraces or foreign_node(description) then
    local job = retraces and job_of_function(graph, batch --[[@as string]]) or job_of_graph(graph, description, ports)
    job.lowers = true
    description = trace.describe(job)
    description.name = graph.name
    ty.set_random_state(state)
  else
    complete_outputs(description, batch ~= nil)
  end

  local node = foreign_node(description)
  if node then
    refuse("NotExportable", "%s.%s is no ONNX op, and has no composite to stand for it", node.domain, node.op_type)
  end
  local result = build.from(description)
  core.graph_check(result)
  return result
end

return lower
