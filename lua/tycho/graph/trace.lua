-- `ty.trace`. C records the ops; this passes the examples, drops what no output needs, and names the values.

local build = require "tycho.graph.build"
local check = require "tycho.check"
local core = require "tycho.core"
local dimensions = require "tycho.graph.dimensions"
local walk = require "tycho.walk"

local ty = core.public

local M = {}

---@class tycho.TraceJob
---@field fn function|table
---@field arguments table with `n`; tensors become inputs, and the rest is passed as it is
---@field inputs string[]? names
---@field outputs string[]? names
---@field shapes (integer|string)[][]? of the inputs, if they have named dimensions
---@field weights table<tycho.Tensor, string>? names
---@field lowers boolean? to ONNX's default domain

---The job behind each traced graph, which export runs again to make the batch dynamic.
---@type table<tycho.Graph, tycho.TraceJob>
M.jobs = setmetatable({}, { __mode = "k" })

---@param job tycho.TraceJob
---@return tycho.Tensor[]
function M.examples(job)
  local tensors = {}
  for i = 1, job.arguments.n do
    tensors[#tensors + 1] = ty.is_tensor(job.arguments[i]) and job.arguments[i] or nil
  end
  return tensors
end

---The example with each axis cut or repeated to the length in `shape`.
---@param example tycho.Tensor
---@param shape integer[]
---@return tycho.Tensor
local function resized(example, shape)
  for axis, length in ipairs(shape) do
    if length ~= example:size(axis) then
      example = example:index_select(axis, ty.arange(length, { device = example.device }) % example:size(axis))
    end
  end
  return example
end

---A function returns tensors, a list of them, or a table of them by name.
---@param results table with `n`
---@return tycho.Tensor[] tensors, string[]? names
local function read_results(results)
  local tensors, names = results, nil
  if results.n == 1 and type(results[1]) == "table" then
    local keys = walk.keys(results[1])
    tensors, names = { n = #keys }, type(keys[1]) == "string" and keys or nil
    for i, key in ipairs(keys) do
      tensors[i] = results[1][key]
    end
  end
  for i = 1, math.max(tensors.n, 1) do
    check.tensor("trace", ("result %d of the function"):format(i), tensors[i])
  end
  tensors.n = nil
  return tensors, names
end

---@param job tycho.TraceJob
---@param lengths tycho.Lengths?
---@return tycho.GraphDescription
local function record(job, lengths)
  local arguments, inputs = table.move(job.arguments, 1, job.arguments.n, 1, {}), {}
  for i = 1, job.arguments.n do
    if ty.is_tensor(arguments[i]) then
      local example = arguments[i]:detach() -- also a tensor of its own, if one example is given twice
      arguments[i] = lengths and resized(example, dimensions.concrete(job.shapes[#inputs + 1], lengths)) or example
      inputs[#inputs + 1] = arguments[i]
    end
  end
  local function call()
    local tensors, names = read_results(table.pack(job.fn(table.unpack(arguments, 1, job.arguments.n))))
    job.outputs = job.outputs or names
    return tensors
  end
  return core.graph_describe(core.graph_trace(call, inputs, job.lowers))
end

---Makes whatever reads the output of an Identity read its input.
---@param description tycho.GraphDescription
local function bypass_identities(description)
  local source = {}
  for _, node in ipairs(description.nodes) do
    for i, name in ipairs(node.inputs) do
      node.inputs[i] = source[name] or name
    end
    if node.op_type == "Identity" and node.domain == "" then
      source[node.outputs[1]] = node.inputs[1]
    end
  end
  for _, port in ipairs(description.outputs) do
    port.name = source[port.name] or port.name
  end
end

---@param description tycho.GraphDescription
local function prune(description)
  local needed, nodes, constants = {}, {}, {}
  for _, port in ipairs(description.outputs) do
    needed[port.name] = true
  end
  for i = #description.nodes, 1, -1 do
    local node = description.nodes[i]
    for _, name in ipairs(node.outputs) do
      needed[node] = needed[node] or name ~= "" and needed[name]
    end
    for _, name in ipairs(needed[node] and node.inputs or {}) do
      needed[name] = true
    end
  end
  for _, node in ipairs(description.nodes) do
    nodes[#nodes + 1] = needed[node] and node or nil
  end
  for _, constant in ipairs(description.constants) do
    constants[#constants + 1] = needed[constant.name] and constant or nil
  end
  description.nodes, description.constants = nodes, constants
end

---@param what string "input" or "output"
---@param given string[]?
---@param count integer
---@param taken table<string, boolean>
---@return string[]
local function port_names(what, given, count, taken)
  if given and #given ~= count then
    local message = ("trace: the function has %d %s tensors, and %d names were given"):format(count, what, #given)
    core.raise("ArgumentError", "InvalidValue", message)
  end
  local names = {}
  for i = 1, count do
    names[i] = check.type("trace", "a name", given and given[i] or count == 1 and what or what .. i, "string")
    if taken[names[i]] then
      check.refuse("InvalidValue", "trace", "each name", "a different one", names[i])
    end
    taken[names[i]] = true
  end
  return names
end

---Gives the ports their names, the weights theirs, and every other value that of the op that makes it.
---@param description tycho.GraphDescription
---@param job tycho.TraceJob
local function rename(description, job)
  local new, taken, counts = { [""] = "" }, {}, {}
  local function numbered(stem)
    repeat
      counts[stem] = (counts[stem] or 0) + 1
    until not taken[stem .. counts[stem]]
    taken[stem .. counts[stem]] = true
    return stem .. counts[stem]
  end

  local outputs = port_names("output", job.outputs, #description.outputs, taken)
  for i, name in ipairs(port_names("input", job.inputs, #description.inputs, taken)) do
    new[description.inputs[i].name], description.inputs[i].name = name, name
  end
  for _, constant in ipairs(description.constants) do
    local name = job.weights and job.weights[constant.tensor]
    name = not taken[name] and name or numbered(constant.tensor.requires_grad and "parameter" or "constant")
    new[constant.name], constant.name, taken[name] = name, name, true
  end
  for i, port in ipairs(description.outputs) do
    if new[port.name] then -- an input, a constant or an earlier output
      table.insert(description.nodes, { op_type = "Identity", inputs = { port.name }, outputs = { "output " .. i } })
      port.name = "output " .. i
    end
    new[port.name], port.name = outputs[i], outputs[i]
  end
  for _, node in ipairs(description.nodes) do
    for _, names in ipairs { node.inputs, node.outputs } do
      for i, name in ipairs(names) do
        new[name] = new[name] or numbered(node.op_type:lower())
        names[i] = new[name]
      end
    end
  end
end

---@param job tycho.TraceJob
---@return tycho.GraphDescription
function M.describe(job)
  local ports = {}
  for i, shape in ipairs(job.shapes or {}) do
    ports[i] = { shape = shape }
  end
  local description
  if #dimensions.names(ports) > 0 then
    description = require("tycho.graph.dynamic").trace(ports, function(lengths)
      return record(job, lengths)
    end)
  else
    description = record(job)
  end
  bypass_identities(description)
  prune(description)
  rename(description, job)
  return description
end

---The examples' shapes, with names for their leading axes.
---@param job tycho.TraceJob
---@param names string[]
---@return (integer|string)[][]
function M.named_shapes(job, names)
  local shapes = {}
  for i, example in ipairs(M.examples(job)) do
    shapes[i] = example.shape
    for axis = 1, math.min(#names, #shapes[i]) do
      shapes[i][axis] = check.type("trace", "the name of an axis", names[axis], "string")
    end
  end
  return shapes
end

---@param job tycho.TraceJob
---@return tycho.Graph
local function run(job)
  if type(job.fn) == "table" and getmetatable(job.fn) and getmetatable(job.fn).__call then
    job.weights = {}
    for _, entry in
      ipairs(walk.distinct(job.fn --[[@as table]], "trace"))
    do
      job.weights[entry.tensor] = entry.name
    end
  else
    check.type("trace", "what is traced", job.fn, "function")
  end
  local graph = build.from(M.describe(job))
  M.jobs[graph] = job
  return graph
end

---Runs a function or a layer on example tensors, and returns what it did as a graph.
---@param fn function|table
---@param ... any
---@return tycho.Graph
function M.trace(fn, ...)
  return run { fn = fn, arguments = table.pack(...) }
end

---@param fn function|table
---@param examples any[]
---@param settings table?
---@return tycho.Graph
function M.with_settings(fn, examples, settings)
  core.check_settings("trace", settings, { "inputs", "outputs", "dynamic" })
  settings = settings or {}
  local job = { fn = fn, arguments = table.pack(table.unpack(check.list("trace", "the examples", examples))) }
  job.inputs = settings.inputs and check.list("trace", "inputs", settings.inputs)
  job.outputs = settings.outputs and check.list("trace", "outputs", settings.outputs)
  job.shapes = settings.dynamic and M.named_shapes(job, check.list("trace", "dynamic", settings.dynamic))
  return run(job)
end

return M
