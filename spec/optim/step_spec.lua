local child = require "spec.support.child"
local formulas = require "spec.optim.formulas"
local support = require "spec.optim.support"
local ty = require "tycho"

local parameter = support.parameter
local FOUR_PLACES = { absolute = 1e-4 }
local DIAGONAL = { { 3, 0 }, { 0, 4 } }
local ORTHOGONAL = { { 0.7229, 0 }, { 0, 1.1192 } }

-- How far one step at lr 1 moves a weight of zeros.
local function fall(gradient, settings)
  local weight = parameter(ty.zeros(gradient.shape))
  settings.lr, weight.grad = 1, gradient
  support.optimizer("Muon", { weight }, settings):step()
  return -weight:detach()
end

for _, name in ipairs { "Muon", "AdamW", "SGD" } do
  describe(name .. " follows its formulas", function()
    local SHAPES = { { 6, 4 }, { 4, 10 }, { 6, 4 }, { 2, 2 } }
    for _, settings in ipairs(support.VARIANTS[name]) do
      it("with " .. support.describe(settings), function()
        support.follow(name, settings, SHAPES)
      end)
    end
  end)
end

describe("a step", function()
  it("serves more parameters than one call takes, and more elements than one task", function()
    local shapes = { { 1, 70001 } }
    for i = 2, 70 do
      shapes[i] = { 1, i }
    end
    support.follow("AdamW", { lr = 0.1 }, shapes, "cpu", "float32")
  end)

  it("decays a weight whose gradient is zero, also with normuon", function()
    for _, normuon in ipairs { false, true } do
      local weight = parameter(ty.ones { 2, 2 })
      weight.grad = ty.zeros { 2, 2 }
      support.optimizer("Muon", { weight }, { lr = 0.1, weight_decay = 0.5, normuon = normuon }):step()
      assert.close({ { 0.95, 0.95 }, { 0.95, 0.95 } }, weight)
    end
  end)

  it("keeps the average as momentum, and leaves the gradient alone", function()
    for _, nesterov in ipairs { false, true } do
      local weight = parameter(ty.ones { 2, 2 })
      weight.grad = ty.tensor(DIAGONAL)
      local opt = support.optimizer("Muon", { weight }, { momentum = 0.9, nesterov = nesterov })
      opt:step()
      assert.close({ { 0.3, 0 }, { 0, 0.4 } }, opt:record().parameters[1].momentum)
      assert.same(DIAGONAL, weight.grad:totable())
    end
  end)

  it("moves on gradients near 1e25", function()
    assert.close(ORTHOGONAL, fall(ty.tensor(DIAGONAL) * 1e25, {}), FOUR_PLACES)
  end)

  it("flattens a convolution's weight, and scales by that shape", function()
    local gradient = ty.zeros { 8, 1, 1, 2 }
    gradient[1][1][1][1] = 1
    assert.close(gradient * 1.3929, fall(gradient, { reshape = "flatten" }), FOUR_PLACES)
  end)

  it("normalises each matrix of a batch by itself", function()
    local gradient = ty.tensor { DIAGONAL, { { 300, 0 }, { 0, 400 } } }
    assert.close({ ORTHOGONAL, ORTHOGONAL }, fall(gradient, { reshape = "batch" }), FOUR_PLACES)
  end)

  it("treats a batch like its matrices, in every layout", function()
    local gradient = ty.randn { 3, 4, 6 }
    local function settings(reshape)
      return { reshape = reshape, layout = "in_out", split = 2, normuon = true }
    end
    local together = fall(gradient, settings("batch"))
    for i = 1, 3 do
      assert.close(fall(gradient[i], settings()), together[i])
    end
  end)

  it("scales a layer alike in both layouts", function()
    local gradient = ty.zeros { 8, 2 }
    gradient[1][1] = 1
    assert.close(1.3929, fall(gradient, {})[1][1], FOUR_PLACES)
    assert.close(1.3929, fall(gradient:transpose(1, 2), { layout = "in_out" })[1][1], FOUR_PLACES)
  end)

  it("orthogonalises the sum of accumulated gradients", function()
    local weight = parameter(ty.zeros { 2, 2 })
    local opt = support.optimizer("Muon", { weight }, { lr = 1, precision = "float32" })
    ty.sum(weight * ty.tensor { { 3, 0 }, { 0, 0 } }):backward()
    ty.sum(weight * ty.tensor { { 0, 0 }, { 0, 4 } }):backward()
    opt:step()
    assert.close(ORTHOGONAL, -weight, FOUR_PLACES)
  end)

  it("gives a tied weight one state and one update", function()
    local model = { tokens = ty.nn.Embedding(3, 2), head = ty.nn.Linear(2, 3, { bias = false }) }
    model.head.weight = model.tokens.weight
    local before = model.head.weight:totable()
    local opt = ty.optim.Muon(model, { muon = { "tokens.weight" }, precision = "float32" })
    ty.cross_entropy(model.head(model.tokens(ty.arange(2))), ty.arange(2)):backward()
    opt:step()
    assert.close(formulas.Muon(before, model.head.weight.grad:totable(), {}, {}), model.tokens.weight)
    assert.equal(1, #opt:record().parameters)
  end)

  it("skips a parameter without a gradient", function()
    local model, opt = support.trained { weight_decay = 1, adamw = { weight_decay = 1 } }
    local before = support.fingerprint(model, opt)
    model.first.weight.grad, model.first.bias.grad = nil, nil
    opt:step()
    local after = support.fingerprint(model, opt)
    for _, key in ipairs { "0.first.weight", "0.first.bias", "1.parameters.0.momentum", "1.parameters.1.momentum" } do
      assert.equal(assert(before[key]), after[key])
    end
    assert.not_equal(before["0.second.weight"], after["0.second.weight"])
  end)

  it("takes `grads` instead of every .grad", function()
    local a, b = parameter { 1, 2 }, parameter { 3, 4 }
    a.grad, b.grad = ty.ones { 2 }, ty.ones { 2 }
    ty.optim.SGD({ a, b }, { lr = 1 }):step { grads = { [a] = ty.tensor { 10, 20 } } }
    assert.close({ { -9, -18 }, { 3, 4 }, { 1, 1 } }, { a, b, a.grad })
  end)

  it("moves a weight that is a strided view, by a stretched gradient", function()
    local whole = ty.zeros { 2, 4 }
    local weight = parameter(whole:narrow(2, 2, 2):detach())
    weight.grad = ty.tensor({ 1, 2 }):expand { 2, 2 }
    ty.optim.SGD({ weight }, { lr = 1 }):step()
    assert.close({ { 0, -1, -2, 0 }, { 0, -1, -2, 0 } }, whole)
  end)

  it("does not round small updates of bfloat16 weights away", function()
    for name, total in pairs { Muon = 0.1 * 0.69643, AdamW = 0.1, SGD = 0.1 } do
      local weight = parameter(ty.ones({ 1, 1 }, { dtype = "bfloat16" }))
      weight.grad = weight:detach():clone()
      local opt = support.optimizer(name, { weight }, { lr = 1e-4, weight_decay = 0 })
      for _ = 1, 1000 do
        opt:step()
      end
      assert.close(1 - total, weight:item(), { absolute = 2 ^ -8 }, name)
    end
  end)

  it("is the same under autocast, and makes an earlier graph stale", function()
    local model, opt = support.trained()
    local twin, twin_opt = support.trained()
    local loss = model.second(model.first(ty.ones { 1, 4 })):sum()
    ty.autocast("bfloat16", opt.step, opt)
    twin_opt:step()
    assert.same(support.fingerprint(twin, twin_opt), support.fingerprint(model, opt))
    assert.raises("AutogradError.ModifiedInPlace", loss.backward, loss)
  end)

  it("runs on the meta device", function()
    local _, opt = support.trained({ normuon = true }, "bfloat16", "meta")
    assert.is_true(opt:step())
    assert.same({ 6 }, opt:record().parameters[2].row_mean_square.shape)
  end)

  it("gives the same bits on 1 and 2 threads #threads", function()
    local script = [[
      local ty = require "tycho"
      ty.set_threads(%d)
      ty.seed(1)
      local model = { ty.nn.Linear(96, 400), ty.nn.Linear(96, 400), ty.nn.Linear(300, 300) }
      local opt = ty.optim.Muon(model, { muon = { "0.weight", "1.weight" }, max_grad_norm = 1 })
      for _, p in ty.parameters(model) do p.grad = ty.randn(p.shape) end
      opt:step()
      for _, p in ty.parameters(model) do io.write(p:bytes()) end
    ]]
    assert.is_true(child.output(script:format(1)) == child.output(script:format(2)))
  end)
end)

describe("groups", function()
  it("default to AdamW at 0.015 of Muon's rate, with betas 0.9 and 0.95 and no decay", function()
    local model = { weight = parameter(ty.ones { 2, 2 }), rest = parameter(ty.randn { 1, 5 }) }
    local opt = ty.optim.Muon(model, { muon = { model.weight }, lr = 2, weight_decay = 0.1 })
    local expected, state = model.rest:totable(), {}
    for _ = 1, 3 do
      support.random_gradients(model)
      local settings = { lr = 0.03, betas = { 0.9, 0.95 }, weight_decay = 0 }
      expected = formulas.AdamW(expected, model.rest.grad:totable(), state, settings)
      opt:step()
    end
    assert.close(expected, model.rest)
  end)

  it("inherit the settings of their kind, and override them", function()
    local model = {}
    for _, key in ipairs { "muon", "qkv", "slow", "plain" } do
      model[key] = parameter(ty.randn({ 6, 2 }, { dtype = "float64" }))
    end
    support.random_gradients(model)
    local function after(key, name, settings)
      return formulas[name](model[key]:totable(), model[key].grad:totable(), {}, settings)
    end
    local expected = {
      after("muon", "Muon", { lr = 0.5 }),
      after("qkv", "Muon", { lr = 0.5, split = 3 }),
      after("slow", "AdamW", { lr = 0.1, eps = 2, weight_decay = 0 }),
      after("plain", "SGD", { lr = 0.25 }),
    }
    local groups = {
      { name = "qkv", params = { model.qkv }, split = 3 },
      { name = "slow", kind = "adamw", params = { "slow" }, lr = 0.1 },
      { name = "plain", kind = "sgd", params = { "plain" }, lr = 0.25 },
    }
    ty.optim.Muon(model, { muon = { "muon" }, lr = 0.5, adamw = { eps = 2 }, groups = groups }):step()
    assert.close(expected, { model.muon, model.qkv, model.slow, model.plain }, 1e-12)
  end)
end)

describe("set", function()
  local model, opt

  -- The rates of the next step, from how far it moves each weight.
  local function rates()
    local weight, bias = model.weight:item(), model.bias:item()
    opt:step()
    return { (weight - model.weight:item()) / 0.696436, bias - model.bias:item() }
  end

  before_each(function()
    model = ty.to({ weight = parameter { { 0 } }, bias = parameter { 0 } }, "float64")
    model.weight.grad, model.bias.grad = model.weight:detach() + 1, model.bias:detach() + 1
    opt = ty.optim.Muon(model, { muon = { model.weight }, lr = 0.04, adamw = { lr = 0.002 } })
  end)

  it("scales every base rate until it is set again", function()
    opt:set { lr_scale = 0.5 }
    opt:set { lr_scale = 0.5 }
    assert.close({ { 0.02, 0.001 }, { 0.02, 0.001 } }, { rates(), rates() }, 1e-7)
    opt:set { lr = 0.1 }
    assert.close({ 0.05, 0.001 }, rates(), 1e-7)
  end)

  it("changes a named group alone", function()
    opt:set({ lr_scale = 2, lr = 0.005 }, "adamw")
    assert.close({ 0.04, 0.01 }, rates(), 1e-7)
  end)

  it("changes the momentum and the decay", function()
    opt:step()
    local before = model.weight:item()
    opt:set { momentum = 0.5, weight_decay = 10 }
    opt:step()
    assert.close(0.5 * 0.05 + 0.5, opt:record().parameters[2].momentum:item())
    assert.close(before * (1 - 0.04 * 10) - 0.04 * 0.696436, model.weight:item())
  end)

  it("changes nothing when it refuses", function()
    assert.raises("MuonError.InvalidConfig", opt.set, opt, { lr_scale = 0.5, momentum = 1 })
    assert.raises("MuonError.InvalidConfig", opt.set, opt, { lr = 1e30, lr_scale = 1e30 })
    assert.contains(assert.raises("MuonError.InvalidConfig", opt.set, opt, { lr = 1 }, "adam"), '"adamw"')
    assert.raises("ArgumentError.UnknownSetting", opt.set, opt, { nesterov = false })
    opt:set {}
    assert.close({ 0.04, 0.002 }, rates(), 1e-7)
  end)
end)

describe("max_grad_norm", function()
  it("scales all gradients together when their norm is above it, and does not write to them", function()
    for limit, factor in pairs { [2.5] = 0.5, [6] = 1 } do
      local a, b = parameter { 0 }, parameter { 0 }
      a.grad, b.grad = ty.tensor { 3 }, ty.tensor { 4 }
      local opt = ty.optim.SGD({ a, b }, { lr = 1, max_grad_norm = limit })
      opt:step()
      assert.close({ -3 * factor, -4 * factor, 3, 5 }, { a:item(), b:item(), a.grad:item(), opt:grad_norm() })
    end
  end)

  it("equals scaling the gradients first, for Muon and AdamW", function()
    local clipped, clipped_opt = support.trained { max_grad_norm = 0.5, precision = "float32" }
    local scaled, scaled_opt = support.trained { precision = "float32" }
    ty.load_into(scaled, clipped)
    scaled_opt:load(clipped_opt:record())
    clipped_opt:step()
    for _, p in ty.parameters(scaled) do
      p.grad = p.grad * (0.5 / clipped_opt:grad_norm())
    end
    scaled_opt:step()
    assert.close({ scaled.first.weight, scaled.first.bias }, { clipped.first.weight, clipped.first.bias }, 1e-6)
  end)
end)

describe("ema_decay", function()
  it("keeps a moving average that starts at the first step and loads like a model", function()
    local model = { weight = parameter { 8 }, count = ty.tensor { 7 } }
    local opt = ty.optim.SGD(model, { lr = 1, ema_decay = 0.75 })
    assert.close({ 8 }, opt:average().weight)
    model.weight.grad = ty.tensor { 4 }
    for _, average in ipairs { 4, 0.75 * 4 + 0.25 * 0, 0.75 * 3 + 0.25 * -4 } do
      opt:step()
      assert.close({ average }, opt:average().weight)
    end
    local copy = { weight = ty.zeros { 1 }, count = ty.zeros { 1 } }
    ty.load_into(copy, opt:average())
    assert.close({ { 1.25 }, { 7 }, { -4 } }, { copy.weight, copy.count, model.weight })
  end)

  it("is needed for average", function()
    local _, opt = support.trained()
    assert.contains(assert.raises("MuonError.InvalidConfig", opt.average, opt), "ema_decay")
  end)
end)

describe("matrices", function()
  it("lists trainable 2-D weights once, without embeddings and what is tied to them", function()
    local model = { a = ty.nn.Linear(2, 3), b = ty.nn.Linear(2, 3), c = ty.nn.Linear(2, 2), z = ty.nn.Embedding(3, 2) }
    model.a.weight, model.again, model.frozen = model.z.weight, model.b.weight, ty.ones { 2, 2 }
    local found = ty.optim.matrices(model)
    assert.is_true(#found == 2 and found[1] == model.b.weight and found[2] == model.c.weight)
  end)
end)

describe("orthogonalize", function()
  it("does not depend on the scale", function()
    for _, scale in ipairs { 1, 1e25 } do
      local result = ty.optim.orthogonalize(ty.tensor(DIAGONAL) * scale, { precision = "float32" })
      assert.close(ORTHOGONAL, result, FOUR_PLACES)
    end
  end)

  it("takes a step for each of more than five triples", function()
    local triples = {}
    for i = 1, 7 do
      triples[i] = { 2, 0, 0 }
    end
    assert.close({ { 128 } }, ty.optim.orthogonalize(ty.tensor { { 3 } }, { coefficients = triples }))
  end)

  it("keeps singular values from 0.01 up within each polynomial's bounds, in every precision", function()
    local bounds = { jordan = { 0.68, 1.14 }, polar_express = { 0.84, 1.13 } }
    local matrix, total = ty.zeros { 17, 68 }, 0
    for i = 1, 17 do
      matrix[i][i] = i < 17 and 0.01 * 1.3 ^ (i - 1) or math.sqrt(1 - total)
      total = total + matrix[i][i] ^ 2
    end
    for coefficients, range in pairs(bounds) do
      for precision, slack in pairs { float32 = 0.005, auto = 0.05, bfloat16 = 0.05 } do
        local result = ty.optim.orthogonalize(matrix, { coefficients = coefficients, precision = precision })
        for i = 1, 17 do
          local tolerance = { absolute = (range[2] - range[1]) / 2 + slack }
          assert.close((range[1] + range[2]) / 2, result[i][i], tolerance, coefficients .. " in " .. precision)
        end
      end
    end
  end)
end)
