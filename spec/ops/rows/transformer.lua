-- ONNX's Attention and RotaryEmbedding, and its losses for classification.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x = input.random

local function small(shape)
  return x(shape, { low = -1, high = 1 })
end

-- As [batch, heads, length, dim].
local function by_head(a, heads)
  if #a.shape == 4 then
    return a
  end
  return array.permute(array.new({ a.shape[1], a.shape[2], heads, a.shape[3] // heads }, a.data), { 1, 3, 2, 4 })
end

local function laid_out_like(a, like)
  local s = a.shape
  return #like.shape == 4 and a or array.new({ s[1], s[3], s[2] * s[4] }, array.permute(a, { 1, 3, 2, 4 }).data)
end

local function after(past, new)
  local cached, s = past and past.shape[3] or 0, new.shape
  return array.build({ s[1], s[2], cached + s[3], s[4] }, function(i)
    return i[3] <= cached and array.at(past, i) or array.at(new, { i[1], i[2], i[3] - cached, i[4] })
  end)
end

local function softmax(line)
  local top, powers = math.max(table.unpack(line)), {}
  for i, value in ipairs(line) do
    powers[i] = top == -math.huge and 0 or math.exp(value - top)
  end
  local sum = math.max(array.sum(powers), 1)
  for i, power in ipairs(powers) do
    powers[i] = power / sum
  end
  return powers
end

local function attention(attrs, queries, keys, values, mask, past_keys, past_values, counts)
  local q = by_head(queries, attrs.q_num_heads)
  local k = after(past_keys, by_head(keys, attrs.kv_num_heads))
  local v = after(past_values, by_head(values, attrs.kv_num_heads))
  local batch, heads, length, dim = table.unpack(q.shape)
  local function shared(head)
    return (head - 1) * k.shape[2] // heads + 1
  end
  local products = array.build({ batch, heads, length, k.shape[3] }, function(i)
    return (attrs.scale or dim ^ -0.5)
      * array.sum_of(dim, function(d)
        return array.at(q, { i[1], i[2], i[3], d }) * array.at(k, { i[1], shared(i[2]), i[4], d })
      end)
  end)
  local capped = array.map(function(score)
    return attrs.softcap and attrs.softcap * (1 - 2 / (math.exp(2 * score / attrs.softcap) + 1)) or score
  end, products)
  local masked = array.build(capped.shape, function(i, position)
    local count = counts and counts.data[i[1]]
    local ahead = i[4] - i[3] - (count and count - length or past_keys and past_keys.shape[3] or 0)
    local hidden = ahead > (attrs.is_causal and 0 or attrs.right_window_size or math.huge)
      or -ahead > (attrs.left_window_size or math.huge)
      or count and i[4] > count
      or mask and (i[4] > mask.shape[#mask.shape] or mask.dtype == "bool" and array.at(mask, i) == 0)
    return hidden and -math.huge or capped.data[position] + (mask and mask.dtype ~= "bool" and array.at(mask, i) or 0)
  end)
  local weights = array.lines(masked, 4, softmax)
  local y = array.build({ batch, heads, length, v.shape[4] }, function(i)
    return array.sum_of(v.shape[3], function(key)
      return array.at(weights, { i[1], i[2], i[3], key }) * array.at(v, { i[1], shared(i[2]), key, i[4] })
    end)
  end)
  local stage = select((attrs.qk_matmul_output_mode or 0) + 1, products, capped, masked, weights)
  return laid_out_like(y, queries), k, v, stage
end

local function rotary_embedding(attrs, tokens, cosines, sines, positions)
  local a = by_head(tokens, attrs.num_heads)
  local half = (attrs.rotary_embedding_dim or a.shape[4]) // 2
  local y = array.build(a.shape, function(i, position)
    local d = i[4] - 1
    if d >= 2 * half then
      return a.data[position]
    end
    local pair, is_second, gap = d % half, d >= half, half
    if attrs.interleaved then
      pair, is_second, gap = d // 2, d % 2 == 1, 1
    end
    local at = positions and { array.at(positions, { i[1], i[3] }) + 1, pair + 1 } or { i[1], i[3], pair + 1 }
    local other = is_second and a.data[position - gap] or -a.data[position + gap]
    return a.data[position] * array.at(cosines, at) + other * array.at(sines, at)
  end)
  return laid_out_like(y, tokens)
end

local function likelihood(attrs, logs, labels, weights)
  local total = 0
  local losses = array.build(labels.shape, function(i, position)
    local label = labels.data[position]
    if label == attrs.ignore_index then
      return 0
    end
    local weight = weights and weights.data[label + 1] or 1
    total = total + weight
    return -weight * array.at(logs, { i[1], label + 1, table.unpack(i, 2) })
  end)
  if attrs.reduction == "none" then
    return losses
  end
  return array.full({}, array.sum(losses.data) / (attrs.reduction == "sum" and 1 or total))
end

local function cross_entropy(attrs, scores, labels, weights)
  local logs = array.map(function(probability)
    return math.log(probability)
  end, array.lines(scores, 2, softmax))
  return likelihood(attrs, logs, labels, weights), logs
end

local function loss_cases(outputs)
  local labels = input.values({ 2, -1, 0, 1 }, { dtype = "int32", shape = { 2, 2 } })
  return {
    { x { 3, 4 }, input.indices({ 3 }, 4), outputs = outputs },
    { x { 2, 3, 2 }, labels, input.positive { 3 }, attrs = { ignore_index = -1 } },
    { x { 2, 3, 2 }, labels, attrs = { ignore_index = -1, reduction = "none" } },
    { x { 0, 2 }, input.indices({ 0 }, 2), attrs = { reduction = "sum" } },
  }
end

local Q, KV, PAST = small { 1, 2, 2, 2 }, small { 1, 1, 3, 2 }, small { 1, 1, 2, 2 }
local HEADS = { q_num_heads = 2, kv_num_heads = 1, is_causal = 1, scale = 0.5 }
local COUNTS = input.values({ 1, 3 }, { dtype = "int64" })

local function row(op, reference, cases)
  return { op = op, dtypes = dtypes.FLOATS, accumulates = true, reference = reference, cases = cases }
end

return {
  row("Attention", attention, {
    { small { 1, 2, 4 }, small { 1, 3, 2 }, small { 1, 3, 3 }, attrs = HEADS },
    { Q, KV, KV, small { 2, 4 }, PAST, PAST, attrs = { is_causal = 1, left_window_size = 2 }, outputs = 3 },
    { Q, KV, KV, input.mask { 2, 2, 3 }, attrs = { softcap = 0.5, right_window_size = 1 }, outputs = 4 },
    {
      small { 2, 1, 2, 1 },
      small { 2, 1, 3, 1 },
      small { 2, 1, 3, 1 },
      false,
      false,
      false,
      COUNTS,
      attrs = { is_causal = 1, qk_matmul_output_mode = 3 },
      outputs = 4,
    },
    { small { 1, 1, 0, 2 }, KV, KV },
  }),
  row("RotaryEmbedding", rotary_embedding, {
    { x { 1, 2, 2, 4 }, small { 3, 2 }, small { 3, 2 }, input.indices({ 1, 2 }, 3) },
    {
      x { 2, 1, 10 },
      small { 2, 1, 2 },
      small { 2, 1, 2 },
      attrs = { num_heads = 2, rotary_embedding_dim = 4, interleaved = 1 },
    },
    { x { 1, 1, 0, 2 }, small { 1, 0, 1 }, small { 1, 0, 1 } },
  }),
  row("NegativeLogLikelihoodLoss", likelihood, loss_cases(1)),
  row("SoftmaxCrossEntropyLoss", cross_entropy, loss_cases(2)),
}
