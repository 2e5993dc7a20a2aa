local child = require "spec.support.child"
local ty = require "tycho"

describe("the thread pool #threads", function()
  local initial = ty.threads()

  teardown(function()
    ty.set_threads(initial)
  end)

  it("gives the same bits for any number of threads, across restarts", function()
    local x, results = ty.randn { 300, 700 }, {}
    for _, threads in ipairs { 1, 2, 5, 2 } do
      ty.set_threads(threads)
      assert.equal(threads, ty.threads())
      for _ = 1, 3 do
        results[x:exp():matmul(x:transpose(1, 2)):sum():bytes()] = true
      end
    end
    assert.is_nil(next(results, (next(results))))
  end)

  it("refuses a bad size, and keeps its own", function()
    local before = ty.threads()
    assert.raises("ArgumentError.InvalidValue", ty.set_threads, 0)
    assert.raises("ArgumentError.InvalidValue", ty.set_threads, 1 << 40)
    assert.equal(before, ty.threads())
  end)
end)

describe("the thread pool #unsanitized", function()
  it("starts on the first large op, and is sized by the affinity mask", function()
    local source = [[
      local ty = require "tycho"
      local function running() return io.open("/proc/self/status"):read("a"):match "Threads:%s*(%d+)" end
      local sized = ty.threads()
      ty.set_threads(3)
      local _ = ty.ones { 4 } + 1
      local after_small = running()
      local _ = ty.ones({ 1 << 22 }):exp()
      print(sized, after_small, running())
    ]]
    local first = io.open("/proc/self/status"):read("a"):match "Cpus_allowed_list:%s*(%d+)"
    assert.equal("1\t1\t3\n", child.run({ "taskset", "-c", first, child.build .. "/tycho", "-e", source }).stdout)
  end)
end)
