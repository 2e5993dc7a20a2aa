-- `ty.graph`: making graphs. docs/graphs.md describes them.

local build = require "tycho.graph.build"
local check = require "tycho.check"
local core = require "tycho.core"

local graph = {}

---@param settings table
---@param key string
---@return tycho.Port[]
local function read_ports(settings, key)
  local ports = {}
  for i, port in ipairs(check.list("graph.new", key, settings[key] or {})) do
    if type(port) == "table" then
      core.check_settings("graph.new", port, { "name", "dtype", "shape" })
    end
    ports[i] = type(port) == "table" and port or { name = port }
  end
  return ports
end

---An empty graph. An input or output is a name, or `{ name, dtype, shape }`.
---@param settings? { inputs: table?, outputs: table?, name: string?, opset: integer?, opsets: table? }
---@return tycho.Graph
function graph.new(settings)
  core.check_settings("graph.new", settings, { "inputs", "outputs", "name", "opset", "opsets" })
  settings = settings or {}
  local opsets = {}
  for domain, version in pairs(check.type("graph.new", "opsets", settings.opsets or {}, "table")) do
    opsets[check.type("graph.new", "a key of opsets", domain, "string")] = version
  end
  opsets[""] = settings.opset or opsets[""] or core.default_opset()
  return build.from {
    name = settings.name,
    opsets = opsets,
    inputs = read_ports(settings, "inputs"),
    outputs = read_ports(settings, "outputs"),
    constants = {},
    nodes = {},
  }
end

---`ty.trace` with settings: the names of the inputs and outputs, and of the leading axes that may vary.
---@param fn function|table
---@param examples any[]
---@param settings? { inputs: string[]?, outputs: string[]?, dynamic: string[]? }
---@return tycho.Graph
function graph.trace(fn, examples, settings)
  return require("tycho.graph.trace").with_settings(fn, examples, settings)
end

return graph
