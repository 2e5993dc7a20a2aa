-- Philox4x32-10 in plain Lua, as a reference for the random ops.

local philox = {}

local LOW = 0xffffffff

-- The four words of a draw. Each argument is 64 bits.
function philox.draw(seed, stream, draw)
  local k0, k1, c0, c1, c2, c3 = seed & LOW, seed >> 32, draw & LOW, draw >> 32, stream & LOW, stream >> 32
  for _ = 1, 10 do
    local first, second = c0 * 0xd2511f53, c2 * 0xcd9e8d57
    c0, c1, c2, c3 = second >> 32 ~ c1 ~ k0, second & LOW, first >> 32 ~ c3 ~ k1, first & LOW
    k0, k1 = (k0 + 0x9e3779b9) & LOW, (k1 + 0xbb67ae85) & LOW
  end
  return { c0, c1, c2, c3 }
end

-- Element `i`, from 0, of a stream's uniform float32 tensor.
function philox.unit_float(seed, stream, i)
  return (philox.draw(seed, stream, i // 4)[i % 4 + 1] >> 8) / 2 ^ 24
end

return philox
