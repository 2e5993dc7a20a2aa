-- The forms that ops had in old opsets. Each has the present form's reference, with the arguments moved.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x, values = input.random, input.values

local present, rows = {}, {}
for _, family in ipairs { "binary", "shape", "arrange", "index", "matrix" } do
  for _, row in ipairs(require("spec.ops.rows." .. family)) do
    present[row.op] = not row.opset and not row.domain and row or present[row.op]
  end
end

-- `arguments(attrs, inputs...)` gives the inputs of the present form.
local function add(op, opset, arguments, cases, fields)
  local row = fields or {}
  local new = present[row.now or op]
  row.op, row.opset, row.cases, row.dtypes = op, opset, cases, row.dtypes or new.dtypes
  row.accumulates, row.differentiable, row.outputs = new.accumulates, new.differentiable, new.outputs
  function row.reference(attrs, ...)
    return new.reference(attrs, arguments(attrs, ...))
  end
  rows[#rows + 1] = row
end

local function list(data)
  return data and array.new({ #data }, data)
end

local function unchanged(_, ...)
  return ...
end

local function placed(attrs, a, b)
  local shape = array.copy(b.shape)
  while attrs.axis and attrs.axis + #shape < #a.shape do
    shape[#shape + 1] = 1
  end
  return a, array.new(shape, b.data)
end

for op in ("Add Sub Mul Div Pow Equal Less Greater And Or Xor"):gmatch "%a+" do
  local positive = { low = 0.5, high = 1.5 }
  add(op, 6, placed, {
    { x({ 2, 3, 2 }, positive), x({ 3 }, positive), attrs = { broadcast = 1, axis = 1 } },
    { x { 0, 2 }, x({ 2 }, positive), attrs = { broadcast = 1 } },
  })
end

add("Gemm", 6, unchanged, {
  { x { 2, 3 }, x { 2, 3 }, x { 2 }, attrs = { broadcast = 1, transB = 1, alpha = 0.5, beta = 2 } },
  { x { 0, 3 }, x { 3, 2 }, x { 0, 2 } },
})

add(
  "Clip",
  10,
  function(attrs, a)
    return a, list { attrs.min or -math.huge }, list { attrs.max or math.huge }
  end,
  { { x { 3, 4 }, attrs = { min = -1, max = 2 } }, { x { 5 }, attrs = { max = 1 } }, { x { 0 } } },
  { dtypes = dtypes.FLOATS }
)

add("Pad", 10, function(attrs, a)
  return a, list(attrs.pads), list { attrs.value or 0 }
end, {
  { x { 2, 3 }, attrs = { pads = { 1, 0, 0, 2 }, value = 1 } },
  { x { 3 }, attrs = { pads = { 2, 1 }, mode = "reflect" } },
  { x { 0 }, attrs = { pads = { 1, 1 } } },
})

add("Slice", 9, function(attrs, a)
  return a, list(attrs.starts), list(attrs.ends), list(attrs.axes)
end, {
  { x { 3, 4 }, attrs = { starts = { 1 }, ends = { -1 }, axes = { 1 } } },
  { x { 3, 4 }, attrs = { starts = { 1, 9 }, ends = { 3, 99 } } },
})

add("Split", 12, function(attrs, a)
  return a, list(attrs.split)
end, {
  { x { 2, 4 }, attrs = { axis = 1, split = { 1, 0, 3 } }, outputs = 3 },
  { x { 4, 2 }, outputs = 2 },
  { x { 0 }, outputs = 2 },
})

local function with_axes(attrs, a)
  return a, list(attrs.axes)
end

add("Squeeze", 12, with_axes, { { x { 1, 3, 1 }, attrs = { axes = { -1 } } }, { x { 1, 0, 1 } } })
add("Unsqueeze", 12, with_axes, { { x { 3 }, attrs = { axes = { 2, 0 } } }, { x { 0 }, attrs = { axes = { 1 } } } })

add("TopK", 9, function(attrs, a)
  return a, list { attrs.k }
end, { { x { 4, 3 }, attrs = { k = 2, axis = 0 } }, { x { 2, 3 }, attrs = { k = 0 } } })

add("Scatter", 10, unchanged, {
  { x { 2, 3 }, values({ 2, 0 }, { shape = { 1, 2 }, dtype = "int64" }), x { 1, 2 }, attrs = { axis = 1 } },
  { x { 2 }, input.indices({ 0 }, 2), x { 0 } },
}, { now = "ScatterElements" })

local DEPTH = input.scalar(3, { dtype = "int64", host = true })

add("OneHot", 10, function(_, indices, ...)
  return array.map(function(index)
    return index < 0 and math.huge or index
  end, indices), ...
end, { { values({ 2, -1, 0 }, { dtype = "int64" }), DEPTH, x { 2 } }, { input.indices({ 0 }, 3), DEPTH, x { 2 } } })

return rows
