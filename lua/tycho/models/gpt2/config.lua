-- GPT-2's config.json, checked and in one form.

local core = require "tycho.core"
local model_config = require "tycho.models.config"

local ty = core.public

local M = {}

---@class tycho.Gpt2Config
---@field width integer
---@field inner integer of the feed-forward layers
---@field layers integer
---@field heads integer
---@field vocabulary integer
---@field positions integer
---@field eps number
---@field embedding_dropout number
---@field residual_dropout number
---@field activation fun(x: tycho.Tensor): tycho.Tensor
---@field tied boolean whether the token table is also the output layer
---@field stop integer? the id that ends a text

local TANH = { approximate = "tanh" }

---@param x tycho.Tensor
---@return tycho.Tensor
local function tanh_gelu(x)
  return x:gelu(TANH)
end

local ACTIVATIONS =
  { gelu = ty.gelu, gelu_new = tanh_gelu, gelu_fast = tanh_gelu, gelu_pytorch_tanh = tanh_gelu, relu = ty.relu }

-- Settings for which Tycho has only the usual value.
local FIXED = {
  { "add_cross_attention", false },
  { "scale_attn_by_inverse_layer_idx", false },
  { "scale_attn_weights", true },
}

---@param model string
---@param kind string
---@param format string
---@param ... any
local function refuse(model, kind, format, ...)
  model_config.refuse("gpt2", model, kind, format, ...)
end

---@param model string
---@param json table
local function check_supported(model, json)
  if json.model_type ~= "gpt2" then
    refuse(model, "Unsupported", "its model_type is %s, not gpt2", json.model_type)
  elseif not ACTIVATIONS[json.activation_function or "gelu_new"] then
    refuse(model, "Unsupported", "Tycho lacks its activation, %s", json.activation_function)
  end
  for _, setting in ipairs(FIXED) do
    local key, usual = table.unpack(setting)
    if json[key] ~= nil and json[key] ~= usual then
      refuse(model, "Unsupported", "Tycho lacks its setting %s = %s", key, json[key])
    end
  end
end

---What the file leaves out has the value that `transformers` gives it.
---@param model string for messages
---@param json table
---@return tycho.Gpt2Config
function M.read(model, json)
  check_supported(model, json)
  local size, fraction = model_config.readers("gpt2", model, json)

  local width = size("n_embd", 768)
  local config = {
    width = width,
    inner = size("n_inner", 4 * width),
    layers = size("n_layer", 12),
    heads = size("n_head", 12),
    vocabulary = size("vocab_size", 50257),
    positions = size("n_positions", 1024),
    eps = fraction("layer_norm_epsilon", 1e-5),
    embedding_dropout = fraction("embd_pdrop", 0.1),
    residual_dropout = fraction("resid_pdrop", 0.1),
    activation = ACTIVATIONS[json.activation_function or "gelu_new"],
    tied = json.tie_word_embeddings ~= false,
  }
  if width % config.heads ~= 0 then
    refuse(model, "InvalidConfig", "n_head (%d) does not divide n_embd (%d)", config.heads, width)
  end
  local stop = json.eos_token_id
  config.stop = math.type(stop) == "integer" and stop >= 0 and stop < config.vocabulary and stop or nil
  return config
end

return M
