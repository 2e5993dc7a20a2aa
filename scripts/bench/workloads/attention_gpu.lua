-- Causal attention in bfloat16, forward and backward: attention_gpu.lua BATCH LENGTH HEADS DIM

local ty = require "tycho"
local serve = require "scripts.bench.serve"

local shape = { tonumber(arg[1]), tonumber(arg[2]), tonumber(arg[3]), tonumber(arg[4]) }

---@param requires_grad boolean
---@return tycho.Tensor [batch, length, heads, dim], as a transformer lays it out
local function operand(requires_grad)
  return ty.randn(shape, { dtype = "bfloat16", device = "cuda", requires_grad = requires_grad })
end

local q, k, v, seed = operand(true), operand(true), operand(true), operand(false)
local out

local function step()
  q.grad, k.grad, v.grad = nil, nil, nil
  out = ty.attention(q:transpose(2, 3), k:transpose(2, 3), v:transpose(2, 3), { causal = true }):transpose(2, 3)
  out:backward(seed)
end

step()
serve(step, { q = q, k = k, v = v, seed = seed, out = out, dq = q.grad, dk = k.grad, dv = v.grad }, "cuda")
