-- Calls every public function, and the methods of what they return, with mistaken arguments, and prints each call that
-- raises anything but an error object, runs on without end, or fails after changing something.
--
--   HF_HUB_OFFLINE=1 tycho run.lua REPOSITORY CALLS SEED [PATTERN]
--
-- Run it in an empty folder, since some calls write files. With SWEEP_LOG set it prints every call before making it.
--
-- It knows no signatures, and only a few examples. A call that ends in a new way is kept and varied further, so the
-- arguments get past one check after another. The names of settings and methods are words from the docs.

local ty = require "tycho"

assert(os.getenv "HF_HUB_OFFLINE" == "1", "set HF_HUB_OFFLINE=1, or any string could be fetched as a model's name")

local root, calls, seed, pattern = arg[1], tonumber(arg[2]), tonumber(arg[3]), arg[4] or ""
local values = dofile(root .. "/spec/sweep/values.lua")

local MOST_ARGUMENTS, MOST_INSTRUCTIONS, MEMORY = 6, 2e7, 32 << 20
local LOG = os.getenv("SWEEP_LOG")

-- These change the process for the calls after them, or end it.
local SKIPPED = { ["ty.set_memory_limit"] = true, ["ty.set_threads"] = true, ["ty.options"] = true }

local function sorted_keys(t)
  local keys = {}
  for key in pairs(t) do
    keys[#keys + 1] = type(key) == "string" and key or nil
  end
  table.sort(keys)
  return keys
end

local function documented_words()
  local words = {}
  for _, page in ipairs { "tensors", "nn", "models", "muon", "training", "data", "graphs", "recipes" } do
    local file <close> = assert(io.open(("%s/docs/%s.md"):format(root, page)))
    for code in file:read("a"):gmatch("`([^`\n]+)`") do
      for word in code:gmatch("%f[%w_]%l[%l%d_]*") do
        words[word] = true
      end
    end
  end
  return sorted_keys(words)
end

local WORDS = documented_words()

local function pick(list)
  return list[math.random(#list)]
end

local function any_value()
  return pick(math.random(2) == 1 and values.plausible or values.mistakes)
end

local function op_value(is_attribute)
  return is_attribute and pick(values.attributes) or pick(math.random(2) == 1 and values.tensors or values.inputs)
end

-- A settings table: `base`, if that is one, with one more entry.
local function with_setting(base, key, value)
  local entries = {}
  for name, earlier in pairs(base and base.entries or {}) do
    entries[name] = earlier
  end
  entries[key] = value
  return values.settings(entries)
end

-- Returns other arguments, and the key of the setting that it changed.
local function vary(arguments, keys, choose)
  local varied, key = { table.unpack(arguments) }, nil
  local last = math.min(#arguments + 1, MOST_ARGUMENTS)
  local at, how = math.max(math.random(last), math.random(last)), math.random(8)
  if how == 1 then
    varied[at] = arguments[at - 1] or choose(false)
  elseif how == 2 then
    varied[#varied] = nil
  elseif how <= 4 then
    key = pick(keys[1] and math.random(5) > 1 and keys or WORDS)
    at = at > #arguments and arguments[1] and arguments[#arguments].entries and #arguments or at
    varied[at] = with_setting(varied[at], key, choose(true))
  else
    varied[at] = choose(false)
  end
  return varied, key
end

local function call_text(name, arguments)
  local texts = {}
  for i, value in ipairs(arguments) do
    texts[i] = value.text
  end
  return ("%s(%s)"):format(name, table.concat(texts, ", "))
end

-- What a failed call must leave alone.
local function fingerprint(made)
  local parts = { ty.random_state().stream, tostring(ty.is_grad_enabled()) }
  for i = 1, made.n do
    local t = made[i]
    if ty.is_tensor(t) and t.device == "cpu" then
      parts[#parts + 1] = t.dtype .. tostring(t.requires_grad) .. t:bytes()
    end
  end
  return table.concat(parts, " ")
end

local function stop()
  error("it does not end", 0)
end

local EXCUSES = { NoGradientRule = true, NoData = true, OutOfMemory = true }

-- What has run forward must run backward, or have an excuse.
local function differentiate(result)
  local ok, err = pcall(result.backward, result, ty.ones({}, { device = result.device }):expand(result.shape))
  local cause = err
  while not ok and cause.source do
    cause = cause.source
  end
  if not ok and not EXCUSES[cause.kind] then
    error(err, 0)
  end
end

-- Returns what is wrong, if anything, and then the results of `pcall`.
local function attempt(fn, arguments)
  local made = { n = #arguments }
  for i, value in ipairs(arguments) do
    made[i] = value.make()
  end
  local before = fingerprint(made)
  local thread = coroutine.create(fn)
  debug.sethook(thread, stop, "", MOST_INSTRUCTIONS)
  local ok, result = coroutine.resume(thread, table.unpack(made, 1, made.n))
  coroutine.close(thread)
  if ok and ty.is_tensor(result) and result.requires_grad then
    local differentiated, err = pcall(differentiate, result)
    if not differentiated then
      return "backward: " .. tostring(err), ok, result
    end
  end
  if not ok and not ty.is_error(result) then
    return tostring(result), ok, result
  end
  return not ok and fingerprint(made) ~= before and "it changed something: " .. result or nil, ok, result
end

-- A message without the values in it.
local function template(text)
  return (tostring(text):gsub(", got .*", ""):gsub('%b""', ""):gsub("%b[]", ""):gsub("%S*%d%S*", ""))
end

local function likeness(result, count)
  return ty.is_tensor(result) and ("%d %d %s"):format(count, result:dim(), result:numel() > 0) or tostring(count)
end

local totals = { functions = 0, calls = 0, satisfied = 0 }

-- Calls to start from: no arguments, or a few equal tensors.
local function first_calls()
  local list = { {} }
  for _, x in ipairs(values.starters) do
    table.move({ { x }, { x, x }, { x, x, x } }, 1, 3, #list + 1, list)
  end
  return list
end

-- Returns the first result that may have methods of its own, and the call that made it.
local function sweep(name, fn, keys, choose)
  local failing, passing, place_of, object, origin = first_calls(), { values.examples[name] }, {}, nil, nil
  keys = keys or {}
  for _ = 1, calls do
    local parent = pick(passing[1] and math.random(3) > 1 and passing or failing)
    local arguments, key = vary(parent, keys, choose or any_value)
    if LOG then
      io.stderr:write(call_text(name, arguments), "\n")
    end
    local wrong, ok, result = attempt(fn, arguments)
    local outcome = wrong and template(wrong) or ok and likeness(result, #arguments) or template(result.message)
    local list = ok and passing or failing
    if wrong and not place_of[outcome] then
      print(("wrong: %s: %s"):format(call_text(name, arguments), wrong))
      place_of[outcome] = 0
    elseif not wrong and (ok or not key or not result:find(key, 1, true)) then
      place_of[outcome] = place_of[outcome] or #list + 1
      if #arguments <= #(list[place_of[outcome]] or arguments) then
        list[place_of[outcome]] = arguments
      end
    elseif not wrong and result.suggestion and not keys[result.suggestion] then
      keys[result.suggestion], keys[#keys + 1] = true, result.suggestion
    end
    if ok and not object and not ty.is_tensor(result) and type(result) ~= "string" then
      object, origin = result, call_text(name, arguments)
    end
    totals.calls = totals.calls + 1
  end
  totals.functions, totals.satisfied = totals.functions + 1, totals.satisfied + (passing[1] and 1 or 0)
  if LOG and not passing[1] then
    print("never satisfied: " .. name)
  end
  return object, origin
end

local swept = {}

local function sweep_methods(origin, object)
  local meta = getmetatable(object)
  if type(object) == "function" or type(meta) == "table" and meta.__call then
    sweep(origin, function(...)
      return object(...)
    end)
  end
  local indexable = meta and (type(meta) ~= "table" or meta.__index) and meta ~= "tycho.Guard"
  for _, word in ipairs(indexable and WORDS or {}) do
    local method = object[word]
    if type(method) == "function" and not swept[method] and word ~= "forward" and word ~= "init" then
      swept[method] = true
      sweep(origin .. "." .. word, method)
      sweep(origin .. ":" .. word, function(...)
        return method(object, ...)
      end)
    end
  end
end

local function sweep_module(prefix, module)
  for _, key in ipairs(sorted_keys(module)) do
    local name, value = prefix .. "." .. key, module[key]
    local callable = type(value) == "function" or type(value) == "table" and (getmetatable(value) or {}).__call
    if callable and not SKIPPED[name] and name:find(pattern) then
      math.randomseed(seed, #name)
      local object, origin = sweep(name, function(...)
        return value(...)
      end)
      if object and not ty.is_error(object) and not io.type(object) then
        sweep_methods(origin, object)
      end
    elseif not callable and type(value) == "table" then
      sweep_module(name, value)
    end
  end
end

-- An op as a function of its inputs, where a plain table gives the attributes.
local function as_function(op)
  return function(...)
    local inputs, attributes = {}, nil
    for _, value in ipairs { ... } do
      if type(value) == "table" then
        attributes = value
      else
        inputs[#inputs + 1] = value
      end
    end
    local settings = { domain = op.domain, opset = op.since, outputs = op.outputs > 1 and op.outputs or nil }
    return ty.op(op.op_type, inputs, attributes, settings)
  end
end

io.stdout:setvbuf "line"
ty.set_memory_limit(MEMORY)
sweep_module("ty", ty)
sweep_module("operator", {
  index = function(t, key)
    return ty.is_tensor(t) and t[key]
  end,
  assign = function(t, key, value)
    if ty.is_tensor(t) then
      t[key] = value
    end
  end,
})
for _, op in ipairs(require("tycho.core").ops()) do
  local name = ("op.%s_%d"):format(op.op_type, op.since)
  if name:find(pattern) then
    math.randomseed(seed, #name)
    sweep(name, as_function(op), sorted_keys(op.attributes), op_value)
  end
end
print(("%d calls of %d functions, of which %d accepted some"):format(totals.calls, totals.functions, totals.satisfied))
