local child = require "spec.support.child"
local files = require "spec.support.files"
local ty = require "tycho"

local DTYPES = "float64 float32 bfloat16 float16 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"

local function saved(tree)
  local path = files.path("saved.safetensors")
  ty.save(path, tree)
  return path
end

local function round_trip(tree)
  return ty.load(saved(tree))
end

-- Another program's file.
local function foreign(header, data)
  return files.holding(string.pack("<s8", header) .. (data or ""))
end

local function entry(name, dtype, shape, first, last)
  return ('"%s":{"dtype":"%s","shape":[%s],"data_offsets":[%s,%s]}'):format(name, dtype, shape, first, last)
end

describe("ty.save and ty.load", function()
  it("keep every dtype and shape", function()
    local tree = { scalar = ty.tensor(2.5), none = ty.zeros { 0 }, hollow = ty.zeros { 3, 0 } }
    for dtype in DTYPES:gmatch("%S+") do
      tree[dtype] = ty.tensor({ { 0, 1, 2 }, { 3, 0, 5 } }):to(dtype):transpose(1, 2)
    end
    local loaded = round_trip(tree)
    for name, t in pairs(tree) do
      assert.same({ t.dtype, t.shape, t:totable() }, { loaded[name].dtype, loaded[name].shape, loaded[name]:totable() })
    end
  end)

  it("keep plain values exactly", function()
    local tree = {
      integers = { math.maxinteger, math.mininteger, 0 },
      floats = { 0.1, 1.0, math.huge, -math.huge, 5e-324 },
      text = { "", 'a b%20"\\', "\0\255\n", "größe" },
      [true] = false,
      [-2.5] = {},
      ["1"] = "string key",
      [1] = "integer key",
    }
    local loaded = round_trip(tree)
    assert.same(tree, loaded)
    assert.same({ "float", "integer" }, { math.type(loaded.floats[2]), math.type(loaded.integers[3]) })
    local odd = round_trip { nan = 0 / 0, zero = -0.0, skipped = print }
    assert.is_true(odd.nan ~= odd.nan and 1 / odd.zero == -math.huge and odd.skipped == nil)
    assert.same({}, round_trip {})
  end)

  it("keep ties, and drop the need for a gradient", function()
    local w, settings = ty.ones({ 100 }, { requires_grad = true }), { rate = 1 }
    local path = saved { a = w, b = { w }, first = settings, second = settings }
    local loaded = ty.load(path)
    assert.is_true(loaded.a == loaded.b[1] and loaded.first == loaded.second)
    assert.is_false(loaded.a.requires_grad)
    assert.equal(400, #files.read(path) - 8 - #string.unpack("<s8", files.read(path)))
  end)

  it("keep tensors whose names a header cannot hold", function()
    local loaded = round_trip { __metadata__ = ty.tensor(1), ["\255"] = ty.tensor(2), ["%FF"] = ty.tensor(3) }
    assert.same({ 1, 2, 3 }, { loaded.__metadata__:item(), loaded["\255"]:item(), loaded["%FF"]:item() })
  end)

  it("write each tensor under its dotted path, after a header padded to 8 bytes", function()
    for length = 1, 8 do
      local bytes = files.read(saved { blocks = { { w = ty.tensor { 1, 2 } } }, pad = ("x"):rep(length) })
      local header, data = string.unpack("<s8", bytes)
      assert.equal(0, #header % 8)
      assert.contains(header, entry("blocks.0.w", "F32", 2, 0, 8))
      assert.equal(string.pack("<ff", 1, 2), bytes:sub(data))
    end
  end)
end)

describe("ty.save", function()
  it("refuses what it cannot store, and leaves the earlier file whole", function()
    local folder = files.folder()
    local path, cyclic = folder .. "/model", {}
    cyclic.self = cyclic
    ty.save(path, { step = 1 })
    assert.equal("a.file", assert.raises("ModelError.NotStorable", ty.save, path, { a = { file = io.stdout } }).name)
    assert.raises("ModelError.NotStorable", ty.save, path, { [{}] = 1 })
    assert.raises("ModelError.Cycle", ty.save, path, cyclic)
    assert.raises("ArgumentError.NoData", ty.save, path, { ty.zeros({ 1 }, { device = "meta" }) })
    assert.raises("ArgumentError.WrongType", ty.save, {}, path)
    assert.raises("ArgumentError.WrongType", ty.save, path, ty.ones { 1 })
    assert.raises("ArgumentError.InvalidValue", ty.save, path .. "\0", {})
    assert.raises("FileError.NotFound", ty.save, folder .. "/absent/model", {})
    assert.raises("FileError.Io", ty.save, folder, {})
    assert.same({ step = 1 }, ty.load(path))
    assert.same({ "model" }, files.list(folder))
  end)

  it("leaves the earlier file whole when the disk fills, or the process dies while writing", function()
    local folder = files.folder()
    local path = folder .. "/model"
    ty.save(path, { step = 1 })
    local script = ("local ty = require 'tycho' ty.save(%q, { ty.ones { 1 << 20 } })"):format(path)
    local function save_under_limit(trap)
      return child.run {
        "sh",
        "-c",
        trap .. 'ulimit -c 0; ulimit -f 64; exec "$0" -e "$1"',
        child.build .. "/tycho",
        script,
      }
    end
    assert.contains(save_under_limit("trap '' XFSZ; ").stderr, "cannot write it")
    assert.same({ "model" }, files.list(folder))
    assert.is_true(save_under_limit("").status > 128)
    assert.same({ step = 1 }, ty.load(path))
  end)

  it("writes through a link, and keeps the file's mode", function()
    local lfs = require "lfs"
    local path, link = saved { step = 1 }, files.path("link")
    assert(lfs.link(path, link, true))
    child.run { "chmod", "600", path }
    ty.save(link, { step = 2 })
    assert.same({ 2, "rw-------" }, { ty.load(path).step, lfs.attributes(path, "permissions") })
  end)
end)

describe("ty.load", function()
  it("reads another program's file as a flat table, with a header of any length", function()
    local entries = entry("b.0", "F64", 1, 1, 9) .. "," .. entry("a", "BOOL", "", 0, 1)
    for padding = 0, 1 do
      local loaded = ty.load(foreign("{" .. entries .. "}" .. (" "):rep(padding), "\2" .. string.pack("<d", 0.1)))
      assert.same({ true, { 0.1 } }, { loaded.a:item(), loaded["b.0"]:totable() })
    end
  end)

  it("reads metadata without tensors", function()
    assert.same({}, ty.load(foreign '{"__metadata__":{}}'))
    assert.same({}, ty.load(foreign '{"__metadata__":{"format":"pt"}}'))
  end)

  it("names what is wrong with a file", function()
    local function one(...)
      return "{" .. entry("w", ...) .. "}"
    end
    local four = "\0\0\0\0"
    for _, case in ipairs {
      { "NotFound", "No such file", files.path() },
      { "Io", "folder", files.folder() },
      { "Truncated", "empty", files.holding("") },
      { "Malformed", "no safetensors file", files.holding("this is some text") },
      { "Malformed", "not valid JSON", foreign("{") },
      { "Malformed", "not valid JSON", foreign(("["):rep(100000)) },
      { "Malformed", "not a JSON object", foreign("[]") },
      { "Malformed", "no dtype", foreign('{"w":1}') },
      { "Unsupported", "F8_E4M3", foreign(one("F8_E4M3", 4, 0, 4), four) },
      { "Unsupported", "99 axes", foreign(one("F32", ("1"):rep(99, ","), 0, 4), four) },
      { "Malformed", "not a list of sizes", foreign(one("F32", -1, 0, 4), four) },
      { "Malformed", "overflows", foreign(one("F32", "4294967296,4294967296", 0, 0)) },
      { "Malformed", "needs 8 bytes", foreign(one("F32", 2, 0, 4), four) },
      { "Truncated", "cut short", foreign(one("U8", 1 << 40, 0, 1 << 40), four) },
      { "Malformed", "gap", foreign(one("U8", 2, 2, 4), four) },
      { "Malformed", "follow the last", foreign(one("U8", 2, 0, 2), four) },
      {
        "Malformed",
        "overlaps",
        foreign("{" .. entry("a", "U8", 4, 0, 4) .. "," .. entry("b", "U8", 2, 2, 4) .. "}", four),
      },
    } do
      local err = assert.raises("FileError." .. case[1], ty.load, case[3])
      assert.contains(err, case[2])
      assert.equal(case[3], err.path)
    end
  end)

  it("refuses its own file when it is cut anywhere, or any byte has changed", function()
    local path = saved { step = 12, w = ty.tensor { { 1, 2 } }, ids = ty.tensor({ 3 }, { dtype = "int16" }) }
    local bytes = files.read(path)
    for at = 1, #bytes do
      local flipped = bytes:sub(1, at - 1) .. string.char(bytes:byte(at) ~ 1) .. bytes:sub(at + 1)
      for _, damaged in ipairs { bytes:sub(1, at - 1), flipped } do
        local ok, err = pcall(ty.load, files.write(path, damaged))
        assert.equal("FileError", not ok and err.family, "at byte " .. at)
      end
    end
  end)
end)
