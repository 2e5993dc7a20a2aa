-- ONNX's own test suite, as Debian packages it. `make conformance` runs the current one.

local case = require "spec.onnx.case"
local files = require "spec.support.files"

local ROOT = "/usr/share/libonnx-testdata/data"

-- Cases that later releases corrected: this one stores bfloat16 as uint16, misplaces the corners of a resize, and
-- counts MaxUnpool's indices in another shape than the output's.
local function is_faulty(name)
  return name:find "^test_cast.*BFLOAT16"
    or name:find "^test_resize_downsample_scales_%a+_align_corners$"
    or name == "test_maxunpool_export_with_output_shape"
end

local function is_excused(err)
  for _, op in ipairs(err.ops or { "" }) do
    if not (op:find "Sequence" or op:find "^Optional" or op:find "^ai%.onnx%.") then
      return #(err.types or {}) > 0
    end
  end
  return true
end

describe("ONNX's test data", function()
  for _, group in ipairs { "node", "pytorch-converted", "pytorch-operator", "simple" } do
    it(("passes in %s, or is refused for a type or another domain"):format(group), function()
      local faults, passed = {}, 0
      for _, name in ipairs(files.list(ROOT .. "/" .. group)) do
        local verdict, reason, err = case.run(("%s/%s/%s"):format(ROOT, group, name))
        passed = passed + (verdict == "passed" and 1 or 0)
        if verdict ~= "passed" and not (is_faulty(name) or err and is_excused(err)) then
          faults[#faults + 1] = ("%s: %s"):format(name, reason)
        end
      end
      assert.equal("", table.concat(faults, "\n"))
      assert.is_true(passed > 0)
    end)
  end
end)
