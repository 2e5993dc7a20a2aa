-- GPT-2's layers, under the names of the published files. Those hold the blocks' matrices as [inputs, outputs]. Here
-- they are [outputs, inputs], as in `ty.nn.Linear`, because a product with one row then reads memory in order.

local core = require "tycho.core"

local ty = core.public

local M = {}

local CAUSAL = { causal = true }

---@alias tycho.Affine { weight: tycho.Tensor, bias: tycho.Tensor }

---The keys and values of the tokens that a model has read. After the first call, tokens come one at a time.
---@class tycho.Gpt2Cache
---@field length integer tokens so far
---@field [integer] tycho.Tensor for each block, [2 * heads, room, dim]: its keys, then its values

---Whether files hold the transpose of this tensor.
---@param name string
---@return boolean
function M.is_transposed(name)
  return name:find "%.c_%a+%.weight$" ~= nil
end

---Gives the model its tensors.
---@param model tycho.Gpt2
---@param take fun(name: string, ...: integer): tycho.Tensor gives the weight that has this name and shape in the file
function M.fill(model, take)
  local config, width = model.config, model.config.width
  local function affine(name, ...)
    return { weight = take(name .. ".weight", ...), bias = take(name .. ".bias", (select(-1, ...))) }
  end
  model.wte = { weight = take("wte.weight", config.vocabulary, width) }
  model.wpe = { weight = take("wpe.weight", config.positions, width) }
  model.h = {}
  for i = 1, config.layers do
    local block = ("h.%d."):format(i - 1)
    model.h[i] = {
      ln_1 = affine(block .. "ln_1", width),
      attn = {
        c_attn = affine(block .. "attn.c_attn", width, 3 * width),
        c_proj = affine(block .. "attn.c_proj", width, width),
      },
      ln_2 = affine(block .. "ln_2", width),
      mlp = {
        c_fc = affine(block .. "mlp.c_fc", width, config.inner),
        c_proj = affine(block .. "mlp.c_proj", config.inner, width),
      },
    }
  end
  model.ln_f = affine("ln_f", width)
  model.lm_head = not config.tied and { weight = take("lm_head.weight", config.vocabulary, width) } or nil
end

---An empty cache for one text.
---@param model tycho.Gpt2
---@param room integer in tokens
---@return tycho.Gpt2Cache
function M.cache(model, room)
  local config, like = model.config, model.wte.weight
  local shape, cache = { 2 * config.heads, room, config.width // config.heads }, { length = 0 }
  for i = 1, config.layers do
    cache[i] = ty.zeros(shape, { dtype = like.dtype, device = like.device })
  end
  return cache
end

---@param x tycho.Tensor
---@param part tycho.Affine
---@return tycho.Tensor
local function project(x, part)
  return ty.linear(x, part.weight, part.bias)
end

---@param qkv tycho.Tensor [batch, seq, 3 * width]
---@param heads integer
---@param stored tycho.Tensor? this block's part of a cache
---@param before integer the tokens in it
---@return tycho.Tensor [batch, seq, width]
local function attend(qkv, heads, stored, before)
  local batch, seq = qkv:size(1), qkv:size(2)
  qkv = qkv:reshape({ batch, seq, 3 * heads, -1 }):transpose(2, 3)
  local parts = qkv:chunk(3, 2)
  if stored then
    stored:narrow(2, before + 1, seq):copy_(qkv[1]:narrow(1, heads + 1, 2 * heads))
  end
  if stored and before > 0 then
    parts[2], parts[3] = table.unpack(stored:narrow(2, 1, before + seq):unsqueeze(1):chunk(2, 2))
  end
  local mixed = ty.attention(parts[1], parts[2], parts[3], before == 0 and CAUSAL or nil)
  return mixed:transpose(2, 3):reshape { batch, seq, -1 }
end

---What the last block makes of each token. With a cache there is no dropout.
---@param model tycho.Gpt2
---@param ids tycho.Tensor [batch, seq]
---@param cache tycho.Gpt2Cache?
---@return tycho.Tensor [batch, seq, width]
function M.states(model, ids, cache)
  local config, before, drops = model.config, cache and cache.length or 0, model.training and not cache
  local norm = { eps = config.eps }
  local x = ty.embedding(model.wte.weight, ids) + model.wpe.weight:narrow(1, before + 1, ids:size(2))
  x = drops and ty.dropout(x, config.embedding_dropout) or x
  for i, block in ipairs(model.h) do
    local y = project(ty.layer_norm(x, block.ln_1.weight, block.ln_1.bias, norm), block.attn.c_attn)
    y = project(attend(y, config.heads, cache and cache[i], before), block.attn.c_proj)
    x = x + (drops and ty.dropout(y, config.residual_dropout) or y)
    y = project(ty.layer_norm(x, block.ln_2.weight, block.ln_2.bias, norm), block.mlp.c_fc)
    y = project(config.activation(y), block.mlp.c_proj)
    x = x + (drops and ty.dropout(y, config.residual_dropout) or y)
  end
  if cache then
    cache.length = before + ids:size(2)
  end
  return x
end

---@param model tycho.Gpt2
---@param states tycho.Tensor [..., width]
---@return tycho.Tensor [..., vocabulary]
function M.logits(model, states)
  local normed = ty.layer_norm(states, model.ln_f.weight, model.ln_f.bias, { eps = model.config.eps })
  return ty.linear(normed, (model.lm_head or model.wte).weight)
end

return M
