-- docs/tensors.md says what is true: its examples run, and it leaves no method out.

local files = require "spec.support.files"
local ty = require "tycho"

local page = files.read "docs/tensors.md"

describe("the tensor reference", function()
  local number = 0
  for example in page:gmatch "```lua\n(.-)```" do
    number = number + 1
    it(("shows true results in example %d"):format(number), function()
      local source, results = example:gsub("([^\n]+) %-%-> ([^\n]+)", "close(%2, (%1));")
      assert.is_true(results > 0)
      local environment = setmetatable({ ty = ty, close = assert.close }, { __index = _G })
      assert(load(source, "=example", "t", environment))()
    end)
  end

  it("names every method", function()
    local missing = {}
    for name in pairs(require("tycho.core").methods) do
      missing[#missing + 1] = not page:find("[`.:]" .. name .. "[`(]") and name or nil
    end
    assert.same({}, missing)
  end)
end)
