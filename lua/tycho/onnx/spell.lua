-- Turns a node of opsets 27 to 29 into nodes of opset 26, as later.lua spells its op.

local OPS = require "tycho.onnx.later"
local support = require "tycho.onnx.support"

local M = {}

---@param value any
---@return string the field of an AttributeProto that holds it
local function field_for(value)
  return ({ integer = "i", float = "f" })[math.type(value)] or type(value) == "table" and "ints" or "s"
end

---@param node tycho.Proto
---@param defaults table<string, any>
---@return table<string, any>? nil if one is unknown or of another type
local function read_attributes(node, defaults)
  local values = {}
  for name, default in pairs(defaults) do
    values[name] = default
  end
  for _, attribute in ipairs(node.attribute) do
    local value = defaults[attribute.name] and attribute[field_for(defaults[attribute.name])]
    if not value then
      return nil
    end
    values[attribute.name] = value
  end
  return values
end

---@param node tycho.Proto of the default domain
---@return boolean
function M.applies(node)
  return OPS[node.op_type] ~= nil and node.opset >= OPS[node.op_type].since and node.opset <= support.LAST_OPSET
end

---@param name? string for the nodes
---@param prefix string for their values
---@param nodes tycho.Proto[] to add to
---@return tycho.Emit
local function emitter(name, prefix, nodes)
  local count = 0
  local function fresh(n)
    local names = {}
    for i = 1, n do
      count = count + 1
      names[i] = prefix .. count
    end
    return names
  end

  local function ports(names)
    local infos = {}
    for i, port in ipairs(names) do
      infos[i] = { name = port }
    end
    return infos
  end

  local function subgraph(body, n_inputs)
    local outer, inputs = nodes, fresh(n_inputs)
    local graph = { node = {}, input = ports(inputs), initializer = {}, sparse_initializer = {} }
    nodes = graph.node
    graph.output = ports { body(table.unpack(inputs)) }
    nodes = outer
    return graph
  end

  local function op(op_type, operands, attributes)
    local made = { op_type = op_type, domain = "", opset = support.OPSET, name = name, input = {}, attribute = {} }
    for i, operand in ipairs(operands) do
      made.input[i] = type(operand) == "table" and op("Constant", {}, { value_ints = operand }) or operand
    end
    local n_outputs = 1
    for key, value in pairs(attributes or {}) do
      local graph = type(value) == "function" and subgraph(value, #operands)
      table.insert(made.attribute, { name = key, [graph and "g" or field_for(value)] = graph or value })
      n_outputs = graph and #graph.output or n_outputs
    end
    nodes[#nodes + 1], made.output = made, fresh(n_outputs)
    return table.unpack(made.output)
  end
  return op
end

---The nodes that stand for a node, or nil if it does not suit its op.
---@param node tycho.Proto
---@param prefix string for new names
---@return tycho.Proto[]?
function M.nodes(node, prefix)
  local spelling, nodes, inputs = OPS[node.op_type], {}, {}
  for i, name in ipairs(node.input) do
    inputs[i] = name ~= "" and name or nil
  end
  local attributes = #node.input <= spelling.inputs and read_attributes(node, spelling.defaults)
  for i = 1, spelling.required or spelling.inputs do
    attributes = inputs[i] and attributes
  end
  if not attributes then
    return nil
  end
  attributes.states = spelling.states and (node.output[3] or "") ~= ""
  local op = emitter(node.name, prefix, nodes)
  local results = { spelling.spell(op, attributes, table.unpack(inputs, 1, spelling.inputs)) }
  for i, name in ipairs(node.output) do
    if name ~= "" and not results[i] then
      return nil
    elseif name ~= "" then
      op("Identity", { results[i] })
      nodes[#nodes].output[1] = name
    end
  end
  return nodes
end

return M
