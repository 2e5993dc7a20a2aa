-- The classifier on top of the embeddings: logistic regression, fitted by L-BFGS in float64.

local ty = require "tycho"

local head = {}

local HISTORY = 10 -- pairs of differences that L-BFGS keeps
local MOST_ITERATIONS = 200
local TOLERANCE = 1e-6 -- on the largest element of the gradient
local SUFFICIENT_DECREASE = 1e-4

---@param a tycho.Tensor
---@param b tycho.Tensor
---@return number
local function dot(a, b)
  return (a * b):sum():item()
end

---The two-loop recursion: the gradient times an estimate of the inverse Hessian.
---@param gradient tycho.Tensor
---@param history { s: tycho.Tensor, y: tycho.Tensor, sy: number }[] oldest first
---@return tycho.Tensor
local function newton_direction(gradient, history)
  local q, alphas, newest = gradient, {}, history[#history]
  for i = #history, 1, -1 do
    alphas[i] = dot(history[i].s, q) / history[i].sy
    q = q - history[i].y * alphas[i]
  end
  q = q * (newest and newest.sy / dot(newest.y, newest.y) or 1)
  for i, pair in ipairs(history) do
    q = q + pair.s * (alphas[i] - dot(pair.y, q) / pair.sy)
  end
  return q
end

---Minimises a convex function.
---@param objective fun(x: tycho.Tensor): number, tycho.Tensor its value and gradient
---@param x tycho.Tensor
---@return tycho.Tensor
local function minimise(objective, x)
  local history, value, gradient = {}, objective(x)
  for _ = 1, MOST_ITERATIONS do
    if gradient:abs():max():item() < TOLERANCE then
      break
    end
    local direction, rate = newton_direction(gradient, history), 2
    local slope = dot(gradient, direction)
    local moved, new_value, new_gradient
    repeat
      rate = rate / 2
      moved = x - direction * rate
      new_value, new_gradient = objective(moved)
    until new_value <= value - SUFFICIENT_DECREASE * rate * slope or rate < 1e-10
    local pair = { s = moved - x, y = new_gradient - gradient }
    pair.sy = dot(pair.s, pair.y)
    if pair.sy <= 0 then -- only rounding is left
      break
    end
    table.insert(history, pair)
    if #history > HISTORY then
      table.remove(history, 1)
    end
    x, value, gradient = moved, new_value, new_gradient
  end
  return x
end

---Minimises the summed cross-entropy plus half the squared weights, as scikit-learn does with C = 1.
---@param embeddings tycho.Tensor [n, width]
---@param classes integer[] from 1
---@param count integer of classes
---@return { weight: tycho.Tensor, bias: tycho.Tensor }
function head.fit(embeddings, classes, count)
  local n, width = table.unpack(embeddings.shape)
  local float64 = { dtype = "float64" }
  local x = ty.cat({ embeddings:to("cpu", "float64"), ty.ones({ n, 1 }, float64) }, 2)
  local wanted = (ty.tensor(classes, { dtype = "int64" }) - 1):one_hot(count):to "float64"
  local penalised = ty.arange(width + 1):lt(width) -- not the bias

  local fitted = minimise(function(w)
    local log_probabilities, shrunk = x:matmul(w:transpose()):log_softmax(2), w * penalised
    local gradient = (log_probabilities:exp() - wanted):transpose():matmul(x) + shrunk
    return (dot(shrunk, shrunk) / 2 - dot(log_probabilities, wanted)) / n, gradient / n
  end, ty.zeros({ count, width + 1 }, float64))
  return { weight = fitted:narrow(2, 1, width):to "float32", bias = fitted:select(2, -1):to "float32" }
end

return head
