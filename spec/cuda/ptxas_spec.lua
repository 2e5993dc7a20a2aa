-- The build keeps what ptxas said as it compiled each file's PTX for each chip.

local child = require "spec.support.child"
local cuda = require "spec.support.cuda"
local files = require "spec.support.files"

local function kernel_files()
  local names = {}
  for _, name in ipairs(files.list(child.build .. "/cuda")) do
    names[#names + 1] = name:match "(.*)%.ptx$"
  end
  return names
end

describe("ptxas", function()
  cuda.it("compiles every kernel for each of its chips, and spills no register", function()
    local names, problems = kernel_files(), {}
    assert.not_equal(0, #names)
    for _, name in ipairs(names) do
      local stem = child.build .. "/cuda/" .. name
      local spilled = {}
      for kernel, chip, bytes in
        files.read(stem .. ".report"):gmatch "function '([%w_]+)' for '([%w_]+)'.-(%d+) bytes spill stores"
      do
        spilled[kernel .. " on " .. chip] = tonumber(bytes)
      end
      for kernel in files.read(stem .. ".ptx"):gmatch "%.entry%s+([%w_]+)" do
        for _, chip in ipairs(name:find "_sm90a$" and { "sm_90a" } or { "sm_80", "sm_90" }) do
          local key = kernel .. " on " .. chip
          if spilled[key] ~= 0 then
            problems[#problems + 1] = spilled[key] and ("%s spills %d bytes"):format(key, spilled[key])
              or key .. " is missing"
          end
        end
      end
    end
    assert.same({}, problems)
  end)
end)
