-- A trace holds its example's lengths as constants, since `x:size(1)` is a plain number. To let dimensions vary,
-- the function is traced at several lengths. Each number that differs must then be `a + k * product`, for a product
-- of named dimensions, and becomes nodes that compute it from the inputs' shapes.

local core = require "tycho.core"
local dimensions = require "tycho.graph.dimensions"

local ty = core.public

local dynamic = {}

local MOST_ELEMENTS = 64 -- of a constant that may vary

---@param reason string
local function refuse(reason)
  core.raise("TraceError", "Untraceable", "trace: the dimensions cannot vary, since " .. reason)
end

---The first trial is the base, one more changes each name alone, and the last changes them all, as a test.
---@param names string[]
---@return tycho.Lengths[]
local function choose_trials(names)
  local trials = {}
  for trial = 1, #names + 2 do
    trials[trial] = {}
    for i, name in ipairs(names) do
      trials[trial][name] = 2 + i + (trial == i + 1 and 2 or trial == #names + 2 and 3 or 0)
    end
  end
  return trials
end

---@param a any
---@param b any
---@return boolean
local function same(a, b)
  if ty.is_tensor(a) and ty.is_tensor(b) then
    return a == b or a.dtype == b.dtype and same(a.shape, b.shape) and a:bytes() == b:bytes()
  elseif type(a) ~= "table" or type(b) ~= "table" then
    return a == b or core.is_graph(a) and core.is_graph(b)
  end
  for _, t in ipairs { a, b } do
    for key in pairs(t) do
      if not same(a[key], b[key]) then
        return false
      end
    end
  end
  return true
end

---@param a tycho.GraphDescription
---@param b tycho.GraphDescription
---@return boolean
function dynamic.same_trace(a, b)
  return same(a.nodes, b.nodes) and same(a.constants, b.constants)
end

---@param factors string[]
---@param lengths tycho.Lengths
---@return integer
local function product(factors, lengths)
  local result = 1
  for _, name in ipairs(factors) do
    result = result * lengths[name]
  end
  return result
end

---@param values number[] in each trial
---@param trials tycho.Lengths[]
---@param names string[]
---@return number? a, number k, string[] factors
local function fit(values, trials, names)
  local factors, changed = {}, nil
  for i, name in ipairs(names) do
    if values[i + 1] ~= values[1] then
      factors[#factors + 1], changed = name, i + 1
    end
  end
  local base = product(factors, trials[1])
  local k = changed and (values[changed] - values[1]) / (product(factors, trials[changed]) - base) or 0
  k = math.type(values[1]) == "integer" and math.floor(k) or k
  for i, value in ipairs(values) do
    if value ~= values[1] + k * (product(factors, trials[i]) - base) then
      return nil, k, factors
    end
  end
  return values[1] - k * base, k, factors
end

---Adds nodes and constants ahead of a trace's own.
---@class tycho.Prologue
---@field nodes tycho.Node[]
---@field constants { name: string, tensor: tycho.Tensor }[]
---@field lengths table<string, string> the value that holds each named dimension
local Prologue = {}
Prologue.__index = Prologue

---@param tensor tycho.Tensor
---@return string
function Prologue:constant(tensor)
  local name = "constant " .. #self.constants
  table.insert(self.constants, { name = name, tensor = tensor })
  return name
end

---@param op_type string
---@param inputs string[]
---@param attributes table?
---@return string
function Prologue:node(op_type, inputs, attributes)
  local name = "node " .. #self.nodes
  table.insert(self.nodes, { op_type = op_type, inputs = inputs, outputs = { name }, attributes = attributes })
  return name
end

---@param ports tycho.Port[]
function Prologue:measure(ports)
  for _, port in ipairs(ports) do
    for axis, dim in ipairs(port.shape) do
      if type(dim) == "string" and not self.lengths[dim] then
        local position = self:constant(ty.tensor(axis - 1, { dtype = "int64" }))
        self.lengths[dim] = self:node("Gather", { self:node("Shape", { port.name }), position })
      end
    end
  end
end

---Computes the constant `name`, which is `tensors[i]` in `trials[i]`.
---@param name string
---@param tensors tycho.Tensor[]
---@param trials tycho.Lengths[]
---@param names string[]
function Prologue:compute(name, tensors, trials, names)
  local first = tensors[1]
  local offsets, terms = ty.zeros({ first:numel() }, { dtype = first.dtype }), {}
  for position = 1, #offsets do
    local values = {}
    for i, tensor in ipairs(tensors) do
      values[i] = tensor:flatten()[position]
    end
    local a, k, factors = fit(values, trials, names)
    if not a then
      refuse(
        ("a number in the function goes %s, which is no multiple of their product"):format(table.concat(values, ", "))
      )
    end
    offsets[position] = a
    if #factors > 0 then
      local slopes = offsets * 0
      slopes[position] = k
      terms[#terms + 1] = { slopes = slopes, factors = factors }
    end
  end
  local sum = self:constant(offsets:reshape(first.shape))
  for _, term in ipairs(terms) do
    local value = self:constant(term.slopes:reshape(first.shape))
    for _, factor in ipairs(term.factors) do
      local length = self.lengths[factor]
      length = first.dtype == "int64" and length or self:node("Cast", { length }, { to = first.dtype })
      value = self:node("Mul", { value, length })
    end
    sum = self:node("Add", { sum, value })
  end
  self.nodes[#self.nodes].outputs[1] = name
end

---@param traces tycho.GraphDescription[]
---@param i integer
---@return tycho.Tensor[]? the constant in each trace, if it varies
local function variants(traces, i)
  local tensors, varies = {}, false
  for trial, trace in ipairs(traces) do
    local first, tensor = traces[1].constants[i].tensor, trace.constants[i].tensor
    tensors[trial] = tensor
    if not same(first, tensor) then
      if not same(first.shape, tensor.shape) or tensor:numel() > MOST_ELEMENTS or tensor.dtype == "bool" then
        refuse "the function fills a tensor from Lua according to them; make it with ty.arange, ty.zeros and the like"
      end
      varies = true
    end
  end
  return varies and tensors or nil
end

---@param ports tycho.Port[] the inputs, with named dimensions
---@param trace_at fun(lengths: tycho.Lengths): tycho.GraphDescription
---@return tycho.GraphDescription
function dynamic.trace(ports, trace_at)
  local names = dimensions.names(ports)
  local trials, traces, state = choose_trials(names), {}, ty.random_state()
  for i, lengths in ipairs(trials) do
    traces[i] = trace_at(lengths)
    ty.set_random_state(state)
    if not same(traces[1].nodes, traces[i].nodes) or #traces[1].constants ~= #traces[i].constants then
      refuse "the ops that the function runs, or their attributes, depend on them"
    end
  end

  local result = traces[1]
  for i, port in ipairs(result.inputs) do
    port.shape = ports[i].shape
  end
  for i, port in ipairs(result.outputs) do
    local shapes = {}
    for trial, trace in ipairs(traces) do
      shapes[trial] = trace.outputs[i].shape
    end
    port.shape = dimensions.generalise(shapes, trials, names)
  end
  local prologue = setmetatable({ nodes = {}, constants = {}, lengths = {} }, Prologue)
  prologue:measure(result.inputs)
  for i, constant in ipairs(result.constants) do
    local tensors = variants(traces, i)
    if tensors then
      prologue:compute(constant.name, tensors, trials, names)
    else
      table.insert(prologue.constants, constant)
    end
  end
  result.nodes = table.move(result.nodes, 1, #result.nodes, #prologue.nodes + 1, prologue.nodes)
  result.constants = prologue.constants
  return result
end

return dynamic
