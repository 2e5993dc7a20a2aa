-- Reading and writing at positions that a tensor holds.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x, ints, indices = input.random, input.ints, input.indices

-- For each element that Gather gives, its position in data of this shape.
local function gathered(attrs, shape, chosen)
  local axis, result = array.onnx_axis(attrs.axis or 0, #shape), array.copy(shape)
  local length, inner, positions = table.remove(result, axis), array.count(shape, axis + 1), {}
  for i, dimension in ipairs(chosen.shape) do
    table.insert(result, axis + i - 1, dimension)
  end
  for outer = 0, array.count(shape, 1, axis - 1) - 1 do
    for _, index in ipairs(chosen.data) do
      for offset = 1, inner do
        positions[#positions + 1] = (outer * length + index % length) * inner + offset
      end
    end
  end
  return array.new(result, positions)
end

-- The same for GatherElements.
local function picked(attrs, shape, chosen)
  local axis = array.onnx_axis(attrs.axis or 0, #shape)
  return array.build(chosen.shape, function(index, position)
    local source = array.copy(index)
    source[axis] = chosen.data[position] % shape[axis] + 1
    return array.position({ shape = shape }, source)
  end)
end

local function reader(locate)
  return function(attrs, a, chosen)
    return array.map(function(position)
      return a.data[position]
    end, locate(attrs, a.shape, chosen))
  end
end

local function gather_grad(attrs, grad, chosen, shape)
  local sums = array.full(shape.data, 0)
  for i, position in ipairs(gathered(attrs, shape.data, chosen).data) do
    sums.data[position] = sums.data[position] + grad.data[i]
  end
  return sums
end

local COMBINE = {
  none = function(_, new)
    return new
  end,
  add = function(old, new)
    return old + new
  end,
  mul = function(old, new)
    return old * new
  end,
  max = math.max,
  min = math.min,
}
COMBINE.mean = COMBINE.add

local function scatter(attrs, a, chosen, updates)
  local data, counts = array.copy(a.data), {}
  for i, position in ipairs(picked(attrs, a.shape, chosen).data) do
    data[position] = COMBINE[attrs.reduction or "none"](data[position], updates.data[i])
    counts[position] = (counts[position] or 1) + 1
  end
  for position, count in pairs(attrs.reduction == "mean" and counts or {}) do
    data[position] = dtypes.is_float(a.dtype) and data[position] / count or data[position] // count
  end
  return array.new(a.shape, data)
end

local DISTINCT = input.values({ 3, 0, -2, 1, 2, 0 }, { shape = { 2, 3 }, dtype = "int64" })

local function scatter_case(reduction, only)
  return { x { 3, 3 }, indices({ 2, 5 }, 3), x { 2, 5 }, attrs = { axis = 1, reduction = reduction }, dtypes = only }
end

return {
  {
    op = "Gather",
    dtypes = dtypes.ALL,
    exact = true,
    reference = reader(gathered),
    cases = {
      { x { 4, 3 }, indices({ 2, 3 }, 4) },
      { x { 2, 5, 2 }, indices({ 4 }, 5, { first = -5, dtype = "int32" }), attrs = { axis = 1 } },
      { x { 2, 5 }, indices({}, 5), attrs = { axis = -1 } },
      { x { 4, 3 }, indices({ 0 }, 4) },
      { x { 11, 37 }, indices({ 19 }, 11) },
      { x { 263, 131 }, indices({ 300 }, 263) },
    },
  },
  {
    op = "GatherGrad",
    domain = "tycho",
    dtypes = dtypes.FLOATS,
    accumulates = true,
    reference = gather_grad,
    cases = {
      { x { 2, 3, 3 }, indices({ 2, 3 }, 4), ints { 4, 3 } },
      { x { 2, 4, 2 }, indices({ 4 }, 5, { first = -5, dtype = "int32" }), ints { 2, 5, 2 }, attrs = { axis = 1 } },
      { x { 0, 3 }, indices({ 0 }, 4), ints { 4, 3 } },
      { x { 19, 37 }, indices({ 19 }, 11), ints { 11, 37 } },
      { x { 3, 300, 67 }, indices({ 300 }, 41), ints { 3, 41, 67 }, attrs = { axis = 1 } },
    },
  },
  {
    op = "Embedding",
    domain = "tycho",
    dtypes = dtypes.FLOATS,
    exact = true,
    reference = reader(gathered),
    cases = {
      { x { 4, 3 }, indices({ 2, 3 }, 4) },
      { x { 4, 1 }, indices({}, 4) },
      { x { 4, 3 }, indices({ 2, 0 }, 4) },
      { x { 11, 37 }, indices({ 19 }, 11) },
      { x { 263, 131 }, indices({ 3, 100 }, 263) },
    },
  },
  {
    op = "EmbeddingGrad",
    domain = "tycho",
    dtypes = dtypes.FLOATS,
    accumulates = true,
    reference = gather_grad,
    cases = {
      { x { 2, 3, 3 }, indices({ 2, 3 }, 4), ints { 4, 3 } },
      { x { 0, 3 }, indices({ 0 }, 4), ints { 4, 3 } },
      { x { 19, 37 }, indices({ 19 }, 11), ints { 11, 37 } },
      { x { 500, 131 }, indices({ 500 }, 41), ints { 41, 131 } },
    },
  },
  {
    op = "GatherElements",
    dtypes = dtypes.ALL,
    exact = true,
    reference = reader(picked),
    cases = {
      { x { 4, 3 }, indices({ 5, 3 }, 4) },
      { x { 3, 5, 2 }, indices({ 2, 4, 1 }, 5, { first = -5, dtype = "int32" }), attrs = { axis = -2 } },
      { x { 4, 3 }, indices({ 0, 3 }, 4) },
      { x { 11, 37 }, indices({ 11, 19 }, 37), attrs = { axis = 1 } },
      { x { 263, 131 }, indices({ 263, 140 }, 131), attrs = { axis = 1 } },
    },
  },
  {
    op = "ScatterElements",
    dtypes = dtypes.ALL,
    accumulates = true,
    reference = scatter,
    cases = {
      { x { 3, 4 }, DISTINCT, x { 2, 3 }, attrs = { axis = -1 } },
      { x { 4, 3 }, DISTINCT, x { 2, 3 } },
      scatter_case "add",
      scatter_case "mul",
      scatter_case "max",
      scatter_case "min",
      scatter_case("mean", dtypes.NUMBERS),
      { x { 4, 3 }, indices({ 0, 3 }, 4), x { 0, 3 } },
      { x { 11, 37 }, indices({ 19, 37 }, 11, { dtype = "int32" }), x { 19, 37 }, attrs = { reduction = "add" } },
      { x { 263, 131 }, indices({ 263, 140 }, 131), x { 263, 140 }, attrs = { axis = 1, reduction = "add" } },
    },
  },
}
