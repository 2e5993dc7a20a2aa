-- Running sums, spreads, norms and sums of products.

local check = require "tycho.check"
local core = require "tycho.core"

local ty = core.public

local M = {}

local KEYS, SPREAD_KEYS, KEEP = { "keepdim" }, { "keepdim", "correction" }, { keepdim = true }

---The running sum along an axis. Integers and bools are summed as int64.
---@param x tycho.Tensor
---@param axis integer
---@return tycho.Tensor
function M.cumsum(x, axis)
  axis = check.axis("cumsum", axis, check.tensor("cumsum", "x", x):dim())
  return ty.op("CumSum", { x.dtype:find "float" and x or x:to "int64", ty.tensor(axis - 1, { dtype = "int64" }) })
end

---@class tycho.Reduction
---@field x tycho.Tensor in float32 or wider
---@field axes integer[]? nil for all
---@field keep { keepdim: boolean }
---@field settings table?

---Reads the arguments as `sum` does: an axis, a list or none, and then settings, which may stand in its place.
---@param operation string
---@param x tycho.Tensor
---@param axes any
---@param settings table?
---@param keys string[]
---@return tycho.Reduction
local function reduction(operation, x, axes, settings, keys)
  check.floats(operation, "x", x)
  if type(axes) == "table" and #axes == 0 and settings == nil then
    axes, settings = nil, axes
  end
  core.check_settings(operation, settings, keys)
  return {
    x = x.dtype == "float64" and x or x:to "float32",
    axes = axes ~= nil and check.axes(operation, axes, x:dim()) or nil,
    keep = { keepdim = check.setting(operation, settings, "keepdim", false) },
    settings = settings,
  }
end

---`x ^ (1 / p)`, with a gradient of 0 at 0, where the power's own is infinite.
---@param x tycho.Tensor
---@param p number
---@return tycho.Tensor
local function root(x, p)
  local zero = x:eq(0)
  local safe = ty.where(zero, 1, x)
  return ty.where(zero, 0, p == 2 and safe:sqrt() or safe ^ (1 / p))
end

---@param operation string
---@param r tycho.Reduction
---@return tycho.Tensor
local function variance(operation, r)
  local correction = check.finite(operation, "correction", check.setting(operation, r.settings, "correction", 1))
  local centred = r.x - r.x:mean(r.axes, KEEP)
  local squares = (centred * centred):sum(r.axes, r.keep)
  return squares / math.max(r.x:numel() // math.max(squares:numel(), 1) - correction, 0)
end

---The squared distances from the mean, summed and divided by their count less `correction`.
---@param x tycho.Tensor
---@param axes? integer|integer[]
---@param settings? { keepdim: boolean?, correction: number? } `correction` is 1 unless given
---@return tycho.Tensor
function M.var(x, axes, settings)
  return variance("var", reduction("var", x, axes, settings, SPREAD_KEYS)):to(x.dtype)
end

---The square root of `var`.
---@param x tycho.Tensor
---@param axes? integer|integer[]
---@param settings? { keepdim: boolean?, correction: number? }
---@return tycho.Tensor
function M.std(x, axes, settings)
  return root(variance("std", reduction("std", x, axes, settings, SPREAD_KEYS)), 2):to(x.dtype)
end

---The vector norm `sum(|x| ^ p) ^ (1 / p)`.
---@param x tycho.Tensor
---@param p? number 1 or more, and 2 unless given; `math.huge` gives the largest magnitude
---@param axes? integer|integer[]
---@param settings? { keepdim: boolean? }
---@return tycho.Tensor
function M.norm(x, p, axes, settings)
  local r = reduction("norm", x, axes, settings, KEYS)
  p = p == nil and 2 or check.type("norm", "p", p, "number") --[[@as number]]
  if p < 1 or p ~= p then
    check.refuse("InvalidValue", "norm", "p", "at least 1", p)
  elseif p == math.huge then
    return x:abs():max(r.axes, r.keep)
  end
  return root((p == 2 and r.x * r.x or r.x:abs() ^ p):sum(r.axes, r.keep), p):to(x.dtype)
end

---`log(sum(exp(x)))`, without overflow.
---@param x tycho.Tensor
---@param axes? integer|integer[]
---@param settings? { keepdim: boolean? }
---@return tycho.Tensor
function M.logsumexp(x, axes, settings)
  local r = reduction("logsumexp", x, axes, settings, KEYS)
  local top = x:numel() > 0 and r.x:detach():max(r.axes, KEEP) or r.x:detach():sum(r.axes, KEEP)
  top = ty.where(top:isfinite(), top, 0)
  local sums = (r.x - top):exp():sum(r.axes, r.keep)
  return (sums:log() + top:reshape(sums.shape)):to(x.dtype)
end

---The product of the operands, summed over the axes whose letters the output lacks, as in `"bij,bjk->bik"`.
---@param equation string
---@param ... tycho.Tensor
---@return tycho.Tensor
function M.einsum(equation, ...)
  check.type("einsum", "the equation", equation, "string")
  for i = 1, math.max(select("#", ...), 1) do
    check.tensor("einsum", "operand " .. i, (select(i, ...)))
  end
  return ty.op("Einsum", { ... }, { equation = equation })
end

return M
