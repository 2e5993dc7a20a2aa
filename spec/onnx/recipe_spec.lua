local child = require "spec.support.child"
local files = require "spec.support.files"
local ty = require "tycho"

local nn = ty.nn

local function npy(t)
  local header = ("{'descr': '<%s', 'fortran_order': False, 'shape': (%s,), }\n"):format(
    t.dtype == "float64" and "f8" or "i8",
    table.concat(t.shape, ", ")
  )
  return "\x93NUMPY\1\0" .. string.pack("<s2", header) .. t:bytes()
end

-- An untrained classifier, and examples whose class is their brightest channel.
local function prepare(settings, labels)
  ty.seed(1)
  local folder, classes = files.folder(), ty.arange(100) % 3
  local model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 3))
  ty.onnx.save(folder .. "/model.onnx", ty.trace(model, ty.zeros { 4, 3, 4, 4 }), settings)
  local images = ty.rand { 100, 3, 4, 4 } + 2 * classes:one_hot(3):reshape { 100, 3, 1, 1 }
  files.write(folder .. "/input.npy", npy(images:to "float64"))
  files.write(folder .. "/labels.npy", npy(labels or classes))
  return folder, images, classes
end

local function finetune(folder, out, ...)
  local settings = { "--out", out, "--batch=10", "--lr=0.02", "--adamw-lr=0.02", ... }
  return child.tycho {
    "scripts/recipes/finetune_onnx.lua",
    "--model",
    folder .. "/model.onnx",
    "--data",
    folder,
    table.unpack(settings),
  }
end

describe("the ONNX fine-tuning recipe", function()
  it("exports a model that has learned", function()
    local out, folder, images, classes = files.path "tuned.onnx", prepare { batch = "batch" }
    local run = finetune(folder, out, "--epochs=5")
    assert.equal(0, run.status, run.stderr)
    assert.contains(run.stdout, ".onnx. Validation accuracy 100.00%")
    assert.is_true(ty.equal(classes, ty.onnx.load(out):run({ input = images }).output:argmax(2)))
  end)

  it("resumes with the bits of a run that never stopped, at the model's fixed batch", function()
    local folder, whole, stopped = prepare(), files.path(), files.path()
    local constant_warmup = "--warmup=1000" -- the rates then do not depend on the length of the run
    assert.equal(0, finetune(folder, whole, constant_warmup, "--epochs=2").status)
    assert.equal(0, finetune(folder, stopped, constant_warmup, "--epochs=1").status)
    assert.is_true(files.read(whole) ~= files.read(stopped))
    assert.equal(0, finetune(folder, stopped, constant_warmup, "--epochs=2", "--resume").status)
    assert.is_true(files.read(whole) == files.read(stopped))
  end)

  it("refuses data that does not suit the model before it trains", function()
    for text, labels in pairs {
      ["labels must be from 0 to 2"] = ty.arange(100),
      ["for each of the 99 labels"] = ty.arange(99) % 3,
      ["one integer for each example"] = ty.zeros({ 100 }, { dtype = "float64" }),
    } do
      local run = finetune(prepare(nil, labels), files.path())
      assert.same({ 1, "" }, { run.status, run.stdout })
      assert.contains(run.stderr, text)
    end
  end)
end)
