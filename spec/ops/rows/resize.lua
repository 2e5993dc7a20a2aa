-- Resize and Upsample, as a filter summed over an input whose ends repeat for ever.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x, ints = input.random, input.ints

local function floats(data)
  return input.values(data, { dtype = "float32", host = true })
end

local function filter(attrs, distance)
  local d, a = math.abs(distance), attrs.cubic_coeff_a or -0.75
  if attrs.mode == "linear" then
    return math.max(1 - d, 0)
  end
  return d <= 1 and (a + 2) * d ^ 3 - (a + 3) * d ^ 2 + 1 or d < 2 and a * (d - 1) * (d - 2) ^ 2 or 0
end

-- Positions count from 0.
local function source_of(attrs, at, old, new, scale, from, to)
  local centred, share = (at + 0.5) / scale - 0.5, at / (new - 1)
  return ({
    half_pixel = centred,
    half_pixel_symmetric = (old - 1) / 2 + (at - (new - 1) / 2) / scale,
    pytorch_half_pixel = new > 1 and centred or 0,
    align_corners = share * (old - 1),
    asymmetric = at / scale,
    tf_half_pixel_for_nn = centred + 0.5,
    tf_crop_and_resize = from and (from + share * (to - from)) * (old - 1),
  })[attrs.coordinate_transformation_mode or "half_pixel"]
end

local function sample(attrs, line, source, scale)
  local function element(at)
    return line[math.min(math.max(at, 0), #line - 1) + 1]
  end
  if (attrs.mode or "nearest") == "nearest" then
    local low, rule = math.floor(source), attrs.nearest_mode or "round_prefer_floor"
    local past = source - low
    local up = rule == "ceil" and past > 0 or rule == "round_prefer_ceil" and past >= 0.5
    return element((up or rule == "round_prefer_floor" and past > 0.5) and low + 1 or low)
  end
  local sum, total = 0, 0
  for at = attrs.exclude_outside and 0 or -10, #line + (attrs.exclude_outside and -1 or 10) do
    local weight = filter(attrs, (at - source) * (attrs.antialias and math.min(scale, 1) or 1))
    sum, total = sum + weight * element(at), total + weight
  end
  return sum / total
end

local function resize(attrs, a, roi, scales, sizes)
  local count, dtype = #(sizes or scales).data, a.dtype
  local function axis_of(i)
    return attrs.axes and array.onnx_axis(attrs.axes[i], #a.shape) or i
  end
  local factors = {}
  for i = 1, count do
    factors[i] = sizes and sizes.data[i] / a.shape[axis_of(i)] or scales.data[i]
  end
  local choose = ({ not_larger = math.min, not_smaller = math.max })[attrs.keep_aspect_ratio_policy]
  for i = 1, count do
    local scale, old = choose and choose(table.unpack(factors)) or factors[i], a.shape[axis_of(i)]
    local new = math.floor(scale * old + (sizes and 0.5 or 0))
    a = array.lines(a, axis_of(i), function(line)
      local result = {}
      for at = 1, new do
        local source = source_of(attrs, at - 1, old, new, scale, roi and roi.data[i], roi and roi.data[count + i])
        local outside = roi and (source < 0 or source > old - 1)
        result[at] = outside and attrs.extrapolation_value or sample(attrs, line, source, scale)
      end
      return result
    end, new)
  end
  return array.map(function(value)
    return dtype == "uint8" and math.min(math.max(math.floor(value + 0.5), 0), 255) or value
  end, a)
end

local function old_form(attrs, a, scales)
  scales = scales or { data = attrs.scales }
  local rounding = math.min(table.unpack(scales.data)) < 1 and "ceil" or "floor"
  local modern = { mode = attrs.mode, coordinate_transformation_mode = "asymmetric", nearest_mode = rounding }
  return resize(modern, a, nil, scales)
end

local WIDE = { "float32", "float64" }

local function line_case(length, scale, attrs, mapping)
  attrs.coordinate_transformation_mode = mapping
  return { x { length }, false, floats { scale }, attrs = attrs, dtypes = WIDE }
end

local function row(op, opset, reference, cases)
  return { op = op, opset = opset, dtypes = dtypes.ALL, accumulates = true, reference = reference, cases = cases }
end

local BY_INPUT = {
  { x { 2, 2 }, floats { 1, 2.5 } },
  { x { 5 }, floats { 0.625 }, dtypes = WIDE },
  { x { 2, 2 }, floats { 2, 1.5 }, attrs = { mode = "linear" }, dtypes = WIDE },
  { x { 0, 2 }, floats { 1, 2 }, dtypes = WIDE },
}

return {
  row("Resize", nil, resize, {
    { x { 2, 3 }, false, floats { 2, 0.75 } },
    { x { 2, 3 }, false, false, ints { 3, 2 }, attrs = { mode = "linear" }, dtypes = dtypes.FLOATS },
    { input.values { 0, 0, 255, 255 }, false, floats { 2 }, attrs = { mode = "cubic" }, dtypes = { "uint8" } },
    line_case(3, 2, { nearest_mode = "round_prefer_ceil" }, "asymmetric"),
    line_case(3, 2, { nearest_mode = "floor" }, "align_corners"),
    line_case(4, 0.75, { nearest_mode = "ceil" }, "tf_half_pixel_for_nn"),
    line_case(3, 1.5, { mode = "linear" }, "half_pixel_symmetric"),
    line_case(3, 0.5, { mode = "linear" }, "pytorch_half_pixel"),
    line_case(7, 0.375, { mode = "linear", antialias = 1 }),
    line_case(7, 0.625, { mode = "cubic", antialias = 1, exclude_outside = 1, cubic_coeff_a = -0.5 }),
    {
      x { 2, 1, 4 },
      false,
      false,
      ints { 3, 3 },
      attrs = { axes = { -1, 0 }, keep_aspect_ratio_policy = "not_smaller" },
      dtypes = WIDE,
    },
    {
      x { 4 },
      floats { 0.25, 1.25 },
      false,
      ints { 3 },
      attrs = { mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize", extrapolation_value = 7 },
      dtypes = WIDE,
    },
    { x { 2, 3 }, false, false, ints { 0, 3 }, dtypes = WIDE },
  }),
  row("Resize", 10, old_form, BY_INPUT),
  row("Upsample", nil, old_form, BY_INPUT),
  row("Upsample", 7, old_form, {
    { x { 2, 2 }, attrs = { scales = { 1, 2 } } },
    { x { 0 }, attrs = { scales = { 2 } }, dtypes = WIDE },
  }),
}
