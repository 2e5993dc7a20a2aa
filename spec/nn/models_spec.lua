local files = require "spec.support.files"
local ty = require "tycho"

local nn = ty.nn

local function names_of(iterator)
  local names = {}
  for name in iterator do
    names[#names + 1] = name
  end
  return names
end

describe("a layer of one's own", function()
  local Scale = nn.layer "Scale"

  function Scale:init(factor)
    self.factor = ty.tensor(factor, { requires_grad = true })
  end

  function Scale:forward(x, shift)
    return x * self.factor + shift, self.training
  end

  it("is made by init, called through forward, and trained like any other", function()
    local scale = Scale(3)
    local y, training = scale(ty.tensor { 1, 2 }, 10)
    y:sum():backward()
    assert.close({ { 13, 16 }, true, 3 }, { y, training, scale.factor.grad })
    assert.same({ "factor" }, names_of(ty.parameters(scale)))
    assert.is_false(select(2, scale:eval()(y, 0)))
  end)

  it("needs a name and a forward method", function()
    assert.raises("ArgumentError.WrongType", nn.layer)
    assert.contains(assert.raises("ModelError.NoForward", nn.layer "Empty"()), "Empty")
  end)
end)

describe("Sequential", function()
  it("chains layers and functions, given as arguments or as a list", function()
    local x = ty.tensor { -1, 2 }
    assert.close({ 0, -2 }, nn.Sequential(nn.ReLU(), ty.neg)(x))
    assert.close({ 1, 0 }, nn.Sequential { ty.neg, nn.Sequential(nn.ReLU()), nn.Identity() }(x))
    assert.equal(x, nn.Sequential()(x))
  end)

  it("names its tensors by position, and survives a file", function()
    local function make()
      return nn.Sequential(
        nn.Conv1d(1, 2, 2, { stride = { 2 } }),
        nn.LeakyReLU(0.1),
        nn.MaxPool1d(2),
        nn.BatchNorm1d(2)
      )
    end
    local model, copy, path, x = make(), make(), files.path(), ty.randn { 3, 1, 8 }
    assert.same({ "0.bias", "0.weight", "3.bias", "3.weight" }, names_of(ty.parameters(model)))
    model(x)
    ty.save(path, model)
    ty.load_into(copy, ty.load(path))
    assert.is_true(ty.equal(model:eval()(x), copy:eval()(x)))
  end)
end)

describe("train and eval", function()
  it("reach every layer of any table, and touch nothing else", function()
    local model = { blocks = { nn.Sequential(nn.Dropout()) }, sizes = { 1 } }
    assert.equal(model, nn.eval(model))
    assert.is_false(model.blocks[1][1].training)
    assert.same({ 1 }, model.sizes)
    assert.is_nil(model.training)
    assert.is_true(nn.Dropout().training)
    assert.is_true(nn.train(model).blocks[1][1].training)
    assert.is_false(model.blocks[1]:train(false)[1].training)
  end)

  it("refuse a cycle, and change nothing", function()
    local model = { a = nn.Dropout() }
    model.z = model
    assert.raises("ModelError.Cycle", nn.eval, model)
    assert.raises("ArgumentError.WrongType", nn.train, model.a, "no")
    assert.is_true(model.a.training)
  end)
end)

describe("freezing", function()
  it("refuses a model that holds the result of an op, and changes nothing", function()
    local model = nn.Linear(1, 1)
    model.zone = model.weight * 2
    assert.raises("AutogradError.NotALeaf", nn.freeze, model)
    assert.is_true(model.bias.requires_grad and model.weight.requires_grad)
  end)

  it("takes parameters out of training, and puts back only those", function()
    local model = { body = nn.BatchNorm1d(2), head = nn.Linear(2, 1, { bias = false }) }
    local function step()
      model.head(model.body(ty.randn { 4, 2 })):sum():backward()
    end
    step()
    nn.freeze(model.body)
    step()
    assert.same({ "head.weight" }, names_of(ty.parameters(model)))
    assert.is_nil(model.body.weight.grad)
    collectgarbage()
    assert.same({ "body.bias", "body.weight", "head.weight" }, names_of(ty.parameters(nn.unfreeze(model))))
  end)
end)

describe("the summary", function()
  it("lists layers and tensors, and counts a tied one once", function()
    local model = {
      embed = nn.Embedding(1000, 8),
      head = nn.Linear(8, 1000),
      norms = { nn.freeze(nn.RMSNorm(8)), nn.ReLU() },
      ["step\27"] = ty.zeros {},
    }
    model.head.weight = model.embed.weight
    local expected = {
      "Model",
      "  embed       Embedding                8,000",
      "    weight    float32 [1000, 8]",
      "  head        Linear                   9,000",
      "    bias      float32 [1000]",
      "    weight    float32 [1000, 8], tied",
      "  norms                                    8",
      "    0         RMSNorm                      8",
      "      weight  float32 [8], frozen",
      "    1         ReLU",
      "  step\u{FFFD}       float32 [], buffer",
      "9,000 trainable parameters, 8 frozen, 1 in buffers",
    }
    assert.equal(table.concat(expected, "\n"), nn.summary(model))
    assert.equal(nn.summary(model.head), tostring(model.head))
  end)
end)

describe("an initialiser", function()
  local init = nn.init

  local function weight(...)
    ty.seed(1)
    return ty.zeros({ ... }, { requires_grad = true })
  end

  local function moments(t)
    local mean = t:mean()
    return { mean, ((t - mean) ^ 2):mean():sqrt() }
  end

  it("fills a parameter in place", function()
    local t = weight(2)
    assert.equal(t, init.constant_(t, 3))
    assert.close({ 3, 3 }, t)
    assert.close({ 1, 1 }, init.ones_(t))
    assert.close({ 0, 0 }, init.zeros_(t))
    assert.is_true(t.requires_grad)
  end)

  it("gives the mean and deviation that it promises", function()
    for _, case in ipairs {
      { 3, 2, init.normal_, 3, 2 },
      { 2, 2 / math.sqrt(12), init.uniform_, 1, 3 },
      { 0, math.sqrt(2 / (400 + 800)), init.xavier_normal_ },
      { 0, 2 * math.sqrt(2 / (400 + 800)), init.xavier_uniform_, 2 },
      { 0, math.sqrt(2 / 400), init.kaiming_normal_ },
      { 0, math.sqrt(1 / 800), init.kaiming_uniform_, { a = 1, mode = "fan_out" } },
      { math.sqrt(2 / math.pi), math.sqrt(1 - 2 / math.pi), init.trunc_normal_, 0, 1, 0, 100 },
    } do
      local found = moments(case[3](weight(200, 100, 2, 2), table.unpack(case, 4)))
      assert.close({ case[1], case[2] }, found, { absolute = 0.015 * case[2] })
    end
  end)

  it("makes rows or columns orthonormal", function()
    local wide, tall = init.orthogonal_(weight(2, 3, 2), 2):flatten(2), init.orthogonal_(weight(5, 2))
    assert.close({ { 4, 0 }, { 0, 4 } }, wide:matmul(wide:transpose(1, 2)))
    assert.close({ { 1, 0 }, { 0, 1 } }, tall:transpose(1, 2):matmul(tall))
  end)

  it("refuses bad arguments, and changes nothing", function()
    local t = weight(3)
    local state = ty.random_state()
    assert.raises("ArgumentError.InvalidValue", init.normal_, t, 0, -1)
    assert.raises("ArgumentError.InvalidValue", init.uniform_, t, 2, 1)
    assert.raises("ArgumentError.InvalidValue", init.trunc_normal_, t, 0, 1, 50, 60)
    assert.raises("ArgumentError.WrongShape", init.xavier_uniform_, t)
    assert.raises("ArgumentError.WrongDType", init.normal_, ty.arange(3))
    assert.raises("ArgumentError.WrongType", init.zeros_, nn.LayerNorm(1))
    assert.same({ { 0, 0, 0 }, state }, { t:totable(), ty.random_state() })
  end)
end)
