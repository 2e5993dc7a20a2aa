-- Choosing a language model's next token from its logits.

local check = require "tycho.check"
local core = require "tycho.core"

local ty = core.public

local M = {}

local FIRST_CANDIDATES, GROWTH = 64, 16 -- top-p seldom needs the whole vocabulary sorted

---@class tycho.Sampling
---@field temperature? number 1 unless given; 0 takes the likeliest token
---@field top_k? integer how many of the likeliest tokens may come; 0, the default, for all
---@field top_p? number of those, the fewest whose probabilities add up to this
---@field seed? integer of a stream of its own; without one, the draws come from the global state

---Draws from [0, 1).
---@return number
local function draw()
  return ty.rand({}, { dtype = "float64" }):item() --[[@as number]]
end

---Draws that neither depend on the global state nor change it.
---@param seed integer
---@return fun(): number
local function private_draws(seed)
  local own
  return function()
    local global = ty.random_state()
    if own then
      ty.set_random_state(own)
    else
      ty.seed(seed)
    end
    local value = draw()
    own = ty.random_state()
    ty.set_random_state(global)
    return value
  end
end

---The fewest of the largest probabilities that reach `mass`.
---@param probabilities tycho.Tensor
---@param mass number
---@return tycho.Tensor kept, tycho.Tensor places
local function nucleus(probabilities, mass)
  local count = FIRST_CANDIDATES
  while true do
    count = math.min(count, #probabilities)
    local largest, places = probabilities:topk(count)
    local needed = largest:cumsum(1):lt(mass):sum():item() + 1
    if needed <= count or count == #probabilities then
      return largest:narrow(1, 1, math.min(needed, count)), places
    end
    count = count * GROWTH
  end
end

---The place, from 0, at which the running sum passes this fraction of the whole.
---@param weights tycho.Tensor
---@param fraction number
---@return integer
local function place_at(weights, fraction)
  local sums = weights:cumsum(1)
  return sums:le(fraction * sums[-1]):sum():item() --[[@as integer]]
end

---Checks the settings, and returns the function that chooses.
---@param operation string
---@param settings tycho.Sampling
---@return fun(logits: tycho.Tensor): integer
function M.sampler(operation, settings)
  local temperature = check.finite(operation, "temperature", check.setting(operation, settings, "temperature", 1))
  if temperature < 0 then
    check.refuse("InvalidValue", operation, "temperature", "at least 0", temperature)
  end
  local top_k = check.count(operation, "top_k", check.setting(operation, settings, "top_k", 0))
  local top_p = check.fraction(operation, "top_p", check.setting(operation, settings, "top_p", 1))
  local uniform = settings.seed ~= nil and private_draws(check.count(operation, "seed", settings.seed)) or draw

  return function(logits)
    logits = logits:to "cpu"
    local largest = logits:max():item()
    if largest ~= largest or math.abs(largest) == math.huge then
      local message = ("%s: the logits are not finite; the model's weights may have diverged"):format(operation)
      core.raise("ArgumentError", "InvalidValue", message)
    elseif temperature == 0 then
      return logits:argmax():item()
    end
    local ids, places
    if top_k > 0 and top_k < #logits then
      logits, ids = logits:topk(top_k)
    end
    local probabilities = ((logits:to "float64" - largest) / temperature):softmax()
    if top_p < 1 then
      probabilities, places = nucleus(probabilities, top_p)
    end
    local place = place_at(probabilities, uniform())
    place = places and places[place + 1] or place
    return ids and ids[place + 1] or place
  end
end

return M
