-- Graphs as text, and in Graphviz's language.

local core = require "tycho.core"
local printable = require "tycho.printable"
local walk = require "tycho.walk"

local show = {}

local MOST_LINES = 200 -- of constants, and of nodes
local MOST_ITEMS = 12 -- of a list

---@param typed { dtype: string?, shape: table? }|tycho.Tensor|nil
---@return string
local function type_text(typed)
  local parts = { typed and typed.dtype }
  if typed and typed.shape then
    parts[#parts + 1] = "[" .. table.concat(typed.shape, ", "):gsub("%-1", "?") .. "]"
  end
  return table.concat(parts, " ")
end

---@param name string
---@param typed any
---@return string
local function labelled(name, typed)
  local text = type_text(typed)
  return text == "" and name or name .. ": " .. text
end

---@param value any
---@return string
local function attribute_text(value)
  if type(value) == "table" then
    local items = table.move(value, 1, math.min(#value, MOST_ITEMS), 1, {})
    return "{" .. table.concat(items, ", ") .. (#value > MOST_ITEMS and ", ...}" or "}")
  elseif core.is_graph(value) then
    return "<graph>"
  elseif type(value) == "userdata" then
    return "<" .. type_text(value) .. ">"
  end
  return type(value) == "string" and '"' .. value .. '"' or ("%.7g"):format(value)
end

---@param node tycho.Node
---@return string op, string[] attributes
local function node_parts(node)
  local attributes = {}
  for i, key in ipairs((walk.keys(node.attributes))) do
    attributes[i] = key .. " = " .. attribute_text(node.attributes[key])
  end
  return (node.domain == "" and "" or node.domain .. ".") .. node.op_type, attributes
end

---A graph that is unfinished or wrong is shown too, without the types.
---@param graph tycho.Graph
---@return tycho.GraphDescription, table<string, table>
local function survey(graph)
  local inferred, types = pcall(require("tycho.graph.methods").shapes, graph)
  return core.graph_describe(graph), inferred and types or {}
end

---@param names string[]
---@param types table<string, table>
---@return string
local function joined(names, types)
  local parts = {}
  for i, name in ipairs(names) do
    parts[i] = name == "" and "_" or labelled(name, types[name])
  end
  return table.concat(parts, ", ")
end

---@generic T
---@param lines string[]
---@param items T[]
---@param noun string
---@param line fun(item: T): string
local function add_lines(lines, items, noun, line)
  for i = 1, math.min(#items, MOST_LINES) do
    lines[#lines + 1] = "  " .. printable.line(line(items[i]))
  end
  lines[#lines + 1] = #items > MOST_LINES and ("  ... and %d more %s"):format(#items - MOST_LINES, noun) or nil
end

---@param graph tycho.Graph
---@return string
function show.text(graph)
  local description, types = survey(graph)
  local title = description.name == "" and "graph" or "graph " .. printable.line(description.name)
  local lines = { ("%s (opset %d)"):format(title, graph.opset) }
  add_lines(lines, description.inputs, "inputs", function(port)
    return "input " .. labelled(port.name, port)
  end)
  add_lines(lines, description.constants, "constants", function(constant)
    return (constant.tensor.requires_grad and "parameter " or "constant ") .. labelled(constant.name, constant.tensor)
  end)
  add_lines(lines, description.nodes, "nodes", function(node)
    local op, attributes = node_parts(node)
    table.insert(attributes, 1, joined(node.inputs, {}))
    local arguments = table.concat(attributes, ", ", #node.inputs == 0 and 2 or 1)
    return ("%s = %s(%s)"):format(joined(node.outputs, types), op, arguments)
  end)
  add_lines(lines, description.outputs, "outputs", function(port)
    return "output " .. labelled(port.name, port.shape and port or types[port.name] or port)
  end)
  return table.concat(lines, "\n")
end

---@param ... string the lines of a label
---@return string
local function quoted(...)
  local lines = { ... }
  for i, line in ipairs(lines) do
    lines[i] = printable.line(line):gsub('["\\]', "\\%0")
  end
  return '"' .. table.concat(lines, "\\n") .. '"'
end

---@param graph tycho.Graph
---@return string
function show.graphviz(graph)
  local description, types = survey(graph)
  local lines, source = { "digraph {", '  node [shape=box, fontname="sans-serif"];' }, {}
  local function add(style, ...)
    lines[#lines + 1] = ("  n%d [label=%s%s];"):format(#lines, quoted(...), style)
    return #lines - 1
  end
  local function connect(name, to)
    if source[name] then
      lines[#lines + 1] = ("  n%d -> n%d [label=%s];"):format(source[name], to, quoted(labelled(name, types[name])))
    end
  end

  for _, constant in ipairs(description.constants) do
    source[constant.name] = add(", style=filled", constant.name, type_text(constant.tensor))
  end
  for _, port in ipairs(description.inputs) do
    source[port.name] = source[port.name] or add(", shape=ellipse", port.name, type_text(port))
  end
  local boxes = {}
  for i, node in ipairs(description.nodes) do
    local op, attributes = node_parts(node)
    boxes[i] = add(", style=rounded", op, table.unpack(attributes))
    for _, name in ipairs(node.outputs) do
      source[name] = name ~= "" and boxes[i] or nil
    end
  end
  for i, node in ipairs(description.nodes) do
    for _, names in ipairs { node.inputs, node.captures } do
      for _, name in ipairs(names) do
        connect(name, boxes[i])
      end
    end
  end
  for _, port in ipairs(description.outputs) do
    connect(port.name, add(", shape=ellipse", port.name))
  end
  return table.concat(lines, "\n") .. "\n}\n"
end

return show
