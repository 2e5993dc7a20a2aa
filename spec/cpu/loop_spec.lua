-- The elementwise loop at sizes where it changes its order, which the op table's cases do not reach.

local ty = require "tycho"

-- Each element is its position, so a misplaced one shows.
local function positions(...)
  return ty.arange(0.0, ty.zeros({ ... }, { device = "meta" }):numel()):reshape { ... }
end

local function assert_elements(t, expected)
  local width = t:size(-1)
  for i, value in ipairs(t:flatten():totable()) do
    local wanted = expected((i - 1) // width, (i - 1) % width)
    if value ~= wanted then
      error(("position %d holds %s, expected %s"):format(i - 1, value, wanted), 2)
    end
  end
end

describe("the elementwise loop", function()
  it("goes down the columns when rows are short #threads", function()
    local x = positions(12001, 3)
    assert_elements(x * ty.tensor { 1, 0, -1 }, function(row, column)
      return (3 * row + column) * (1 - column)
    end)
    x:narrow(2, 2, 2):sub_(positions(12001, 1))
    assert_elements(x, function(row, column)
      return (column == 0 and 3 or 2) * row + column
    end)
  end)

  it("cuts a long transposed input into tiles, or leaves a prime length whole", function()
    for _, length in ipairs { 1000, 1009 } do
      local turned = positions(2, length, 33):transpose(2, 3)
      assert_elements(turned:contiguous() + turned, function(row, column)
        return 2 * ((row // 33 * length + column) * 33 + row % 33)
      end)
    end
  end)

  it("gives the common powers the values of C's pow", function()
    local bases = { 0, -0.0, 0.3, 7, -2, math.huge, -math.huge, 0 / 0 }
    for _, dtype in ipairs { "float32", "float64" } do
      for _, exponent in ipairs { 1, 2, 3, 0.5, -0.5, -1 } do
        local expected = {}
        for i, base in ipairs(bases) do
          expected[i] = base ^ exponent
        end
        assert.close(expected, ty.tensor(bases, { dtype = dtype }) ^ exponent, { relative = 3e-7 })
      end
    end
  end)
end)
