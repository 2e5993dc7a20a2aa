-- `ty.data`: reading data sets, and drawing batches from them.

local arrays = require "tycho.data.arrays"

return {
  read = require "tycho.data.records",
  read_bytes = require("tycho.data.source").read_bytes,
  read_idx = arrays.read_idx,
  read_npy = arrays.read_npy,
  sampler = require "tycho.data.sampler",
  tokens = require "tycho.data.tokens",
}
