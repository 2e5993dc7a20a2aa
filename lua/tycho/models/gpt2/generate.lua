-- Continuing a text, a token at a time, over a cache of keys and values.

local check = require "tycho.check"
local core = require "tycho.core"
local network = require "tycho.models.gpt2.network"
local sampling = require "tycho.models.sampling"

local ty = core.public

local OPERATION = "generate"
local KEYS = { "max_tokens", "temperature", "top_k", "top_p", "seed", "stop", "on_text" }
local DEFAULT_TOKENS = 50
local REPLACEMENT = "\u{FFFD}"

---@class tycho.GenerateSettings: tycho.Sampling
---@field max_tokens? integer
---@field stop? integer|false the id that ends the text; the model's own unless given
---@field on_text? fun(piece: string): boolean? gets the text as it comes, and ends it by returning false

---@param config tycho.Gpt2Config
---@param what string
---@param id any
---@return integer
local function check_id(config, what, id)
  id = check.integer(OPERATION, what, id)
  if id < 0 or id >= config.vocabulary then
    check.refuse("InvalidValue", OPERATION, what, ("a token id from 0 to %d"):format(config.vocabulary - 1), id)
  end
  return id
end

---An empty prompt is the start of a text, which GPT-2 knows as the end of the one before.
---@param model tycho.Gpt2
---@param prompt any
---@return integer[]
local function prompt_ids(model, prompt)
  if type(prompt) ~= "string" and type(prompt) ~= "table" then
    check.refuse("WrongType", OPERATION, "the prompt", "a string or a list of token ids", prompt)
  end
  local given = type(prompt) == "string" and model:encode(prompt) or check.list(OPERATION, "the prompt", prompt)
  local ids = {}
  for i, id in ipairs(given) do
    ids[i] = check_id(model.config, "each item of the prompt", id)
  end
  ids[1] = ids[1] or model.config.stop
  if not ids[1] then
    check.refuse("InvalidValue", OPERATION, "the prompt", "a token or more, as the model has no eos_token_id", prompt)
  end
  return ids
end

---Returns a function that gives the logits of the token after `ids`, which grows by one between calls. Positions are
---absolute, so a text that outgrows them is read afresh, from a tail that leaves room for the tokens to come.
---@param model tycho.Gpt2
---@param ids integer[]
---@return fun(to_come: integer): tycho.Tensor
local function reader(model, ids)
  local positions, indices, cache = model.config.positions, { dtype = "int64", device = model.wte.weight.device }, nil
  return function(to_come)
    local _ <close> = ty.no_grad()
    local count = 1
    if not cache or cache.length == positions then
      count = #ids <= positions and #ids or math.max(positions - to_come, (positions + 1) // 2)
      cache = cache or network.cache(model, count + math.min(to_come, positions - count))
      cache.length = 0
    end
    local states = network.states(model, ty.tensor({ table.move(ids, #ids - count + 1, #ids, 1, {}) }, indices), cache)
    return network.logits(model, states[1][-1])
  end
end

---Returns a function that takes each new id, and nil at the end. It holds back a token that ends inside a character.
---@param model tycho.Gpt2
---@param on_text any
---@return fun(id: integer?): boolean?
local function streamer(model, on_text)
  check.type(OPERATION, "on_text", on_text, "function")
  local held = {}
  return function(id)
    held[#held + 1] = id
    local piece = model:decode(held)
    if piece == "" or id and piece:sub(-#REPLACEMENT) == REPLACEMENT then
      return true
    end
    held = {}
    return on_text(piece)
  end
end

---@param model tycho.Gpt2
---@param known integer the tokenizer's ids; a table that was padded has more rows, which never come
---@param prompt string|integer[]
---@param settings tycho.GenerateSettings?
---@return string text what follows the prompt
---@return integer[] ids its tokens, without the one that stopped it
return function(model, known, prompt, settings)
  core.check_settings(OPERATION, settings, KEYS)
  settings = settings or {}
  local most = check.count(OPERATION, "max_tokens", check.setting(OPERATION, settings, "max_tokens", DEFAULT_TOKENS))
  local stop = settings.stop == nil and model.config.stop
    or settings.stop and check_id(model.config, "stop", settings.stop)
  local stream = settings.on_text ~= nil and streamer(model, settings.on_text)
  local choose, ids, new = sampling.sampler(OPERATION, settings), prompt_ids(model, prompt), {}

  local next_logits = reader(model, ids)
  while #new < most do
    local id = choose(next_logits(most - #new - 1):narrow(1, 1, math.min(known, model.config.vocabulary)))
    if id == stop then
      break
    end
    ids[#ids + 1], new[#new + 1] = id, id
    if stream and stream(id) == false then
      break
    end
  end
  if stream then
    stream(nil)
  end
  return model:decode(new), new
end
