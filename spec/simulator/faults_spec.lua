-- What the simulator reports that a GPU lets pass, or reports without a place.
local Driver = require "spec.simulator.driver"

describe("the simulator", function()
  local driver, words
  lazy_setup(function()
    driver = Driver.simulator { CHIP = "sm_90", STEPS = "200K" }
  end)
  lazy_teardown(function()
    driver:close()
  end)
  before_each(function()
    words = driver:upload(("\0"):rep(256))
  end)

  -- `out` is 256 written bytes, and `a` 256 unwritten. r8 points to shared memory, and r9 to the thread's word there.
  local function launch(body, options)
    options = options or {}
    options[1], options[2] = words, options[2] or driver:allocate(256)
    options.block, options.shared = options.block or 64, options.shared or 256
    return "mov.u32 r8, dynamic; mad.lo.u32 r9, t, 4, r8; " .. body, options
  end

  local function reports(what, body, expected, options)
    it("reports " .. what, function()
      assert.contains(driver:refusal("run", launch(body, options)), expected)
    end)
  end

  local function accepts(what, body, options)
    it("accepts " .. what, function()
      assert.has_no_error(function()
        driver:run(launch(body, options))
      end)
    end)
  end

  it("names the kernel, line, instruction, block and thread of a fault, and then goes on working", function()
    local body = "mov.u32 r1, %ctaid.y; add.u32 r1, r1, t;\n"
      .. "mad.wide.u32 d0, r1, 4, out; st.global.b32 [d0], t; // a.lua:7"
    local place = ("PTX line %d (st.global.b32, a.lua:7), block (0,1,0), thread (63,0,0)"):format(Driver.FIRST_LINE + 1)
    local cause = "out-of-bounds write of 4 bytes at offset 256 of an allocation of 256 bytes"
    local message = driver:refusal("run", launch(body, { grid = { 1, 2 } }))
    assert.equal(("CUDA_ERROR_ILLEGAL_ADDRESS: kernel test: %s: %s"):format(place, cause), message)
    driver:run(launch(body))
    assert.equal(63, driver:take("i4", words, 64)[64])
  end)

  describe("on bounds", function()
    accepts("the last byte", "ld.global.u8 r0, [out+255];")
    reports("one byte past the end", "ld.global.u8 r0, [out+256];", "out-of-bounds read of 1 bytes at offset 256")
    reports("a read before the start", "ld.global.b32 r0, [out+-4];", "out-of-bounds read of 4 bytes at offset -4")
    reports("a null pointer", "st.global.b32 [b], t;", "which is not device memory")
    reports("an atomic past the end", "red.global.add.u32 [out+256], 1;", "out-of-bounds write")
    reports("the end of dynamic shared memory", "st.shared.b32 [r9+4], t;", "offset 256 of dynamic shared memory")
    reports(
      "a step from one shared array toward the next",
      ".shared .b32 first[4]; .shared .b32 second[4]; st.shared.b32 [first+16], t;",
      "offset 16 of first, which has 16 bytes"
    )
    reports("the end of local memory", ".local .b32 own[2]; st.local.b32 [own+8], t;", "8 bytes of local memory")
    reports("the end of the parameters", "ld.param.u64 d0, [p_c+8];", "32 bytes of parameters")
    reports("cp.async from past the end", "cp.async.ca.shared.global [r9], [out+256], 4;", "out-of-bounds read")
    accepts("cp.async of no bytes from anywhere", "cp.async.ca.shared.global [r9], [b], 4, 0;")

    it("reports memory that has been freed", function()
      local freed = driver:upload("12345678")
      driver:call("cuMemFree_v2", freed)
      assert.contains(driver:refusal("run", launch("ld.global.b32 r0, [a];", { nil, freed })), "a freed allocation")
    end)

    it("takes a caching allocator's word for what is in use", function()
      driver:call("tycho_simulator_mark", words, 100, 256)
      assert.contains(driver:refusal("run", launch "ld.global.b32 r0, [out];"), "read of unwritten global memory")
      assert.contains(driver:refusal("run", launch "st.global.b32 [out+100], t;"), "an allocation of 100 bytes")
      driver:run(launch "st.global.b32 [out+96], 5;")
    end)
  end)

  describe("on alignment", function()
    reports("a word at an odd place", "ld.global.b32 r0, [out+2];", "MISALIGNED_ADDRESS")
    reports(
      "a vector aligned only to its elements",
      "st.global.v4.b32 [out+8], {t, t, t, t};",
      "misaligned write of 16"
    )
    reports("shared memory", "st.shared.b16 [r9+1], t;", "misaligned write of 2")
    reports("a row of ldmatrix", "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r0}, [r8+8];", "misaligned read of 16")
    reports("the source of cp.async", "cp.async.cg.shared.global [r8], [out+8], 16, 4;", "misaligned read of 16")
  end)

  describe("on unwritten memory", function()
    reports("global memory", "ld.global.b32 r0, [a];", "read of unwritten global memory")
    reports("a word of which half is written", "st.global.b16 [a], t; ld.global.b32 r0, [a];", "read of unwritten")
    reports("an atomic addition", "red.global.add.u32 [a], 1;", "read of unwritten global memory")
    reports("shared memory", "ld.shared.b32 r0, [r9];", "read of unwritten shared memory")
    reports(
      "shared memory that only the block before wrote",
      "mov.u32 r1, %ctaid.x; setp.eq.u32 p0, r1, 0; @p0 st.shared.b32 [r9], t; ld.shared.b32 r0, [r9];",
      "block (1,0,0), thread (0,0,0): read of unwritten shared",
      { grid = 2 }
    )

    it("follows it through a copy, and shows it to the host as NaN", function()
      driver:call("cuMemcpyDtoD_v2", words, driver:allocate(4), 4)
      assert.contains(driver:refusal("run", launch "ld.global.b32 r0, [out];"), "read of unwritten")
      assert.close({ 0 / 0, 0 }, driver:take("f", words, 2))
    end)
  end)

  describe("on races", function()
    local WRITE, SYNC = "st.shared.b32 [r9], t;", "bar.sync 0;"
    local OTHER_WARP = "xor.b32 r1, t, 32; mad.lo.u32 r1, r1, 4, r8; ld.shared.b32 r0, [r1];"
    local OTHER_LANE = OTHER_WARP:gsub("t, 32", "t, 1")
    local REWRITE = "st.shared.b32 [r9], 99;"

    accepts("writes and reads with barriers between", WRITE .. SYNC .. OTHER_WARP .. SYNC .. REWRITE)
    reports("a read after another warp's write", WRITE .. SYNC .. REWRITE .. OTHER_WARP, "race: ")
    reports("a write after another warp's read", WRITE .. SYNC .. OTHER_WARP .. REWRITE, "race: ")
    reports("two writes", "st.shared.b32 [r8], t;", "which thread (0,0,0) wrote at PTX line " .. Driver.FIRST_LINE)
    reports("lanes that count on running together", WRITE .. OTHER_LANE, "race: read of shared address")
    accepts("lanes with a warp barrier between", WRITE .. "bar.warp.sync -1;" .. OTHER_LANE)
    reports(
      "warps with only a warp barrier between",
      WRITE .. SYNC .. REWRITE .. "bar.warp.sync -1;" .. OTHER_WARP,
      "race: "
    )
    accepts("neighbouring bytes", "add.u32 r1, r8, t; st.shared.u8 [r1], t;")
    accepts("many threads that set one flag", "st.shared.b32 [r8], 1;")
    accepts("atomics", WRITE .. SYNC .. "red.shared.add.u32 [r8], 1;")
    reports("a read beside atomics", WRITE .. SYNC .. "red.shared.add.u32 [r8], 1; ld.shared.b32 r0, [r8];", "race: ")

    local COPY = "cp.async.ca.shared.global [r9], [out], 4; cp.async.commit_group;"
    reports("a read before the wait for cp.async", COPY .. SYNC .. OTHER_WARP, "before the wait for its cp.async")
    reports("a wait that leaves the group", COPY .. "cp.async.wait_group 1; ld.shared.b32 r0, [r9];", "before the wait")
    reports("a wait without a barrier", COPY .. "cp.async.wait_group 0;" .. OTHER_LANE, "race: ")
    accepts("a wait and then a barrier", COPY .. "cp.async.wait_group 0;" .. SYNC .. OTHER_WARP)

    local function hopper()
      return { block = 128, shared = 512, target = "sm_90a" }
    end
    local PRODUCT = "st.shared.b32 [r9], 0;"
      .. SYNC
      .. [[
      shr.u32 r1, r8, 4; cvt.u64.u32 d1, r1; wgmma.fence.sync.aligned;
      wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {r2, r3, r4, r5}, d1, d1, 0, 1, 1, 0, 0;
      wgmma.commit_group.sync.aligned;
    ]]
    local WAIT = "wgmma.wait_group.sync.aligned 0;"
    reports("a write before the wait for wgmma", PRODUCT .. SYNC .. REWRITE, "before the wait for a wgmma", hopper())
    reports("a wait for wgmma without a barrier", PRODUCT .. SYNC .. WAIT .. REWRITE, "race: ", hopper())
    accepts("a wait for wgmma and then a barrier", PRODUCT .. WAIT .. SYNC .. REWRITE, hopper())

    it("gives NaN for an accumulator that is read before the wait", function()
      driver:run(launch(PRODUCT .. "st.global.b32 [out], r2;" .. WAIT .. "st.global.b32 [out+4], r2;", hopper()))
      assert.close({ 0 / 0, 0 }, driver:take("f", words, 2))
    end)
  end)

  describe("on control", function()
    reports("warps at different barriers", "shr.u32 r1, t, 5; bar.sync r1;", "deadlock")
    reports("a barrier for too many threads", "bar.sync 1, 128;", "more threads than can arrive")
    reports("a lane outside its own mask", "shfl.sync.idx.b32 r0, t, 0, 31, 1;", "not in its own member mask")
    reports(
      "ldmatrix by part of a warp",
      "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r0}, [r8];",
      "all 32 lanes",
      { block = 8 }
    )
    reports("an endless loop", "again: bra again;", "more than 204800 instructions")
    reports("a trap", "trap;", "the kernel trapped")
    reports("too large a block", "", "1 to 1024 threads", { block = { 64, 32 } })
    reports("shared memory that was not asked for", "", "over the function's limit of 49152", { shared = 49153 })
  end)

  describe("on what it lacks", function()
    for _, instruction in ipairs {
      "mbarrier.init.shared.b64 [r8], 1;",
      "tex.1d.v4.s32.s32 {r0, r1, r2, r3}, [a, {t}];",
      "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {d0, d1}, {d2}, {d3}, {d0, d1};",
      "prmt.b32.f4e r0, t, t, t;",
      "cvt.rn.satfinite.e4m3x2.f32 h0, r1, r2;",
    } do
      local name = instruction:match "%S+"
      -- It is refused as the kernel loads, even where no thread would reach it.
      reports(name, "ret; " .. instruction, "the simulator lacks the instruction " .. name)
    end
    reports("a clock", "mov.u32 r0, %clock;", "keeps no time")
    reports("a register that is not declared", "mov.u32 r0, nothing;", "nothing is not declared")
    reports("a register that is too narrow", "mov.u64 r0, 0;", "r0 is not a register for")
    reports("wgmma on another target", "wgmma.fence.sync.aligned;", "needs the target sm_90a")
    reports("a newer target", "", "the PTX is for sm_100, but the simulator is sm_90", { target = "sm_100" })
  end)
end)
