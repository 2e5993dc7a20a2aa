local ty = require "tycho"

describe("conv1d and conv2d", function()
  local line, filter = ty.tensor { { { 1, 2, 3, 4, 5 } } }, ty.tensor { { { 1, 10 } } }

  it("correlate, and add the bias", function()
    assert.same({ { { 21, 32, 43, 54 } } }, ty.conv1d(line, filter):totable())
    assert.same({ { 21.5, 32.5, 43.5, 54.5 } }, line[1]:conv1d(filter, ty.tensor { 0.5 }):totable())
  end)

  it("take a stride, padding and a dilation", function()
    local function with(settings)
      return ty.conv1d(line, filter, nil, settings)[1][1]:totable()
    end
    assert.same({ 21, 43 }, with { stride = 2 })
    assert.same({ 31, 42, 53 }, with { dilation = { 2 }, padding = "valid" })
    assert.same({ 10, 21, 32, 43, 54, 5 }, with { padding = 1 })
    assert.same({ 21, 32, 43, 54, 5 }, with { padding = "same" })
    assert.same({ 30, 41, 52, 3, 4 }, with { padding = "same", dilation = 3 })
    assert.same({ 21, 43, 5 }, with { padding = "same", stride = 2 })
  end)

  it("take a setting for each axis, and groups", function()
    local image = ty.tensor { { { 1, 2, 3 } }, { { 4, 5, 6 } } }
    local filters = ty.tensor({ 1, -1 }):reshape { 2, 1, 1, 1 }
    local y = ty.conv2d(image, filters, nil, { padding = { 1, 0 }, stride = { 1, 2 }, groups = 2 })
    assert.same({ { { 0, 0 }, { 1, 3 }, { 0, 0 } }, { { 0, 0 }, { -4, -6 }, { 0, 0 } } }, y:totable())
  end)

  it("follow autocast", function()
    assert.equal("bfloat16", ty.autocast("bfloat16", ty.conv1d, line, filter).dtype)
  end)

  it("say what is wrong with their arguments", function()
    local x, weight = ty.zeros { 1, 4, 5, 5 }, ty.zeros { 6, 4, 3, 3 }
    local function refused(kind, text, ...)
      assert.contains(assert.raises(kind, ty.conv2d, ...), text)
    end
    refused("ArgumentError.WrongShape", "weight must be [out, in, height, width], got [1, 1, 2]", x, filter)
    refused("ArgumentError.WrongShape", "x must be [batch, channels, height, width]", x[1][1], weight)
    refused("ArgumentError.UnknownSetting", "stride", x, weight, nil, { strides = 1 })
    refused("ArgumentError.InvalidValue", "stride must be at least 1, got 0", x, weight, nil, { stride = { 1, 0 } })
    refused("ArgumentError.InvalidValue", "or a list of 2, got a list of 1", x, weight, nil, { padding = { 1 } })
    refused("ArgumentError.InvalidValue", "same", x, weight, nil, { padding = "full" })
    refused("ArgumentError.WrongType", "dilation", x, weight, nil, { dilation = "2" })

    local shape = "EagerError.ShapeInferEngine"
    refused(shape, "takes an input of shape [batch, 4, ...], got [1, 3, 5, 5]", x:narrow(2, 1, 3), weight)
    refused(shape, "takes an input of shape [batch, 8, ...]", x, weight, nil, { groups = 2 })
    refused(shape, "do not divide into 4 groups", x, weight, nil, { groups = 4 })
    refused(shape, "groups must be from 1", x, weight, nil, { groups = 0 })
    refused(shape, "a window of 7 does not fit an axis of 5", x, weight, nil, { dilation = 3 })
    refused(shape, "[6]", x, weight, ty.zeros { 5 })
    refused("EagerError.Kernel", "Conv", x, weight, nil, { padding = (1 << 31) - 1 })
  end)
end)
