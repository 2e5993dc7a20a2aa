-- Reads the library's file, and writes what it understood: each tensor again, and its values as float64.

local ty = require "tycho"

local given, values = ty.load(arg[1]), {}
for name, tensor in pairs(given) do
  values[name] = tensor:to("float64"):clone() -- a tied tensor would be stored once
end
local matrix = ty.tensor { { 1, 2, 3 }, { 4, 5, 6 } }
ty.save(arg[2], {
  given = given,
  values = values,
  blocks = { { weight = matrix:transpose(1, 2) }, { weight = matrix } },
  note = "any bytes: \0\255",
  step = math.maxinteger,
})
