local GPT = require "scripts.recipes.gpt"
local child = require "spec.support.child"
local cuda = require "spec.support.cuda"
local files = require "spec.support.files"
local ty = require "tycho"

local SIZE = { seq = 8, layers = 1, heads = 2, width = 32, vocabulary = 24 }

-- The same weights and batch on any device.
local function trainer(device, dtype)
  ty.seed(3)
  local model = ty.to(GPT(SIZE), device)
  local windows = ty.randint(0, SIZE.vocabulary, { 2, SIZE.seq + 1 })
  local opt = model:optimizer { lr = 0.02, adamw_lr = 0.003 }
  local function step()
    local loss = model:loss(windows:to(device), dtype or "float32")
    loss:backward()
    opt:step()
    opt:zero_grad()
    return loss
  end
  return step, model, opt
end

local function losses(step, count)
  local list = {}
  for i = 1, count do
    list[i] = step():item()
  end
  return list
end

describe("a GPT on CUDA", function()
  for dtype, tolerance in pairs { float32 = 1e-4, bfloat16 = 1e-2 } do
    cuda.it("has the CPU's losses in " .. dtype, function()
      local expected = losses(trainer("cpu", dtype), 5)
      assert.is_true(expected[5] < 0.8 * expected[1])
      assert.close(expected, losses(trainer(cuda.DEVICE, dtype), 5), tolerance)
    end)
  end

  cuda.it_simulated("waits for the device once a step", function()
    local step = trainer(cuda.DEVICE, "bfloat16")
    step()
    local before = cuda.waits()
    step()
    step()
    assert.equal(2, cuda.waits() - before)
  end)

  for from, to in pairs { cpu = cuda.DEVICE, [cuda.DEVICE] = "cpu" } do
    cuda.it(("resumes on %s from a checkpoint made on %s"):format(to, from), function()
      local step, model, opt = trainer(from)
      losses(step, 2)
      local path = files.path "checkpoint.safetensors"
      ty.save(path, { model = model, optimizer = opt:record() })

      local resumed_step, resumed_model, resumed_opt = trainer(to)
      local checkpoint = ty.load(path)
      ty.load_into(resumed_model, checkpoint.model)
      resumed_opt:load(checkpoint.optimizer)
      assert.equal(to, resumed_model.head.weight.device)
      assert.close(losses(step, 3), losses(resumed_step, 3), 1e-4)
    end)
  end

  cuda.it("trains by the recipe's --device, to the CPU's validation loss", function()
    local text = files.holding(("the quick brown fox "):rep(10))
    local function validation_loss(device)
      local args = { "scripts/recipes/gpt.lua", "--data", text, "--out", files.path(), "--device", device }
      for word in ("--steps 3 --warmup 1 --batch 2 --seq 8 --layers 1 --heads 1 --width 16 --sample 2"):gmatch "%S+" do
        args[#args + 1] = word
      end
      local result = child.tycho(args, { env = cuda.environment() })
      assert.equal(0, result.status, result.stderr)
      return assert(tonumber(result.stdout:match "Validation loss ([%d.]+)"))
    end
    assert.close(validation_loss "cpu", validation_loss "cuda", 1e-3)
  end)
end)
