-- One matrix product: matmul.lua DTYPE M N K LAYOUT, where a T in LAYOUT marks a transposed operand, as in NT.

local ty = require "tycho"
local serve = require "scripts.bench.serve"

local dtype, m, n, k, layout = table.unpack(arg)

---@param rows string
---@param cols string
---@param letter string
---@return tycho.Tensor
local function operand(rows, cols, letter)
  local shape = { tonumber(letter == "T" and cols or rows), tonumber(letter == "T" and rows or cols) }
  local matrix = ty.randn(shape):to(dtype)
  return letter == "T" and matrix:transpose(1, 2) or matrix
end

local a, b = operand(m, k, layout:sub(1, 1)), operand(k, n, layout:sub(2, 2))

serve(function()
  a:matmul(b)
end, { a = a, b = b, product = a:matmul(b) })
