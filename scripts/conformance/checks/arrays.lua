-- Reads .npy files, and saves each under its place in the list: arrays.lua IN OUT FILE...

local ty = require "tycho"

local arrays = {}
for i = 3, #arg do
  arrays[i - 2] = ty.data.read_npy(arg[i])
end
ty.save(arg[2], arrays)
