local check = require("spec.support.against_cpu").check
local cuda = require "spec.support.cuda"
local ty = require "tycho"

local function op(name, attributes, settings)
  return function(...)
    return (ty.op(name, { ... }, attributes, settings))
  end
end

local function in_each_dtype(shapes, f)
  for _, dtype in ipairs { "float32", "bfloat16", "float64" } do
    check(dtype, shapes, f)
  end
end

describe("on CUDA", function()
  before_each(function()
    ty.seed(1)
  end)

  describe("Conv", function()
    for name, case in pairs {
      ["padding and a bias"] = { { { 3, 2, 6, 7 }, { 4, 2, 3, 3 }, { 4 } }, { pads = { 1, 1, 1, 1 } } },
      ["groups, strides and dilations"] = {
        { { 2, 4, 9, 8 }, { 6, 2, 2, 3 } },
        { group = 2, strides = { 3, 2 }, dilations = { 2, 1 }, pads = { 0, 2, 1, 0 } },
      },
      ["a group for each channel, on one axis"] = { { { 2, 3, 11 }, { 3, 1, 4 }, { 3 } }, { group = 3 } },
      ["three axes"] = { { { 1, 2, 4, 3, 5 }, { 2, 2, 2, 3, 2 } }, { auto_pad = "SAME_LOWER", strides = { 2, 1, 2 } } },
    } do
      cuda.it("agrees with the CPU with " .. name, function()
        in_each_dtype(case[1], op("Conv", case[2]))
      end)
    end

    cuda.it_on_gpu("takes a large batch in several runs", function()
      for _, dtype in ipairs { "float32", "bfloat16" } do
        local x, weight = ty.randn({ 1, 8, 64, 64 }, { dtype = dtype }), { 8, 8, 5, 5 }
        check(dtype, { x.shape, weight, { 200, 1, 1, 1 } }, function(sample, w, factors)
          if sample.device == "cpu" then -- a convolution is linear, and this spares the CPU the batch
            return (ty.conv2d(sample, w) * factors):sum(4)
          end
          return ty.conv2d(sample * factors, w):sum(4)
        end)
      end
    end)
  end)

  describe("pooling", function()
    for name, case in pairs {
      ["windows side by side"] = { { 2, 3, 6, 8 }, { kernel_shape = { 2, 2 }, strides = { 2, 2 } } },
      ["windows that overlap and hang over"] = {
        { 2, 2, 8, 7 },
        { kernel_shape = { 3, 3 }, strides = { 2, 2 }, pads = { 1, 1, 1, 0 }, ceil_mode = 1 },
      },
      ["dilations, on one axis"] = { { 1, 2, 13 }, { kernel_shape = { 3 }, dilations = { 2 }, pads = { 3, 1 } } },
      ["three axes"] = { { 1, 2, 4, 5, 3 }, { kernel_shape = { 2, 3, 2 }, auto_pad = "SAME_UPPER" } },
    } do
      cuda.it("agrees with the CPU with " .. name, function()
        local counting_padding = { count_include_pad = 1 }
        for key, value in pairs(case[2]) do
          counting_padding[key] = value
        end
        in_each_dtype({ case[1] }, op("MaxPool", case[2]))
        in_each_dtype({ case[1] }, op("AveragePool", case[2]))
        check("float32", { case[1] }, op("AveragePool", counting_padding))
      end)
    end

    cuda.it("finds the first of equal maxima, and keeps a NaN", function()
      local x = ty.tensor({ { { 3, 3, 1, 0 / 0, 9, -math.huge, -math.huge } } }, { device = cuda.DEVICE })
      local y, places = ty.op("MaxPool", { x }, { kernel_shape = { 2 } }, { outputs = 2 })
      assert.close({ 3, 3, 0 / 0, 0 / 0, 9, -math.huge }, y[1][1], 0)
      assert.same({ 0, 1, 3, 3, 4, 5 }, places[1][1]:totable())
    end)
  end)

  describe("BatchNorm", function()
    local batch_norm = op("BatchNorm", {}, { domain = "tycho" })

    cuda.it("agrees with the CPU, in packs and singly", function()
      in_each_dtype({ { 3, 2, 4, 4 }, { 2 }, { 2 } }, batch_norm)
      in_each_dtype({ { 5, 3, 7 }, { 3 } }, batch_norm)
      check("float32", { { 9, 4 } }, batch_norm)
    end)

    cuda.it("sums a long channel in parts", function()
      check("float32", { { 3, 2, 2800 }, { 2 }, { 2 } }, batch_norm)
    end)

    cuda.it("keeps the variance of values far from zero", function()
      local x = ty.tensor({ { 9999 }, { 10001 } }, { device = cuda.DEVICE })
      local _, mean, variance = ty.op("BatchNorm", { x }, {}, { domain = "tycho", outputs = 3 })
      assert.same({ 10000, 1 }, { mean:item(), variance:item() })
    end)
  end)
end)
