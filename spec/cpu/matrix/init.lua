-- The checks of the matrix kernels as one sorted list of `{ name, run }`, for busted and for child processes.

local ty = require "tycho"

local FAMILIES = {
  products = "matrix products",
  attention = "attention",
  newton_schulz = "Newton-Schulz",
  conv = "convolution",
}

local all = {}
for file, subject in pairs(FAMILIES) do
  for name, check in pairs(require("spec.cpu.matrix." .. file)) do
    local function run()
      ty.seed(1)
      check()
    end
    all[#all + 1] = { name = subject .. " " .. name, run = run }
  end
end
table.sort(all, function(a, b)
  return a.name < b.name
end)
return all
