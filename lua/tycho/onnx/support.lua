-- Surveys a model before any weight is read: all that it uses and Tycho lacks, and names that nothing defines.

local Source = require "tycho.onnx.source"
local codes = require "tycho.onnx.codes"
local core = require "tycho.core"
local walk = require "tycho.walk"

local M = {}

---The opset that Tycho's ops follow.
M.OPSET = 26

---Opsets up to this one are read as OPSET; later.lua bridges the gap.
M.LAST_OPSET = 29

local MOST_LISTED = 60
local NONE = {}
local CONTAINERS = {
  sequence_type = "sequence",
  map_type = "map",
  opaque_type = "opaque",
  sparse_tensor_type = "sparse tensor",
  optional_type = "optional",
}
local NAMES_A_TYPE = { to = true, dtype = true, output_dtype = true, output_datatype = true }

---@class tycho.OnnxSurvey
---@field ops table<string, string> each with where it was first seen
---@field types table<string, string>
---@field known table<string, boolean>

---@param node tycho.Proto
---@return string
function M.describe(node)
  local named = (node.name or "") ~= ""
  return (named and "node " or "the node that makes ") .. Source.quote(named and node.name or node.output[1])
end

---@param survey tycho.OnnxSurvey
---@param name? string
---@param owner tycho.Proto a node, or anything else that has a name
local function note_type(survey, name, owner)
  if name and not survey.types[name] then
    survey.types[name] = owner.op_type and M.describe(owner) or Source.quote(owner.name)
  end
end

---@param node tycho.Proto
---@return boolean
local function has_op(node)
  local opset = node.domain == "" and math.min(node.opset, M.OPSET) or node.opset
  return node.op_type == "Constant" and node.domain == "" or core.has_op(node.domain, node.op_type, opset)
end

---@param source tycho.OnnxSource
---@param survey tycho.OnnxSurvey
---@param node tycho.Proto
local function check_op(source, survey, node)
  if not node.opset then
    local format = "%s is of the domain %s, for which the model names no opset"
    source:fail("Malformed", format, M.describe(node), Source.quote(node.domain))
  elseif node.domain == "" and (node.opset < 1 or node.opset > M.LAST_OPSET) then
    source:fail("Unsupported", "it uses opset %d, and Tycho reads 1 to %d", node.opset, M.LAST_OPSET)
  end
  local name = node.domain == "" and node.op_type or node.domain .. "." .. node.op_type
  local key = name .. " " .. node.opset
  if not survey.known[key] and not survey.ops[name] then
    survey.known[key] = has_op(node)
    survey.ops[name] = not survey.known[key] and ("opset %d, %s"):format(node.opset, M.describe(node)) or nil
  end
end

---@param graph tycho.Proto
---@param outer? table<string, boolean>
---@return table<string, boolean>
local function names_in(graph, outer)
  local defined = setmetatable({ [""] = true }, { __index = outer })
  for _, items in ipairs { graph.input, graph.initializer, graph.sparse_initializer } do
    for _, item in ipairs(items) do
      defined[item.name] = true
    end
  end
  for _, node in ipairs(graph.node) do
    for _, name in ipairs(node.output) do
      defined[name] = true
    end
  end
  return defined
end

---@param source tycho.OnnxSource
---@param survey tycho.OnnxSurvey
---@param graph tycho.Proto
---@param outer? table<string, boolean> the names of the graphs around it
local function visit(source, survey, graph, outer)
  local defined = names_in(graph, outer)
  for _, ports in ipairs { graph.input, graph.output } do
    for _, port in ipairs(ports) do
      for field, value in pairs(port.type or NONE) do
        note_type(survey, CONTAINERS[field] or codes.OTHER_TYPES[value.elem_type], port)
      end
    end
  end
  for _, tensor in ipairs(graph.initializer) do
    note_type(survey, codes.OTHER_TYPES[tensor.data_type], tensor)
  end
  for _, node in ipairs(graph.node) do
    check_op(source, survey, node)
    for _, name in ipairs(node.input) do
      if not defined[name] then
        source:fail("Malformed", "%s reads %s, which nothing defines", M.describe(node), Source.quote(name))
      end
    end
    for _, attribute in ipairs(node.attribute) do
      if attribute.g then
        visit(source, survey, attribute.g, defined)
      elseif attribute.t then
        note_type(survey, codes.OTHER_TYPES[attribute.t.data_type], node)
      elseif node.domain == "" and NAMES_A_TYPE[attribute.name] then
        note_type(survey, codes.OTHER_TYPES[attribute.i], node)
      elseif node.op_type == "Constant" and (attribute.s or attribute.strings) then
        note_type(survey, "string", node)
      end
    end
  end
end

---@param noun string
---@param places table<string, string>
---@param parts string[] to add to
---@return string[] names
local function list(noun, places, parts)
  local names, items = walk.keys(places), {}
  for i = 1, math.min(#names, MOST_LISTED) do
    items[i] = ("%s (%s)"):format(Source.quote(tostring(names[i])):sub(2, -2), places[names[i]])
  end
  items[#items + 1] = #names > MOST_LISTED and ("and %d more"):format(#names - MOST_LISTED) or nil
  parts[#parts + 1] = #names > 0 and ("the %s%s %s"):format(noun, #names > 1 and "s" or "", table.concat(items, ", "))
    or nil
  return names
end

---Raises FileError.Unsupported, with the lists `ops` and `types`, if anything is lacking.
---@param source tycho.OnnxSource
---@param graph tycho.Proto without calls of functions
function M.check(source, graph)
  local survey, parts = { ops = {}, types = {}, known = {} }, {}
  visit(source, survey, graph)
  local fields = { path = source.path, ops = list("op", survey.ops, parts), types = list("type", survey.types, parts) }
  if #parts > 0 then
    local message = ("%s: Tycho lacks %s"):format(source.path, table.concat(parts, " and "))
    local hint = #fields.types == 0 and "; ty.register_op adds an op" or ""
    core.raise("FileError", "Unsupported", message .. hint, fields)
  end
end

return M
