local Pairs = require "tycho.setfit.pairs"
local child = require "spec.support.child"
local cuda = require "spec.support.cuda"
local files = require "spec.support.files"
local json = require "tycho.json"
local tiny = require "spec.setfit.tiny"
local ty = require "tycho"

local MODEL = tiny.model()
local TEXTS = { "the cat", "a dog", "bird", "red", "the green", "a blue", "one", "two two", "the three" }
local LABELS = { "zebra", "zebra", "zebra", "apple", "apple", "apple", "mango", "mango", "mango" }

local function train(settings)
  settings = settings or {}
  settings.model, settings.texts, settings.labels = MODEL, settings.texts or TEXTS, settings.labels or LABELS
  settings.lr = 0.01
  return ty.setfit.train(settings)
end

describe("an encoder", function()
  it("gives a text the same embedding alone and among longer ones, in the order given", function()
    local encoder, texts = ty.models.encoder(MODEL), { "cat", "one two three the dog", "", "red bird" }
    local together = encoder:encode(texts)
    assert.same({ 4, 16 }, together.shape)
    for i, text in ipairs(texts) do
      assert.close(encoder:encode({ text })[1], together[i])
    end
    assert.is_true(together:isfinite():all())
    assert.same({ 0, 16 }, encoder:encode({}).shape)
  end)

  it("cuts a long text, but refuses ids that are too long", function()
    local encoder = ty.models.encoder(MODEL, { max_length = 8 })
    assert.close(encoder:encode { ("cat "):rep(6) }, encoder:encode { ("cat "):rep(700) })
    assert.contains(assert.raises("ArgumentError.InvalidValue", encoder, { { ("\5"):rep(13):byte(1, -1) } }), "12")
    assert.contains(assert.raises("ArgumentError.WrongType", encoder.encode, encoder, { "cat", 7 }), "texts[2]")
  end)

  it("pools as its settings say", function()
    local folder = tiny.model()
    local modules = { { type = "x.Transformer", path = "" }, { type = "x.Pooling", path = "1_Pooling" } }
    files.write(folder .. "/modules.json", json.encode(modules))
    os.execute("mkdir " .. folder .. "/1_Pooling")
    local modes = { "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken" }
    files.write(folder .. "/1_Pooling/config.json", json.encode { pooling_mode = modes })
    local encoder = ty.models.encoder(folder)
    local h = encoder.transformer(encoder:tokenize { "cat" })[1]
    local expected = { h[1], h:max(1), h:mean(1), h:sum(1) / math.sqrt(3), (h[1] + 2 * h[2] + 3 * h[3]) / 6, h[3] }
    assert.close(ty.cat(expected), encoder:encode({ "cat", "one two three" })[1])
    modules[3] = { type = "x.Dense", path = "2_Dense" }
    files.write(folder .. "/modules.json", json.encode(modules))
    assert.contains(assert.raises("ModelError.Unsupported", ty.models.encoder, folder), "Dense")
  end)

  it("names what is wrong with a model", function()
    local name = "bert.encoder.layer.0.output.dense.weight"
    local function refused(kind, change)
      return assert.raises("ModelError." .. kind, ty.models.encoder, tiny.model(change))
    end
    assert.contains(
      refused("Unsupported", function(config)
        config.model_type = "t5"
      end),
      "t5"
    )
    assert.contains(
      refused("InvalidConfig", function(config)
        config.hidden_size = "16"
      end),
      "hidden_size"
    )
    assert.contains(
      refused("MissingTensor", function(_, weights)
        weights[name] = nil
      end),
      name:sub(6)
    )
    assert.contains(
      refused("ShapeMismatch", function(_, weights)
        weights[name] = ty.ones { 16 }
      end),
      "[16, 32]"
    )
  end)
end)

describe("pairs", function()
  it("are of one class or of two, as labelled, and about half each", function()
    local classes, alike_count = { 2, 1, 2, 3, 1, 2 }, 0
    local source = Pairs.new(classes, 5)
    for number = 0, 599 do
      local a, b, alike = source:get(number)
      assert.is_true(a ~= b and alike == (classes[a] == classes[b]))
      alike_count = alike_count + (alike and 1 or 0)
    end
    assert.is_true(alike_count > 220 and alike_count < 280) -- 5 in 12, since one example has no partner
  end)
end)

describe("the head", function()
  it("ends where the gradient of its objective is zero", function()
    local x, classes = ty.randn { 12, 4 }, { 1, 2, 3, 1, 2, 3, 1, 1, 2, 2, 3, 1 }
    local head = require("tycho.setfit.head").fit(x, classes, 3)
    head.weight.requires_grad, head.bias.requires_grad = true, true
    local labels = ty.tensor(classes, { dtype = "int64" }) - 1
    local loss = ty.cross_entropy(ty.linear(x, head.weight, head.bias), labels, { reduction = "sum" });
    (loss + (head.weight ^ 2):sum() / 2):backward()
    assert.close(0, ty.cat({ head.weight.grad:flatten(), head.bias.grad }):abs():max(), 1e-4)
  end)
end)

describe("SetFit", function()
  for _, optimizer in ipairs { "adamw", "muon" } do
    it("pulls a class together with " .. optimizer, function()
      local embeddings = train({ optimizer = optimizer, steps = 200 }).encoder:encode(TEXTS)
      local cosines = ty.setfit.cosine_similarity_rows(embeddings, embeddings:roll(1, 1), 1e-9)
      assert.is_true(cosines[2] > 0.95 and cosines[9] > 0.95 and cosines[4] < 0.1 and cosines[7] < 0.1)
    end)
  end

  it("names its columns, after a reload too", function()
    local classifier, folder = train(), files.path "a/b"
    classifier:save(folder)
    local loaded = ty.setfit.load(folder)
    assert.same({ LABELS, LABELS }, { classifier:predict(TEXTS), loaded:predict(TEXTS) })
    assert.is_true(loaded:probabilities(TEXTS):equal(classifier:probabilities(TEXTS)))
    assert.equal("apple", loaded.labels[loaded:probabilities({ "red" })[1]:argmax():item() + 1])

    local stored = ty.load(folder .. "/model.safetensors")
    stored.setfit.version = 2
    ty.save(folder .. "/model.safetensors", stored)
    assert.raises("FileError.Unsupported", ty.setfit.load, folder)
    assert.raises("FileError.Malformed", ty.setfit.load, MODEL)
    assert.raises("FileError.Io", classifier.save, classifier, MODEL)
  end)

  it("repeats from its seed, and leaves the random state alone", function()
    local first, state = train { seed = 3, steps = 4 }, ty.rand { 3 } and ty.random_state()
    assert.is_true(first.head.weight:equal(train({ seed = 3, steps = 4 }).head.weight))
    assert.is_false(first.head.weight:equal(train({ seed = 4, steps = 4 }).head.weight))
    assert.same(state, ty.random_state())
  end)

  it("takes one example of each class, and refuses less", function()
    assert.same({ 1, 2 }, train({ texts = { "cat", "red" }, labels = { 1, 2 } }):predict { "cat", "red" })
    assert.contains(
      assert.raises("ArgumentError.InvalidValue", train, { texts = { "cat" }, labels = { "a" } }),
      "two classes"
    )
    assert.raises("ArgumentError.InvalidValue", train, { texts = {}, labels = {} })
    assert.contains(
      assert.raises("ArgumentError.WrongType", train, { texts = { "a", {} }, labels = { 1, 2 } }),
      "texts[2]"
    )
  end)

  it("takes 60,000 texts without listing their pairs #unsanitized", function()
    local texts, labels = {}, {}
    for i = 1, 60000 do
      texts[i], labels[i] = TEXTS[i % 9 + 1], LABELS[i % 9 + 1]
    end
    assert.same(LABELS, train({ texts = texts, labels = labels, steps = 2 }):predict(TEXTS))
  end)

  it("evaluates", function()
    local result = train():evaluate({ "the cat", "bird", "red", "one" }, { "zebra", "apple", "apple", "mango" })
    assert.same({ label = "apple", count = 2, f1 = 2 / 3 }, result.classes[2])
    assert.same(
      { 0.75, { { label = "apple", predicted = "zebra", count = 1 } } },
      { result.accuracy, result.confusions }
    )
  end)

  cuda.it("trains on CUDA as on the CPU", function()
    local settings = { steps = 1, batch = 2, device = cuda.DEVICE }
    assert.close(train({ steps = 1, batch = 2 }):probabilities(TEXTS), train(settings):probabilities(TEXTS), 0.02)
  end)
end)

describe("the SetFit recipe", function()
  local function recipe(args, stdin)
    return child.tycho({ "scripts/recipes/setfit.lua", table.unpack(args) }, { stdin = stdin })
  end

  it("trains from a table, evaluates and predicts", function()
    local lines, folder, out = { "\u{FEFF}Id;Text;Category" }, files.path "model", files.path "out.csv"
    for i, text in ipairs(TEXTS) do
      lines[i + 1] = ("%d;%s;%s"):format(i, text, LABELS[i])
    end
    local examples = files.holding(table.concat(lines, "\r\n"), "examples.csv")
    local trained = recipe { "train", examples, "--out", folder, "--model", MODEL, "--lr", "0.01", "--test", examples }
    assert.contains(trained.stdout .. trained.stderr, "Accuracy 100.00%")
    assert.equal("zebra\napple\n", recipe({ "predict", folder, "bird", "red" }).stdout)
    assert.equal("mango\nzebra\n", recipe({ "predict", folder }, "one\r\nbird").stdout)
    recipe({ "predict", folder, "--out", out }, '=cat "x"\n')
    assert.equal([['=cat "x"]], ty.data.read(out)[1].text)

    local refused = recipe { "train", examples, "--out", folder, "--model", MODEL, "--label-column", "tag" }
    assert.equal(1, refused.status)
    assert.contains(refused.stderr, "category, id, text")
  end)
end)
