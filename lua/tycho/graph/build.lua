-- From a graph's description in Lua tables to the graph. `core.graph_describe` goes the other way.

local core = require "tycho.core"
local walk = require "tycho.walk"

local build = {}

---@class tycho.Port an input or an output
---@field name string
---@field dtype string?
---@field shape (integer|string)[]? a string names a dimension, and -1 is any length
---@field last_run { dtype: string, shape: integer[] }? what the input was when the graph last ran

---@class tycho.Node
---@field op_type string
---@field inputs string[] "" where one is left out
---@field outputs string[]
---@field attributes table<string, any>?
---@field attribute_types table<string, string>?
---@field domain string?
---@field name string?
---@field opset integer? if it is not the graph's
---@field captures string[]? what its subgraphs take from the graph

---@class tycho.GraphDescription
---@field name string?
---@field opsets table<string, integer>? by domain
---@field inputs tycho.Port[]
---@field outputs tycho.Port[]
---@field constants { name: string, tensor: tycho.Tensor }[]
---@field nodes tycho.Node[]

---@param description tycho.GraphDescription
---@return tycho.Graph
function build.from(description)
  local graph = core.graph_create(description.name or "")
  local opsets = description.opsets or {}
  for _, domain in ipairs((walk.keys(opsets))) do
    core.graph_opset(graph, domain, opsets[domain])
  end
  for _, port in ipairs(description.inputs) do
    core.graph_port(graph, true, port.name, port.dtype, port.shape)
  end
  for _, port in ipairs(description.outputs) do
    core.graph_port(graph, false, port.name, port.dtype, port.shape)
  end
  for _, constant in ipairs(description.constants) do
    graph:constant(constant.name, constant.tensor)
  end
  for _, node in ipairs(description.nodes) do
    local settings = { domain = node.domain, name = node.name, opset = node.opset }
    graph:node(node.op_type, node.inputs, node.outputs, node.attributes, settings)
  end
  return graph
end

return build
