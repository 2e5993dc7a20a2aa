-- What every drawing of curves starts from: checked points, and axes that hold them.

local check = require "tycho.check"
local core = require "tycho.core"
local printable = require "tycho.printable"

---@class tycho.Curve
---@field y number[]|tycho.Tensor
---@field x? number[]|tycho.Tensor 1, 2, 3... unless given
---@field name? string

---@class tycho.PlotSettings
---@field title? string
---@field x_label? string
---@field y_label? string
---@field y_max? number higher values are left out
---@field width? integer in characters or pixels
---@field height? integer

---@class tycho.Axis
---@field place fun(value: number): number from 0 to 1
---@field ticks { value: number, label: string }[]

---@class tycho.Chart
---@field curves { name: string, runs: number[][][] }[] a value that is not finite ends a run of points
---@field x tycho.Axis
---@field y tycho.Axis
---@field title string
---@field x_label string
---@field y_label string
---@field width integer
---@field height integer

local TICKS = 5 -- about
local LARGEST = 1e300 -- so that a range is finite
local MAX_SIZE = 4000

---@param low number
---@param high number
---@return tycho.Axis
local function axis(low, high)
  if low > high then
    low, high = 0, 1
  elseif high - low <= 1e-9 * math.abs(high) + 1 / LARGEST then
    local margin = math.abs(high) > 1e-290 and math.abs(high) / 10 or 1
    low, high = low - margin, high + margin
  end
  local rough = (high - low) / TICKS
  local unit = 10 ^ math.floor(math.log(rough, 10))
  local step = unit * (rough > 7 * unit and 10 or rough > 3 * unit and 5 or rough > 1.5 * unit and 2 or 1)
  local ticks = {}
  for i = math.ceil(low / step), math.floor(high / step) do
    ticks[#ticks + 1] = { value = i * step, label = ("%.10g"):format(i * step) }
  end
  return {
    ticks = ticks,
    place = function(value)
      return math.max(0, math.min(1, (value - low) / (high - low)))
    end,
  }
end

---@param operation string
---@param what string
---@param values any
---@return number[]
local function numbers(operation, what, values)
  values = core.public.is_tensor(values) and values:totable() or values
  for i = 1, #check.type(operation, what, values, "table") do
    check.type(operation, ("%s[%d]"):format(what, i), values[i], "number")
  end
  return values
end

---@param operation string
---@param curve tycho.Curve
---@param y_max number
---@return number[][][]
local function runs_of(operation, curve, y_max)
  local ys = numbers(operation, "y", curve.y)
  local xs = curve.x and numbers(operation, "x", curve.x)
  if xs and #xs ~= #ys then
    check.refuse("WrongShape", operation, "the length of x", ("that of y, %d"):format(#ys), #xs)
  end
  local runs, broken = {}, true
  for i, y in ipairs(ys) do
    local x = (xs and xs[i] or i) + 0.0
    local shown = math.abs(x) < LARGEST and math.abs(y) < LARGEST and y <= y_max
    if shown then
      runs[#runs + 1] = broken and {} or nil
      table.insert(runs[#runs], { x, y + 0.0 })
    end
    broken = not shown
  end
  return runs
end

---@param operation string
---@param curves tycho.Curve|tycho.Curve[]
---@param settings tycho.PlotSettings?
---@param size { width: integer, height: integer } the default, and four times the least
---@return tycho.Chart
return function(operation, curves, settings, size)
  core.check_settings(operation, settings, { "title", "x_label", "y_label", "y_max", "width", "height" })
  local chart = {} ---@type table<string, any>
  for _, key in ipairs { "title", "x_label", "y_label" } do
    chart[key] = printable.line(check.setting(operation, settings, key, ""))
  end
  for _, key in ipairs { "width", "height" } do
    chart[key] = check.size(operation, key, check.setting(operation, settings, key, size[key]))
    if chart[key] < size[key] // 4 or chart[key] > MAX_SIZE then
      check.refuse("InvalidValue", operation, key, ("from %d to %d"):format(size[key] // 4, MAX_SIZE), chart[key])
    end
  end

  chart.curves = {}
  local y_max = check.setting(operation, settings, "y_max", math.huge)
  local left, right, bottom, top = math.huge, -math.huge, math.huge, -math.huge
  for i, curve in ipairs(check.type(operation, "the curves", curves, "table")[1] and curves or { curves }) do
    core.check_settings(operation, check.type(operation, "a curve", curve, "table"), { "name", "x", "y" })
    local runs = runs_of(operation, curve, y_max)
    chart.curves[i] = { name = printable.line(check.setting(operation, curve, "name", "")), runs = runs }
    for _, run in ipairs(runs) do
      for _, point in ipairs(run) do
        left, right = math.min(left, point[1]), math.max(right, point[1])
        bottom, top = math.min(bottom, point[2]), math.max(top, point[2])
      end
    end
  end
  chart.x, chart.y = axis(left, right), axis(bottom, top)
  return chart
end
