-- Arrays in plain Lua, for references that owe nothing to Tycho. An array is `{ shape, dtype, data }`, with its
-- elements in row-major order and truth values as 0 and 1. Axes and indices count from 1 unless a name says `onnx`.

local array = {}

function array.count(shape, first, last)
  local count = 1
  for axis = first or 1, last or #shape do
    count = count * shape[axis]
  end
  return count
end

function array.new(shape, data, dtype)
  assert(#data == array.count(shape), "the data does not fill the shape")
  return { shape = shape, data = data, dtype = dtype }
end

function array.copy(list)
  return table.move(list, 1, #list, 1, {})
end

function array.onnx_axis(axis, rank)
  return axis % rank + 1
end

-- Calls `visit(index, position)` for each element. It must neither keep nor change `index`.
function array.each(shape, visit)
  local index = {}
  for axis = 1, #shape do
    index[axis] = 1
  end
  for position = 1, array.count(shape) do
    visit(index, position)
    local axis = #shape
    while axis > 0 and index[axis] == shape[axis] do
      index[axis], axis = 1, axis - 1
    end
    if axis > 0 then
      index[axis] = index[axis] + 1
    end
  end
end

-- The array whose elements are `element(index, position)`.
function array.build(shape, element, dtype)
  local data = {}
  array.each(shape, function(index, position)
    data[position] = element(index, position)
  end)
  return array.new(shape, data, dtype)
end

function array.full(shape, value, dtype)
  local data = {}
  for position = 1, array.count(shape) do
    data[position] = value
  end
  return array.new(shape, data, dtype)
end

-- Where an index lies in `a.data`. It broadcasts: the index may be longer, and axes of length 1 ignore it.
function array.position(a, index)
  local shape, position, extra = a.shape, 0, #index - #a.shape
  for axis = 1, #shape do
    if shape[axis] ~= 1 then
      position = position * shape[axis] + index[axis + extra] - 1
    end
  end
  return position + 1
end

function array.at(a, index)
  return a.data[array.position(a, index)]
end

function array.broadcast_shape(...)
  local result = {}
  for _, shape in ipairs { ... } do
    while #result < #shape do
      table.insert(result, 1, 1)
    end
    for axis, length in ipairs(shape) do
      if length ~= 1 then
        result[axis + #result - #shape] = length
      end
    end
  end
  return result
end

function array.expand(a, shape)
  if #a.data == array.count(shape) then
    return array.new(shape, a.data, a.dtype)
  end
  return array.build(shape, function(index)
    return array.at(a, index)
  end, a.dtype)
end

-- Applies `f` to the elements of one to three arrays, broadcast.
function array.map(f, a, b, c)
  b, c = b or a, c or a
  local shape, data = array.broadcast_shape(a.shape, b.shape, c.shape), {}
  a, b, c = array.expand(a, shape).data, array.expand(b, shape).data, array.expand(c, shape).data
  for i = 1, #a do
    data[i] = f(a[i], b[i], c[i])
  end
  return array.new(shape, data)
end

function array.as(dtype, a)
  return array.new(a.shape, a.data, dtype)
end

-- Axis `i` of the result is axis `order[i]` of `a`.
function array.permute(a, order)
  local shape, source = {}, {}
  for axis, from in ipairs(order) do
    shape[axis] = a.shape[from]
  end
  return array.build(shape, function(index)
    for axis, from in ipairs(order) do
      source[from] = index[axis]
    end
    return array.at(a, source)
  end, a.dtype)
end

-- Replaces each line along an axis with `f(line)`, a list of `length` elements (by default, as many as before).
function array.lines(a, axis, f, length)
  local shape, old = array.copy(a.shape), a.shape[axis]
  local inner = array.count(shape, axis + 1)
  shape[axis] = length or old
  local data = array.full(shape, 0).data
  for outer = 0, array.count(shape, 1, axis - 1) - 1 do
    for offset = 1, inner do
      local line = {}
      for i = 1, old do
        line[i] = a.data[(outer * old + i - 1) * inner + offset]
      end
      for i, value in ipairs(f(line)) do
        data[(outer * shape[axis] + i - 1) * inner + offset] = value
      end
    end
  end
  return array.new(shape, data)
end

-- Reduces the elements along a set of axes, given to `f` as a list.
function array.reduce(a, is_reduced, keep, f)
  local kept, shape = {}, {}
  for axis, length in ipairs(a.shape) do
    kept[axis] = is_reduced[axis] and 1 or length
    shape[#shape + 1] = (keep or not is_reduced[axis]) and kept[axis] or nil
  end
  local groups = array.build(kept, function()
    return {}
  end)
  array.each(a.shape, function(index, position)
    local group = array.at(groups, index)
    group[#group + 1] = a.data[position]
  end)
  return array.new(shape, array.map(f, groups).data)
end

function array.sum(list)
  local sum = 0
  for i = 1, #list do
    sum = sum + list[i]
  end
  return sum
end

-- The sum of `term(i)` for i from 1 to n.
function array.sum_of(n, term)
  local sum = 0
  for i = 1, n do
    sum = sum + term(i)
  end
  return sum
end

return array
