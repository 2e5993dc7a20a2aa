local child = require "spec.support.child"
local cuda = require "spec.support.cuda"
local ty = require "tycho"

local function on_device(data, dtype)
  return ty.tensor(data, { dtype = dtype, device = cuda.DEVICE })
end

local function assert_device_works()
  assert.same({ 2, 4 }, (on_device { 1, 2 } * 2):totable())
end

local function cause_of(err)
  return err.source and cause_of(err.source) or err
end

-- The first cause of what the next wait raises.
local function fault_of(...)
  assert(pcall(...))
  local ok, err = pcall(ty.synchronize, cuda.DEVICE)
  assert.is_false(ok)
  assert_device_works()
  return cause_of(err)
end

local function reason_without_device(env, device)
  local source = ("local _, err = pcall(require('tycho').ones, { 1 }, { device = %q }) print(err.kind, err)"):format(
    device
  )
  local output = child.output(source, { env = env })
  assert.matches("^NoEpForDevice", output)
  return output
end

describe("a bad value on CUDA", function()
  cuda.it("is the first token id outside the vocabulary, whichever block meets it", function()
    local ids = ty.zeros({ 3, 400 }, { dtype = "int64" })
    ids[2][7], ids[2][300], ids[3][400] = 5, -1, 1 << 40
    local err = fault_of(ty.embedding, ty.ones({ 5, 8 }, { device = cuda.DEVICE }), ids:to(cuda.DEVICE))
    assert.same({ "OutOfVocabulary", 5, 5, 406 }, { err.kind, err.id, err.vocab_size, err.position })
    assert.equal(assert.raises("OpError.OutOfVocabulary", ty.embedding, ty.ones { 5, 8 }, ids).message, err.message)
  end)

  cuda.it("is a label outside the classes, but not the ignored one", function()
    local err =
      fault_of(ty.cross_entropy, ty.ones({ 3, 4 }, { device = cuda.DEVICE }), on_device({ -100, 3, -2 }, "int64"))
    assert.same({ "OutOfVocabulary", -2, 4, 2 }, { err.kind, err.id, err.vocab_size, err.position })
  end)

  cuda.it("is an index outside its axis", function()
    local data, indices = on_device { 1, 2, 3 }, on_device({ -3, 3, -4 }, "int32")
    for op, inputs in pairs {
      Gather = { data, indices },
      GatherElements = { data, indices },
      ScatterElements = { data, indices, data },
    } do
      local err = fault_of(ty.op, op, inputs)
      assert.same({ "IndexOutOfRange", 1 }, { err.kind, err.position })
    end
  end)

  cuda.it("is an integer division by zero", function()
    local err = fault_of(ty.op, "Div", { on_device({ 4, 2 }, "int32"), on_device({ 2, 0 }, "int32") })
    assert.equal("DivisionByZero", err.kind)
  end)

  cuda.it("is the earliest of several, and is raised by reading any tensor", function()
    local rows = ty.ones({ 2, 2 }, { device = cuda.DEVICE })
    ty.embedding(rows, on_device({ 7 }, "int64"))
    ty.embedding(rows, on_device({ 9 }, "int64"))
    assert.equal(7, assert.raises("OpError.OutOfVocabulary", rows.totable, rows).id)
    assert_device_works()
  end)

  cuda.it("stops a step before any weight moves", function()
    local model = ty.to({ tokens = ty.nn.Embedding(4, 8), head = ty.nn.Linear(8, 4) }, cuda.DEVICE)
    local opt = ty.optim.Muon(model, { muon = { model.head.weight } })
    local function step(ids)
      opt:zero_grad()
      ty.cross_entropy(model.head(model.tokens(on_device(ids, "int64"))), on_device({ 0, 1 }, "int64")):backward()
      opt:step()
    end
    local function weights()
      return model.tokens.weight:bytes() .. model.head.weight:bytes() .. model.head.bias:bytes()
    end
    local before = weights()
    assert.raises("OpError.OutOfVocabulary", step, { 1, 4 })
    assert.equal(before, weights())
    step { 1, 3 }
    assert.not_equal(before, weights())
  end)
end)

describe("the CUDA provider", function()
  cuda.it("raises OutOfMemory for a tensor larger than the device, and goes on", function()
    local _, err = pcall(ty.zeros, { 1 << 40 }, { device = cuda.DEVICE })
    assert.same({ "OutOfMemory", cuda.DEVICE }, { cause_of(err).kind, cause_of(err).device })
    assert_device_works()
  end)

  cuda.it("trains on after the device has filled up", function()
    local script = [[
      local ty = require "tycho"
      local layer = ty.to(ty.nn.Linear(8, 8), "cuda")
      local opt = ty.optim.Muon(layer, { muon = { layer.weight } })
      local function step()
        local loss = (layer(ty.ones({ 4, 8 }, { device = "cuda" })) ^ 2):mean()
        loss:backward()
        opt:step()
        opt:zero_grad()
        return loss:item()
      end
      local first, held = step(), {}
      local _, err = pcall(function()
        while true do
          held[#held + 1] = ty.zeros({ %d }, { device = "cuda" })
        end
      end)
      local filled = #held > 0
      held = nil
      local again = ty.zeros({ %d }, { device = "cuda" })
      print((err.source or err).kind, filled, step() < first)
    ]]
    local size = cuda.simulated and 1 << 20 or 1 << 29
    local env = cuda.environment { TYCHO_SIMULATOR_MEMORY = "48M" }
    assert.equal("OutOfMemory\ttrue\ttrue\n", child.output(script:format(size, 2 * size), { env = env }))
  end)

  cuda.it("copies nothing to the host for an op that it lacks", function()
    local integers = on_device({ { 1 } }, "int32")
    local err = assert.raises("EagerError.NoKernel", ty.op, "MatMul", { integers, integers })
    assert.same({ "MatMul", cuda.DEVICE }, { err.op_type, err.device })
  end)

  cuda.it("refuses inputs on two devices", function()
    local err = assert.raises("EagerError.MixedDeviceInputs", ty.add, ty.ones { 2 }, on_device { 1, 2 })
    assert.same({ "cpu", cuda.DEVICE }, err.devices)
  end)

  cuda.it("says why a device cannot be opened", function()
    assert.contains(reason_without_device(cuda.environment(), "cuda:99"), "the driver sees")
    assert.contains(reason_without_device({ TYCHO_CUDA = "yes" }, "cuda"), 'set it to "simulate"')
  end)

  it("never chooses the simulator unasked", function()
    local reason = reason_without_device({ TYCHO_CUDA = "", CUDA_VISIBLE_DEVICES = "-1" }, "cuda")
    assert.contains(reason, cuda.available and "driver" or "built without CUDA")
  end)
end)
