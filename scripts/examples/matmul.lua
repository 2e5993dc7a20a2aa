-- A tiled matrix product on tensor cores: c [m, n] = a [m, k] * b [k, n], in bfloat16 with float32 sums.
-- Without a GPU: TYCHO_CUDA=simulate build/tycho scripts/examples/matmul.lua
--
-- A block computes one tile of c. It walks along k in steps of DEPTH, and cp.async fills a ring of stages in shared
-- memory some steps ahead. On sm_90a the tensor cores read the stages themselves (wgmma). Elsewhere each warp moves
-- its part into registers (ldmatrix) for mma.

local ty = require "tycho"

local CHUNK = 8 -- elements in the 16 bytes that one copy moves
local DEPTH = 64 -- elements in a row of 128 bytes
local ROW_CHUNKS = DEPTH // CHUNK
local PANEL = DEPTH * DEPTH

---@class Tiling
---@field rows integer of a block's tile, a multiple of 64
---@field columns integer likewise
---@field stages integer

-- A stage holds a's tile as rows of 128 bytes, and then b's as panels of 64 such rows. Each row has its chunks in
-- another order, so that the same chunk of eight rows covers every bank once. wgmma knows this layout as the 128-byte
-- swizzle.
---@param row any
---@param chunk any
---@return any
local function swizzled(row, chunk)
  return row * DEPTH + (chunk ~ row % 8) * CHUNK
end

---The predicate `index < limit`, joined to `others`. It is left out when whole tiles make it always true.
---@param index tycho.ptx.Value
---@param limit integer
---@param tile integer
---@param others? tycho.ptx.Value
---@return tycho.ptx.Value?
local function inside(index, limit, tile, others)
  if limit % tile == 0 then
    return others
  end
  return others and others & index:lt(limit) or index:lt(limit)
end

-- Each way to multiply gives its warps, how many stages it may still be reading after a step, and a function that makes
-- the accumulators. That returns them with their corners in the tile, and the function that multiplies one stage.

---Each warp takes 64 by 64 of the tile.
---@param tiling Tiling
local function with_mma(tiling)
  local across = tiling.columns // 64
  return tiling.rows // 64 * across,
    0,
    function(k)
      local warp, lane = k.thread.x // 32, k.lane
      local top, panel = warp // across * 64, warp % across
      local sums = {}
      for i = 0, 31 do
        sums[i + 1] = { fragment = k:fragment("c", "f32"), row = top + i // 8 * 16, column = panel * 64 + i % 8 * 8 }
      end
      return sums,
        function(a_tile, b_tile)
          for inner = 0, DEPTH - 1, 16 do
            local a, b = {}, {}
            local a_row = a_tile + swizzled(top + lane % 16, inner // CHUNK + lane // 16)
            for i = 0, 3 do
              a[i], b[2 * i], b[2 * i + 1] = k:fragment("a", "bf16"), k:fragment("b", "bf16"), k:fragment("b", "bf16")
              k:ldmatrix { dst = a[i], addr = a_row + i * 16 * DEPTH }
              k:ldmatrix {
                dst = { b[2 * i][1], b[2 * i][2], b[2 * i + 1][1], b[2 * i + 1][2] },
                addr = b_tile + (panel * PANEL + swizzled(lane % 16, 2 * i + lane // 16)) + inner * DEPTH,
                transpose = true,
              }
            end
            for i = 0, 31 do
              k:mma_bf16 { d = sums[i + 1].fragment, a = a[i // 8], b = b[i % 8] }
            end
          end
        end
    end
end

---Each four warps take 64 whole rows of the tile.
---@param tiling Tiling
local function with_wgmma(tiling)
  return tiling.rows // 16,
    1,
    function(k)
      local sum = k:fragment("c", "f32", { columns = tiling.columns })
      local top = k.thread.x // 128 * 64
      return { { fragment = sum, row = k.thread.x // 32 * 16, column = 0 } }, function(a_tile, b_tile)
        local layout = { swizzle = 128, leading = 2 * PANEL, stride = 2 * 8 * DEPTH }
        k:wgmma_fence()
        for inner = 0, DEPTH - 1, 16 do
          local a, b = k:descriptor(a_tile + top * DEPTH + inner, layout), k:descriptor(b_tile + inner * DEPTH, layout)
          k:wgmma { d = sum, a = a, b = b, type = "bf16", transpose_b = true }
        end
        k:wgmma_commit()
        k:wgmma_wait(1)
      end
    end
end

---Builds the product for these sizes, which become constants in its code.
---@param m integer
---@param n integer a multiple of 8
---@param depth integer k, a multiple of 8
---@param target string
---@param tiling? Tiling
---@return fun(a: tycho.Tensor, b: tycho.Tensor, c: tycho.Tensor) multiply
---@return tycho.ptx.Module
local function build(m, n, depth, target, tiling)
  assert(n % CHUNK == 0 and depth % CHUNK == 0, "rows must be multiples of 16 bytes")
  local hopper = target == "sm_90a"
  tiling = tiling or hopper and { rows = 128, columns = 256, stages = 4 } or { rows = 128, columns = 128, stages = 3 }
  local rows, columns, stages = tiling.rows, tiling.columns, tiling.stages
  local warps, busy, start = (hopper and with_wgmma or with_mma)(tiling)
  local ahead, steps = stages - 1 - busy, (depth + DEPTH - 1) // DEPTH

  local module = ty.ptx.module { target = target }
  local parameters = { { "a", "bf16*", align = 16 }, { "b", "bf16*", align = 16 }, { "c", "bf16*", align = 4 } }
  local k, a, b, c = module:kernel("matmul", parameters, { threads = 32 * warps })
  local top, left = k.block.y * rows, k.block.x * columns
  local stage_size = (rows + columns) * DEPTH
  local ring = k:shared("bf16", stages * stage_size, { align = 1024 })

  -- In one pass the threads copy `pass` rows of 128 bytes.
  local row, chunk, pass = k.thread.x // ROW_CHUNKS, k.thread.x % ROW_CHUNKS, 32 * warps // ROW_CHUNKS
  local a_start = a + ((top + row):to "u64" * depth + (chunk * CHUNK):to "u64")
  local b_start = b + (row * n + left + chunk * CHUNK)
  local function fetch(step)
    k:when(step:lt(steps), function()
      local stage, inner = ring + (step % stages * stage_size + swizzled(row, chunk)), step * DEPTH
      local a_from, b_from = a_start + inner, b_start + inner:to "u64" * n
      for down = 0, rows - 1, pass do
        local where = inside(top + row + down, m, rows, inside(inner + chunk * CHUNK, depth, DEPTH))
        k:cp_async { dst = stage + down * DEPTH, src = a_from + down * depth, where = where }
      end
      for across = 0, columns - 1, DEPTH do
        for down = 0, DEPTH - 1, pass do
          local where = inside(inner + row + down, depth, DEPTH, inside(left + chunk * CHUNK + across, n, columns))
          k:cp_async { dst = stage + (rows + across + down) * DEPTH, src = b_from + down * n + across, where = where }
        end
      end
    end)
    k:cp_async_commit()
  end

  local sums, multiply = start(k)
  for step in k:range(0, ahead) do
    fetch(step)
  end
  for step in k:range(0, steps) do
    k:cp_async_wait(ahead - 1)
    if hopper then
      k:proxy_fence()
    end
    -- Now this step's stage is complete, and every warp has left the one that is filled next.
    k:barrier()
    fetch(step + ahead)
    local stage = ring + step % stages * stage_size
    multiply(stage, stage + rows * DEPTH)
  end
  if hopper then
    k:wgmma_wait(0)
  end

  for _, sum in ipairs(sums) do
    for i = 1, #sum.fragment, 2 do
      local y, x = sum.fragment:position(i)
      y, x = top + sum.row + y, left + sum.column + x
      local pair = k:pack("bf16", sum.fragment[i], sum.fragment[i + 1])
      local place = (c + y:to "u64" * n + x):as "u32"
      place:store(pair, { where = inside(y, m, rows, inside(x, n, columns)) })
    end
  end

  local blocks = { (n + columns - 1) // columns, (m + rows - 1) // rows }
  return function(x, y, out)
    assert(x:numel() == m * depth and y:numel() == depth * n and out:numel() == m * n, "built for other sizes")
    k:launch({ x, y, out }, { blocks = blocks })
  end,
    module
end

-- The benchmark and the specs load this file with the argument "library".
if ... == "library" then
  return build
end

local m, n, depth = 200, 264, 328
local a, b = ty.randn({ m, depth }, { dtype = "bfloat16" }), ty.randn({ depth, n }, { dtype = "bfloat16" })
local c = ty.zeros({ m, n }, { dtype = "bfloat16", device = "cuda" })
build(m, n, depth, ty.ptx.target "cuda")(a:to "cuda", b:to "cuda", c)

local expected = a:to("float32"):matmul(b:to "float32")
local difference = (c:to "cpu" - expected):abs():max():item() / expected:abs():max():item()
assert(difference <= 2 ^ -8, "the product is off by more than its rounding")
print(("%d x %d x %d on %s: within %.1e of the CPU's product"):format(m, n, depth, ty.ptx.target "cuda", difference))
