-- Runs a spec for each instruction set.

local child = require "spec.support.child"

local isas = {}

local BUILDS = {
  { "", "baseline", "avx2", "avx512" },
  { "/standin", "avx512" },
}

-- Calls `define(name, run)` for each that this processor can run, and `skip(name)` for the others. `run(args)` runs
-- the `tycho` program with it, and returns what that printed.
function isas.each(define, skip)
  for _, build in ipairs(BUILDS) do
    for i = 2, #build do
      local program, options = child.build .. build[1] .. "/tycho", { env = { TYCHO_ISA = build[i] } }
      local name = build[i] .. (build[1] == "" and "" or " on stand-ins")
      if child.run({ program, "-e", "require 'tycho'" }, options).status ~= 0 then
        skip(name .. " (this processor cannot run it)")
      else
        define(name, function(args)
          local result = child.run({ program, table.unpack(args) }, options)
          assert(result.status == 0, result.stderr)
          return result.stdout
        end)
      end
    end
  end
end

return isas
