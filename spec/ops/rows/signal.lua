-- Fourier transforms, windows and filters, determinants, and n-grams.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x, values, TURN = input.random, input.values, 2 * math.pi

local function host(value, dtype)
  return input.scalar(value, { dtype = dtype or "int64", host = true })
end

-- The defining sum. `sample(index, n)` gives both parts of step n, from 0, of the line through `index`.
local function transform(shape, axis, length, sign, sample)
  return array.build(shape, function(index)
    return array.sum_of(length, function(n)
      local angle, re, im = sign * TURN * ((n - 1) * (index[axis] - 1) % length) / length, sample(index, n - 1)
      local cos, sin = math.cos(angle), math.sin(angle)
      return index[#index] == 1 and re * cos - im * sin or re * sin + im * cos
    end)
  end)
end

-- Zeros past the end.
local function parts(a, index, axis, n)
  if n >= a.shape[axis] then
    return 0, 0
  end
  local source = array.copy(index)
  source[axis], source[#source] = n + 1, 1
  local position = array.position(a, source)
  return a.data[position], a.shape[#source] == 2 and a.data[position + 1] or 0
end

local function fourier(attrs, a)
  local axis = #a.shape - 1
  return transform(a.shape, axis, a.shape[axis], attrs.inverse == 1 and 1 or -1, function(index, n)
    return parts(a, index, axis, n)
  end)
end

local function dft(attrs, a, given, onnx_axis)
  local axis, shape = array.onnx_axis(onnx_axis and onnx_axis.data[1] or -2, #a.shape), array.copy(a.shape)
  local inverse, onesided = attrs.inverse == 1, attrs.onesided == 1
  local length = given and given.data[1] or inverse and onesided and 2 * (shape[axis] - 1) or shape[axis]
  shape[axis], shape[#shape] = onesided and not inverse and length // 2 + 1 or length, onesided and inverse and 1 or 2
  return transform(shape, axis, length, inverse and 1 or -1, function(index, n)
    local mirrored, scale = inverse and onesided and n > length // 2, inverse and 1 / length or 1
    local re, im = parts(a, index, axis, mirrored and length - n or n)
    return re * scale, (mirrored and -im or im) * scale
  end)
end

local function old_dft(attrs, a, given)
  return dft(attrs, a, given, { data = { attrs.axis or 1 } })
end

local function stft(attrs, a, step, window, given)
  local length = given and given.data[1] or window and #window.data or a.shape[2]
  local frames, bins = (a.shape[2] - length) // step.data[1] + 1, attrs.onesided == 0 and length or length // 2 + 1
  return transform({ a.shape[1], frames, bins, 2 }, 3, length, -1, function(index, n)
    local weight, re, im =
      window and window.data[n + 1] or 1, parts(a, { index[1], 1, 1 }, 2, (index[2] - 1) * step.data[1] + n)
    return re * weight, im * weight
  end)
end

-- By Laplace's expansion. `cofactor` leaves out row i and column j of a list of rows.
local determinant

local function cofactor(matrix, i, j)
  local minor = array.copy(matrix)
  table.remove(minor, i)
  for at, line in ipairs(minor) do
    minor[at] = array.copy(line)
    table.remove(minor[at], j)
  end
  return (-1) ^ (i + j) * determinant(minor)
end

function determinant(matrix)
  return #matrix == 0 and 1 or array.sum_of(#matrix, function(j)
    return matrix[1][j] * cofactor(matrix, 1, j)
  end)
end

local function matrix_at(a, number)
  local n = a.shape[#a.shape]
  return array.build({ n }, function(_, i)
    local before = ((number - 1) * n + i - 1) * n
    return table.move(a.data, before + 1, before + n, 1, {})
  end).data
end

local function det(_, a)
  return array.build(table.move(a.shape, 1, #a.shape - 2, 1, {}), function(_, number)
    return determinant(matrix_at(a, number))
  end)
end

local function cofactors(_, a)
  return array.build(a.shape, function(index, position)
    local n = a.shape[#index]
    return cofactor(matrix_at(a, (position - 1) // (n * n) + 1), index[#index - 1], index[#index])
  end)
end

local function square(data)
  local n = math.tointeger(math.sqrt(#data))
  return values(data, { shape = { n, n } })
end

local MATRICES = {
  { x { 2, 3, 3 } },
  { x { 4, 4 } },
  { x { 2, 1, 1 } },
  { square { 1, 2, 3, 2, 4, 6, 0, 1, 5 } },
  { square { 1, 2, 4, 2, 4, 8, 0, 0, 0 } },
  { x { 2, 0, 0 } },
}

local function row_of(op, reference, cases, fields)
  fields = fields or {}
  fields.op, fields.dtypes, fields.reference, fields.cases = op, fields.dtypes or dtypes.FLOATS, reference, cases
  fields.accumulates = true
  return fields
end

-- The dtype under test is that of the sizes.
local function filter(op, reference, cases)
  local row = { op = op, dtypes = { "int32", "int64" }, reference = reference, cases = cases }
  row.creates, row.differentiable, row.accumulates = true, false, true
  return row
end

local function size(value)
  return input.scalar(value, { host = true })
end

local function window(op, shape_of)
  return filter(op, function(attrs, count)
    local n = count.data[1]
    return array.build({ n }, function(_, i)
      return shape_of((i - 1) / (attrs.periodic == 0 and n - 1 or n) * TURN)
    end, dtypes.of_onnx_code(attrs.output_datatype or 1))
  end, { { size(8) }, { size(5), attrs = { periodic = 0, output_datatype = 11 } }, { size(0) } })
end

local function mel_weights(_, bands, length, rate, low, high)
  bands, length = bands.data[1], length.data[1]
  low, high = math.log(1 + low.data[1] / 700, 10), math.log(1 + high.data[1] / 700, 10)
  local function corner(i)
    return (length + 1) * 700 * (10 ^ (low + (high - low) * i / (bands + 2)) - 1) // rate.data[1]
  end
  return array.build({ length // 2 + 1, bands }, function(index)
    local bin, peak = index[1] - 1, corner(index[2])
    local foot = corner(index[2] + (bin < peak and -1 or 1))
    return bin == peak and 1 or math.max(1 - math.abs(bin - peak) / math.abs(foot - peak), 0)
  end, "float32")
end

local TOKENS = values({ 1, 1, 2, 7, 2, 1, 2, 3, 3, 9, 2, 3, 9, 9 }, { shape = { 2, 7 } })
local POOL = { { 1 }, { 2 }, { 1, 2 }, { 2, 3 } }

local function ngrams(mode, shortest, skips, weights)
  return {
    mode = mode,
    min_gram_length = shortest,
    max_gram_length = 2,
    max_skip_count = skips,
    pool_int64s = { 1, 2, 1, 2, 2, 3 },
    ngram_counts = { 0, 2 },
    ngram_indexes = { 3, 2, 1, 0 },
    weights = weights,
  }
end

local function tf_idf(attrs, a)
  return array.lines(a, #a.shape, function(line)
    local result = {}
    for i, gram in ipairs(POOL) do
      local count, column = 0, attrs.ngram_indexes[i] + 1
      for at = 1, #gram < attrs.min_gram_length and 0 or #line do
        for step = 1, gram[2] and attrs.max_skip_count + 1 or 1 do
          count = count + (line[at] == gram[1] and (not gram[2] or line[at + step] == gram[2]) and 1 or 0)
        end
      end
      result[column] = (attrs.mode == "IDF" and math.min(count, 1) or count)
        * (attrs.weights and attrs.weights[column] or 1)
    end
    return result
  end, #POOL)
end

local WEIGHTS, EDGES = { 0.5, 2, 3, 4 }, { host(20, "float32"), host(4000, "float64") }

return {
  row_of("Fourier", fourier, {
    { x { 2, 4, 2 } },
    { x { 7, 2 }, attrs = { inverse = 1 } },
    { x { 1, 2 } },
    { x { 0, 2 } },
    { x { 101, 2 }, dtypes = { "float64" } },
    { x { 128, 2 }, dtypes = { "float64" } },
  }, { domain = "tycho" }),
  row_of("DFT", dft, {
    { x { 2, 3, 2 } },
    { x { 3, 2, 1 }, host(5), host(0), attrs = { onesided = 1 } },
    { x { 5, 2 }, host(4, "int32"), attrs = { inverse = 1 } },
    { x { 3, 2 }, attrs = { inverse = 1, onesided = 1 } },
    { x { 4, 2 }, host(5), attrs = { inverse = 1, onesided = 1 } },
    { x { 0, 3, 1 } },
  }),
  row_of("DFT", old_dft, { { x { 1, 3, 2, 1 } }, { x { 2, 0, 2 }, host(3), attrs = { axis = 0 } } }, { opset = 19 }),
  row_of("STFT", stft, {
    { x { 2, 7, 1 }, host(2), x { 4 } },
    { x { 1, 5, 2 }, host(1), false, host(3), attrs = { onesided = 0 } },
    { x { 0, 4, 1 }, host(1) },
  }),
  row_of("Det", det, MATRICES, { cpu_only = true }),
  row_of("Cofactors", cofactors, MATRICES, { domain = "tycho", differentiable = false, cpu_only = true }),
  row_of("TfIdfVectorizer", function(...)
    return array.as("float32", tf_idf(...))
  end, {
    { TOKENS, attrs = ngrams("TF", 1, 0) },
    { TOKENS, attrs = ngrams("TFIDF", 2, 3, WEIGHTS) },
    { values { 1, 1, 5, 2 }, attrs = ngrams("IDF", 1, 1, WEIGHTS) },
    { x { 2, 0 }, attrs = ngrams("TF", 1, 0) },
  }, { dtypes = { "int32", "int64" }, cpu_only = true }),
  window("HannWindow", function(t)
    return math.sin(t / 2) ^ 2
  end),
  window("HammingWindow", function(t)
    return (25 - 21 * math.cos(t)) / 46
  end),
  window("BlackmanWindow", function(t)
    return 0.42 - 0.5 * math.cos(t) + 0.08 * math.cos(2 * t)
  end),
  filter("MelWeightMatrix", mel_weights, {
    { size(5), size(32), size(8000), table.unpack(EDGES) },
    { size(8), size(7), size(8000), table.unpack(EDGES) },
    { size(0), size(4), size(8000), table.unpack(EDGES) },
  }),
}
