local child = require "spec.support.child"
local ty = require "tycho"

local function bad_axis(axis)
  local _, err = pcall(function()
    local _ = ty.ones({ 2 }):size(axis)
  end)
  return err, debug.getinfo(1, "l").currentline - 2
end

describe("an error object", function()
  it("points at the script's line", function()
    local err, line = bad_axis(9)
    assert.is_true(ty.is_error(err))
    assert.same({ "spec/bind/error_spec.lua", line }, { err.file, err.line })
    assert.equal(("%s:%d: %s"):format(err.file, line, err.message), tostring(err))
    assert.contains(err.traceback, "bad_axis")
  end)

  it("skips the frames of Tycho's own modules", function()
    local _, err = pcall(ty.parameters, 3)
    assert.equal("spec/bind/error_spec.lua", err.file)
  end)

  it("works as its text", function()
    local err = bad_axis(9)
    assert.equal("<" .. tostring(err) .. ">", "<" .. err .. ">")
    assert.equal("9", err:match "axis (%d+)")
    assert.is_nil(err.source)
    assert.is_nil(err:epsilon())
  end)

  it("equals another with the same kind and fields", function()
    local _, elsewhere = pcall(ty.sum, ty.ones { 5 }, 9)
    assert.is_true(bad_axis(9) == elsewhere)
    assert.is_false(bad_axis(9) == bad_axis(8))
    assert.is_false(bad_axis(9) == { family = "ArgumentError", kind = "AxisOutOfRange", axis = 9, rank = 1 })
  end)

  it("is not confused with other values", function()
    assert.same({ false, false, false }, { ty.is_error "text", ty.is_error {}, ty.is_error() })
    assert.same({ false, false }, { ty.is_tensor(io.stdout), ty.is_tensor {} })
    assert.raises("ArgumentError.WrongType", ty.exp, io.stdout)
  end)
end)

describe("the module", function()
  it("sets no global and starts no thread", function()
    local source = [[
      local before = 0
      for _ in pairs(_G) do before = before + 1 end
      require "tycho"
      for _ in pairs(_G) do before = before - 1 end
      print(before, io.open("/proc/self/status"):read("a"):match "Threads:%s*(%d+)")
    ]]
    assert.equal("0\t1\n", child.output(source, { stock = true }))
  end)

  it("keeps its tensors valid when it is required again", function()
    local source = [[
      local t = require("tycho").ones { 1 }
      package.loaded.tycho = nil
      print(require("tycho").add(t, 1):item())
    ]]
    assert.equal("2.0\n", child.output(source))
  end)

  it("answers a finalizer that outlives it with an error", function()
    local source = [[
      local ty, t
      LATE = setmetatable({}, { __gc = function()
        print(select(2, pcall(ty.ones, { 1 })).kind, select(2, pcall(ty.exp, t)).kind)
      end })
      ty = require "tycho"
      t = ty.ones { 1 }
    ]]
    assert.equal("Closed\tClosed\n", child.output(source, { stock = true }))
  end)

  it("refuses writes from a finalizer that interrupts an op", function()
    local source = [[
      local ty = require "tycho"
      local t, kind = ty.ones { 1 << 20 }, nil
      for _ = 1, 20 do
        setmetatable({}, { __gc = function()
          local ok, err = pcall(t.mul_, t, 1)
          kind = kind or not ok and err.kind
        end })
        local _ = t + 1
      end
      print(kind)
    ]]
    assert.equal("Busy\n", child.output(source))
  end)
end)

describe("a tensor as text", function()
  it("lines up its columns", function()
    local t = ty.tensor({ { 1.5, -20 }, { 0 / 0, 3 } }, { requires_grad = true })
    local expected = "tensor([[  1.5000, -20.0000],\n        [     nan,   3.0000]], float32 [2, 2], requires_grad)"
    assert.equal(expected, tostring(t))
    assert.equal("loss tensor(1.0000e-06, float32 [])", "loss " .. ty.tensor(1e-6))
    assert.equal("tensor([18446744073709551615], uint64 [1])", tostring(ty.full({ 1 }, -1, { dtype = "uint64" })))
    assert.equal("tensor(..., bool [2], meta)", tostring(ty.zeros({ 2 }, { dtype = "bool", device = "meta" })))
    assert.equal("tensor([], float32 [3, 0])", tostring(ty.zeros { 3, 0 }))
  end)

  it("summarises a large one", function()
    assert.equal("tensor([   0,    1,    2, ..., 1997, 1998, 1999], int64 [2000])", tostring(ty.arange(2000)))
    assert.is_true(#tostring(ty.ones({}):expand { 99, 99, 99, 99, 99, 99 }) < 5000)
  end)
end)
