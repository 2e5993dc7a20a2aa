local check = require("spec.support.against_cpu").check
local cuda = require "spec.support.cuda"
local ty = require "tycho"

local function attend(settings)
  return function(q, k, v, mask)
    return ty.attention(q, k, v, { causal = settings.causal, scale = settings.scale, mask = mask })
  end
end

local function shapes_of(case, mask)
  local keys = { case.batch or 1, case.key_heads or case.heads or 1, case.keys, case.dim }
  return { { case.batch or 1, case.heads or 1, case.queries, case.dim }, keys, keys, mask }
end

local function check_case(case, mask)
  check(case.dtype or "bfloat16", shapes_of(case, mask), attend(case))
end

local function on_device(shape, dtype)
  return ty.randn(shape, { dtype = dtype or "bfloat16", device = cuda.DEVICE, requires_grad = true })
end

-- q, k and v as a transformer has them: views of one [batch, length, 3 * heads * dim] tensor.
local function check_packed(dtype, batch, length, heads, dim)
  check(dtype, { { batch, length, 3 * heads * dim } }, function(x)
    local qkv = x:chunk(3, 3)
    for i, part in ipairs(qkv) do
      qkv[i] = part:reshape({ batch, length, heads, dim }):transpose(2, 3)
    end
    return ty.attention(qkv[1], qkv[2], qkv[3], { causal = true })
  end)
end

describe("attention on CUDA", function()
  before_each(function()
    ty.seed(1)
  end)

  for name, case in pairs {
    ["one whole tile"] = { queries = 64, keys = 64, dim = 64 },
    ["two keys"] = { queries = 1, keys = 2, dim = 8, dtype = "float16" },
    ["a causal mask over several tiles"] = { queries = 150, keys = 150, dim = 64, causal = true },
    ["more keys than queries"] = { queries = 5, keys = 131, dim = 24, dtype = "float16" },
    ["keys that no causal query sees"] = { queries = 20, keys = 140, dim = 16, causal = true },
    ["more causal queries than keys"] = { queries = 135, keys = 30, dim = 16, causal = true, dtype = "float16" },
    ["grouped queries"] = { batch = 2, heads = 4, key_heads = 2, queries = 67, keys = 67, dim = 8, causal = true },
    ["heads of 128"] = { queries = 70, keys = 66, dim = 128, causal = true },
    ["heads of 72"] = { queries = 9, keys = 70, dim = 72, dtype = "float16" },
    ["scores far apart"] = { queries = 17, keys = 200, dim = 16, scale = 4, dtype = "float16" },
    ["a negative scale"] = { queries = 70, keys = 70, dim = 16, scale = -0.25, causal = true },
    ["heads of 12, by the composite"] = { heads = 2, queries = 7, keys = 9, dim = 12, causal = true },
    ["float32, by the composite"] = { heads = 2, key_heads = 1, queries = 7, keys = 9, dim = 8, dtype = "float32" },
  } do
    cuda.it("agrees with the CPU on " .. name, function()
      check_case(case)
    end)
  end

  cuda.it("reads q, k and v where they lie in one tensor", function()
    check_packed("bfloat16", 2, 66, 2, 16)
  end)

  cuda.it("copies operands that are misaligned, transposed or stretched", function()
    check("float16", { { 1, 2, 9, 24 }, { 1, 2, 16, 11 }, { 1, 1, 11, 16 } }, function(q, k, v)
      return ty.attention(q:narrow(4, 4, 16), k:transpose(3, 4), v:expand { 1, 2, 11, 16 })
    end)
  end)

  cuda.it("takes a bool mask that broadcasts, with the causal one", function()
    local case = { batch = 2, heads = 2, queries = 20, keys = 70, dim = 16 }
    check_case(case, ty.rand({ 2, 1, 1, 70 }):gt(0.3))
    case.causal = true
    check_case(case, ty.rand({ 2, 20, 70 }):gt(0.3))
  end)

  cuda.it("takes an additive mask, and gives its gradient", function()
    check_case({ heads = 2, key_heads = 1, queries = 20, keys = 70, dim = 16, dtype = "float16" }, { 2, 20, 70 })
  end)

  cuda.it("gives zeros, and no gradient, for a query that sees no key", function()
    local q, k, v = on_device { 1, 1, 2, 8 }, on_device { 1, 1, 3, 8 }, on_device { 1, 1, 3, 8 }
    local mask = ty.tensor({ { false, false, false }, { true, true, false } }, { device = cuda.DEVICE })
    local out = ty.attention(q, k, v, { mask = mask })
    out:sum():backward()
    for _, row in ipairs { out[1][1][1], q.grad[1][1][1], k.grad[1][1][3], v.grad[1][1][3] } do
      assert.close(ty.zeros { 8 }, row, 0)
    end
    assert.close(ty.ones { 8 }, v.grad[1][1]:sum(1), 2 ^ -7)
  end)

  cuda.it("gives each gradient the same bits when it is the only one asked for", function()
    local all = { on_device { 1, 2, 9, 8 }, on_device { 1, 1, 9, 8 }, on_device { 1, 1, 9, 8 } }
    ty.attention(table.unpack(all)):sum():backward()
    for i = 1, 3 do
      local one = { all[1]:detach(), all[2]:detach(), all[3]:detach() }
      one[i].requires_grad = true
      ty.attention(table.unpack(one)):sum():backward()
      assert.equal(all[i].grad:bytes(), one[i].grad:bytes())
    end
  end)

  cuda.it("gives zeros when there are no keys", function()
    local none = on_device { 1, 1, 0, 8 }
    assert.close(ty.zeros { 1, 1, 2, 8 }, ty.attention(on_device { 1, 1, 2, 8 }, none, none), 0)
  end)

  cuda.it_on_gpu("agrees with the CPU at a real model's sizes", function()
    check_packed("bfloat16", 1, 1024, 4, 64)
    check_packed("float16", 40, 200, 6, 32)
    check_case { heads = 4, key_heads = 1, queries = 500, keys = 777, dim = 64 }
    check_case { heads = 4, key_heads = 2, queries = 513, keys = 513, dim = 128, causal = true }
  end)
end)
