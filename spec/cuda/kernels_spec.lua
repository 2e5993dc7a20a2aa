-- The op table's tensors are tiny. These are large enough for packed loads, whole-block teams and reductions in
-- parts, and are checked against the CPU in float64. A GPU also runs them at the sizes of a real model.

local against_cpu = require "spec.support.against_cpu"
local cuda = require "spec.support.cuda"
local ty = require "tycho"

local TOLERANCES, assert_near, check = against_cpu.TOLERANCES, against_cpu.assert_near, against_cpu.check

-- Each takes a dtype and a size.
local FAMILIES = {}

function FAMILIES.activations(dtype, rows, width)
  for _, f in ipairs { ty.relu, ty.gelu, ty.tanh, ty.sigmoid, ty.exp, ty.neg } do
    check(dtype, { { rows, width } }, f)
  end
  check(dtype, { { rows, width } }, function(x)
    return x:gelu { approximate = "tanh" }
  end)
end

function FAMILIES.broadcasting(dtype, rows, width)
  for _, other in ipairs { { rows, width }, { width }, { rows, 1 }, { 2, 1, width } } do
    check(dtype, { { rows, width }, other }, ty.mul)
  end
  check(dtype, { { rows, width }, { width, rows } }, function(a, b)
    return a - b:transpose(1, 2)
  end)
end

function FAMILIES.copies(dtype, rows, width)
  check(dtype, { { rows, 3 * width } }, function(x)
    local parts = x:chunk(3, 2)
    return ty.cat({ parts[3], parts[1]:narrow(2, 2, width - 1) }, 2)
  end)
end

function FAMILIES.reductions(dtype, rows, width)
  for axis = 1, 3 do
    check(dtype, { { rows, 2, width } }, function(x)
      return x:mean(axis)
    end)
  end
  local x = ty.randn({ rows, width }, { dtype = dtype })
  local there = x:to(cuda.DEVICE)
  assert_near(x:to("float64"):abs():mean(), there:abs():mean(), TOLERANCES[dtype], "the mean of all")
  assert.equal(x:max():item(), there:max():item())
  for axis = 1, 2 do
    assert.is_true(ty.equal(x:min(axis), there:min(axis):to("cpu")))
    assert.is_true(ty.equal(x:argmax(axis), there:argmax(axis):to("cpu")))
  end
end

function FAMILIES.softmax(dtype, rows, width)
  check(dtype, { { rows, width } }, function(x)
    return x:softmax(2)
  end)
  check(dtype, { { rows, width } }, function(x)
    return x:log_softmax(2)
  end)
end

function FAMILIES.norms(dtype, rows, width)
  check(dtype, { { rows, width }, { width }, { width } }, ty.layer_norm)
  check(dtype, { { rows, width }, { width } }, ty.rms_norm)
end

function FAMILIES.cross_entropy(dtype, rows, width)
  local targets = ty.randint(0, width, { rows })
  targets[2] = -100
  for _, reduction in ipairs { "sum", "none" } do
    check(dtype, { { rows, width }, targets }, function(logits, labels)
      return ty.cross_entropy(logits, labels, { reduction = reduction })
    end)
  end
end

function FAMILIES.embedding(dtype, rows, width)
  check(dtype, { { 5, width }, ty.randint(0, 5, { rows }) }, ty.embedding)
end

function FAMILIES.products(dtype, rows, width)
  check(dtype, { { rows, width }, { 24, width }, { 24 } }, ty.linear)
  check(dtype, { { 2, 1, rows, 16 }, { 3, 16, 8 } }, ty.matmul)
  check(dtype, { { 2, width, rows }, { width, 9 } }, function(a, b)
    return a:transpose(2, 3):matmul(b:narrow(2, 2, 8))
  end)
end

local NAMES = {}
for name in pairs(FAMILIES) do
  NAMES[#NAMES + 1] = name
end
table.sort(NAMES)

-- Rows that are packed or not, taken by a warp, by a block, or by a block in several turns.
local SMALL = {
  { "float32", 300, 16 },
  { "float32", 3, 523 },
  { "bfloat16", 40, 264 },
  { "bfloat16", 3, 4104 },
  { "float16", 5, 72 },
  { "float64", 35, 41 },
}
local LARGE =
  { { "float32", 4099, 768 }, { "bfloat16", 2048, 768 }, { "bfloat16", 24, 50304 }, { "float32", 17, 50257 } }

describe("CUDA kernels", function()
  before_each(function()
    ty.seed(5)
  end)

  for _, name in ipairs(NAMES) do
    local function run(sizes)
      for _, size in ipairs(sizes) do
        FAMILIES[name](table.unpack(size))
      end
    end
    cuda.it("agree with the CPU in " .. name, function()
      run(SMALL)
    end)
    if not cuda.simulated then
      cuda.it("agree with the CPU in " .. name .. " at a model's sizes", function()
        run(LARGE)
      end)
    end
  end

  cuda.it("draw the CPU's random numbers", function()
    local function draw(device, dtype)
      ty.seed(9)
      local options = { device = device, dtype = dtype }
      return ty.rand({ 1027 }, options),
        ty.randint(-5, 1 << 40, { 515 }, { device = device }),
        ty.randn({ 1027 }, options)
    end
    for dtype, tolerance in pairs(TOLERANCES) do
      local here, there = { draw("cpu", dtype) }, { draw(cuda.DEVICE, dtype) }
      assert.is_true(ty.equal(here[1], there[1]:to("cpu")))
      assert.is_true(ty.equal(here[2], there[2]:to("cpu")))
      assert_near(here[3], there[3], tolerance, "a normal draw")
    end
  end)

  cuda.it("drop the elements that the CPU drops", function()
    local function drop(x)
      ty.seed(9)
      return ty.op("Dropout", { x, ty.tensor(0.25), ty.tensor(true) }, {}, { outputs = 2 })
    end
    for dtype in pairs(TOLERANCES) do
      local x = ty.randn({ 1027 }, { dtype = dtype })
      local here, there = { drop(x) }, { drop(x:to(cuda.DEVICE)) }
      assert.is_true(ty.equal(here[1], there[1]:to("cpu")) and ty.equal(here[2], there[2]:to("cpu")))
    end
  end)

  cuda.it("carry more bytes to the device and back than the pinned buffers hold", function()
    local x = ty.arange(5 * (1 << 19) + 3)
    assert.is_true(x:bytes() == x:to(cuda.DEVICE):to("cpu"):bytes())
  end)

  cuda.it("orthogonalize stacks of wide and tall matrices, at any scale", function()
    for _, shape in ipairs { { 3, 8, 24 }, { 2, 21, 5 }, { 1, 16, 2056 } } do
      for _, scale in ipairs { 1, 1e25, 1e-4 } do
        local x = ty.randn(shape) * scale
        local expected = ty.op("Orthogonalize", { x:to("float64") }, {}, { domain = "tycho" })
        for precision, tolerance in pairs { float32 = 1e-4, bfloat16 = 0.1 } do
          local actual = ty.op("Orthogonalize", { x:to(cuda.DEVICE) }, { precision = precision }, { domain = "tycho" })
          assert_near(expected, actual, tolerance, precision .. " directions")
        end
      end
    end
  end)

  -- A diagonal matrix shows its singular values, here 1/k. Five exact steps take them into [0.68, 1.21].
  cuda.it("keep a large matrix's singular values within 0.05 of the exact iteration's bounds", function()
    local side = 128
    local values = 1 / (ty.arange(side):to("float32") % 8 + 1)
    local diagonal = ty.arange(side):unsqueeze(2):eq(ty.arange(side + 8)):to("float32")
    local result = ty.optim.orthogonalize((diagonal * values:unsqueeze(2)):to(cuda.DEVICE)):to("cpu"):sum(2)
    assert.is_true(result:min():item() > 0.63 and result:max():item() < 1.26)
  end)

  cuda.it_on_gpu("reach every element of a tensor with more than 2^32", function()
    local rows, width = 1 << 16, (1 << 16) + 8
    local x = ty.ones({ rows, width }, { dtype = "bfloat16", device = cuda.DEVICE })
    x[rows][width] = 4096
    x:mul_(2)
    assert.equal(8192, x:max():item())
    assert.equal(width - 1, x:argmax(2)[rows])
    assert.equal(2 * rows + 8192, x:sum(1)[width])
    assert.equal(1, x:softmax(2)[rows][width])
  end)
end)
