-- Matrices in plain Lua, as arrays of rank 2.

local array = require "spec.ops.array"

local linalg = {}

function linalg.product(a, b)
  local m, k, n, left, right, data = a.shape[1], a.shape[2], b.shape[2], a.data, b.data, {}
  for row = 0, m - 1 do
    for column = 1, n do
      local sum = 0
      for i = 1, k do
        sum = sum + left[row * k + i] * right[(i - 1) * n + column]
      end
      data[row * n + column] = sum
    end
  end
  return array.new({ m, n }, data)
end

function linalg.transposed(a)
  return array.permute(a, { 2, 1 })
end

-- [all the leading axes, the last axis]
function linalg.as_rows(a)
  return array.new({ array.count(a.shape, 1, #a.shape - 1), a.shape[#a.shape] }, a.data)
end

-- One of the matrices that lie one after another in `a`.
function linalg.matrix_at(a, number, rows, columns)
  local size = rows * columns
  return array.new({ rows, columns }, table.move(a.data, (number - 1) * size + 1, number * size, 1, {}))
end

return linalg
