local child = require "spec.support.child"
local ty = require "tycho"

local MINE = { domain = "spec.dispatch" }

local function like_first(inputs)
  return { shape = inputs[1].shape, dtype = inputs[1].dtype }
end

local function register(op_type, definition)
  definition.domain, definition.op_type = MINE.domain, op_type
  ty.register_op(definition)
  return function(inputs, attrs, outputs)
    return ty.op(op_type, inputs, attrs, { domain = MINE.domain, outputs = outputs })
  end
end

local function double(inputs)
  return inputs[1] * 2
end

describe("ty.op", function()
  it("runs an op by name, with optional inputs left out", function()
    assert.same({ -9, 1, 2 }, ty.op("Clip", { ty.tensor { -9, 1, 5 }, false, ty.tensor(2) }):totable())
    assert.equal("int8", ty.op("Cast", { ty.ones { 1 } }, { to = "int8" }).dtype)
    local first, second = ty.op("Split", { ty.arange(4) }, { num_outputs = 2 })
    assert.same({ { 0, 1 }, { 2, 3 } }, { first:totable(), second:totable() })
  end)

  it("takes the opset of the call, else of the scope, else the default", function()
    local function share(settings)
      return ty.op("Softmax", { ty.zeros { 1, 2, 2 } }, {}, settings)[1][1][1]
    end
    assert.same({ 0.5, 0.25 }, { share(), share { opset = 11 } })
    assert.same({ 0.25, 0.5 }, { ty.opset(11, share), ty.opset(11, share, { opset = 13 }) })
    assert.raises("ArgumentError.InvalidValue", share, { opset = 27 })
  end)

  it("never promotes", function()
    local err = assert.raises("EagerError.ShapeInferEngine", ty.op, "Add", { ty.ones { 1 }, ty.arange(1) })
    assert.equal("WrongDType", err.source.kind)
  end)
end)

describe("EagerError", function()
  local x = ty.tensor { 1, 2 }

  after_each(function()
    assert.same({ 1, 2 }, x:totable())
  end)

  it("MixedDeviceInputs lists each device once, before anything else is checked", function()
    local err = assert.raises("EagerError.MixedDeviceInputs", ty.op, "NoSuchOp", { x:to "meta", x, x })
    assert.same({ "meta", "cpu" }, err.devices)
    assert.contains(err.hint, ":to(device)")
  end)

  it("NoEpForDevice says why", function()
    local source = [[
      local ty = require "tycho"
      local _, err = pcall(ty.zeros, { 1 }, { device = "cuda:99" })
      print(err.family, err.kind, err.device, err.message:match "serves cuda:99: %a" ~= nil)
    ]]
    assert.equal("EagerError\tNoEpForDevice\tcuda:99\ttrue\n", child.output(source))
  end)

  it("NoKernel names the op, and helps to find it", function()
    local err = assert.raises("EagerError.NoKernel", ty.op, "Sofmax", { x })
    assert.same({ "Sofmax", "", "cpu" }, { err.op_type, err.domain, err.device })
    assert.contains(err, '"Softmax"')
    assert.contains(assert.raises("EagerError.NoKernel", ty.op, "Gelu", { x }, {}, { opset = 13 }), "starts at 20")
    assert.contains(assert.raises("EagerError.NoKernel", ty.op, "RmsNorm", { x }), '"tycho"')
    assert.raises(
      "EagerError.NoKernel",
      register("Elsewhere", { shape = like_first, kernels = { cuda = double } }),
      { x }
    )
  end)

  it("ShapeInference means that there is no concrete shape", function()
    local err = assert.raises("EagerError.ShapeInference", register("NoRule", { kernels = { cpu = double } }), { x })
    assert.same({ "NoRule", MINE.domain, "string" }, { err.op_type, err.domain, type(err.reason) })
    for _, answer in ipairs { false, { shape = { "n" }, dtype = "float32" }, { shape = { -1 }, dtype = "float32" } } do
      local function shape()
        return answer or nil
      end
      assert.raises(
        "EagerError.ShapeInference",
        register("Vague", { shape = shape, kernels = { cpu = double } }),
        { x }
      )
    end
  end)

  it("ShapeInferEngine wraps the rule's refusal, or its failure", function()
    local err = assert.raises("EagerError.ShapeInferEngine", ty.add, ty.ones { 2, 3 }, ty.ones { 4 })
    assert.contains(err.source, "[2, 3] and [4]")
    local raised = {}
    local failing = register("FailingRule", {
      shape = function()
        error(raised)
      end,
      kernels = { cpu = double },
    })
    assert.equal(raised, assert.raises("EagerError.ShapeInferEngine", failing, { x }).source)
  end)

  it("Kernel wraps a failure to allocate or to run", function()
    assert.equal("OutOfMemory", assert.raises("EagerError.Kernel", ty.zeros, { 1 << 50 }).source.kind)
    local function failure(kernel)
      return assert.raises(
        "EagerError.Kernel",
        register("Bad", { shape = like_first, kernels = { cpu = kernel } }),
        { x }
      )
    end
    assert.contains(
      failure(function()
        error "broken"
      end),
      "broken"
    )
    assert.equal(
      "AxisOutOfRange",
      failure(function()
        return x:size(5)
      end).source.kind
    )
    assert.equal(
      "OutputNotTensor",
      failure(function()
        return 1
      end).source.kind
    )
    assert.equal(
      "WrongShape",
      failure(function()
        return x:sum()
      end).source.kind
    )
    assert.contains(failure(coroutine.yield), "yield")
    assert.contains(
      failure(function()
        return ty.op("Bad", { x }, {}, MINE)
      end),
      "Bad: Bad"
    )
    assert.is_true(ty.is_grad_enabled())
  end)

  it("Ir means a malformed node", function()
    local cases = {
      { "2 inputs", "Add", { x } },
      { "not optional", "Add", { x, false } },
      { 'did you mean "axis"', "Softmax", { x }, { axes = 0 } },
      { "must be an integer", "Softmax", { x }, { axis = 0.5 } },
      { '"to" is missing', "Cast", { x } },
      { '"none" or "tanh"', "Gelu", { x }, { approximate = "fast" } },
      { "list of integers", "Transpose", { x }, { perm = { "0" } } },
      { "at most 1 output", "Relu", { x }, {}, { outputs = 2 } },
    }
    for _, case in ipairs(cases) do
      assert.contains(assert.raises("EagerError.Ir", ty.op, table.unpack(case, 2)).source, case[1])
    end
  end)
end)

describe("ty.register_op", function()
  it("runs a kernel and its gradient, and infers shapes on meta", function()
    local seen
    local scale = register("Scale", {
      attributes = { by = { "float", default = 2 } },
      shape = like_first,
      kernels = {
        cpu = function(inputs, attrs)
          seen = inputs[1]
          return inputs[1] * attrs.by
        end,
      },
      gradient = function(grads, _, _, attrs)
        return grads[1] * (attrs.by + 10) -- not the true one, to show that this rule ran
      end,
    })
    local x = ty.tensor({ 1, 2 }, { requires_grad = true })
    local y = scale({ x }, { by = 3 })
    y:sum():backward()
    assert.same({ { 3, 6 }, { 13, 13 }, { 2, 4 } }, { y:totable(), x.grad:totable(), scale({ x }):totable() })
    assert.equal(x, seen)
    assert.same({ 2 }, scale({ x:to "meta" }).shape)
    assert.raises("EagerError.Ir", scale, { x }, { bye = 1 })
  end)

  it("differentiates a composite by its parts, on any device", function()
    local both = register("Both", {
      composite = function(inputs)
        return inputs[1] * inputs[2], inputs[1]
      end,
    })
    local a, b = ty.tensor({ 2 }, { requires_grad = true }), ty.tensor { 5 }
    local product, same = both({ a, b }, nil, 2);
    (product + same):backward()
    assert.same({ 6 }, a.grad:totable())
    assert.not_equal(a, same)
    assert.equal("meta", both({ a:to "meta", b:to "meta" }).device)
  end)

  it("replaces an op, while recorded calls keep the old rule", function()
    local function version(factor)
      return register("Replaced", {
        shape = like_first,
        kernels = {
          cpu = function(inputs)
            return inputs[1] * factor
          end,
        },
        gradient = function(grads)
          return grads[1] * factor
        end,
      })
    end
    local x = ty.tensor({ 1 }, { requires_grad = true })
    local old = version(2) { x }
    assert.equal(3, version(3)({ x }):item())
    collectgarbage()
    old:backward()
    assert.equal(2, x.grad:item())
  end)

  it("picks the newest version at or below the opset", function()
    for _, opset in ipairs { 1, 4 } do
      register("Versioned", {
        opset = opset,
        composite = function()
          return ty.tensor(opset)
        end,
      })
    end
    for asked, found in ipairs { 1, 1, 1, 4, 4 } do
      assert.equal(found, ty.op("Versioned", {}, {}, { domain = MINE.domain, opset = asked }):item())
    end
  end)

  it("never gives a gradient of zero silently", function()
    local x = ty.tensor({ 1, 2 }, { requires_grad = true })
    local function backward(gradient)
      local run = register("Graded", { shape = like_first, kernels = { cpu = double }, gradient = gradient })
      run({ x }):sum():backward()
    end
    assert.equal("Graded", assert.raises("AutogradError.NoGradientRule", backward).op_type)
    assert.raises("AutogradError.BadGradient", backward, function() end)
    assert.raises("AutogradError.BadGradient", backward, function()
      return ty.ones { 3 }
    end)
    assert.equal(
      "Busy",
      assert.raises("AutogradError.BadGradient", backward, function()
        x:sum():backward()
      end).source.kind
    )
    assert.is_nil(x.grad)
  end)

  it("checks the definition, and keeps the old one after a bad one", function()
    local run = register("Kept", { composite = double })
    assert.raises("ArgumentError.UnknownSetting", register, "Kept", { kernel = {} })
    assert.raises("ArgumentError.UnknownSetting", register, "Kept", { kernels = { gpu = double } })
    assert.raises("ArgumentError.WrongType", register, "Kept", { shape = {} })
    assert.raises("ArgumentError.InvalidValue", register, "Kept", { attributes = { a = { "real" } } })
    assert.raises("ArgumentError.MalformedNode", register, "Kept", { attributes = { a = { "int", default = "1" } } })
    assert.raises("ArgumentError.WrongType", ty.register_op, { domain = "spec" })
    assert.equal(2, run({ ty.ones {} }):item())
  end)
end)
