-- Contrastive fine-tuning: the cosine of two texts' embeddings is pulled to 1 within a class, and to 0 between.

local Pairs = require "tycho.setfit.pairs"
local primitives = require "tycho.setfit.primitives"
local ty = require "tycho"

local contrast = {}

local WARMUP = 0.1 -- of the steps

---Only the rows of the word table that the texts use ever get a gradient, and without weight decay no other moves. So
---those rows are trained as a table of their own, which halves a small model's optimizer state and time.
---@param transformer table
---@param lists integer[][] their ids become rows of that table
---@return table guard which puts the rows back
local function narrow_vocabulary(transformer, lists)
  local whole, used, row_of = transformer.words, {}, {}
  for id = 0, transformer.config.pad_id or -1 do -- the position of this token depends on its id
    used[id + 1], row_of[id] = id, id
  end
  for _, list in ipairs(lists) do
    for i, id in ipairs(list) do
      if not row_of[id] then
        used[#used + 1], row_of[id] = id, #used
      end
      list[i] = row_of[id]
    end
  end
  local rows = ty.tensor(used, { dtype = "int64", device = whole.device })
  transformer.words = primitives.embedding_gather(whole:detach(), used, 1, #used)[1]:clone()
  transformer.words.requires_grad = true
  return setmetatable({}, {
    __close = function()
      whole:detach()[rows], transformer.words = transformer.words:detach(), whole
    end,
  })
end

---@param transformer table
---@param job tycho.SetFitJob
---@return tycho.Optimizer
local function make_optimizer(transformer, job)
  if job.optimizer == "adamw" then
    return ty.optim.AdamW(transformer, { lr = job.lr, weight_decay = 0, max_grad_norm = 1 })
  end
  return ty.optim.Muon(transformer, {
    muon = ty.optim.matrices(transformer.blocks),
    lr = job.lr,
    adjust_lr = "match_rms_adamw", -- so that one rate suits both groups
    adamw = { lr = job.lr },
    max_grad_norm = 1,
  })
end

---A text that is in several of the batch's pairs is encoded once.
---@param encoder tycho.Encoder
---@param lists integer[][]
---@param source table the pairs
---@param first integer
---@param count integer
---@return tycho.Tensor
local function batch_loss(encoder, lists, source, first, count)
  local batch, row_of, sides, labels = {}, {}, { {}, {} }, {}
  for i = 1, count do
    local a, b, alike = source:get(first + i - 1)
    for side, example in ipairs { a, b } do
      if not row_of[example] then
        batch[#batch + 1], row_of[example] = lists[example], #batch
      end
      sides[side][i] = row_of[example]
    end
    labels[i] = alike and 1 or 0
  end
  local embeddings = encoder(batch)
  local both = embeddings[ty.tensor(sides, { dtype = "int64", device = embeddings.device })]
  return primitives.pair_cosine_mse(both[1], both[2], labels)
end

---@param encoder tycho.Encoder
---@param job tycho.SetFitJob
---@param classes integer[]
---@return integer? signal that stopped it
function contrast.train(encoder, job, classes)
  local steps = job.steps or -(-job.pairs * #classes // job.batch)
  if steps == 0 then
    return nil
  end
  local lists, source = encoder:tokenize(job.texts), Pairs.new(classes, job.seed)
  local _ <close> = narrow_vocabulary(encoder.transformer, lists)
  local opt = make_optimizer(encoder.transformer, job)
  local schedule = ty.schedule.linear { steps = steps, warmup = math.floor(WARMUP * steps) }
  local run <close> = job.checkpoint
    and ty.checkpoint.run(job.checkpoint, {
      model = encoder.transformer,
      optimizer = opt,
      settings = { ["the number of texts"] = #classes, ["the seed"] = job.seed, ["the batch"] = job.batch },
      resume = job.resume,
    })

  encoder:train()
  for step = run and run.step + 1 or 1, steps do
    local loss = batch_loss(encoder, lists, source, (step - 1) * job.batch, job.batch)
    loss:backward()
    opt:set { lr_scale = schedule(step) }
    opt:step()
    opt:zero_grad()
    if job.on_step then
      job.on_step(step, steps, loss:item())
    end
    if run then
      run:advance()
      if run.signal then
        run:save()
        return run.signal
      end
    end
  end
  encoder:eval()
  return nil
end

return contrast
