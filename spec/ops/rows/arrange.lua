-- Padding, tiling, masks, sorting, running sums and Einsum.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x, ints, values = input.random, input.ints, input.values
local INF, NAN = math.huge, 0 / 0

local function host(value, dtype)
  return input.scalar(value, { dtype = dtype or "int64", host = true })
end

-- The position, from 1, that stands for one outside a line of `n`.
local SOURCES = {
  constant = function(at)
    return at
  end,
  edge = function(at, n)
    return math.max(1, math.min(at, n))
  end,
  wrap = function(at, n)
    return (at - 1) % n + 1
  end,
  reflect = function(at, n)
    while n > 1 and (at < 1 or at > n) do
      at = at < 1 and 2 - at or 2 * n - at
    end
    return math.min(math.max(at, 1), n)
  end,
}

local function pad(attrs, a, pads, value, axes)
  local count, source = #pads.data // 2, SOURCES[attrs.mode or "constant"]
  for i = 1, count do
    local axis, before = axes and array.onnx_axis(axes.data[i], #a.shape) or i, pads.data[i]
    local length = before + a.shape[axis] + pads.data[count + i]
    a = array.lines(a, axis, function(line)
      return array.build({ length }, function(_, position)
        return line[source(position - before, #line)] or value and value.data[1] or 0
      end).data
    end, length)
  end
  return a
end

local function tile(_, a, repeats)
  local shape, source = {}, {}
  for axis, length in ipairs(a.shape) do
    shape[axis] = length * repeats.data[axis]
  end
  return array.build(shape, function(index)
    for axis, length in ipairs(a.shape) do
      source[axis] = (index[axis] - 1) % length + 1
    end
    return array.at(a, source)
  end)
end

local function trilu(attrs, a, k)
  return array.build(a.shape, function(index, position)
    local diagonal, edge = index[#index] - index[#index - 1], k and k.data[1] or 0
    return (diagonal == edge or (diagonal > edge) == (attrs.upper ~= 0)) and a.data[position] or 0
  end)
end

local function one_hot(attrs, indices, depth, marks)
  local shape = array.copy(indices.shape)
  local axis = array.onnx_axis(attrs.axis or -1, #shape + 1)
  table.insert(shape, axis, math.floor(depth.data[1]))
  return array.build(shape, function(index)
    local rest = array.copy(index)
    local place, chosen = table.remove(rest, axis) - 1, array.at(indices, rest)
    return marks.data[(place == chosen or place == chosen + shape[axis]) and 2 or 1]
  end)
end

local function ranking(line, largest)
  local order = {}
  for i = 1, #line do
    order[i] = i
  end
  table.sort(order, function(i, j)
    local a, b = line[largest and i or j], line[largest and j or i]
    if a == b or a ~= a and b ~= b then
      return i < j
    end
    return a ~= a or a > b
  end)
  return order
end

local function top_k(attrs, a, k)
  local function top(take)
    return array.lines(a, array.onnx_axis(attrs.axis or -1, #a.shape), function(line)
      local order, taken = ranking(line, attrs.largest ~= 0), {}
      for i = 1, k.data[1] do
        taken[i] = take == "values" and line[order[i]] or order[i] - 1
      end
      return taken
    end, k.data[1])
  end
  return top "values", array.as("int64", top "positions")
end

local function running(start, combine)
  return function(attrs, a, axis)
    return array.lines(a, array.onnx_axis(axis.data[1], #a.shape), function(line)
      local before = start
      for step = 1, #line do
        local i = attrs.reverse == 1 and #line + 1 - step or step
        local after = combine(before, line[i])
        line[i], before = attrs.exclusive == 1 and before or after, after
      end
      return line
    end)
  end
end

local cum_sum = running(0, function(a, b)
  return a + b
end)

-- Equations that the reference reads as these, which have a letter for each axis and an arrow.
local SPELLED_OUT = {
  ["ij,jk"] = "ij,jk->ik",
  ["ba"] = "ba->ab",
  ["ii"] = "ii->",
  ["...ij, ...jk -> ...ik"] = "abij,bjk->abik",
  ["i...j"] = "iabj->abij",
}

local function einsum(attrs, ...)
  local operands, terms, letters, lengths, slots = { ... }, {}, {}, {}, {}
  local left, right = (SPELLED_OUT[attrs.equation] or attrs.equation):match "(.*)%->(.*)"
  for term in (left .. ","):gmatch "(%a*)," do
    terms[#terms + 1] = term
    for axis, letter in term:gmatch "()(%a)" do
      letters[#letters + 1] = not slots[letter] and letter or nil
      slots[letter] = slots[letter] or #letters
      local length = operands[#terms].shape[axis]
      lengths[slots[letter]] = length == 1 and lengths[slots[letter]] or length
    end
  end
  local function pick(term, list)
    local picked = {}
    for letter in term:gmatch "%a" do
      picked[#picked + 1] = list[slots[letter]]
    end
    return picked
  end
  local sums = array.full(pick(right, lengths), 0)
  array.each(lengths, function(index)
    local product, position = 1, array.position(sums, pick(right, index))
    for i, term in ipairs(terms) do
      product = product * array.at(operands[i], pick(term, index))
    end
    sums.data[position] = sums.data[position] + product
  end)
  return sums
end

local function sum_case(equation, ...)
  local case = { attrs = { equation = equation } }
  for i, shape in ipairs { ... } do
    case[i] = x(shape)
  end
  return case
end

local UNORDERED = values { 1, NAN, -0.0, INF, 0, -INF, 1, NAN, -2 }

return {
  {
    op = "Pad",
    dtypes = dtypes.ALL,
    exact = true,
    reference = pad,
    cases = {
      { x { 3 }, ints { -4, 2 } },
      { x { 2, 3 }, ints { 1, 0, 2, 1 } },
      { x { 2, 5 }, ints { -2, 3 }, x {}, ints { -1 } },
      { x { 3, 4 }, ints { 2, 1, 0, 9 }, attrs = { mode = "reflect" } },
      { x { 1, 4 }, ints { 2, 1, 0, 2 }, attrs = { mode = "edge" } },
      { x { 3, 2 }, ints { 4, 1 }, false, ints { 0 }, attrs = { mode = "wrap" } },
      { x { 3 }, ints { 0, 0 } },
      { x { 0, 2 }, ints { 1, 0, 1, 1 }, x { 1 } },
    },
  },
  {
    op = "Tile",
    dtypes = dtypes.ALL,
    exact = true,
    reference = tile,
    cases = {
      { x { 2, 3 }, ints { 2, 3 } },
      { x { 2, 1, 3 }, ints { 1, 4, 1 } },
      { x {}, ints {} },
      { x { 2, 3 }, ints { 0, 2 } },
    },
  },
  {
    op = "Trilu",
    dtypes = dtypes.ALL,
    exact = true,
    reference = trilu,
    cases = {
      { x { 3, 4 } },
      { x { 2, 4, 3 }, host(-1), attrs = { upper = 0 } },
      { x { 3, 4 }, host(2) },
      { x { 3, 2 }, host(math.maxinteger), attrs = { upper = 0 } },
      { x { 3, 2 }, host(math.mininteger), attrs = { upper = 0 } },
      { x { 0, 3 } },
    },
  },
  {
    op = "OneHot",
    dtypes = dtypes.ALL,
    exact = true,
    reference = one_hot,
    cases = {
      { input.indices({ 2, 3 }, 4), host(4), x { 2 } },
      {
        input.indices({ 3, 4 }, 5, { first = -5, dtype = "int8" }),
        host(3.5, "float32"),
        x { 2 },
        attrs = { axis = 1 },
      },
      { input.indices({}, 3), host(3), x { 2 }, attrs = { axis = 0 } },
      { input.indices({ 0 }, 3), host(3), x { 2 } },
    },
  },
  {
    op = "TopK",
    dtypes = dtypes.NUMBERS,
    outputs = 2,
    exact = true,
    reference = top_k,
    cases = {
      { x { 3, 7 }, ints { 3 } },
      { x { 2, 6, 2 }, ints { 6 }, attrs = { axis = 1, largest = 0 } },
      { x { 1, 2 }, ints { 1 }, attrs = { axis = 0 } },
      { x { 3, 4 }, ints { 0 } },
      { x { 0, 4 }, ints { 2 } },
      { UNORDERED, ints { 9 }, dtypes = dtypes.FLOATS, smooth = false },
      { UNORDERED, ints { 8 }, attrs = { largest = 0 }, dtypes = dtypes.FLOATS, smooth = false },
      { x { 3, 131 }, ints { 131 } },
      { x { 200 }, ints { 150 }, attrs = { largest = 0 }, smooth = false },
      { x { 263, 131 }, ints { 5 } },
    },
  },
  {
    op = "CumSum",
    dtypes = dtypes.NUMBERS,
    accumulates = true,
    reference = cum_sum,
    cases = {
      { x { 3, 5 }, host(1) },
      { x { 2, 6, 2 }, host(-2, "int32"), attrs = { exclusive = 1 } },
      { x { 7 }, host(0), attrs = { reverse = 1 } },
      { x { 4, 2 }, host(0), attrs = { reverse = 1, exclusive = 1 } },
      { x { 3, 0 }, host(1), attrs = { exclusive = 1 } },
      { x { 3, 131 }, host(1) },
      { x { 263, 131 }, host(0) },
    },
  },
  {
    op = "Einsum",
    dtypes = { "int32", "int64", table.unpack(dtypes.FLOATS) },
    accumulates = true,
    reference = einsum,
    cases = {
      sum_case("ij,jk", { 2, 3 }, { 3, 4 }),
      sum_case("ba", { 2, 3 }),
      sum_case("ii", { 3, 3 }),
      sum_case("iji,j->ji", { 3, 2, 3 }, { 2 }),
      sum_case("iii->i", { 3, 3, 3 }),
      sum_case("i,j->ij", { 3 }, { 2 }),
      sum_case("bqhd,bkhd->bhqk", { 2, 3, 2, 2 }, { 2, 2, 2, 2 }),
      sum_case("ab,bc,cd,e->da", { 2, 3 }, { 3, 2 }, { 2, 4 }, { 2 }),
      sum_case(",i->i", {}, { 3 }),
      sum_case("ij,ij->i", { 2, 1 }, { 2, 3 }),
      sum_case("...ij, ...jk -> ...ik", { 2, 1, 2, 3 }, { 3, 3, 2 }),
      sum_case("i...j", { 2, 3, 2, 2 }),
      sum_case("ij,jk", { 2, 0 }, { 0, 3 }),
    },
  },
  {
    op = "CumProd",
    dtypes = dtypes.NUMBERS,
    reference = running(1, function(a, b)
      return a * b
    end),
    cases = {
      { x { 2, 5 }, host(1) },
      { x { 3, 2 }, host(-2, "int32"), attrs = { exclusive = 1, reverse = 1 } },
      { values { 2, 0, 3 }, host(0) },
      { x { 0, 2 }, host(0), attrs = { exclusive = 1 } },
    },
  },
}
