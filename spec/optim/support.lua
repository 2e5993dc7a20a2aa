-- What the optimizers' specs share.

local assert = require "luassert"
local formulas = require "spec.optim.formulas"
local ty = require "tycho"

local support = {}

function support.parameter(t)
  t = ty.is_tensor(t) and t or ty.tensor(t)
  t.requires_grad = true
  return t
end

-- The settings of each variant.
support.VARIANTS = {
  Muon = {
    {},
    { lr = 0.3, momentum = 0.5, weight_decay = 0.2 },
    { momentum = 0 },
    { nesterov = false },
    { momentum_mode = "sgd" },
    { momentum_mode = "sgd", nesterov = false, dampening = 0.6 },
    { weight_decay = 2, cautious = true },
    { ns_steps = 1 },
    { eps = 50 },
    { coefficients = "polar_express" },
    { coefficients = "polar_express", ns_steps = 9 },
    { coefficients = { { 2, -1.5, 0.5 }, { 1.5, -0.5, 0 } } },
    { adjust_lr = "match_rms_adamw" },
    { adjust_lr = "spectral", weight_decay = 1 },
    { layout = "in_out" },
    { split = 2 },
    { normuon = true },
    { layout = "in_out", split = 2, normuon = true, adjust_lr = "spectral", weight_decay = 1, cautious = true },
  },
  AdamW = {
    {},
    { lr = 0.1, betas = { 0.5, 0.7 }, eps = 0.1, weight_decay = 0.3 },
    { lr = 0.1, betas = { 0.9, 0.1 }, amsgrad = true },
    { lr = 0.1, weight_decay = 0.5, cautious = true },
  },
  SGD = {
    {},
    { lr = 0.1, weight_decay = 0.5 },
    { lr = 0.1, momentum = 0.9, dampening = 0.4, weight_decay = 0.1 },
    { lr = 0.1, momentum = 0.9, nesterov = true },
  },
}

-- "key = value, ...", for a spec's name.
function support.describe(settings)
  local words = {}
  for key, value in pairs(settings) do
    words[#words + 1] = ("%s = %s"):format(key, type(value) == "table" and "{...}" or value)
  end
  table.sort(words)
  return #words > 0 and table.concat(words, ", ") or "the defaults"
end

-- An optimizer over a list of weights, which all go to its first group. Muon iterates in their precision.
function support.optimizer(name, weights, settings)
  local all = name == "Muon" and { muon = weights, precision = weights[1].dtype ~= "float64" and "float32" or nil }
    or {}
  for key, value in pairs(settings or {}) do
    all[key] = value
  end
  return ty.optim[name](weights, all)
end

-- Takes three steps on random weights of these shapes, and follows them with the formulas.
-- Without a dtype it does so in each. A 16-bit weight is compared together with its remainder.
function support.follow(name, settings, shapes, device, dtype)
  if not dtype then
    for _, each in ipairs { "float64", "float32", "bfloat16", "float16" } do
      support.follow(name, settings, shapes, device, each)
    end
    return
  end
  local function random(shape)
    return ty.randn(shape):to(dtype):to(device or "cpu")
  end
  ty.seed(1)
  local weights, expected, states = {}, {}, {}
  for i, shape in ipairs(shapes) do
    weights[i] = support.parameter(random(shape))
    expected[i], states[i] = weights[i]:totable(), {}
  end
  local opt = support.optimizer(name, weights, settings)
  local tolerance = dtype == "float64" and 1e-11 or 2e-5
  for _ = 1, 3 do
    for i, weight in ipairs(weights) do
      weight.grad = random(weight.shape)
      expected[i] = formulas[name](expected[i], weight.grad:totable(), states[i], settings)
    end
    assert.is_true(opt:step())
  end
  for i, saved in ipairs(opt:record().parameters) do
    local weight = weights[i]:detach():to("cpu"):to("float64")
    assert.close(
      expected[i],
      saved.remainder and weight + saved.remainder or weight,
      tolerance,
      dtype .. " weight " .. i
    )
  end
end

-- The bytes of a model's tensors and gradients, and of its optimizer's record.
function support.fingerprint(model, opt)
  local parts, record = {}, opt:record()
  for name, tensor in ty.tensors { model, record } do
    parts[name] = tensor.device ~= "meta" and tensor:bytes()
    parts[name .. ".grad"] = tensor.grad and tensor.grad.device ~= "meta" and tensor.grad:bytes()
  end
  for i, parameter in ipairs(record.parameters) do
    parts[i] = parameter.steps
  end
  return parts
end

-- Gives every parameter a random gradient.
function support.random_gradients(model)
  for _, parameter in ty.parameters(model) do
    parameter.grad = ty.randn(parameter.shape):to(parameter.dtype):to(parameter.device)
  end
end

-- A model with both groups, and an optimizer that has taken a step, with new gradients waiting.
function support.trained(settings, dtype, device)
  ty.seed(2)
  local model = { first = ty.nn.Linear(4, 6), second = ty.nn.Linear(6, 2), count = ty.zeros { 2 } }
  ty.to(ty.to(model, dtype or "float32"), device or "cpu")
  settings = settings or {}
  settings.muon = settings.muon or { "first.weight", "second.weight" }
  local opt = ty.optim.Muon(model, settings)
  support.random_gradients(model)
  opt:step()
  support.random_gradients(model)
  return model, opt
end

return support
