-- The ops that graphs need: dimensions as values, and control flow.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"
local ty = require "tycho"

local x = input.random
local NUMBERS = { "float32", "float64", "int64" }

local function host(value, dtype)
  return input.scalar(value, { dtype = dtype, host = true })
end

local function shape(attrs, a)
  local rank = #a.shape
  local first, stop = attrs.start or 0, attrs["end"] or rank
  first, stop = first < 0 and first + rank or first, math.min(stop < 0 and stop + rank or stop, rank)
  local lengths = table.move(a.shape, first + 1, stop, 1, {})
  return array.new({ #lengths }, lengths, "int64")
end

local function size(_, a)
  return array.new({}, { #a.data }, "int64")
end

local function branch(length)
  return ty.graph.new({ outputs = { "y" } }):constant("y", ty.arange(length))
end

local BRANCHES = { then_branch = branch(2), else_branch = branch(0) }

local function choose(_, condition)
  local chosen = condition.data[1] ~= 0 and { 0, 1 } or {}
  return array.new({ #chosen }, chosen, "int64")
end

local function stacked(rows)
  local data = {}
  for _, row in ipairs(rows) do
    table.move(row.data, 1, #row.data, #data + 1, data)
  end
  return array.new({ #rows, table.unpack(rows[1].shape) }, data)
end

-- Doubles its value, gives it out too, and asks to stop after the third turn.
local DOUBLING = ty.graph.new { inputs = { "turn", "go", "v" }, outputs = { "more", "twice", "twice" } }
DOUBLING:constant("two", ty.tensor(2, { dtype = "int64" }))
DOUBLING:node("Less", { "turn", "two" }, { "more" }):node("Add", { "v", "v" }, { "twice" })

local function loop(_, count, condition, v)
  local rows = {}
  for turn = 1, math.min(count and count.data[1] or 3, condition and 3 or math.huge) do
    v = array.map(function(element)
      return 2 * element
    end, v)
    rows[turn] = v
  end
  return v, stacked(rows)
end

local RUNNING_SUM = ty.graph.new { inputs = { "sum", "item" }, outputs = { "next", "next" } }
RUNNING_SUM:node("Add", { "sum", "item" }, { "next" })

-- On a vector of sums and a matrix of items.
local function scan(attrs, sum, items)
  local function first(key)
    return attrs[key] and attrs[key][1] or 0
  end
  items = first "scan_input_axes" == 0 and items or array.permute(items, { 2, 1 })
  local rows, length, width = {}, table.unpack(items.shape)
  for turn = 1, length do
    local at = first "scan_input_directions" == 1 and length - turn or turn - 1
    local item = array.new({ width }, table.move(items.data, at * width + 1, (at + 1) * width, 1, {}))
    sum = array.map(function(a, b)
      return a + b
    end, sum, item)
    rows[first "scan_output_directions" == 1 and length + 1 - turn or turn] = sum
  end
  return sum, first "scan_output_axes" == 0 and stacked(rows) or array.permute(stacked(rows), { 2, 1 })
end

-- For a batch of one.
local function batched_scan(_, _, sum, items)
  local last, all =
    scan({}, array.new({ sum.shape[2] }, sum.data), array.new({ items.shape[2], sum.shape[2] }, items.data))
  return stacked { last }, stacked { all }
end

local function scanning(attrs)
  attrs.body, attrs.num_scan_inputs = RUNNING_SUM, 1
  return attrs
end

local function row(op, reference, cases, fields)
  fields.op, fields.reference, fields.cases, fields.dtypes = op, reference, cases, fields.dtypes or dtypes.ALL
  for _, case in ipairs(fields.outputs and cases or {}) do
    case.dtypes = NUMBERS
  end
  return fields
end

return {
  row("Shape", shape, {
    { x { 2, 3, 4 } },
    { x { 2, 0, 4 }, attrs = { start = 1, ["end"] = -1 } },
    { x { 2, 3 }, attrs = { start = -1, ["end"] = 9 } },
    { x {} },
  }, { exact = true, differentiable = false, on_host = true }),
  row("Size", size, { { x { 2, 3 } }, { x { 0 } } }, { exact = true, differentiable = false, on_host = true }),
  row("If", choose, {
    { input.scalar(1, { host = true }), attrs = BRANCHES },
    { input.scalar(0, { host = true }), attrs = BRANCHES },
  }, { dtypes = { "bool" }, exact = true, on_host = true }),
  row("Loop", loop, {
    { host(2, "int64"), host(1, "bool"), x { 2, 3 }, attrs = { body = DOUBLING } },
    { host(5, "int64"), false, x { 2 }, attrs = { body = DOUBLING } },
    { false, host(1, "bool"), x { 0 }, attrs = { body = DOUBLING } },
  }, { outputs = 2 }),
  row("Scan", scan, {
    { x { 2 }, x { 3, 2 }, attrs = scanning {} },
    { x { 2 }, x { 2, 3 }, attrs = scanning { scan_input_axes = { -1 }, scan_output_directions = { 1 } } },
    { x { 2 }, x { 3, 2 }, attrs = scanning { scan_input_directions = { 1 }, scan_output_axes = { 1 } } },
    { x { 0 }, x { 2, 0 }, attrs = scanning {} },
  }, { outputs = 2, accumulates = true }),
  row("Scan", batched_scan, {
    { false, x { 1, 2 }, x { 1, 3, 2 }, attrs = scanning {} },
    { false, x { 1, 0 }, x { 1, 2, 0 }, attrs = scanning {} },
  }, { opset = 8, outputs = 2, accumulates = true }),
}
