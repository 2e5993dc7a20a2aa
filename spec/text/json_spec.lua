require "tycho"

local json = require "tycho.json"

describe("JSON", function()
  it("is written indented, with sorted keys", function()
    assert.equal('{\n  "a": [\n    1,\n    2.0\n  ],\n  "b": {}\n}', json.encode { b = {}, a = { 1, 2.0 } })
  end)

  it("reads back exactly", function()
    local value = { text = '"\\\0\n\t☃', list = { false, 0.1, math.maxinteger, { x = 1e-300 } } }
    assert.same(value, json.decode(json.encode(value)))
  end)

  it("refuses what it cannot hold, and what is not JSON", function()
    local cycle = {}
    cycle.next = cycle
    assert.raises("ArgumentError.InvalidValue", json.encode, cycle)
    assert.raises("ArgumentError.InvalidValue", json.encode, { 1, x = 2 })
    assert.raises("ArgumentError.WrongType", json.encode, { print })
    assert.equal(2, assert.raises("FileError.Malformed", json.decode, "[\n1,]").input_line)
  end)
end)
