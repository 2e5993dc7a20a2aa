-- Runs the op table without busted, from the repository's root, and exits with 1 if a row fails:
--
--   build/tycho spec/ops/run.lua [--device cuda] [--dtypes float32,bfloat16] [--most ELEMENTS] [--only PATTERN]
--                                [--checks values,narrow_gradients]

package.path = "./?.lua;./?/init.lua;" .. package.path

local check = require "spec.ops.check"
local rows = require "spec.ops.rows"

local function words(text)
  local list = {}
  for word in text:gmatch "[^,]+" do
    list[#list + 1] = word
  end
  return list
end

local READERS = { device = tostring, dtypes = words, most = tonumber, only = tostring, checks = words }

local options = { checks = { "values" }, only = "" }
for i = 1, #arg, 2 do
  local name = arg[i]:sub(3)
  options[name] = assert(READERS[name], "unknown option " .. arg[i])(arg[i + 1])
end

local trials, failures = 0, 0
for _, row in ipairs(rows) do
  for _, name in ipairs(row.name:find(options.only) and options.checks or {}) do
    local ok, result = pcall(check[name], row, options)
    trials, failures = trials + (ok and result or 0), failures + (ok and 0 or 1)
    if not ok then
      print(("FAILED %s: %s"):format(name, result))
    end
  end
end
print(("%d trials passed, %d checks failed"):format(trials, failures))
os.exit(failures == 0 and trials > 0, true)
