-- Attention, on [batch, length, heads, dim], one query at a time.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local x, derived, INF = input.random, input.derived, math.huge

-- Where a vector starts in `a.data`, less one.
local function vector(a, batch, position, head)
  return (((batch - 1) * a.shape[2] + position - 1) * a.shape[3] + head - 1) * a.shape[4]
end

local function dot(a, i, b, j)
  local sum = 0
  for d = 1, a.shape[4] do
    sum = sum + a.data[i + d] * b.data[j + d]
  end
  return sum
end

local function add_scaled(sum, i, factor, a, j)
  for d = 1, a.shape[4] do
    sum.data[i + d] = sum.data[i + d] + factor * a.data[j + d]
  end
end

local function scale_of(attrs, q)
  return attrs.scale or 1 / math.sqrt(q.shape[4])
end

-- Calls `visit(batch, query, head, shared head, weights)` for each query, and returns the log-sum-exps.
local function each_query(attrs, q, k, mask, visit)
  return array.build({ q.shape[1], q.shape[3], q.shape[2] }, function(index)
    local batch, head, query = table.unpack(index)
    local shared, weights = (head - 1) // (q.shape[3] // k.shape[3]) + 1, {}
    for key = 1, k.shape[2] do
      local bias = mask and array.at(mask, { batch, head, query, key }) or 0
      bias = attrs.causal == 1 and key > query and -INF or mask and mask.dtype == "bool" and math.log(bias) or bias
      local score = dot(q, vector(q, batch, query, head), k, vector(k, batch, key, shared))
      weights[key] = math.exp(scale_of(attrs, q) * score + bias)
    end
    local sum = array.sum(weights)
    for key, weight in ipairs(weights) do
      weights[key] = sum > 0 and weight / sum or 0
    end
    visit(batch, query, head, shared, weights)
    return sum > 0 and math.log(sum) or INF
  end, "wide")
end

local function attention(attrs, q, k, v, mask)
  local out = array.full({ q.shape[1], q.shape[2], q.shape[3], v.shape[4] }, 0)
  local lse = each_query(attrs, q, k, mask, function(batch, query, head, shared, weights)
    for key, weight in ipairs(weights) do
      add_scaled(out, vector(out, batch, query, head), weight, v, vector(v, batch, key, shared))
    end
  end)
  return out, lse
end

local function attention_grad(attrs, grad, q, k, v, out, _, mask)
  local dq, dk, dv = array.full(q.shape, 0), array.full(k.shape, 0), array.full(v.shape, 0)
  each_query(attrs, q, k, mask, function(batch, query, head, shared, weights)
    local at_q, at_out = vector(q, batch, query, head), vector(out, batch, query, head)
    local expected = dot(grad, at_out, out, at_out)
    for key, weight in ipairs(weights) do
      local at_k, at_v = vector(k, batch, key, shared), vector(v, batch, key, shared)
      local of_score = scale_of(attrs, q) * weight * (dot(grad, at_out, v, at_v) - expected)
      add_scaled(dq, at_q, of_score, k, at_k)
      add_scaled(dk, at_k, of_score, q, at_q)
      add_scaled(dv, at_v, weight, grad, at_out)
    end
  end)
  return dq, dk, dv
end

local function forward_output(output, dtype)
  return derived(function(attrs, _, q, k, v, _, _, mask)
    return (select(output, attention(attrs, q, k, v, mask)))
  end, { dtype = dtype })
end

local BLIND_ROW = input.values({ 1, 0, 1, 0, 0, 0, 0, 1, 1 }, { shape = { 3, 3 }, dtype = "bool" })
local NARROW = { low = -1.5, high = 1.5 }

local forward, backward = {}, {}
for i, case in ipairs {
  -- batch, queries, keys, heads, heads of k and v, dim
  { 2, 3, 4, 2, 2, 3 },
  { 1, 4, 4, 4, 2, 2, causal = 1 },
  { 1, 2, 5, 2, 1, 3, causal = 1, scale = 0.3, value_dim = 2 },
  { 2, 3, 3, 1, 1, 2, mask = BLIND_ROW },
  { 2, 2, 3, 2, 2, 2, mask = x { 2, 1, 2, 3 } },
  { 0, 2, 3, 2, 2, 2 },
  { 1, 0, 3, 2, 2, 2 },
  { 1, 2, 0, 2, 2, 2 },
  { 1, 35, 35, 2, 1, 19, causal = 1 },
  { 2, 5, 67, 1, 1, 16, mask = input.mask { 2, 1, 1, 67 } },
  { 1, 19, 13, 2, 2, 64, mask = x { 19, 13 }, causal = 1 },
  { 2, 83, 83, 4, 2, 32, causal = 1 },
} do
  local batch, queries, keys, heads, shared, dim = table.unpack(case)
  local q, k = x({ batch, queries, heads, dim }, NARROW), x({ batch, keys, shared, dim }, NARROW)
  local v, grad = x { batch, keys, shared, case.value_dim or dim }, x { batch, queries, heads, case.value_dim or dim }
  local attrs = { causal = case.causal, scale = case.scale }
  forward[i] = { q, k, v, case.mask, attrs = attrs }
  backward[i] = { grad, q, k, v, forward_output(1), forward_output(2, "wide"), case.mask, attrs = attrs }
end

return {
  {
    op = "Attention",
    domain = "tycho",
    dtypes = dtypes.FLOATS,
    outputs = 2,
    statistics = true,
    accumulates = true,
    reference = attention,
    cases = forward,
  },
  {
    op = "AttentionGrad",
    domain = "tycho",
    dtypes = dtypes.FLOATS,
    outputs = 3,
    differentiable = false,
    accumulates = true,
    reference = attention_grad,
    cases = backward,
  },
}
