-- What the dtypes can hold, worked out in plain Lua.

local dtypes = {}

-- `digits` counts significant bits. Normal numbers run from 2^least up to, but without, 2^beyond.
local FLOATS = {
  float16 = { digits = 11, least = -14, beyond = 16 },
  bfloat16 = { digits = 8, least = -126, beyond = 128 },
  float32 = { digits = 24, least = -126, beyond = 128 },
  float64 = { digits = 53 },
}

dtypes.FLOATS = { "float32", "float64", "bfloat16", "float16" }
dtypes.INTEGERS = { "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64" }
dtypes.SIGNED = { table.unpack(dtypes.INTEGERS, 1, 4) }
dtypes.NUMBERS = table.move(dtypes.INTEGERS, 1, 8, 5, { table.unpack(dtypes.FLOATS) })
dtypes.ALL = { "bool", table.unpack(dtypes.NUMBERS) }

dtypes.ONNX_CODES = {
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  bool = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
}

function dtypes.of_onnx_code(code)
  for name, known in pairs(dtypes.ONNX_CODES) do
    if known == code then
      return name
    end
  end
end

function dtypes.is_float(dtype)
  return FLOATS[dtype] ~= nil
end

function dtypes.is_unsigned(dtype)
  return dtype:sub(1, 1) == "u"
end

function dtypes.wide(dtype)
  return (dtype == "float16" or dtype == "bfloat16") and "float32" or dtype
end

-- The gap between 1 and the next number.
function dtypes.epsilon(dtype)
  return 2.0 ^ (1 - FLOATS[dtype].digits)
end

local function bits_of(dtype)
  return math.tointeger(dtype:match "%d+")
end

-- The least and the greatest value. That of uint64 is its bit pattern.
function dtypes.limits(dtype)
  if FLOATS[dtype] then
    return -math.huge, math.huge
  elseif dtype == "bool" then
    return 0, 1
  elseif dtypes.is_unsigned(dtype) then
    return 0, (1 << bits_of(dtype)) - 1
  end
  local half = 1 << (bits_of(dtype) - 1)
  return -half, half - 1
end

-- Adding a large power of two pushes the unwanted bits out of a double, which rounds to nearest even.
local function float_rounder(format)
  local least, beyond, log, floor = 2.0 ^ format.least, 2.0 ^ format.beyond, math.log, math.floor
  return function(value)
    local size = math.abs(value + 0.0)
    if size < beyond then
      local shift = 2.0 ^ (floor(log(size > least and size or least, 2)) + 53 - format.digits)
      size = size + shift - shift
    end
    size = size >= beyond and math.huge or size
    return value < 0 and -size or size
  end
end

local function integer_rounder(dtype)
  local least = dtypes.limits(dtype)
  local mask = (1 << bits_of(dtype)) - 1
  return function(value)
    value = value < 0 and math.ceil(value) or math.floor(value)
    return ((value - least) & mask) + least
  end
end

-- For each dtype, the function that gives the value it would store. Integers are cut toward zero, and wrap.
dtypes.round = {
  float16 = float_rounder(FLOATS.float16),
  bfloat16 = float_rounder(FLOATS.bfloat16),
  float32 = float_rounder(FLOATS.float32),
  float64 = function(value)
    return value + 0.0
  end,
  bool = function(value)
    return value ~= 0 and 1 or 0
  end,
}
for _, dtype in ipairs(dtypes.INTEGERS) do
  dtypes.round[dtype] = integer_rounder(dtype)
end

return dtypes
