-- Named dimensions. Instead of reasoning about symbols, Tycho tries a few lengths for each name, and sees what
-- follows which.

local core = require "tycho.core"

local ty = core.public

local dimensions = {}

---@alias tycho.Lengths table<string, integer> for each named dimension

---The names among the inputs' dimensions, in order. Each -1 first gets a name of its own, which starts with "?".
---@param ports tycho.Port[]
---@return string[]
function dimensions.names(ports)
  local names, seen = {}, {}
  for _, port in ipairs(ports) do
    for axis, dim in ipairs(port.shape or {}) do
      if dim == -1 then
        dim = "?" .. axis
        port.shape[axis] = dim
      end
      if type(dim) == "string" and not seen[dim] then
        names[#names + 1], seen[dim] = dim, true
      end
    end
  end
  return names
end

---@param shape (integer|string)[]
---@param lengths tycho.Lengths
---@return integer[]
function dimensions.concrete(shape, lengths)
  local result = {}
  for axis, dim in ipairs(shape) do
    result[axis] = lengths[dim] or dim
  end
  return result
end

---The one shape that describes a value in every trial: each dimension is a length, a name, or else -1.
---@param shapes integer[][] for each trial
---@param trials tycho.Lengths[]
---@param names string[]
---@return (integer|string)[]
function dimensions.generalise(shapes, trials, names)
  local function holds(axis, dim)
    for i, shape in ipairs(shapes) do
      if shape[axis] ~= (trials[i][dim] or dim) then
        return false
      end
    end
    return true
  end
  local result = {}
  for axis, length in ipairs(shapes[1]) do
    result[axis] = holds(axis, length) and length or -1
    for _, name in ipairs(names) do
      if result[axis] == -1 and name:sub(1, 1) ~= "?" and holds(axis, name) then
        result[axis] = name
      end
    end
  end
  return result
end

---@param graph tycho.Graph
---@param ports tycho.Port[]
---@param lengths tycho.Lengths
---@return table<string, { dtype: string, shape: integer[] }>
local function infer_at(graph, ports, lengths)
  local inputs = {}
  for _, port in ipairs(ports) do
    if port.dtype and port.shape then
      inputs[port.name] = ty.zeros(dimensions.concrete(port.shape, lengths), { dtype = port.dtype, device = "meta" })
    end
  end
  return core.graph_infer(graph, inputs)
end

---Shapes from the declared inputs. The trial lengths divide well, and are long enough for strides and pooling.
---@param graph tycho.Graph
---@return table<string, { dtype: string, shape: (integer|string)[] }>
function dimensions.infer(graph)
  local declared, ports, optional = core.graph_describe(graph).inputs, {}, {}
  for _, name in ipairs(graph.optional_inputs) do
    optional[name] = true -- its default counts, which may be a shape
  end
  for _, port in ipairs(declared) do
    ports[#ports + 1] = not optional[port.name] and port or nil
  end
  local names, trials = dimensions.names(ports), { {}, {} }
  for i, name in ipairs(names) do
    trials[1][name], trials[2][name] = 32 * (i + 1), 32 * (i + 2)
  end
  local types = infer_at(graph, ports, trials[1])
  local others = #names > 0 and infer_at(graph, ports, trials[2]) or types
  for name, found in pairs(types) do
    local other = others[name]
    if other and #other.shape == #found.shape then
      found.shape = dimensions.generalise({ found.shape, other.shape }, trials, names)
    else
      types[name] = nil
    end
  end
  return types
end

return dimensions
