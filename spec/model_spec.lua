local ty = require "tycho"

local function weight(values)
  return ty.tensor(values, { requires_grad = true })
end

local function names(iterator)
  local list = {}
  for name in iterator do
    list[#list + 1] = name
  end
  return list
end

describe("the model walk", function()
  it("names tensors by sorted, dotted paths, with list positions from 0", function()
    local blocks = {}
    for i = 1, 11 do
      blocks[i] = i % 9 == 2 and { up = { weight = weight { 1 } } } or {}
    end
    local model = { z = weight { 1 }, blocks = blocks, B = ty.ones { 1 }, size = 3, forward = print }
    assert.same({ "B", "blocks.1.up.weight", "blocks.10.up.weight", "z" }, names(ty.tensors(model)))
    assert.same({ "blocks.1.up.weight", "blocks.10.up.weight", "z" }, names(ty.parameters(model)))
  end)

  it("gives a tied parameter once, and a tied tensor under each name", function()
    local shared = weight { 1 }
    assert.same({ "a" }, names(ty.parameters { b = shared, a = shared }))
    assert.same({ "a", "b" }, names(ty.tensors { b = shared, a = shared }))
  end)

  it("sees raw keys alone", function()
    assert.same({}, names(ty.tensors(setmetatable({}, { __index = { a = weight { 1 } }, __pairs = error }))))
  end)

  it("refuses cycles, clashing names, nameless keys and what is no table", function()
    local cyclic = { a = {} }
    cyclic.a.back = cyclic
    assert.equal("a.back", assert.raises("ModelError.Cycle", ty.tensors, cyclic).name)
    local clash = { a = { b = weight { 1 } }, ["a.b"] = weight { 2 } }
    assert.equal("a.b", assert.raises("ModelError.DuplicateName", ty.tensors, clash).name)
    assert.raises("ModelError.UnnamedEntry", ty.tensors, { [{}] = weight { 1 } })
    assert.raises("ArgumentError.WrongType", ty.parameters, 3)
  end)
end)

describe("ty.to", function()
  it("converts floating tensors and gradients in place, keeping ties", function()
    local w = weight { 1.5, 2 }
    w:sum():backward()
    local model = { a = w, b = w, steps = ty.tensor({ 7 }, { dtype = "int64" }) }
    assert.equal(model, ty.to(model, "float64"))
    assert.is_true(model.a == w and model.b == w and w.requires_grad)
    assert.same({ "float64", "float64", "int64" }, { w.dtype, w.grad.dtype, model.steps.dtype })
    assert.same({ 1.5, 2 }, w:totable())
    assert.equal("meta", ty.to(model, "meta").steps.device)
  end)

  it("changes nothing if one tensor cannot move", function()
    local model = { a = weight { 1 }, b = ty.zeros({ 1 }, { device = "meta" }) }
    assert.raises("ArgumentError.WrongDType", ty.to, model, "int32")
    assert.is_true(ty.is_error(select(2, pcall(ty.to, model, "flaot64"))))
    model.huge = ty.zeros({ 1 }):expand { 1 << 50 }
    assert.is_true(ty.is_error(select(2, pcall(ty.to, model, "float64"))))
    assert.same({ "float32", "float32" }, { model.a.dtype, model.b.dtype })
  end)
end)

describe("ty.load_into", function()
  local model
  before_each(function()
    model = { layers = { { w = weight { 1, 2 } } }, z = weight { 3 } }
  end)

  it("copies from a nested or a flat table, across floating dtypes", function()
    local w = model.layers[1].w
    ty.load_into(model, { layers = { { w = ty.tensor { 4, 5 } } }, z = ty.tensor({ 6 }, { dtype = "bfloat16" }) })
    assert.same({ { 4, 5 }, { 6 }, "float32" }, { w:totable(), model.z:totable(), model.z.dtype })
    ty.load_into(model, { ["layers.0.w"] = ty.tensor { 7, 8 }, z = weight { 9 } })
    assert.same({ 7, 8 }, w:totable())
    assert.is_true(w.requires_grad)
  end)

  it("exchanges two tensors that are each other's source", function()
    local a, b = weight { 1 }, weight { 2 }
    ty.load_into({ a = a, b = b }, { a = b, b = a })
    assert.same({ 2, 1 }, { a:item(), b:item() })
  end)

  it("fills a tied weight from either of its names, but not from two that differ", function()
    local tied = { embedding = model.z, head = model.z }
    ty.load_into(tied, { head = ty.tensor { 8 } })
    assert.is_true(tied.embedding == tied.head)
    assert.raises("ModelError.TiedMismatch", ty.load_into, tied, { head = ty.ones { 1 }, embedding = ty.zeros { 1 } })
    assert.equal(8, tied.embedding:item())
  end)

  it("names the first tensor that does not fit, and copies none", function()
    for kind, rest in pairs {
      MissingTensor = {},
      ShapeMismatch = { z = ty.ones { 1, 1 } },
      DTypeMismatch = { z = ty.ones({ 1 }, { dtype = "int64" }) },
      UnexpectedTensor = { z = ty.ones { 1 }, zz = ty.ones { 1 } },
    } do
      rest["layers.0.w"] = ty.zeros { 2 }
      assert.equal(rest.zz and "zz" or "z", assert.raises("ModelError." .. kind, ty.load_into, model, rest).name)
    end
    local hollow = { ["layers.0.w"] = ty.zeros { 2 }, z = ty.zeros({ 1 }, { device = "meta" }) }
    assert.raises("ArgumentError.NoData", ty.load_into, model, hollow)
    assert.same({ 1, 2 }, model.layers[1].w:totable())
  end)

  it("lists what was left over when it is not strict", function()
    local missing, unexpected = ty.load_into(model, { z = ty.zeros { 1 }, y = ty.ones { 1 } }, { strict = false })
    assert.same({ { "layers.0.w" }, { "y" }, 0 }, { missing, unexpected, model.z:item() })
    assert.contains(assert.raises("ArgumentError.UnknownSetting", ty.load_into, model, {}, { strct = false }), "strict")
  end)
end)

describe("the walk", function()
  it("refuses tables that nest beyond Lua's stack", function()
    local model = {}
    for _ = 1, 100000 do
      model = { inner = model }
    end
    assert.equal("inner", assert.raises("ModelError.TooDeep", ty.tensors, model).name)
  end)

  it("finds no matrix in a head that is tied to an embedding elsewhere", function()
    local head = ty.nn.Linear(2, 3)
    assert.equal(1, #ty.optim.matrices(head))
    head.weight = ty.nn.Embedding(3, 2).weight
    assert.same({}, ty.optim.matrices(head))
  end)
end)

describe("ty.to with a device and a dtype", function()
  it("refuses, rather than drop one", function()
    assert.raises("ArgumentError.WrongType", ty.to, { ty.ones { 1 } }, "cpu", "bfloat16")
  end)
end)
