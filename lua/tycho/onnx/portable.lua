-- Tycho's ops take a little more than ONNX allows. This rewrites the nodes that make use of that.

local M = {}

---ONNX has only C's remainder for floats, which has the sign of A. Where B's differs, B is added.
---@param node tycho.Node
---@return tycho.Node[]
local function floored_remainder(node)
  local nodes, b, result = {}, node.inputs[2], node.outputs[1]
  local function op(op_type, inputs, attributes, types)
    local output = ("%s#%d"):format(result, #nodes + 1)
    nodes[#nodes + 1] = {
      op_type = op_type,
      name = "",
      inputs = inputs,
      outputs = { output },
      attributes = attributes or {},
      attribute_types = types,
    }
    return output
  end
  local rest = op("Mod", node.inputs, { fmod = 1 }, { fmod = "int" })
  local sign = op("Sign", { rest })
  local opposed = op("Less", { op("Mul", { sign, b }), op("Sub", { sign, sign }) })
  op("Where", { opposed, op("Add", { rest, b }), rest })
  nodes[#nodes].outputs = node.outputs
  return nodes
end

---@param graph tycho.Graph
---@param nodes tycho.Node[] of its description
---@return tycho.Node[]
function M.rewrite(graph, nodes)
  local rewritten, types = {}, nil
  for _, node in ipairs(nodes) do
    local parts = { node }
    if node.op_type == "ConstantOfShape" and node.attributes.value then
      node.attributes.value = node.attributes.value:reshape { -1 }
    elseif node.op_type == "Mod" and (node.attributes.fmod or 0) == 0 then
      types = types or graph:shapes()
      local dtype = (types[node.outputs[1]] or types[node.inputs[2]] or {}).dtype or ""
      parts = dtype:find "float" and floored_remainder(node) or parts
    end
    table.move(parts, 1, #parts, #rewritten + 1, rewritten)
  end
  return rewritten
end

return M
