local child = require "spec.support.child"
local files = require "spec.support.files"

describe("the op reference", function()
  it("is current", function()
    local written = child.tycho { "scripts/op-reference.lua" }
    assert.equal(0, written.status, written.stderr)
    assert.is_true(written.stdout == files.read "docs/ops.md", "docs/ops.md is out of date; run `make docs`")
  end)
end)
