-- Learning-rate schedules. Each makes a function from a step's number to a factor for `opt:set { lr_scale }`.

local check = require "tycho.check"
local core = require "tycho.core"

local schedule = {}

---Steps count from 1. `done` is the fraction of the run that lies before this step, for a run that is measured
---in something else than steps, such as time.
---@alias tycho.Schedule fun(step: number, done?: number): number

---@class tycho.ScheduleSettings
---@field steps integer the length of the run
---@field warmup? integer the steps over which the factor rises to 1; 0 unless given
---@field final? number the factor at the end; 0 unless given
---@field cooldown? number for `trapezoid`: the fraction of the run over which it falls; 0.5 unless given

---@param operation string
---@param what string
---@param value any
---@param least number
---@param most number
---@return number
local function within(operation, what, value, least, most)
  if not (check.type(operation, what, value, "number") >= least and value <= most) then
    local expected = most < math.huge and ("from %s to %s"):format(least, most) or "at least " .. least
    check.refuse("InvalidValue", operation, what, expected, value)
  end
  return value
end

---@param operation string
---@param settings any
---@param keys string[]
---@return integer steps
local function length(operation, settings, keys)
  core.check_settings(operation, check.type(operation, "the settings", settings, "table"), keys)
  return check.size(operation, "steps", settings.steps)
end

---@param operation string
---@param settings tycho.ScheduleSettings
---@param fall fun(done: number, after_warmup: number): number from 1 to 0, as both fractions go from 0 to 1
---@param ... string more keys
---@return tycho.Schedule
local function rise_and_fall(operation, settings, fall, ...)
  local steps = length(operation, settings, { "steps", "warmup", "final", ... })
  local warmup = within(operation, "warmup", check.setting(operation, settings, "warmup", 0), 0, math.huge)
  local final = within(operation, "final", check.setting(operation, settings, "final", 0.0), 0, 1)
  return function(step, done)
    within(operation, "the step", step, 1, math.huge)
    done = math.min(1, done == nil and (step - 1) / steps or within(operation, "done", done, 0, math.huge))
    local after_warmup = done * steps > warmup and (done * steps - warmup) / (steps - warmup) or 0
    return math.min(step / math.max(1, warmup), final + (1 - final) * fall(done, after_warmup))
  end
end

---Rises in a line to 1 at `steps`, and stays there.
---@param settings { steps: integer }
---@return tycho.Schedule
function schedule.warmup(settings)
  local steps = length("schedule.warmup", settings, { "steps" })
  return function(step)
    return math.min(1.0, within("schedule.warmup", "the step", step, 1, math.huge) / steps)
  end
end

---After the warm-up, falls in a line.
---@param settings tycho.ScheduleSettings
---@return tycho.Schedule
function schedule.linear(settings)
  return rise_and_fall("schedule.linear", settings, function(_, after_warmup)
    return 1 - after_warmup
  end)
end

---After the warm-up, falls along half a cosine.
---@param settings tycho.ScheduleSettings
---@return tycho.Schedule
function schedule.cosine(settings)
  return rise_and_fall("schedule.cosine", settings, function(_, after_warmup)
    return (1 + math.cos(math.pi * after_warmup)) / 2
  end)
end

---After the warm-up, stays at 1 until the cooldown, and then falls in a line.
---@param settings tycho.ScheduleSettings
---@return tycho.Schedule
function schedule.trapezoid(settings)
  local operation = "schedule.trapezoid"
  check.type(operation, "the settings", settings, "table")
  local cooldown = within(operation, "cooldown", check.setting(operation, settings, "cooldown", 0.5), 0, 1)
  return rise_and_fall(operation, settings, function(done)
    return 1 - done >= cooldown and 1 or (1 - done) / cooldown
  end, "cooldown")
end

return schedule
