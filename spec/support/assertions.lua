-- Loaded before every spec. It adds `assert.close` and `assert.raises`.

local assert = require "luassert"
local ty = require "tycho" -- which also lets a spec require its inner modules

local DEFAULT_TOLERANCE = 1e-5
local SPEC_LEVEL = 3 -- of the spec's line, counted from `fail`

local function plain(value)
  return type(value) == "userdata" and value:totable() or value
end

local function numbers_agree(expected, actual, absolute, relative)
  if expected == actual or (expected ~= expected and actual ~= actual) then
    return true
  end
  local finite = math.abs(expected) < math.huge
  return finite and math.abs(expected - (actual + 0.0)) <= absolute + relative * math.abs(expected)
end

-- Describes the first difference, or returns nil.
local function difference(expected, actual, absolute, relative, where)
  expected, actual = plain(expected), plain(actual)
  if type(expected) == "table" and type(actual) == "table" then
    if #expected ~= #actual then
      return ("%s has %d items, expected %d"):format(where, #actual, #expected)
    end
    if #expected == 0 and (next(expected) ~= nil or next(actual) ~= nil) then
      return where .. " is not a list"
    end
    for i = 1, #expected do
      local found = difference(expected[i], actual[i], absolute, relative, where .. "[" .. i .. "]")
      if found then
        return found
      end
    end
  elseif type(expected) == "number" and type(actual) == "number" then
    if not numbers_agree(expected, actual, absolute, relative) then
      local bounds = ("absolute %g, relative %g"):format(absolute, relative)
      return ("%s is %.10g, expected %.10g (%s)"):format(where, actual, expected, bounds)
    end
  elseif expected ~= actual then
    return ("%s is %s, expected %s"):format(where, tostring(actual), tostring(expected))
  end
end

local function fail(message)
  error(message, SPEC_LEVEL)
end

-- assert.close(expected, actual, tolerance, label) compares numbers, nested lists and tensors, in any mix.
-- Elements may differ by `absolute + relative * |expected|`. The tolerance is one number for both, or
-- `{ absolute = a, relative = r }`. NaN matches NaN.
rawset(assert, "close", function(expected, actual, tolerance, label)
  local absolute, relative = tolerance or DEFAULT_TOLERANCE, tolerance or DEFAULT_TOLERANCE
  if type(tolerance) == "table" then
    absolute, relative = tolerance.absolute or 0, tolerance.relative or 0
  end
  local found = difference(expected, actual, absolute, relative, label or "the value")
  if found then
    fail(found)
  end
end)

-- assert.raises("Family.Kind", fn, ...) calls `fn(...)`, and returns the error object that it must raise.
rawset(assert, "raises", function(expected, fn, ...)
  local ok, err = pcall(fn, ...)
  if ok then
    fail(("expected %s, but nothing was raised"):format(expected))
  end
  local raised = ty.is_error(err) and err.family .. "." .. err.kind or "a plain " .. type(err)
  if raised ~= expected then
    fail(("expected %s, got %s: %s"):format(expected, raised, tostring(err)))
  end
  return err
end)

-- assert.contains(text, part) looks for a plain substring in a string or an error object.
rawset(assert, "contains", function(text, part)
  if not tostring(text):find(part, 1, true) then
    fail(("expected %q in:\n%s"):format(part, tostring(text)))
  end
end)
