-- Prints the worst error, in ulps, of each float32 function against its float64 version from C's library:
--
--   build/tycho spec/cpu/accuracy.lua STEP
--
-- It tries every STEP-th float, so a step of 1 tries them all.

local ty = require "tycho"

local BATCH = 1 << 20
local FLOAT32_MAX, INFINITY_BITS = 0x1.fffffep127, 0x7f800000

local function ulps(name, x)
  local ours, exact = x[name](x):to "float64", x[name](x:to "float64")
  local binade = (exact:abs():clamp(0x1p-126, FLOAT32_MAX):log() / math.log(2) + 1e-12):floor()
  local same = ours:eq(exact:to("float32"):to "float64"):maximum(ours:ne(ours):minimum(exact:ne(exact)))
  local errors = ty.where(same, 0, (ours - exact):abs() / 2 ^ (binade - 23))
  return ty.where(errors:eq(errors), errors, math.huge):max():item()
end

local step = assert(math.tointeger(arg[1]), "the step must be an integer")
for _, name in ipairs { "exp", "log", "tanh", "erf", "sigmoid" } do
  local worst = 0
  for first = 0, INFINITY_BITS, step * BATCH do
    local bits = ty.arange(first, math.min(first + step * BATCH, INFINITY_BITS + 1), step)
    local x = ty.from_bytes(bits:to("uint32"):bytes(), "float32")
    worst = math.max(worst, ulps(name, x), ulps(name, -x))
  end
  print(name, worst)
end
