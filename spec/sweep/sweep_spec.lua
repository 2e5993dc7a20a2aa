-- A short run of the argument sweep. run.lua says how to make a longer one.

local child = require "spec.support.child"
local files = require "spec.support.files"
local lfs = require "lfs"
local path = require "pl.path"
local ty = require "tycho"

describe("every public function, method and op", function()
  it("answers mistaken arguments with an error object, and changes nothing", function()
    local root = lfs.currentdir()
    local program, script = path.abspath(child.build .. "/tycho"), root .. "/spec/sweep/run.lua"
    local folder = files.folder()
    local offline = { HF_HUB_OFFLINE = 1, HF_HUB_CACHE = folder }
    local result = child.run({ "env", "-C", folder, program, script, root, 30, 1 }, { env = offline })
    assert.equal(0, result.status, result.stderr)
    assert.is_nil(result.stdout:match "wrong: [^\n]*")
    local functions, satisfied = result.stdout:match "calls of (%d+) functions, of which (%d+) accepted some"
    assert.is_true(tonumber(functions) > 400 and tonumber(satisfied) > 200, result.stdout)
  end)
end)

describe("a method that is called with a dot", function()
  it("asks for the colon", function()
    local metrics <close> = ty.metrics(files.path())
    local sampler = ty.data.sampler { count = 1, batch = 1 }
    for _, method in ipairs { metrics.log, sampler.next, ty.progress().update, ty.graph.new().graphviz } do
      assert.contains(assert.raises("ArgumentError.WrongType", method, { loss = 1 }), "with a colon")
    end
    assert.raises("ArgumentError.WrongType", ty.graph.new().shapes)
  end)
end)
