-- Opsets 27 to 29, which are later than Tycho's ops. An op that is new there, or has a new meaning, is spelled out
-- in the ops of opset 26. The other ops only gained attributes and dtypes, so they are read as they are.

local codes = require "tycho.onnx.codes"

local M = {}

local END = math.maxinteger

---Adds a node and returns its output. An input is a name, or a list of integers, which becomes a constant.
---@alias tycho.Emit fun(op_type: string, inputs: (string|integer[])[], attributes?: table<string, any>): string

---@param op tycho.Emit
---@param value number
---@param like string
---@return string
local function number(op, value, like)
  return op("CastLike", { op("Constant", {}, { value_float = value + 0.0 }), like })
end

---@param op tycho.Emit
---@param x string
---@param factor number
---@return string
local function scaled(op, x, factor)
  return factor == 1 and x or op("Mul", { x, number(op, factor, x) })
end

---@param op tycho.Emit
---@param x string
---@param dtype string
---@return string
local function cast(op, x, dtype)
  return op("Cast", { x }, { to = codes.OF_DTYPE[dtype] })
end

---0 to n - 1, for a length n in a list of one.
---@param op tycho.Emit
---@param length string
---@return string
local function count(op, length)
  return op("Range", { op("Squeeze", { { 0 } }), op("Squeeze", { length }), op("Squeeze", { { 1 } }) })
end

---Swaps the last two axes, and leaves a vector as it is.
---@param op tycho.Emit
---@param x string
---@return string
local function swapped(op, x)
  local shape = op("Shape", { x })
  local function part(first, last)
    return op("Slice", { shape, { first }, { last } })
  end
  local padded =
    op("Slice", { op("Concat", { shape, { 1 } }, { axis = 0 }), { 0 }, op("Max", { op("Shape", { shape }), { 2 } }) })
  local turned = op("Einsum", { op("Reshape", { x, padded }, { allowzero = 1 }) }, { equation = "...ij->...ji" })
  return op(
    "Reshape",
    { turned, op("Concat", { part(0, -2), part(-1, END), part(-2, -1) }, { axis = 0 }) },
    { allowzero = 1 }
  )
end

---@class tycho.Spelling
---@field since integer
---@field inputs integer at most
---@field required? integer inputs, if not all
---@field defaults table<string, any> every attribute
---@field spell fun(op: tycho.Emit, attributes: table<string, any>, ...: string?): string?, string? nil refuses

---@type table<string, tycho.Spelling>
M.OPS = {}

M.OPS.Expm1 = {
  since = 29,
  inputs = 1,
  defaults = {},
  spell = function(op, _, input)
    local x = cast(op, input, "float64")
    local sum = op("Add", { op("Exp", { x }), number(op, 1, x) })
    return op("CastLike", { op("Mul", { op("Tanh", { scaled(op, x, 0.5) }), sum }), input })
  end,
}

M.OPS.Log1p = {
  since = 29,
  inputs = 1,
  defaults = {},
  spell = function(op, _, input)
    local x = cast(op, input, "float64")
    local small = op("Clip", { x, number(op, -0.5, x), number(op, 0.5, x) })
    local series = scaled(op, op("Atanh", { op("Div", { small, op("Add", { small, number(op, 2, x) }) }) }), 2)
    local plain = op("Log", { op("Add", { x, number(op, 1, x) }) })
    return op("CastLike", { op("Where", { op("Equal", { x, small }), series, plain }), input })
  end,
}

M.OPS.SwiGLU = {
  since = 28,
  inputs = 2,
  defaults = { alpha = 1.0 },
  spell = function(op, attributes, a, b)
    return op("Mul", { op("Swish", { a }, attributes), b })
  end,
}

M.OPS.GeGLU = {
  since = 29,
  inputs = 2,
  defaults = { approximate = "none" },
  spell = function(op, attributes, a, b)
    return op("Mul", { op("Gelu", { a }, attributes), b })
  end,
}

M.OPS.Gemm = { -- whose first input may now have any rank
  since = 29,
  inputs = 3,
  required = 2,
  defaults = { alpha = 1.0, beta = 1.0, transA = 0, transB = 0 },
  spell = function(op, attributes, a, b, c)
    a, b = attributes.transA ~= 0 and swapped(op, a) or a, attributes.transB ~= 0 and op("Transpose", { b }) or b
    local product = scaled(op, op("MatMul", { a, b }), attributes.alpha)
    return c and attributes.beta ~= 0 and op("Add", { product, scaled(op, c, attributes.beta) }) or product
  end,
}

M.OPS.GroupedMatMul = { -- through every group, which takes less memory than a matrix for each row
  since = 29,
  inputs = 4,
  required = 3,
  defaults = { transB = 0 },
  spell = function(op, attributes, x, weights, groups, bias)
    local all = op("Einsum", { x, weights }, { equation = attributes.transB ~= 0 and "mk,gnk->mgn" or "mk,gkn->mgn" })
    local chosen = op("Unsqueeze", { cast(op, groups, "int64"), { -1 } })
    return op("GatherND", { bias and op("Add", { all, bias }) or all, chosen }, { batch_dims = 1 })
  end,
}

M.OPS.CausalConvWithState = {
  since = 27,
  inputs = 4,
  required = 2,
  defaults = { activation = "none", dilation = 1 },
  spell = function(op, attributes, x, weight, bias, past)
    local length, width = op("Shape", { x }, { start = 2 }), op("Shape", { weight }, { start = 2 })
    local history = op("Mul", { op("Sub", { width, { 1 } }), { attributes.dilation } })
    local whole = past and op("Concat", { past, x }, { axis = 2 })
      or op("Pad", { x, op("Concat", { { 0, 0 }, history, { 0, 0, 0 } }, { axis = 0 }) })
    local taps = op("Mul", { count(op, width), { attributes.dilation } })
    local windows = op(
      "Gather",
      { whole, op("Add", { op("Unsqueeze", { count(op, length), { 1 } }), taps }) },
      { axis = 2 }
    )
    local products = op("Mul", { cast(op, windows, "float32"), cast(op, weight, "float32") })
    local y = op("ReduceSum", { products, { 3 } }, { keepdims = 0 })
    y = bias and op("Add", { y, op("Unsqueeze", { cast(op, bias, "float32"), { 1 } }) }) or y
    y = attributes.activation == "none" and y
      or ({ silu = true, swish = true })[attributes.activation] and op("Swish", { y })
    return y and op("CastLike", { y, x }), op("Slice", { whole, length, { END }, { 2 } })
  end,
}

M.OPS.HammingWindow = { -- whose coefficients changed
  since = 29,
  inputs = 1,
  defaults = { alpha = 0.54, beta = 0.46, periodic = 1, output_datatype = 1 },
  spell = function(op, attributes, size)
    local hann = op(
      "HannWindow",
      { size },
      { periodic = attributes.periodic, output_datatype = codes.OF_DTYPE.float64 }
    )
    local window =
      op("Add", { scaled(op, hann, 2 * attributes.beta), number(op, attributes.alpha - attributes.beta, hann) })
    return op("Cast", { window }, { to = attributes.output_datatype })
  end,
}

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

---The nodes of opset 26 that stand for a node, or nil if it does not suit its op.
---@param node tycho.Proto
---@param prefix string for new names
---@return tycho.Proto[]?
function M.spell(node, prefix)
  local spelling, nodes, inputs = M.OPS[node.op_type], {}, {}
  ---@type tycho.Emit
  local function op(op_type, operands, attributes)
    local made = { op_type = op_type, domain = "", opset = 26, name = node.name, input = {}, attribute = {} }
    for i, operand in ipairs(operands) do
      made.input[i] = type(operand) == "table" and op("Constant", {}, { value_ints = operand }) or operand
    end
    for name, value in pairs(attributes or {}) do
      table.insert(made.attribute, { name = name, [field_for(value)] = value })
    end
    nodes[#nodes + 1], made.output = made, { prefix .. #nodes }
    return made.output[1]
  end

  for i, name in ipairs(node.input) do
    inputs[i] = name ~= "" and name or nil
  end
  local fits = #node.input <= spelling.inputs
  for i = 1, spelling.required or spelling.inputs do
    fits = fits and inputs[i] ~= nil
  end
  local attributes = fits and read_attributes(node, spelling.defaults)
  local results = attributes and { spelling.spell(op, attributes, table.unpack(inputs, 1, spelling.inputs)) } or {}
  for i, name in ipairs(node.output) do
    if not results[i] then
      return nil
    end
    op("Identity", { results[i] })
    nodes[#nodes].output[1] = name ~= "" and name or nodes[#nodes].output[1]
  end
  return nodes
end

return M
