-- The optimizers' settings: their ranges, their defaults, and how a group inherits them. See docs/muon.md.

local check = require "tycho.check"
local core = require "tycho.core"

local config = {}

local MOST_STEPS = 99
local SAMPLES = 256
local DIVERGED = 1e9 -- its fourth power is near the end of float32
local JORDAN = { { 3.4445, -4.7750, 2.0315 } }

-- From arXiv 2505.16932, without the safety factor.
local POLAR_EXPRESS = {
  { 8.28721201814563, -23.595886519098837, 17.300387312530933 },
  { 4.107059111542203, -2.9478499167379106, 0.5448431082926601 },
  { 3.9486908534822946, -2.908902115962949, 0.5518191394370137 },
  { 3.3184196573706015, -2.488488024314874, 0.51004894012372 },
  { 2.300652019954817, -1.6689039845747493, 0.4188073119525673 },
  { 1.891301407787398, -1.2679958271945868, 0.37680408948524835 },
  { 1.8750014808534479, -1.2500016453999487, 0.3750001645474248 },
  { 1.875, -1.25, 0.375 },
}
local POLAR_SAFETY = 1.01

---Raises InvalidConfig.
---@param operation string
---@param format string
---@param ... any
function config.refuse(operation, format, ...)
  local reason = format:format(...)
  core.raise("MuonError", "InvalidConfig", operation .. ": " .. reason, { reason = reason })
end

------------------------------------------------------------------------------------------------------- Ranges

---@alias tycho.Range { text: string, holds: fun(value: any): boolean }

---@param text string
---@param holds fun(x: number): boolean
---@return tycho.Range
local function numbers(text, holds)
  return {
    text = text,
    holds = function(value)
      return type(value) == "number" and -math.huge < value and value < math.huge and holds(value)
    end,
  }
end

---@param ... string|boolean
---@return tycho.Range
local function one_of(...)
  local allowed, shown = {}, {}
  for i, choice in ipairs { ... } do
    allowed[choice], shown[i] = true, ("%q"):format(choice)
  end
  return {
    text = table.concat(shown, " or "),
    holds = function(value)
      return allowed[value] or false
    end,
  }
end

---Whether `value` is a list of `least` to `most` items that all hold.
---@param value any
---@param least integer
---@param most integer
---@param holds fun(item: any): boolean
---@return boolean
local function is_list(value, least, most, holds)
  if type(value) ~= "table" then
    return false
  end
  local count = 0
  for _ in next, value do
    count = count + 1
    if not holds(rawget(value, count)) then
      return false
    end
  end
  return least <= count and count <= most
end

-- stylua: ignore start
local FINITE = numbers("finite", function() return true end)
local NOT_NEGATIVE = numbers("a finite number of at least 0", function(x) return x >= 0 end)
local POSITIVE = numbers("a finite number above 0", function(x) return x > 0 end)
local BELOW_ONE = numbers("a number in [0, 1)", function(x) return 0 <= x and x < 1 end)
local BOOLEAN = one_of(true, false)

local function is_triple(value) return is_list(value, 3, 3, FINITE.holds) end

---@type table<string, tycho.Range>
local RANGES = {
  adjust_lr = one_of("original", "match_rms_adamw", "spectral"),
  amsgrad = BOOLEAN,
  betas = { text = "two numbers in [0, 1)", holds = function(x) return is_list(x, 2, 2, BELOW_ONE.holds) end },
  cautious = BOOLEAN,
  coefficients = {
    text = '"jordan", "polar_express" or a list of 1 to 99 triples of finite numbers',
    holds = function(x) return x == "jordan" or x == "polar_express" or is_list(x, 1, MOST_STEPS, is_triple) end,
  },
  dampening = numbers("a number in [0, 1]", function(x) return 0 <= x and x <= 1 end),
  ema_decay = numbers("a number above 0 and below 1", function(x) return 0 < x and x < 1 end),
  eps = POSITIVE,
  kind = one_of("muon", "adamw", "sgd"),
  layout = one_of("out_in", "in_out"),
  lr = NOT_NEGATIVE,
  lr_scale = NOT_NEGATIVE,
  max_grad_norm = POSITIVE,
  momentum = BELOW_ONE,
  momentum_mode = one_of("ema", "sgd"),
  nesterov = BOOLEAN,
  nonfinite = one_of("error", "skip"),
  normuon = BOOLEAN,
  ns_steps = numbers("an integer from 1 to 99", function(x) return x % 1 == 0 and 1 <= x and x <= MOST_STEPS end),
  precision = one_of("auto", "float32", "bfloat16"),
  reshape = one_of("none", "flatten", "batch"),
  split = numbers("a positive integer", function(x) return math.tointeger(x) ~= nil and x >= 1 end),
  weight_decay = NOT_NEGATIVE,
}
-- stylua: ignore end

---A setting, which must be in its range unless it is absent.
---@param operation string
---@param settings table?
---@param key string
---@return any
function config.get(operation, settings, key)
  local value = settings and settings[key]
  if value ~= nil and not RANGES[key].holds(value) then
    config.refuse(operation, "%s must be %s, got %s", key, RANGES[key].text, check.describe(value))
  end
  return value
end

------------------------------------------------------------------------------------------------------- Groups

---@type table<string, table<string, any>>
config.DEFAULTS = {
  muon = {
    adjust_lr = "original",
    cautious = false,
    coefficients = "jordan",
    dampening = 0,
    eps = 1e-7,
    layout = "out_in",
    lr = 0.02,
    momentum = 0.95,
    momentum_mode = "ema",
    nesterov = true,
    nonfinite = "error",
    normuon = false,
    ns_steps = false, -- 5, or as many as there are triples
    precision = "auto",
    reshape = "none",
    split = 1,
    weight_decay = 0,
  },
  adamw = {
    amsgrad = false,
    betas = { 0.9, 0.999 },
    cautious = false,
    eps = 1e-8,
    lr = 1e-3,
    nonfinite = "error",
    weight_decay = 0.01,
  },
  sgd = { dampening = 0, lr = 1e-3, momentum = 0, nesterov = false, nonfinite = "error", weight_decay = 0 },
}

---A copy of `base` with the entries of `changes`.
---@param base table
---@param changes table?
---@return table
function config.with(base, changes)
  local merged = {}
  for _, entries in ipairs { base, changes } do
    for key, value in pairs(entries) do
      merged[key] = value
    end
  end
  return merged
end

---`base` with the settings that `given` overrides.
---@param operation string
---@param base table<string, any>
---@param given table?
---@param ... string the other keys that `given` may have
---@return table<string, any>
function config.override(operation, base, given, ...)
  local keys, changes = {}, {}
  for key in pairs(base) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  core.check_settings(operation, given, table.move(keys, 1, #keys, select("#", ...) + 1, { ... }))
  for _, key in ipairs(keys) do
    changes[key] = config.get(operation, given, key)
  end
  return config.with(base, changes)
end

---Follows normalised singular values through the steps, since a polynomial that diverges would ruin the weights.
---@param operation string
---@param flat number[]
local function check_bounded(operation, flat)
  for sample = SAMPLES, 1, -1 do
    local x = sample / SAMPLES
    for i = 1, #flat, 3 do
      x = x * (flat[i] + x * x * (flat[i + 1] + x * x * flat[i + 2]))
      if math.abs(x) > DIVERGED or x ~= x then
        config.refuse(operation, "these coefficients diverge from a singular value of %g", sample / SAMPLES)
      end
    end
  end
end

---The numbers a, b and c of each step, one after another. The last triple repeats.
---@param operation string
---@param settings table<string, any>
---@return number[]
function config.coefficients(operation, settings)
  local given = settings.coefficients
  local triples = given == "jordan" and JORDAN or given == "polar_express" and POLAR_EXPRESS or given
  local flat = {}
  for step = 1, settings.ns_steps or math.max(5, triples == given and #triples or 0) do
    local a, b, c = table.unpack(triples[math.min(step, #triples)])
    local f = 1.0
    if triples == POLAR_EXPRESS and step < #triples then
      f = step == 1 and POLAR_SAFETY ^ 2 or POLAR_SAFETY -- the first step also takes the input's factor
    end
    table.move({ a / f, b / f ^ 3, c / f ^ 5 }, 1, 3, #flat + 1, flat)
  end
  if triples == given then
    check_bounded(operation, flat)
  end
  return flat
end

---Checks the settings together, and gives them the form that the core and records use.
---@param operation string
---@param name string
---@param kind string
---@param settings table<string, any>
---@return table<string, any> group
function config.group(operation, name, kind, settings)
  local group = config.with(settings, { name = name, kind = kind })
  if kind == "adamw" then
    group.beta1, group.beta2, group.betas = settings.betas[1], settings.betas[2], nil
    group.momentum = group.beta1
  elseif group.dampening ~= 0 and (group.nesterov or group.momentum_mode == "ema") then
    local mode = kind == "muon" and 'momentum_mode = "sgd" and ' or ""
    config.refuse(operation, "dampening needs %snesterov = false", mode)
  elseif kind == "sgd" and group.nesterov and group.momentum == 0 then
    config.refuse(operation, "nesterov needs a momentum above 0")
  elseif kind == "muon" then
    group.coefficients = config.coefficients(operation, settings)
    group.ns_steps = #group.coefficients // 3
  end
  return group
end

return config
