local cuda = require "spec.support.cuda"
local support = require "spec.optim.support"
local ty = require "tycho"

describe("on CUDA", function()
  for _, name in ipairs { "Muon", "AdamW", "SGD" } do
    cuda.it(name .. " follows its formulas in every dtype", function()
      local variants = support.VARIANTS[name]
      for _, variant in ipairs(name == "Muon" and { variants[2], variants[#variants] } or variants) do
        support.follow(name, variant, { { 6, 2 }, { 6, 2 } }, cuda.DEVICE)
      end
    end)
  end

  cuda.it("a step serves more parameters than one launch takes, in several chunks and at any alignment", function()
    local function step(device)
      ty.seed(1)
      local model = { ty.randn { 17001 }:to(device), ty.zeros({ 0 }, { device = device }) }
      model[3] = ty.randn { 40 }:to(device):narrow(1, 2, 39):detach()
      for i = 4, 34 do
        model[i] = ty.randn { i }:to(device)
      end
      for _, weight in ipairs(model) do
        support.parameter(weight)
      end
      local opt = ty.optim.AdamW(model, { lr = 0.1, eps = 0.01, max_grad_norm = 1, ema_decay = 0.5 })
      support.random_gradients(model)
      opt:step()
      return { model, opt:grad_norm(), opt:average()["0"] }
    end
    assert.close(step "cpu", step(cuda.DEVICE), 1e-6)
  end)

  cuda.it("a gradient that is not finite, or is on the host, moves nothing", function()
    local model, opt = support.trained(nil, "float32", cuda.DEVICE)
    model.second.weight.grad[2][3] = math.huge
    local before = support.fingerprint(model, opt)
    local err = assert.raises("MuonError.NonFiniteGradient", opt.step, opt)
    assert.same({ "second.weight", 8 }, { err.name, err.position })
    assert.raises("MuonError.DeviceMismatch", opt.step, opt, { grads = { [model.first.bias] = ty.ones { 6 } } })
    assert.same(before, support.fingerprint(model, opt))
  end)

  cuda.it_simulated("a step waits once, with clipping, NorMuon and an average too", function()
    local _, opt = support.trained({ max_grad_norm = 1, normuon = true, ema_decay = 0.9 }, "bfloat16", cuda.DEVICE)
    local before = cuda.waits()
    opt:step()
    assert.equal(1, cuda.waits() - before)
  end)

  cuda.it("a record carries the state after a model that has moved", function()
    local model, opt = support.trained { precision = "float32" }
    local twin, twin_opt = support.trained { precision = "float32" }
    ty.to(model, cuda.DEVICE)
    assert.equal("momentum", assert.raises("MuonError.DeviceMismatch", opt.step, opt).what)
    opt:load(opt:record())
    opt:step()
    twin_opt:step()
    assert.close(twin.first.weight, model.first.weight)
  end)
end)
