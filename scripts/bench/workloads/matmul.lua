-- One matrix product: matmul.lua DTYPE M N K LAYOUT, where a T in LAYOUT marks a transposed operand, as in NT.

local ty = require "tycho"
local serve = require "scripts.bench.serve"

local dtype, m, n, k, layout = arg[1], tonumber(arg[2]), tonumber(arg[3]), tonumber(arg[4]), arg[5]

---@param rows integer
---@param cols integer
---@param letter string
---@return tycho.Tensor
local function operand(rows, cols, letter)
  return letter == "T" and ty.randn({ cols, rows }):to(dtype):transpose(1, 2) or ty.randn({ rows, cols }):to(dtype)
end

local a, b = operand(m, k, layout:sub(1, 1)), operand(k, n, layout:sub(2, 2))

serve(function()
  a:matmul(b)
end, { a = a, b = b, product = a:matmul(b) })
