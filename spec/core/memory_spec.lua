local child = require "spec.support.child"

-- Each loop runs in a process of its own, which prints the most memory that it ever held.
local HARNESS = [[
  collectgarbage(%q)
  local ty = require "tycho"
  %s
  print(io.open("/proc/self/status"):read("a"):match "VmHWM:%%s*(%%d+)" // 1024)
]]

local LOOPS = {
  ["2,000 dropped tensors of 1 MB"] = "for _ = 1, 2000 do local _ = ty.zeros { 1 << 18 } end",
  ["20 million tiny ones"] = "local t = ty.ones { 1 }; for _ = 1, 20e6 do local _ = t:detach() end",
  ["tensors of 2 MB that live across 20 ops"] = [[
    local x = ty.ones { 1 << 19 }
    for _ = 1, 300 do
      local kept, y = { x + 1, x + 2, x + 3 }, x
      for i = 1, 20 do y = y + kept[i % 3 + 1] end
    end
  ]],
  ["recorded graphs that never run backward"] = [[
    local w = ty.ones({ 1 << 17 }, { requires_grad = true })
    for _ = 1, 500 do local _ = (w * w):exp():sum() end
  ]],
}

describe("memory #unsanitized", function()
  for name, loop in pairs(LOOPS) do
    for mode, stock in pairs { incremental = false, generational = true } do
      it(("stays flat over %s, in %s mode"):format(name, mode), function()
        local megabytes = tonumber(child.output(HARNESS:format(mode, loop), { stock = stock }))
        assert.is_true(megabytes < 40, megabytes .. " MB")
      end)
    end
  end
end)

describe("the allocator", function()
  it("collects rarely when Lua's own heap is large", function()
    local source = [[
      local ty = require "tycho"
      local heap, cycles, counter = ("x"):rep(50 << 20), 0, {}
      function counter.__gc() cycles = cycles + 1; setmetatable({}, counter) end
      collectgarbage "incremental"
      setmetatable({}, counter)
      for _ = 1, 500 do local _ = ty.zeros { 1 << 18 } end
      print(cycles <= 8, ty.memory().peak < 3 * #heap)
    ]]
    assert.equal("true\ttrue\n", child.output(source))
  end)

  it("leaves a stopped collector alone until memory runs out", function()
    local source = [[
      local ty = require "tycho"
      collectgarbage "stop"
      ty.set_memory_limit(32 << 20)
      for _ = 1, 20 do local _ = ty.zeros { 1 << 18 } end
      print(ty.memory().live >> 20)
      for _ = 1, 100 do local _ = ty.zeros { 1 << 18 } end
      print(collectgarbage "isrunning")
    ]]
    assert.equal("20\nfalse\n", child.output(source))
  end)

  it("reports too little memory, and goes on", function()
    local source = [[
      local ty = require "tycho"
      ty.set_memory_limit(8 << 20)
      local kept = ty.ones { 1 << 20 }
      local _, err = pcall(ty.add, kept, kept)
      print(err.kind, err.source.kind, err.source.bytes, err.source.device, kept:sum():item())
      kept = nil
      print(ty.ones({ 3 << 19 }):numel())
    ]]
    assert.equal("Kernel\tOutOfMemory\t4194304\tcpu\t1048576.0\n1572864\n", child.output(source))
  end)

  it("reserves nothing more once a step is steady", function()
    local source = [[
      local ty = require "tycho"
      local w, x, reserved = ty.randn({ 256, 256 }, { requires_grad = true }), ty.randn { 512, 256 }, {}
      for step = 1, 60 do
        x:matmul(w):gelu():matmul(w):sum():backward()
        w.grad = nil
        reserved[step] = ty.memory().reserved
      end
      print(reserved[60] - reserved[30] < 1 << 20)
    ]]
    assert.equal("true\n", child.output(source))
  end)
end)

describe("a kernel's scratch memory", function()
  it("brings no collection nearer", function()
    local source = [[
      local ty = require "tycho"
      local x, weight, collected = ty.ones { 1, 512 }, ty.ones { 512, 512 }, false
      local kept = { ty.linear(x, weight) }
      collectgarbage "incremental"
      ty.zeros { 1 << 22 } -- the next tensor collects this, and the allocator starts counting afresh
      local ballast = ("x"):rep(1 << 20)
      collectgarbage()
      kept[2] = ty.linear(x, weight)
      setmetatable({}, { __gc = function() collected = true end })
      for i = 3, 100 do kept[i] = ty.linear(x, weight) end
      io.write(tostring(collected), #ballast >> 20)]]
    assert.equal("false1", child.output(source))
  end)
end)
