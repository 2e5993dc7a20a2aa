-- The transformer of the BERT family. The texts of a batch lie end to end, so that the matrix products, which are
-- nearly all the work, see no padding. Only attention works on padded rows.

local check = require "tycho.check"
local primitives = require "tycho.setfit.primitives"
local ty = require "tycho"

local Bert = ty.nn.layer "Bert"

---How a batch of token lists is laid out.
---@class tycho.Packing
---@field batch integer
---@field seq integer the longest list
---@field ids integer[] end to end
---@field positions integer[] for each of them
---@field mask integer[] [batch * seq]
---@field to_padded tycho.Tensor? for each padded place, a token; nil if there is no padding
---@field to_packed tycho.Tensor? for each token, its padded place

---@param lists integer[][]
---@param config tycho.EncoderConfig
---@param device string
---@return tycho.Packing
local function pack(lists, config, device)
  local seq, ids, positions, mask, to_padded, to_packed = 0, {}, {}, {}, {}, {}
  for _, list in ipairs(lists) do
    seq = math.max(seq, #list)
  end
  for row, list in ipairs(lists) do
    local position = config.first_position
    for i = 1, seq do
      local place, id = (row - 1) * seq + i, list[i]
      if id then
        local n = #ids + 1
        ids[n], positions[n], to_packed[n] = id, id == config.pad_id and id or position, place - 1
        position = position + (id == config.pad_id and 0 or 1)
      end
      mask[place], to_padded[place] = id and 1 or 0, #ids - 1
    end
  end
  local packing = { batch = #lists, seq = seq, ids = ids, positions = positions, mask = mask }
  if #ids < #mask then
    local indices = { dtype = "int64", device = device }
    packing.to_padded, packing.to_packed = ty.tensor(to_padded, indices), ty.tensor(to_packed, indices)
  end
  return packing
end

---@param x tycho.Tensor [tokens, width]
---@param packing tycho.Packing
---@return tycho.Tensor [batch, seq, width]; the padding repeats a token
local function padded(x, packing)
  return (packing.to_padded and ty.embedding(x, packing.to_padded) or x):reshape { packing.batch, packing.seq, -1 }
end

---MPNet's rows for distances: one each up to 7, then fewer and fewer up to 128, and as many for the other direction.
---@param seq integer
---@param buckets integer
---@return integer[][] [query][key]
local function relative_buckets(seq, buckets)
  local half, exact, by_distance, rows = buckets // 2, buckets // 4, {}, {}
  for distance = 0, seq - 1 do
    local far = distance > exact and math.floor(math.log(distance / exact, 128 / exact) * (half - exact) + 1e-6)
    by_distance[distance] = far and math.min(exact + far, half - 1) or distance
  end
  for query = 1, seq do
    rows[query] = {}
    for key = 1, seq do
      rows[query][key] = by_distance[math.abs(query - key)] + (key > query and half or 0)
    end
  end
  return rows
end

---@param config tycho.EncoderConfig
---@param take fun(name: string, ...: integer): tycho.Tensor gives the weight of that name and shape
function Bert:init(config, take)
  local width = config.width
  local function affine(name, ...)
    return { weight = take(name .. ".weight", ...), bias = take(name .. ".bias", (...)) }
  end
  self.config = config
  self.words = take("embeddings.word_embeddings.weight", config.vocabulary, width)
  self.positions = take("embeddings.position_embeddings.weight", config.positions, width)
  self.types = config.types and take("embeddings.token_type_embeddings.weight", config.types, width)
  self.distances = config.buckets and take("encoder.relative_attention_bias.weight", config.buckets, config.heads)
  self.norm = affine("embeddings.LayerNorm", width)
  self.blocks = {}
  for i = 1, config.layers do
    local block, parts = config.block:format(i - 1), config.parts
    self.blocks[i] = {
      query = affine(block .. parts.query, width, width),
      key = affine(block .. parts.key, width, width),
      value = affine(block .. parts.value, width, width),
      mix = affine(block .. parts.mix, width, width),
      norm1 = affine(block .. parts.norm1, width),
      up = affine(block .. parts.up, config.inner, width),
      down = affine(block .. parts.down, width, config.inner),
      norm2 = affine(block .. parts.norm2, width),
    }
  end
end

---@param x tycho.Tensor
---@param part { weight: tycho.Tensor, bias: tycho.Tensor }
---@return tycho.Tensor
local function linear(x, part)
  return ty.linear(x, part.weight, part.bias)
end

---@param x tycho.Tensor
---@param part { weight: tycho.Tensor, bias: tycho.Tensor }
---@return tycho.Tensor
function Bert:normalise(x, part)
  return ty.layer_norm(x, part.weight, part.bias, { eps = self.config.eps })
end

---@param x tycho.Tensor
---@return tycho.Tensor
function Bert:drop(x)
  return self.training and ty.dropout(x, self.config.dropout) or x
end

---@param packing tycho.Packing
---@return tycho.Tensor? to add to attention's scores
function Bert:score_bias(packing)
  local device = self.words.device
  local bias = packing.to_padded and primitives.additive_attention_mask(packing.mask, packing.batch, packing.seq)
  bias = bias and bias:to(device)
  if not self.distances then
    return bias
  end
  local buckets = ty.tensor(relative_buckets(packing.seq, self.config.buckets), { dtype = "int64", device = device })
  local relative = ty.embedding(self.distances, buckets):permute { 3, 1, 2 }
  return bias and bias + relative or relative
end

---@param x tycho.Tensor [tokens, width]
---@param block table
---@param packing tycho.Packing
---@param bias tycho.Tensor?
---@return tycho.Tensor
function Bert:attend(x, block, packing, bias)
  local function heads(part)
    return padded(linear(x, part), packing)
      :reshape({ packing.batch, packing.seq, self.config.heads, -1 })
      :transpose(2, 3)
  end
  local mixed = ty.attention(heads(block.query), heads(block.key), heads(block.value), { mask = bias })
  mixed = mixed:transpose(2, 3):reshape { -1, self.config.width }
  return linear(packing.to_packed and ty.embedding(mixed, packing.to_packed) or mixed, block.mix)
end

---@param lists integer[][] token ids; none is empty
---@return tycho.Tensor hidden [batch, seq, width]
---@return integer[] mask
function Bert:forward(lists)
  local packing = pack(lists, self.config, self.words.device)
  local count, room = #packing.ids, self.config.positions - self.config.first_position
  if packing.seq > room then
    check.refuse("InvalidValue", "encoder", "a list of ids", ("at most %d long"):format(room), packing.seq)
  end
  local x = primitives.embedding_gather(self.words, packing.ids, 1, count)
    + primitives.embedding_gather(self.positions, packing.positions, 1, count)
  x = self:drop(self:normalise(self.types and x[1] + self.types[1] or x[1], self.norm))
  local bias = self:score_bias(packing)
  for _, block in ipairs(self.blocks) do
    x = self:normalise(x + self:drop(self:attend(x, block, packing, bias)), block.norm1)
    x = self:normalise(x + self:drop(linear(self.config.activation(linear(x, block.up)), block.down)), block.norm2)
  end
  return padded(x, packing), packing.mask
end

return Bert
