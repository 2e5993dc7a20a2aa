-- The encoders of the BERT family differ in little but names. This reads each one's config.json into one form.

local core = require "tycho.core"
local model_config = require "tycho.models.config"

local architectures = {}

---@class tycho.EncoderConfig
---@field width integer
---@field inner integer of the feed-forward layers
---@field layers integer
---@field heads integer
---@field vocabulary integer
---@field positions integer rows of the position table
---@field first_position integer the row of a text's first token
---@field pad_id integer? a token that takes the row before that one
---@field types integer? rows of the token type table
---@field buckets integer? rows of the relative position table
---@field eps number
---@field dropout number
---@field activation fun(x: tycho.Tensor): tycho.Tensor
---@field prefix string before every weight's name, in a file that also holds a task's head
---@field block string the name of block `%d`
---@field parts table<string, string> the names of a block's parts

local BERT = {
  block = "encoder.layer.%d.",
  parts = {
    query = "attention.self.query",
    key = "attention.self.key",
    value = "attention.self.value",
    mix = "attention.output.dense",
    norm1 = "attention.output.LayerNorm",
    up = "intermediate.dense",
    down = "output.dense",
    norm2 = "output.LayerNorm",
  },
  keys = {
    width = "hidden_size",
    inner = "intermediate_size",
    layers = "num_hidden_layers",
    heads = "num_attention_heads",
    dropout = "hidden_dropout_prob",
    activation = "hidden_act",
  },
}

local DISTILBERT = {
  block = "transformer.layer.%d.",
  parts = {
    query = "attention.q_lin",
    key = "attention.k_lin",
    value = "attention.v_lin",
    mix = "attention.out_lin",
    norm1 = "sa_layer_norm",
    up = "ffn.lin1",
    down = "ffn.lin2",
    norm2 = "output_layer_norm",
  },
  keys = {
    width = "dim",
    inner = "hidden_dim",
    layers = "n_layers",
    heads = "n_heads",
    dropout = "dropout",
    activation = "activation",
  },
}

local MPNET = {
  block = BERT.block,
  parts = setmetatable({
    query = "attention.attn.q",
    key = "attention.attn.k",
    value = "attention.attn.v",
    mix = "attention.attn.o",
    norm1 = "attention.LayerNorm",
  }, { __index = BERT.parts }),
  keys = BERT.keys,
}

local FAMILIES = { bert = BERT, roberta = BERT, distilbert = DISTILBERT, mpnet = MPNET }

---@param x tycho.Tensor
---@return tycho.Tensor
local function tanh_gelu(x)
  return x:gelu { approximate = "tanh" }
end

local ty = core.public
local ACTIVATIONS = { gelu = ty.gelu, gelu_new = tanh_gelu, gelu_pytorch_tanh = tanh_gelu, relu = ty.relu }

---@param model string
---@param kind string
---@param format string
function architectures.refuse(model, kind, format, ...)
  model_config.refuse("encoder", model, kind, format, ...)
end

---@param model string for messages
---@param json table
---@return tycho.EncoderConfig
function architectures.read(model, json)
  local model_type, refuse = json.model_type, architectures.refuse
  local family = FAMILIES[model_type]
  if not family then
    refuse(model, "Unsupported", "its model_type is %s, and Tycho has bert, distilbert, mpnet and roberta", model_type)
  elseif (json.position_embedding_type or "absolute") ~= "absolute" or json.is_decoder then
    refuse(model, "Unsupported", "Tycho lacks its position_embedding_type or is_decoder setting")
  end
  local size, fraction = model_config.readers("encoder", model, json)

  local keys, offsets = family.keys, model_type == "roberta" or model_type == "mpnet"
  local config = {
    width = size(keys.width),
    inner = size(keys.inner),
    layers = size(keys.layers),
    heads = size(keys.heads),
    vocabulary = size "vocab_size",
    positions = size("max_position_embeddings", 512),
    pad_id = offsets and size("pad_token_id", 1) or nil,
    types = family == BERT and size("type_vocab_size", 2) or nil,
    buckets = family == MPNET and size("relative_attention_num_buckets", 32) or nil,
    eps = fraction("layer_norm_eps", 1e-12),
    dropout = fraction(keys.dropout, 0.1),
    activation = ACTIVATIONS[json[keys.activation] or "gelu"],
    prefix = model_type .. ".",
    block = family.block,
    parts = family.parts,
  }
  config.first_position = config.pad_id and config.pad_id + 1 or 0
  if not config.activation then
    refuse(model, "Unsupported", "Tycho lacks its activation, %s", json[keys.activation])
  elseif config.width % config.heads ~= 0 or config.positions <= config.first_position then
    refuse(model, "InvalidConfig", "its heads do not divide its width, or it has no positions")
  end
  return config
end

return architectures
