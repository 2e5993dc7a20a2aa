-- Opsets 27 to 29, which are later than Tycho's ops. An op that is new there, or has a new meaning, is spelled out
-- in the ops of opset 26. The other ops only gained attributes and dtypes, so they are read as they are.

local codes = require "tycho.onnx.codes"

local END = math.maxinteger

---Adds a node and returns its output. An input is a name, or a list of integers, which becomes a constant. An
---attribute that is a function is a subgraph, from the names of its inputs to those of its outputs.
---@alias tycho.Emit fun(op_type: string, inputs: (string|integer[])[], attributes?: table<string, any>): string, ...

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
---@field states? boolean whether `attributes.states` tells it if the third output is wanted
---@field defaults table<string, any> every attribute
---@field spell fun(op: tycho.Emit, attributes: table<string, any>, ...: string?): ... nil refuses

---@type table<string, tycho.Spelling>
local OPS = {}

OPS.Expm1 = {
  since = 29,
  inputs = 1,
  defaults = {},
  spell = function(op, _, input)
    local x = cast(op, input, "float64")
    local sum = op("Add", { op("Exp", { x }), number(op, 1, x) })
    return op("CastLike", { op("Mul", { op("Tanh", { scaled(op, x, 0.5) }), sum }), input })
  end,
}

OPS.Log1p = {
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

OPS.SwiGLU = {
  since = 28,
  inputs = 2,
  defaults = { alpha = 1.0 },
  spell = function(op, attributes, a, b)
    return op("Mul", { op("Swish", { a }, attributes), b })
  end,
}

OPS.GeGLU = {
  since = 29,
  inputs = 2,
  defaults = { approximate = "none" },
  spell = function(op, attributes, a, b)
    return op("Mul", { op("Gelu", { a }, attributes), b })
  end,
}

OPS.Gemm = { -- whose first input may now have any rank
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

OPS.GroupedMatMul = { -- through every group, which takes less memory than a matrix for each row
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

OPS.CausalConvWithState = {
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

OPS.HammingWindow = { -- whose coefficients changed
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

OPS.LogCumSumExp = {
  since = 29,
  inputs = 1,
  defaults = { axis = 0 },
  spell = function(op, attributes, input)
    local x, axes = cast(op, input, "float64"), { attributes.axis }
    local padded = op("Pad", { x, { 1, 0 }, number(op, -math.huge, x), axes }) -- so that the axis is never empty
    local function body(sum, item)
      local most = op("Max", { sum, item })
      local rest = op("Exp", { op("Sub", { op("Min", { sum, item }), most }) })
      local total = op("Where", { op("IsInf", { most }), most, op("Add", { most, OPS.Log1p.spell(op, {}, rest) }) })
      return total, op("Identity", { total })
    end
    local first = op("Gather", { padded, op("Squeeze", { { 0 } }) }, attributes)
    local _, sums = op(
      "Scan",
      { first, padded },
      { body = body, num_scan_inputs = 1, scan_input_axes = axes, scan_output_axes = axes }
    )
    return op("CastLike", { op("Slice", { sums, { 1 }, { END }, axes }), input })
  end,
}

local MAX_HEADS = 4096
local UPDATE_RULES =
  { linear = {}, gated = { decay = true }, delta = { beta = true }, gated_delta = { decay = true, beta = true } }

---Repeats each of `heads` heads along an axis, so that there are `wanted`.
---@param op tycho.Emit
---@param x string
---@param axis integer
---@param heads integer
---@param wanted integer
---@return string
local function shared(op, x, axis, heads, wanted)
  local chosen = {}
  for head = 1, wanted do
    chosen[head] = (head - 1) // (wanted // heads)
  end
  return heads == wanted and x or op("Gather", { x, chosen }, { axis = axis })
end

OPS.LinearAttention = {
  since = 27,
  inputs = 6,
  required = 3,
  states = true,
  defaults = {
    chunk_size = 64,
    kv_num_heads = 0,
    q_num_heads = 0,
    scale = 0.0,
    update_rule = "gated_delta",
    v_num_heads = 0,
  },
  spell = function(op, attributes, query, key, value, past, decay, beta)
    local rule, q_heads, k_heads = UPDATE_RULES[attributes.update_rule], attributes.q_num_heads, attributes.kv_num_heads
    local v_heads = attributes.v_num_heads == 0 and k_heads or attributes.v_num_heads
    local heads = math.max(q_heads, v_heads)
    local divides = math.min(q_heads, k_heads, v_heads) == k_heads
      and k_heads > 0
      and heads <= MAX_HEADS
      and heads % k_heads == 0
    if not (divides and rule and (rule.decay or false) == (decay ~= nil) and (rule.beta or false) == (beta ~= nil)) then
      return nil
    end
    -- Each becomes [batch, seq + 1, heads, features]. The added token of zeros leaves the state as it is.
    local function split(x, shape)
      return op("Reshape", { op("Pad", { cast(op, x, "float32"), { 0, 0, 0, 0, 1, 0 } }), shape })
    end
    local q, k, v =
      split(query, { 0, 0, q_heads, -1 }), split(key, { 0, 0, k_heads, -1 }), split(value, { 0, 0, v_heads, -1 })
    local depth = op("Shape", { k }, { start = 3 })
    q = attributes.scale ~= 0 and scaled(op, q, attributes.scale)
      or op("Div", { q, op("Sqrt", { cast(op, depth, "float32") }) })
    local shape = op(
      "Concat",
      { op("Shape", { v }, { ["end"] = 1 }), { v_heads }, depth, op("Shape", { v }, { start = 3 }) },
      { axis = 0 }
    )
    local operands = {
      past and cast(op, past, "float32") or op("ConstantOfShape", { shape }),
      shared(op, q, 2, q_heads, heads),
      shared(op, k, 2, k_heads, v_heads),
      v,
      decay and op("Exp", { split(decay, { 0, 0, v_heads, -1, 1 }) }) or v,
      beta and split(beta, { 0, 0, -1, 1 }) or v,
    }
    local function body(state, q_t, k_t, v_t, kept, rate) -- the state is [batch, heads, key features, value features]
      local function read(by, from)
        return op("Einsum", { by, from }, { equation = "bhk,bhkv->bhv" })
      end
      state = decay and op("Mul", { state, kept }) or state
      local update = beta and op("Mul", { rate, op("Sub", { v_t, read(k_t, state) }) }) or v_t
      state = op("Add", { state, op("Einsum", { k_t, update }, { equation = "bhk,bhv->bhkv" }) })
      return state,
        read(q_t, shared(op, state, 1, v_heads, heads)),
        attributes.states and op("Identity", { state }) or nil
    end
    local axes = { scan_input_axes = { 1, 1, 1, 1, 1 }, scan_output_axes = { 1, attributes.states and 1 or nil } }
    axes.body, axes.num_scan_inputs = body, 5
    local last, outputs, states = op("Scan", operands, axes)
    local function trimmed(x, like)
      return op("CastLike", { op("Slice", { x, { 0 }, { -1 }, { 1 } }), like })
    end
    local joined = op("Reshape", { outputs, { 0, 0, -1 } })
    return trimmed(joined, query), op("CastLike", { last, past or query }), states and trimmed(states, past or query)
  end,
}

return OPS
