-- Trains the GPT recipe with Muon and with AdamW at several rates, and draws each one's best run.
--
--   tycho scripts/bench/optimizers.lua --data input.txt --out docs/muon-adamw.svg

local ty = require "tycho"

local OPTIONS = {
  about = "Compares Muon with AdamW on the GPT recipe, each at its best of several rates.",
  { "data", nil, "the text to learn", required = true, input = true },
  { "out", "muon-adamw.svg", "the picture to write", output = true },
  { "device", "cpu", "cpu, cuda or cuda:N", device = true },
  { "steps", 300, "in each run", min = 1 },
  { "width", 128, "of the model", min = 1 },
}

-- Muon's runs leave the rate of its AdamW group at the recipe's default.
local SWEEPS = {
  { name = "Muon", optimizer = "muon", option = "lr", rates = { 0.01, 0.02, 0.04, 0.08 } },
  { name = "AdamW", optimizer = "adamw", option = "adamw_lr", rates = { 0.002, 0.004, 0.008, 0.016 } },
}
local SMOOTHING = 10 -- steps in a running mean
local RECIPE = arg[0]:gsub("[^/]*$", "../recipes/gpt.lua", 1)

---Runs the recipe, showing only its progress, and returns its metrics.
---@param settings table its options by name
---@return table[]
local function train(settings)
  settings.metrics, settings.out, settings.sample = os.tmpname(), os.tmpname(), 0
  local environment = setmetatable({ arg = settings, print = function() end }, { __index = _G })
  assert(loadfile(RECIPE, "t", environment))()
  local records = ty.data.read(settings.metrics)
  os.remove(settings.metrics)
  os.remove(settings.out)
  os.remove(settings.out .. ".checkpoint.safetensors")
  return records
end

---@param records table[]
---@return number[]
local function smoothed_losses(records)
  local means, sum = {}, 0
  for step = 1, #records - 1 do
    sum = sum + records[step].loss - (step > SMOOTHING and records[step - SMOOTHING].loss or 0)
    means[step] = sum / math.min(step, SMOOTHING)
  end
  return means
end

local options, help = ty.options(arg, OPTIONS)
if not options then
  return print(help)
end

local curves, summary = {}, { "| Optimizer | Rate | Validation loss |", "|---|---|---|" }
for i, sweep in ipairs(SWEEPS) do
  local best = math.huge
  for _, rate in ipairs(sweep.rates) do
    local settings = { data = options.data, device = options.device, steps = options.steps, width = options.width }
    settings.optimizer, settings[sweep.option] = sweep.optimizer, rate
    local records = train(settings)
    local loss = records[#records].validation_loss
    summary[#summary + 1] = ("| %s | %g | %.3f |"):format(sweep.name, rate, loss)
    print(summary[#summary])
    if loss < best then
      local name = ("%s at rate %g: validation loss %.2f"):format(sweep.name, rate, loss)
      best, curves[i] = loss, { name = name, y = smoothed_losses(records) }
    end
  end
end

local file <close> = assert(io.open(options.out, "wb"))
assert(file:write(ty.plot.svg(curves, {
  title = ("The GPT recipe at width %d: each optimizer at its best of %d rates"):format(
    options.width,
    #SWEEPS[1].rates
  ),
  x_label = "step",
  y_label = ("training loss, mean of %d steps"):format(SMOOTHING),
  y_max = 3.5,
})))
print("\n" .. table.concat(summary, "\n"))
