-- From tokens to one vector for each text, by a sentence-transformers model's own settings.

local architectures = require "tycho.models.architectures"
local primitives = require "tycho.setfit.primitives"
local ty = require "tycho"

local pooling = {}

local NORM_EPS = 1e-12

---@class tycho.Pooling
---@field modes string[] whose results are joined
---@field normalises boolean
---@field files string[] that hold these settings

---@param hidden tycho.Tensor
---@param mask integer[]
---@return tycho.Tensor [batch, seq, 1]
local function kept(hidden, mask)
  return ty.tensor(mask, { dtype = hidden.dtype, device = hidden.device }):reshape { #hidden, -1, 1 }
end

---In the order in which results are joined, each with its key in the older form of the settings.
---@type { name: string, key: string, pool: fun(hidden: tycho.Tensor, mask: integer[]): tycho.Tensor }[]
local MODES = {
  {
    name = "cls",
    key = "cls_token",
    pool = function(hidden)
      return hidden:select(2, 1)
    end,
  },
  {
    name = "max",
    key = "max_tokens",
    pool = function(hidden, mask)
      return ty.where(kept(hidden, mask):gt(0), hidden, -math.huge):max(2)
    end,
  },
  { name = "mean", key = "mean_tokens", pool = primitives.masked_mean_pool },
  {
    name = "mean_sqrt_len_tokens",
    key = "mean_sqrt_len_tokens",
    pool = function(hidden, mask)
      return primitives.masked_mean_pool(hidden, mask) * kept(hidden, mask):sum(2):sqrt()
    end,
  },
  {
    name = "weightedmean",
    key = "weightedmean_tokens",
    pool = function(hidden, mask)
      local weights = kept(hidden, mask) * ty.arange(1, hidden:size(2) + 1, { device = hidden.device }):unsqueeze(2)
      return (hidden * weights):sum(2) / weights:sum(2)
    end,
  },
  {
    name = "lasttoken",
    key = "lasttoken",
    pool = function(hidden, mask)
      local last = kept(hidden, mask):to("int64"):sum(2, { keepdim = true }) - 1
      return hidden:gather(2, last:expand { -1, 1, hidden:size(3) }):squeeze(2)
    end,
  },
}

local POOL = {}
for _, mode in ipairs(MODES) do
  POOL[mode.name] = mode.pool
end

---@param model string
---@param json table
---@return string[]
local function read_modes(model, json)
  local modes = type(json.pooling_mode) == "table" and json.pooling_mode or { json.pooling_mode }
  for _, mode in ipairs(json.pooling_mode and {} or MODES) do
    modes[#modes + 1] = json["pooling_mode_" .. mode.key] and mode.name or nil
  end
  for i = 1, math.max(#modes, 1) do
    if not POOL[modes[i]] then
      architectures.refuse(model, "Unsupported", "Tycho lacks its pooling mode, %s", modes[i])
    end
  end
  return modes
end

---A model without these settings takes the mean of its tokens.
---@param source table from tycho.hub
---@return tycho.Pooling
function pooling.read(source)
  local settings = { modes = { "mean" }, normalises = false, files = { "modules.json" } }
  for i, module in ipairs(source:json "modules.json" or {}) do
    local kind = type(module) == "table" and tostring(module.type):match "[%w_]*$"
    if kind == "Pooling" and i == 2 and tostring(module.path):find "^[%w_]+$" then
      settings.files[2] = module.path .. "/config.json"
      source:path(settings.files[2])
      settings.modes = read_modes(source.name, source:json(settings.files[2]))
    elseif kind == "Normalize" and i == 3 then
      settings.normalises = true
    elseif kind ~= "Transformer" or i > 1 or module.path ~= "" then
      architectures.refuse(source.name, "Unsupported", "Tycho lacks module %d of its modules.json, %s", i, kind)
    end
  end
  return settings
end

---@param settings tycho.Pooling
---@param hidden tycho.Tensor [batch, seq, width]
---@param mask integer[]
---@return tycho.Tensor
function pooling.apply(settings, hidden, mask)
  local parts = {}
  for i, mode in ipairs(settings.modes) do
    parts[i] = POOL[mode](hidden, mask)
  end
  local pooled = #parts == 1 and parts[1] or ty.cat(parts, 2)
  return settings.normalises and primitives.l2_normalize_rows(pooled, NORM_EPS) or pooled
end

return pooling
