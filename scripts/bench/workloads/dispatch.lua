-- `a + b` on four elements: dispatch.lua REPEATS RECORDED

local ty = require "tycho"
local serve = require "scripts.bench.serve"

local repeats = tonumber(arg[1])
local a, b = ty.randn({ 4 }, { requires_grad = arg[2] == "True" }), ty.randn { 4 }

serve(function()
  for _ = 1, repeats do
    local _ = a + b
  end
end, { a = a, b = b, sum = a + b })
