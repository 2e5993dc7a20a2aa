-- What layers do beyond their ops. scripts/conformance compares each with PyTorch's.

local ty = require "tycho"

local nn = ty.nn

local function shapes_of(model)
  local shapes = {}
  for name, tensor in ty.tensors(model) do
    shapes[name] = tensor.shape
  end
  return shapes
end

local function sigmoid(x)
  return 1 / (1 + math.exp(-x))
end

local function tanh(x)
  return 2 * sigmoid(2 * x) - 1
end

before_each(function()
  ty.seed(1)
end)

describe("a built-in layer", function()
  it("has PyTorch's names and shapes", function()
    assert.same({ weight = { 3, 2 }, bias = { 3 } }, shapes_of(nn.Linear(2, 3)))
    assert.same({ weight = { 5, 2 } }, shapes_of(nn.Embedding(5, 2)))
    assert.same({ weight = { 6, 2, 3, 1 } }, shapes_of(nn.Conv2d(4, 6, { 3, 1 }, { groups = 2, bias = false })))
    assert.same(
      { running_mean = { 2 }, running_var = { 2 }, num_batches_tracked = {} },
      shapes_of(nn.BatchNorm2d(2, { affine = false }))
    )
    assert.same({ 15, 10 }, shapes_of(nn.GRU(2, 5, { num_layers = 2, bidirectional = true })).weight_ih_l1_reverse)
    assert.same({ 4, 16 }, shapes_of(nn.MultiheadAttention(16, 8, { kv_heads = 2 }))["k_proj.weight"])
  end)

  it("draws its weights within one over the root of the inputs", function()
    for _, layer in ipairs { nn.Linear(100, 100), nn.Conv2d(8, 100, 5, { groups = 2 }), nn.Conv1d(25, 100, 4) } do
      assert.close({ -0.1, 0.1, 0 }, { layer.weight:min(), layer.weight:max(), layer.weight:mean() }, 2e-3)
    end
  end)

  it("takes a dtype and a device, and runs on meta", function()
    local on = { dtype = "float64", device = "meta" }
    local model = nn.Sequential(
      nn.Conv2d(3, 8, 3, on),
      nn.BatchNorm2d(8, on),
      nn.MaxPool2d(2),
      nn.Dropout(),
      nn.GroupNorm(2, 8, on),
      nn.Flatten()
    )
    local y = model(ty.zeros({ 5, 3, 12, 12 }, on))
    assert.same({ { 5, 200 }, "float64", "meta" }, { y.shape, y.dtype, y.device })
  end)

  it("keeps its own copy of its settings", function()
    local settings = { stride = { 2, 2 } }
    local conv, pool = nn.Conv2d(1, 1, 1, settings), nn.AvgPool2d(1, settings)
    settings.stride[1] = 1
    assert.same({ 1, 1, 2, 2 }, pool(conv(ty.zeros { 1, 1, 8, 8 })).shape)
  end)

  for _, case in ipairs {
    { "InvalidValue", "in_features must be a positive integer", nn.Linear, 0, 2 },
    { "WrongType", "out_features must be a number", nn.Linear, 2, "3" },
    { "UnknownSetting", '"bias"', nn.Linear, 2, 2, { bais = false } },
    { "WrongDType", "floating", nn.Embedding, 2, 2, { dtype = "int64" } },
    { "InvalidValue", "eps", nn.LayerNorm, 2, { eps = -1 } },
    { "InvalidValue", "a divisor of out_channels (5)", nn.Conv2d, 4, 5, 3, { groups = 2 } },
    { "InvalidValue", "the length of the kernel must be 2", nn.Conv2d, 1, 1, { 3, 3, 3 } },
    { "InvalidValue", "stride", nn.Conv1d, 1, 1, 3, { stride = 0 } },
    { "WrongType", "the kernel", nn.MaxPool2d },
    { "UnknownSetting", '"stride"', nn.AvgPool2d, 2, { strides = 1 } },
    { "InvalidValue", "from 0 to 1", nn.Dropout, 1.5 },
    { "InvalidValue", "momentum", nn.BatchNorm2d, 2, { momentum = 0 / 0 } },
    { "InvalidValue", "a divisor of channels (4)", nn.GroupNorm, 3, 4 },
    { "InvalidValue", "a divisor of width (10)", nn.MultiheadAttention, 10, 4 },
    { "InvalidValue", "even", nn.MultiheadAttention, 6, 2, { rotary = true } },
    { "InvalidValue", "num_layers", nn.LSTM, 2, 2, { num_layers = 0 } },
    { "InvalidValue", "reduction", nn.MSELoss, { reduction = "average" } },
    { "InvalidValue", "approximate", nn.GELU, { approximate = "fast" } },
    { "WrongType", "step 2", nn.Sequential, nn.ReLU(), 3 },
    { "WrongType", "ReLU()", nn.Sequential, { nn.ReLU } },
    { "WrongType", "step 1", nn.Sequential, { first = nn.ReLU() } },
  } do
    it(("%s is refused when made: %s"):format(case[3].__name, case[2]), function()
      local state = ty.random_state()
      assert.contains(assert.raises("ArgumentError." .. case[1], table.unpack(case, 3)), case[2])
      assert.same(state, ty.random_state())
    end)
  end

  it("names the shape that it expects", function()
    local function refused(layer, ...)
      return assert.raises("ArgumentError.WrongShape", layer, ...)
    end
    assert.contains(refused(nn.BatchNorm2d(3), ty.zeros { 2, 4, 5, 5 }), "[batch, 3, height, width], got [2, 4, 5, 5]")
    assert.contains(refused(nn.MultiheadAttention(8, 2), ty.zeros { 3, 8 }), "[batch, seq, 8], got [3, 8]")
    assert.contains(refused(nn.LSTM(2, 3), ty.zeros { 0, 1, 2 }), "at least one step")
    assert.contains(refused(nn.GRU(2, 3), ty.zeros { 4, 1, 2 }, ty.zeros { 1, 3 }), "h must be [1, 1, 3]")
    assert.contains(refused(nn.MaxPool2d(2), ty.zeros { 4, 4 }), "[batch, channels, height, width]")
  end)
end)

describe("batch norm", function()
  local x = ty.tensor { { 1, 10 }, { 3, 30 } }

  it("uses the batch while training, and tracks its unbiased variance", function()
    local norm = nn.BatchNorm1d(2, { eps = 0 })
    assert.close({ { -1, -1 }, { 1, 1 } }, norm(x))
    assert.close(
      { { 0.2, 2 }, { 0.9 + 0.2, 0.9 + 20 }, 1 },
      { norm.running_mean, norm.running_var, norm.num_batches_tracked }
    )
    assert.is_false(norm.running_mean.requires_grad)
  end)

  it("uses and keeps the running statistics afterwards", function()
    local norm = nn.BatchNorm1d(2, { eps = 0, momentum = 1 })
    norm(x)
    assert.close({ { 0, 10 / math.sqrt(200) } }, norm:eval()(ty.tensor { { 2, 30 } }))
    assert.close({ { 2, 20 }, 1 }, { norm.running_mean, norm.num_batches_tracked })
  end)

  it("promotes its input to its weights' dtype in both modes", function()
    local norm = nn.BatchNorm1d(2)
    assert.equal("float32", norm(x:to "bfloat16").dtype)
    assert.equal("float32", norm:eval()(x:to "bfloat16").dtype)
  end)

  it("refuses to train on one value, and changes nothing", function()
    local norm = nn.BatchNorm1d(2)
    assert.raises("ArgumentError.WrongShape", norm, ty.ones { 1, 2 })
    assert.close({ { 0, 0 }, 0 }, { norm.running_mean, norm.num_batches_tracked })
  end)
end)

describe("group norm", function()
  it("normalises each group, and scales each channel", function()
    local norm = nn.GroupNorm(2, 4, { eps = 0 })
    ty.load_into(norm, { weight = ty.tensor { 1, 2, 3, 4 }, bias = ty.tensor { 0, 0, 0, 1 } })
    assert.close({ { { -1 }, { 2 }, { 3 }, { -3 } } }, norm(ty.tensor { { { 1 }, { 3 }, { 50 }, { 10 } } }))
  end)
end)

describe("dropout", function()
  it("keeps the mean, and passes the gradient where it kept", function()
    local x = ty.ones({ 40000 }, { requires_grad = true })
    local y = nn.Dropout(0.75)(x)
    y:sum():backward()
    assert.close(1, y:mean(), { absolute = 4 * math.sqrt(3 / 40000) })
    assert.equal(4, y:max():item())
    assert.is_true(ty.equal(y, x.grad))
  end)

  it("returns its input, and draws nothing, in eval mode", function()
    local x, state = ty.ones { 4 }, ty.random_state()
    assert.equal(x, nn.Dropout():eval()(x))
    assert.same(state, ty.random_state())
  end)
end)

describe("multi-head attention", function()
  it("averages the values so far when causal and the scores are equal", function()
    local attention = nn.MultiheadAttention(2, 2, { causal = true, kv_heads = 1, bias = false })
    local weights = {
      q_proj = { { 0, 0 }, { 0, 0 } },
      k_proj = { { 1, 1 } },
      v_proj = { { 1, 0 } },
      out_proj = { { 1, 0 }, { 0, 2 } },
    }
    for name, weight in pairs(weights) do
      ty.load_into(attention[name], { weight = ty.tensor(weight) })
    end
    local x = ty.tensor { { { 2, 9 }, { 4, 9 }, { 9, 9 } } }
    assert.close({ { { 2, 4 }, { 3, 6 }, { 5, 10 } } }, attention(x))
    assert.close({ 5, 10 }, attention(x, { causal = false })[1][1])
    assert.close({ 4, 8 }, attention(x, x, { causal = false, mask = ty.tensor { false, true, false } })[1][3])
  end)

  it("sees the order of its keys only with rotary positions", function()
    local query, keys = ty.randn { 1, 1, 8 }, ty.randn { 1, 2, 8 }
    local swapped = keys:index_select(2, ty.tensor({ 1, 0 }, { dtype = "int64" }))
    for _, rotary in ipairs { false, true } do
      local attention = nn.MultiheadAttention(8, 2, { rotary = rotary })
      assert.equal(rotary, (attention(query, keys) - attention(query, swapped)):abs():max():item() > 1e-4)
    end
  end)
end)

describe("a recurrent layer", function()
  local function with_weights(layer, from_input, from_hidden)
    local function column(values)
      return ty.tensor(values):unsqueeze(2)
    end
    ty.load_into(layer, { weight_ih_l0 = column(from_input), weight_hh_l0 = column(from_hidden) })
    return layer
  end

  it("LSTM follows its equations", function()
    local lstm, h, c, expected =
      with_weights(nn.LSTM(1, 1, { bias = false }), { 1, 2, 3, 4 }, { -1, 1, -2, 2 }), 0, 0, {}
    for t, x in ipairs { 0.5, -0.25 } do
      c = sigmoid(2 * x + h) * c + sigmoid(x - h) * tanh(3 * x - 2 * h)
      h = sigmoid(4 * x + 2 * h) * tanh(c)
      expected[t] = { { h } }
    end
    assert.close({ expected, { { { { h } } }, { { { c } } } } }, { lstm(ty.tensor { { { 0.5 } }, { { -0.25 } } }) })
  end)

  it("GRU follows its equations", function()
    local gru, h, expected = with_weights(nn.GRU(1, 1, { bias = false }), { 1, 2, 3 }, { -1, 1, -2 }), 0, {}
    for t, x in ipairs { 0.5, -0.25 } do
      local update = sigmoid(2 * x + h)
      h = (1 - update) * tanh(3 * x + sigmoid(x - h) * -2 * h) + update * h
      expected[t] = { { h } }
    end
    assert.close({ expected, { { { h } } } }, { gru(ty.tensor { { { 0.5 } }, { { -0.25 } } }) })
  end)

  it("goes on from the state that it returned", function()
    for _, class in ipairs { nn.LSTM, nn.GRU } do
      local layer, x = class(3, 4, { num_layers = 2, batch_first = true }), ty.randn { 2, 5, 3 }
      local _, state = layer(x:narrow(2, 1, 2))
      assert.close(layer(x):narrow(2, 3, 3), (layer(x:narrow(2, 3, 3), state)))
    end
  end)

  it("reads the second direction from the end", function()
    local outputs, h = nn.GRU(3, 4, { bidirectional = true })(ty.randn { 5, 2, 3 })
    assert.close({ outputs[5]:narrow(2, 1, 4), outputs[1]:narrow(2, 5, 4) }, h)
  end)

  it("drops out between its layers only while training", function()
    local lstm, x = nn.LSTM(3, 4, { num_layers = 2, dropout = 0.5 }), ty.randn { 5, 2, 3 }
    assert.is_false(ty.equal(lstm(x), (lstm(x))))
    assert.is_true(ty.equal(lstm:eval()(x), (lstm(x))))
  end)
end)

describe("a small convnet", function()
  for _, precision in ipairs { "float32", "bfloat16" } do
    it("learns which half of an image is brighter, in " .. precision, function()
      local model = nn.Sequential {
        nn.Conv2d(1, 4, 3, { padding = 1 }),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.1),
        nn.Linear(64, 2),
      }
      local function batch()
        local labels = ty.randint(0, 2, { 32 })
        local bright = (ty.arange(8) // 4):eq(labels:reshape { 32, 1, 1, 1 })
        return ty.randn { 32, 1, 8, 8 } + bright:to "float32", labels
      end
      local opt = ty.optim.AdamW(model, { lr = 0.02 })
      for _ = 1, 30 do
        local x, labels = batch()
        local logits = precision == "float32" and model(x) or ty.autocast(precision, model, x)
        nn.CrossEntropyLoss()(logits, labels):backward()
        opt:step()
        opt:zero_grad()
      end
      local x, labels = batch()
      assert.is_true(model:eval()(x):argmax(2):eq(labels):sum():item() >= 30)
    end)
  end
end)
