-- The ops of an optimizer's step. Each takes a row of rates, and then some tensors, for every parameter.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"
local linalg = require "spec.ops.linalg"

local x, map = input.random, array.map

local function row(op, reference, cases)
  local fields = { op = op, domain = "tycho", dtypes = dtypes.FLOATS, reference = reference, cases = cases }
  fields.differentiable, fields.accumulates = false, true
  return fields
end

local function orthogonalize(attrs, matrices)
  local count, rows, columns = table.unpack(matrices.shape)
  local data, coefficients = {}, attrs.coefficients
  for number = 1, count do
    local m = linalg.matrix_at(matrices, number, rows, columns)
    local norm = math.sqrt(array.sum_of(#m.data, function(i)
      return m.data[i] ^ 2
    end))
    m = map(function(value)
      return value / math.max(norm, attrs.eps or 1e-7)
    end, m)
    for step = 1, #coefficients, 3 do
      local gram = linalg.product(linalg.transposed(m), m)
      local cubic = linalg.product(m, gram)
      m = map(function(first, third, fifth)
        return coefficients[step] * first + coefficients[step + 1] * third + coefficients[step + 2] * fifth
      end, m, cubic, linalg.product(cubic, gram))
    end
    table.move(m.data, 1, #m.data, #data + 1, data)
  end
  return array.new(matrices.shape, data)
end

-- Two steps only: each magnifies the rounding before it, which spec/optim bounds for the whole iteration.
local function orthogonalize_case(shape, eps)
  local function attrs(dtype)
    local precision = dtype ~= "float64" and "float32" or nil -- "auto" may be bfloat16
    return { coefficients = { 3.4445, -4.775, 2.0315, 1.5, -0.5, 0 }, eps = eps, precision = precision }
  end
  return { x(shape), attrs = attrs }
end

local function sum_squares(_, ...)
  local sums = {}
  for i, a in ipairs { ... } do
    sums[i] = array.sum_of(#a.data, function(position)
      return a.data[position] ^ 2
    end)
  end
  local result = array.new({ #sums }, sums, "float64")
  result.precision = dtypes.wide((...).dtype)
  return result
end

local SLOTS = {
  weight = {},
  gradient = {},
  remainder = { dtype = "wide", low = -1e-3, high = 1e-3 },
  momentum = { dtype = "wide" },
  direction = { dtype = "wide" },
  average = { dtype = "wide" },
  square = { dtype = "wide", low = 0.5 },
  peak = { dtype = "wide", low = 0.5 },
}

-- Cases for a list of slots, of which those that end in "?" are left out for every second parameter.
local function cases_for(slots, n_rates, attrs)
  local cases = {}
  for i, shapes in ipairs { { { 3, 5 }, { 4 } }, { { 0 }, { 2 } }, { { 3, 131 }, { 67 } }, { { 35001 }, { 5 } } } do
    local rates = x({ #shapes, n_rates }, { dtype = "float64", low = 0.1, high = 0.9, host = true })
    cases[i] = { rates, attrs = i % 2 == 1 and attrs or nil }
    for number, shape in ipairs(shapes) do
      for _, slot in ipairs(slots) do
        table.insert(cases[i], (number % 2 == 1 or not slot:find "?") and x(shape, SLOTS[slot:match "%a+"]))
      end
    end
  end
  return cases
end

-- Calls `rule(element, rates)` with each element's values by slot, and returns all the inputs as it leaves them.
local function each_element(slots, rule, rates, ...)
  local arrays = { ... }
  for i, a in ipairs(arrays) do
    arrays[i] = a and array.new(a.shape, array.copy(a.data), a.dtype)
  end
  for first = 0, #arrays - 1, #slots do
    local own_rates, by_name = linalg.matrix_at(rates, first // #slots + 1, 1, rates.shape[2]).data, {}
    for i, slot in ipairs(slots) do
      by_name[slot:match "%a+"] = arrays[first + i] and arrays[first + i].data or nil
    end
    for position = 1, #arrays[first + 1].data do
      local element = {}
      for name, data in pairs(by_name) do
        element[name] = data[position]
      end
      rule(element, table.unpack(own_rates))
      for name, data in pairs(by_name) do
        data[position] = element[name]
      end
    end
  end
  return arrays
end

local DIRECTION_SLOTS = { "gradient", "momentum" }

local function muon_directions(_, ...)
  local data = {}
  each_element(DIRECTION_SLOTS, function(e, keep, take)
    data[#data + 1] = keep * e.momentum + take * e.gradient
  end, ...)
  return array.new({ #data }, data, "wide")
end

local function add(a, b)
  return a + b
end

-- `rule` returns how far the weight, with its remainder, moves.
local function update_row(op, slots, n_rates, attrs, rule)
  local function reference(given, rates, ...)
    local round = dtypes.round[(...).dtype]
    local arrays = each_element(slots, function(e, ...)
      local whole = e.weight + (e.remainder or 0)
      local change = rule(e, whole, given.cautious == 1, ...)
      if change then
        e.weight = round(whole + change)
        e.remainder = whole + change - e.weight
      end
    end, rates, ...)
    return rates, table.unpack(arrays)
  end
  local fields = row(op, reference, cases_for(slots, n_rates, attrs))
  fields.writes, fields.dense_only = true, true
  -- A weight may round either way, as long as its remainder makes up for it.
  function fields.observe(arrays)
    arrays = array.copy(arrays)
    for i = 3, #arrays, #slots do
      arrays[i] = arrays[i] and array.as(arrays[i].dtype, map(add, arrays[i - 1], arrays[i]))
    end
    return arrays
  end
  return fields
end

local function descent(e, whole, cautious, direction, step, decay)
  return -step * direction - (cautious and direction * e.weight < 0 and 0 or decay * whole)
end

local function muon(e, whole, cautious, keep, take, step, decay)
  e.momentum = keep * e.momentum + take * e.gradient
  return descent(e, whole, cautious, e.direction, step, decay)
end

local function adamw(e, whole, cautious, keep, take, step, decay, keep_square, take_root, eps)
  e.momentum = keep * e.momentum + take * e.gradient
  e.square = keep_square * e.square + (take_root * e.gradient) ^ 2
  e.peak = math.max(e.square, e.peak or 0)
  return descent(e, whole, cautious, e.momentum / (math.sqrt(e.peak) + eps), step, decay)
end

local function sgd(e, whole, _, keep, take, step, decay, clip, of_gradient, of_momentum)
  local gradient = clip * e.gradient + decay * whole
  e.momentum = e.momentum and keep * e.momentum + take * gradient
  return -step * (of_gradient * gradient + of_momentum * (e.momentum or 0))
end

local function average(e, whole, _, keep, take)
  e.average = keep * e.average + take * whole
end

local CAUTIOUS = { cautious = 1 }

return {
  row("Orthogonalize", orthogonalize, {
    orthogonalize_case { 2, 3, 5 },
    orthogonalize_case({ 1, 6, 2 }, 100),
    orthogonalize_case { 0, 3, 3 },
    orthogonalize_case { 1, 35, 19 },
    orthogonalize_case { 2, 13, 37 },
    orthogonalize_case { 24, 47, 19 },
  }),
  row("SumSquares", sum_squares, { { x { 3, 5 }, x {} }, { x { 0 } }, { x { 3, 131 } }, { x { 70001 }, x { 5 } } }),
  row("MuonDirections", muon_directions, cases_for(DIRECTION_SLOTS, 2)),
  update_row("MuonUpdate", { "weight", "remainder?", "gradient", "momentum", "direction" }, 4, CAUTIOUS, muon),
  update_row("AdamWUpdate", { "weight", "remainder?", "gradient", "momentum", "square", "peak?" }, 7, CAUTIOUS, adamw),
  update_row("SgdUpdate", { "weight", "remainder?", "gradient", "momentum?" }, 7, nil, sgd),
  update_row("AverageUpdate", { "weight", "remainder?", "average" }, 2, nil, average),
}
