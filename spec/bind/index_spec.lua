local ty = require "tycho"

local function matrix()
  return ty.tensor { { 1, 2, 3 }, { 4, 5, 6 } }
end

local function ids(data)
  return ty.tensor(data, { dtype = "int64" })
end

local function get(t, key)
  return t[key]
end

local function set(t, key, value)
  t[key] = value
end

describe("positions", function()
  it("count from 1, and from the end", function()
    local t = matrix()
    assert.same({ 6, 4, 2, 3, 3 }, { t[2][3], t[-1][-3], #t, t:size(2), t:size(-1) })
    assert.same({ 2, 5 }, t:select(2, 2):totable())
    assert.same({ { 2, 3 }, { 5, 6 } }, t:narrow(-1, -2, 2):totable())
  end)

  it("end ipairs, and are otherwise checked", function()
    local t, rows = matrix(), 0
    for _ in ipairs(t) do
      rows = rows + 1
    end
    assert.equal(2, rows)
    assert.is_nil(t[3])
    for _, index in ipairs { 0, 4, -3, math.mininteger } do
      local err = assert.raises("ArgumentError.IndexOutOfRange", get, t, index)
      assert.same({ index, 2 }, { err.index, err.length })
    end
    assert.raises("ArgumentError.IndexOutOfRange", set, t, 3, 1)
    assert.raises("ArgumentError.WrongType", get, t, 1.5)
    assert.raises("ArgumentError.WrongType", get, t, {})
    assert.raises("ArgumentError.WrongShape", get, ty.tensor(1), 1)
    assert.raises("ArgumentError.AxisOutOfRange", t.size, t, 0)
    assert.raises("ArgumentError.AxisOutOfRange", t.sum, t, 3)
    assert.raises("ArgumentError.IndexOutOfRange", t.narrow, t, 2, 3, 2)
  end)

  it("give views, which write through", function()
    local t = matrix()
    t[1][2] = 20
    t[2] = { 7, 8, 9 }
    t:select(2, 1):fill_(0)
    t:transpose(1, 2)[3] = ty.tensor { -1, -2 }
    assert.same({ { 0, 20, -1 }, { 0, 8, -2 } }, t:totable())
  end)

  it("give a tensor at rank 1 only if a gradient is needed", function()
    local t = ty.tensor({ 1, 2 }, { requires_grad = true });
    (t[2] * 3):backward()
    assert.same({ 0, 3 }, t.grad:totable())
    assert.equal(2, t:detach()[2])
    assert.equal(false, ty.tensor({ false })[1])
  end)

  it("refuse a value that does not fit, and change nothing", function()
    local t = ty.tensor({ { 1, 2 } }, { dtype = "uint8" })
    assert.raises("ArgumentError.InvalidValue", set, t[1], 1, 256)
    assert.raises("ArgumentError.WrongType", set, t, 1, "3")
    assert.raises("EagerError.ShapeInferEngine", set, t, 1, { 1, 2, 3 })
    assert.raises("EagerError.ShapeInferEngine", set, t:expand { 2, 2 }:transpose(1, 2), 1, 0)
    assert.same({ { 1, 2 } }, t:totable())
  end)
end)

describe("a tensor as an index", function()
  it("counts from 0", function()
    local v = ty.tensor { 3, 9, 4 }
    assert.equal(9, v[v:argmax()])
    assert.same({ { 4, 3 } }, v[ids { { 2, 0 } }]:totable())
    assert.same({ 4, 5, 6 }, matrix()[ids(1)]:totable())
    assert.same({ { 3 }, { 4 } }, matrix():gather(2, ids { { 2 }, { 0 } }):totable())
    assert.same({ { 3, 1 }, { 6, 4 } }, matrix():index_select(2, ids { 2, 0 }):totable())
  end)

  it("picks by a mask", function()
    local t = matrix()
    assert.same({ 3, 4, 5, 6 }, t[t:gt(2)]:totable())
    assert.same({ { 4, 5, 6 } }, t[ty.tensor { false, true }]:totable())
    assert.same({ 0 }, t[t:gt(9)].shape)
    assert.raises("ArgumentError.WrongShape", get, t, ty.tensor { true })
  end)

  it("is assigned through", function()
    local t = matrix()
    t[t:gt(4)] = 0
    t[ids { 0 }] = { 7, 8, 9 }
    assert.same({ { 7, 8, 9 }, { 4, 0, 0 } }, t:totable())
  end)

  it("is checked", function()
    local t = matrix()
    assert.raises("ArgumentError.WrongDType", get, t, ty.tensor { 1 })
    assert.raises("ArgumentError.IndexOutOfRange", get, t, ids(2))
    assert.equal("IndexOutOfRange", assert.raises("EagerError.Kernel", get, t, ids { 2 }).source.kind)
    assert.raises("EagerError.Kernel", set, t, ids { 0, 2 }, 0)
    assert.same(matrix():totable(), t:totable())
  end)
end)

describe("shapes", function()
  it("change without a copy", function()
    local t = matrix()
    local views = {
      { { 3, 2 }, t:reshape { -1, 2 } },
      { { 6 }, t:flatten() },
      { { 2, 1, 3 }, t:unsqueeze(2) },
      { { 2, 3 }, t:unsqueeze(-1):squeeze() },
      { { 3, 2 }, t:permute { 2, 1 } },
      { { 4, 2, 3 }, t:expand { 4, -1, 3 } },
    }
    t:fill_(1)
    for _, view in ipairs(views) do
      assert.same(view[1], view[2].shape)
      assert.is_true(view[2]:eq(1):all())
    end
  end)

  it("copy where no view has them", function()
    assert.same({ 1, 4, 2, 5, 3, 6 }, matrix():transpose(1, 2):reshape({ 6 }):totable())
  end)

  it("are checked", function()
    local t = matrix()
    assert.contains(assert.raises("ArgumentError.WrongShape", t.reshape, t, { 4, -1 }), "[4, -1]")
    assert.raises("ArgumentError.WrongShape", t.reshape, t, { -1, -1 })
    assert.raises("ArgumentError.WrongShape", t.expand, t, { 4, 3 })
    assert.raises("ArgumentError.InvalidValue", t.permute, t, { 1, 1 })
  end)

  it("join and cut", function()
    local t = matrix()
    assert.same({ { 1, 2, 3, 1 }, { 4, 5, 6, 4 } }, ty.cat({ t, t:narrow(2, 1, 1) }, 2):totable())
    assert.same({ { 1, 4 }, { 2, 5 }, { 3, 6 } }, ty.stack({ t[1], t[2] }, -1):totable())
    assert.equal("float32", ty.cat({ ids { 1 }, t[1] }).dtype)
    local parts = t:split(2, 2)
    assert.same({ { { 1, 2 }, { 4, 5 } }, { { 3 }, { 6 } } }, { parts[1]:totable(), parts[2]:totable() })
    assert.equal(3, #t:chunk(3, 2))
    assert.same({ 2, 0 }, t:split({ 0, 3 }, 2)[1].shape)
    assert.raises("ArgumentError.WrongShape", t.split, t, { 1, 1 }, 2)
    assert.raises("ArgumentError.InvalidValue", ty.cat, {})
    assert.raises("ArgumentError.WrongType", ty.cat, { t, 1 })
  end)
end)

describe("fields", function()
  it("keep one userdata for a tensor", function()
    local t, g = ty.ones({ 2 }, { requires_grad = true }), ty.zeros { 2 }
    t:sum():backward()
    assert.equal(t.grad, t.grad)
    t.grad = g
    assert.equal(g, t.grad)
    assert.equal(t, t:to "float32")
    assert.equal(t, t:to "cpu")
    assert.not_equal(t.id, t:detach().id)
  end)

  it("can be set only where that means something", function()
    local t = matrix()
    assert.contains(assert.raises("ArgumentError.InvalidValue", set, t, "shape", { 6 }), ":reshape")
    assert.raises("ArgumentError.WrongType", set, t, "grad", 1)
    assert.raises("ArgumentError.WrongType", set, t, "requires_grad", 1)
    assert.is_nil(t.no_such_field)
  end)
end)
