-- Convolution. Unfolding is exact on whole numbers, and Winograd's method is not.

local support = require "spec.cpu.matrix.support"
local ty = require "tycho"

local WINOGRAD_TOLERANCE = 5e-6

local function expect(x, weight, attributes, tolerance, dtype, run)
  local function convolve(...)
    return ty.op("Conv", { ... }, attributes)
  end
  local inputs = { support.integers(x, dtype), support.integers(weight, dtype), support.integers({ weight[1] }, dtype) }
  support.expect_as_float64(convolve, inputs, tolerance, "filters of " .. table.concat(weight, " "), run)
end

local checks = {}

checks["takes strides, padding, dilation and groups, on one to three axes"] = function()
  expect({ 2, 3, 41 }, { 5, 3, 4 }, { pads = { 20, 2 } }, 0)
  expect({ 2, 4, 41 }, { 6, 2, 3 }, { strides = { 3 }, dilations = { 2 }, pads = { 5, 9 }, group = 2 }, 0)
  expect({ 3, 1, 28, 28 }, { 9, 1, 3, 3 }, { pads = { 1, 1, 1, 1 } }, 0)
  expect({ 1, 5, 9, 20 }, { 5, 1, 2, 5 }, { strides = { 2, 1 }, pads = { 3, 0, 0, 6 }, group = 5 }, 0)
  expect({ 2, 2, 4, 5, 6 }, { 3, 2, 2, 3, 2 }, { strides = { 2, 1, 2 }, auto_pad = "SAME_LOWER" }, 0)
  expect({ 1, 1, 2 }, { 1, 1, 3 }, { dilations = { 30 }, pads = { 30, 30 } }, 0)
end

checks["cuts lines between blocks of columns"] = function()
  expect({ 1, 30, 13, 23 }, { 7, 30, 3, 4 }, { pads = { 1, 2, 1, 1 } }, 0)
  expect({ 1, 1, 2500 }, { 2, 1, 3 }, { strides = { 2 } }, 0)
end

checks["shifts whole blocks where lines keep their length"] = function()
  expect({ 2, 20, 19, 13 }, { 3, 20, 5, 5 }, { pads = { 2, 2, 2, 2 } }, 0)
  expect({ 2, 3, 40, 37 }, { 3, 1, 3, 2 }, { pads = { 0, 3, 1, 0 }, dilations = { 2, 3 }, group = 3 }, 0)
  expect({ 1, 2, 2, 3 }, { 2, 2, 3, 3 }, { pads = { 9, 7, 9, 7 }, dilations = { 9, 7 } }, 0) -- taps beyond the image
  expect({ 1, 2, 3, 3 }, { 2, 2, 2, 3 }, { pads = { 9, 0, 1, 2 }, dilations = { 11, 1 } }, 0)
end

checks["reads the input in place for filters of one tap"] = function()
  expect({ 2, 14, 33, 35 }, { 10, 7, 1, 1 }, { group = 2 }, 0)
  expect({ 2, 3, 4, 5 }, { 4, 3, 1, 1 }, { pads = { 1, 0, 0, 0 } }, 0)
  expect({ 2, 3, 2, 2 }, { 4, 3, 1, 1 }, { pads = { 1, 1, 0, 0 }, strides = { 2, 2 } }, 0)
end

checks["uses Winograd's method at any size, padding and number of channels"] = function()
  expect({ 2, 16, 12, 12 }, { 16, 16, 3, 3 }, { pads = { 1, 1, 1, 1 } }, WINOGRAD_TOLERANCE)
  expect({ 13, 17, 7, 6 }, { 35, 17, 3, 3 }, {}, WINOGRAD_TOLERANCE)
  expect({ 2, 19, 38, 37 }, { 16, 19, 3, 3 }, { pads = { 0, 2, 5, 1 } }, WINOGRAD_TOLERANCE)
  expect({ 17, 16, 1, 2 }, { 16, 16, 3, 3 }, { pads = { 2, 2, 2, 2 } }, WINOGRAD_TOLERANCE)
end

checks["rounds 16-bit results once"] = function()
  for _, dtype in ipairs { "float16", "bfloat16" } do
    expect({ 2, 9, 8, 8 }, { 14, 9, 3, 3 }, {}, support.ROUNDING[dtype], dtype)
    expect({ 2, 16, 12, 12 }, { 16, 16, 3, 3 }, {}, support.ROUNDING[dtype] + WINOGRAD_TOLERANCE, dtype)
  end
end

checks["gives either gradient alone"] = function()
  for _, channels in ipairs { 3, 16 } do
    local x, weight = support.integers { 2, channels, 12, 12 }, support.integers { channels, channels, 3, 3 }
    support.expect_as_float64(function(own)
      return ty.conv2d(own, weight:to(own.dtype))
    end, { support.by_columns(x) }, WINOGRAD_TOLERANCE, "x alone")
    support.expect_as_float64(function(own)
      return ty.conv2d(x:to(own.dtype), own)
    end, { support.by_columns(weight) }, WINOGRAD_TOLERANCE, "the weight alone")
  end
end

checks["has the same bits on any number of threads"] = function()
  for _, channels in ipairs { 5, 16 } do
    local inputs = { ty.randn { 19, channels, 10, 10 }, ty.randn { 16, channels, 3, 3 } }
    support.expect_as_float64(ty.conv2d, inputs, WINOGRAD_TOLERANCE, "many threads", support.repeatable)
  end
end

return checks
