-- Convolution, as a sum over every output and tap.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x = input.random

-- The result's shape, and for each axis of the window its stride, its dilation and the padding before it.
local function geometry(attrs, data_shape, weight_shape)
  local shape, axes, rank = { data_shape[1], weight_shape[1] }, {}, #data_shape - 2
  for i = 1, rank do
    local stride, dilation = attrs.strides and attrs.strides[i] or 1, attrs.dilations and attrs.dilations[i] or 1
    local length, span = data_shape[2 + i], (weight_shape[2 + i] - 1) * dilation + 1
    local before, after = attrs.pads and attrs.pads[i] or 0, attrs.pads and attrs.pads[rank + i] or 0
    if attrs.auto_pad == "SAME_UPPER" or attrs.auto_pad == "SAME_LOWER" then
      local total = math.max((length - 1) // stride * stride + span - length, 0)
      before = (attrs.auto_pad == "SAME_LOWER" and total + 1 or total) // 2
      after = total - before
    end
    shape[2 + i] = (before + length + after - span) // stride + 1
    axes[i] = { stride = stride, dilation = dilation, before = before }
  end
  return shape, axes
end

-- Calls `visit` with the positions in the result, the data and the weight of each term of the sum.
local function each_term(attrs, data, weight, visit)
  local shape, axes = geometry(attrs, data.shape, weight.shape)
  local filter = { table.unpack(weight.shape, 2) }
  local taps, outputs = array.count(filter), weight.shape[1] // (attrs.group or 1)
  array.each(shape, function(output, at_result)
    array.each(filter, function(tap, at_filter)
      local at_data = (output[1] - 1) * data.shape[2] + (output[2] - 1) // outputs * filter[1] + tap[1] - 1
      for i, axis in ipairs(axes) do
        local along = (output[2 + i] - 1) * axis.stride + (tap[1 + i] - 1) * axis.dilation - axis.before
        if along < 0 or along >= data.shape[2 + i] then
          return
        end
        at_data = at_data * data.shape[2 + i] + along
      end
      visit(at_result, at_data + 1, (output[2] - 1) * taps + at_filter)
    end)
  end)
end

local function conv(attrs, data, weight, bias)
  local result = array.build(geometry(attrs, data.shape, weight.shape), function(index)
    return bias and bias.data[index[2]] or 0
  end)
  each_term(attrs, data, weight, function(r, d, w)
    result.data[r] = result.data[r] + data.data[d] * weight.data[w]
  end)
  return result
end

local function conv_grad(attrs, grad, data, weight)
  local of_data, of_weight = array.full(data.shape, 0), array.full(weight.shape, 0)
  each_term(attrs, data, weight, function(r, d, w)
    of_data.data[d] = of_data.data[d] + grad.data[r] * weight.data[w]
    of_weight.data[w] = of_weight.data[w] + grad.data[r] * data.data[d]
  end)
  return of_data, of_weight
end

local forward, backward = {}, {}
for i, case in ipairs {
  { { 2, 2, 5 }, { 3, 2, 2 } },
  { { 1, 4, 7 }, { 2, 2, 3 }, { strides = { 2 }, dilations = { 2 }, pads = { 3, 1 }, group = 2 } },
  { { 1, 2, 4, 3 }, { 2, 2, 3, 2 }, { pads = { 1, 0, 2, 1 }, kernel_shape = { 3, 2 } } },
  { { 1, 2, 4, 5 }, { 2, 1, 2, 2 }, { strides = { 1, 2 }, auto_pad = "SAME_LOWER", group = 2 } },
  { { 1, 1, 3, 2, 3 }, { 2, 1, 2, 2, 2 }, { auto_pad = "SAME_UPPER" } },
  { { 2, 3, 2, 2 }, { 2, 3, 1, 1 }, { auto_pad = "VALID" } },
  { { 0, 2, 4 }, { 3, 2, 2 } },
  { { 2, 0, 4 }, { 3, 0, 2 } },
  { { 2, 3, 9, 11 }, { 7, 3, 3, 3 }, { pads = { 1, 1, 1, 1 } } },
} do
  local data, weight, attrs = case[1], case[2], case[3] or {}
  forward[i] = { x(data), x(weight), i % 3 ~= 1 and x { weight[1] }, attrs = attrs }
  backward[i] = { x((geometry(attrs, data, weight))), x(data), x(weight), attrs = attrs }
end

return {
  { op = "Conv", dtypes = dtypes.FLOATS, accumulates = true, reference = conv, cases = forward },
  {
    op = "ConvGrad",
    domain = "tycho",
    dtypes = dtypes.FLOATS,
    outputs = 2,
    accumulates = true,
    reference = conv_grad,
    cases = backward,
  },
}
