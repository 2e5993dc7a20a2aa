-- The inputs of a row's cases. Each is a recipe for an array, since a case runs in many dtypes.
--
-- Options: `dtype` (a name, or "wide"; by default the dtype under test), `constant` (no gradient is taken), and for
-- random elements `low`, `high` and `nonzero`. Integers come from three times that range.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"

local input = {}

local function recipe(options, fields)
  for key, value in pairs(options or {}) do
    fields[key] = value
  end
  return fields
end

-- Random elements.
function input.random(shape, options)
  return recipe(options, { shape = shape, low = -3, high = 3 })
end

function input.positive(shape)
  return input.random(shape, { low = 0.25 })
end

function input.mask(shape)
  return input.random(shape, { dtype = "bool" })
end

-- Random positions along an axis of this length, from `first` (0 by default).
function input.indices(shape, length, options)
  options = options or {}
  return { shape = shape, dtype = options.dtype or "int64", integers = { options.first or 0, length - 1 } }
end

-- Given elements, as a vector unless the options have a `shape`.
function input.values(data, options)
  return recipe(options, { shape = { #data }, data = data })
end

function input.scalar(value, options)
  return recipe(options, { shape = {}, data = { value } })
end

-- Axes, shapes and the like, which stay on the CPU.
function input.ints(data)
  return input.values(data, { dtype = "int64", host = true })
end

-- What `derive(attrs, ...)` makes of the other inputs' arrays, such as the statistics that a gradient op takes.
function input.derived(derive, options)
  return recipe(options, { shape = {}, derive = derive, constant = true })
end

-- The same numbers in [0, 1) on every machine: a linear congruential generator with Knuth's constants.
local function generator(seed)
  local state = seed * 0x9e3779b97f4a7c15
  return function()
    state = state * 6364136223846793005 + 1442695040888963407
    return (state >> 11) * 2.0 ^ -53
  end
end

local function sampler(source, dtype, unit)
  local low, high, round = source.low, source.high, dtypes.round[dtype]
  if dtypes.is_float(dtype) then
    return function()
      local value = low + (high - low) * unit()
      return round(source.nonzero and value + (value < 0 and -0.5 or 0.5) or value)
    end
  elseif source.integers then
    low, high = table.unpack(source.integers)
  elseif dtype == "bool" then
    low, high = 0, 1
  else
    low, high = math.max(math.ceil(3 * low), (dtypes.limits(dtype))), math.floor(3 * high)
  end
  return function()
    local value = low + math.floor((high - low + 1) * unit())
    return source.nonzero and value == 0 and 1 or value
  end
end

local function dtype_of(source, tested)
  return source.dtype == "wide" and dtypes.wide(tested) or source.dtype or tested
end

local function stored(a, dtype)
  return array.as(dtype, array.map(dtypes.round[dtype], a))
end

local function draw(source, dtype, seed, stretched)
  local shape, data = array.copy(source.shape), {}
  stretched = stretched and #shape > 0 and shape[1] > 1
  shape[1] = stretched and 1 or shape[1]
  local next_value = sampler(source, dtype, generator(seed))
  for i = 1, array.count(shape) do
    data[i] = next_value()
  end
  local a = array.expand(array.new(shape, data, dtype), source.shape)
  a.stretched = stretched
  return a
end

-- Many rows ask for the same elements.
local drawn = setmetatable({}, { __mode = "v" })

-- The array for one recipe, which no one may change. A `stretched` one repeats itself along its first axis.
function input.sample(source, tested, seed, stretched)
  local dtype = dtype_of(source, tested)
  if source.data then
    return stored(array.new(source.shape, source.data), dtype)
  end
  local low, high = table.unpack(source.integers or { source.low, source.high })
  local key = ("%s %s %s %s %s %s %s"):format(
    table.concat(source.shape, ","),
    dtype,
    low,
    high,
    source.nonzero,
    seed,
    stretched
  )
  key = source.integers and key .. " integers" or key
  local a = drawn[key] or draw(source, dtype, seed, stretched)
  drawn[key] = a
  return a
end

-- The arrays of a case, with `false` for each input that it leaves out.
function input.arrays(case, tested, stretched)
  local arrays = {}
  for i, source in ipairs(case) do
    arrays[i] = source and not source.derive and input.sample(source, tested, i, stretched)
  end
  for i, source in ipairs(case) do
    if source and source.derive then
      arrays[i] = stored(source.derive(case.attrs or {}, table.unpack(arrays)), dtype_of(source, tested))
    end
  end
  return arrays
end

return input
