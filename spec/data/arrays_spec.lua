local child = require "spec.support.child"
local files = require "spec.support.files"
local ty = require "tycho"

local function gzip(bytes)
  return child.run({ "gzip", "-c" }, { stdin = bytes }).stdout
end

local function npy(description, shape, data, column_major)
  local header = "{'descr': %s, 'fortran_order': %s, 'shape': (%s), }  \n"
  return "\x93NUMPY\1\0" .. string.pack("<s2", header:format(description, column_major or "False", shape)) .. data
end

local function refused(kind, part, read, bytes, ...)
  assert.contains(assert.raises("FileError." .. kind, read, files.holding(bytes), ...), part)
end

local function ids(values)
  return ty.tensor(values, { dtype = "int64" })
end

describe("ty.data.read_bytes", function()
  it("joins files as they are, and unpacks gzipped ones", function()
    local long = ("0123456789"):rep(30000)
    local bytes = ty.data.read_bytes { files.holding("\0\xFF\r\n"), files.holding(gzip(long) .. gzip("end")) }
    assert.equal("uint8", bytes.dtype)
    assert.is_true(bytes:bytes() == "\0\xFF\r\n" .. long .. "end")
  end)

  it("reads a pipe", function()
    local script = "print(require('tycho').data.read_bytes('/dev/stdin'):bytes())"
    assert.equal(
      "abc\n",
      child.run({ "sh", "-c", 'printf abc | "$0" -e "$1"', child.build .. "/tycho", script }).stdout
    )
  end)

  it("refuses a short, damaged or endless file", function()
    local packed = gzip("some text")
    refused("TooShort", "with 3 bytes", ty.data.read_bytes, "abc", { at_least = 4 })
    refused("Truncated", "cut short", ty.data.read_bytes, packed:sub(1, -2))
    refused("Corrupt", "damaged", ty.data.read_bytes, packed:sub(1, -9) .. "\0\0\0\0" .. packed:sub(-4))
    assert.raises("FileError.Io", ty.data.read_bytes, "/dev/zero")
  end)
end)

describe("ty.data.read_idx", function()
  local images = "\0\0\8\3" .. string.pack(">I4I4I4", 2, 1, 2) .. "\1\2\3\255"

  it("reads bytes, gzipped or not", function()
    for _, bytes in ipairs { images, gzip(images) } do
      local t = ty.data.read_idx(files.holding(bytes))
      assert.same({ "uint8", { { { 1, 2 } }, { { 3, 255 } } } }, { t.dtype, t:totable() })
    end
  end)

  it("reads wider elements as big-endian", function()
    for code, format in pairs { [9] = "i1", [11] = "i2", [12] = "i4", [13] = "f", [14] = "d" } do
      local bytes = string.pack(">xxBBI4" .. format:rep(2), code, 1, 2, -3, 100)
      assert.same({ -3, 100 }, ty.data.read_idx(files.holding(bytes)):totable())
    end
  end)

  it("refuses a file of another size or kind", function()
    refused("Malformed", "no IDX file", ty.data.read_idx, "")
    refused("Malformed", "no IDX file", ty.data.read_idx, "label,pixel")
    refused("Truncated", "header", ty.data.read_idx, images:sub(1, 9))
    refused("Truncated", "takes 4 bytes, but 3", ty.data.read_idx, images:sub(1, -2))
    refused("Malformed", "takes 4 bytes, but 5", ty.data.read_idx, images .. "x")
    refused("Truncated", "but 0", ty.data.read_idx, "\0\0\8\3" .. string.pack(">I4I4I4", 1 << 31, 1 << 31, 4))
  end)
end)

describe("ty.data.read_npy", function()
  local function read(...)
    return ty.data.read_npy(files.holding(npy(...)))
  end

  it("reads either byte order and either layout", function()
    local expected = { { 1, 2, 3 }, { 4, 5, 6 } }
    assert.same(expected, read("'<f4'", "2, 3", string.pack("<ffffff", 1, 2, 3, 4, 5, 6)):totable())
    assert.same(expected, read("'>i2'", "2, 3", string.pack(">hhhhhh", 1, 4, 2, 5, 3, 6), "True"):totable())
    assert.same({ true, false }, read("'|b1'", "2,", "\1\0"):totable())
    assert.equal(0.1, read("'<f8'", "", string.pack("<d", 0.1)):item())
    assert.same({ 3, 0 }, read("'<u8'", "3, 0", "").shape)
  end)

  it("refuses what is no array of numbers", function()
    for _, description in ipairs { "'|O'", "'<U3'", "'<c8'", "[('a', '<f4')]" } do
      refused("Unsupported", "dtype", ty.data.read_npy, npy(description, "1,", ""))
    end
    refused("Malformed", ".npz", ty.data.read_npy, "PK\3\4")
    refused("Malformed", "shape", ty.data.read_npy, npy("'<f4'", "-1,", ""))
    refused("Malformed", "overflows", ty.data.read_npy, npy("'<f4'", ("9"):rep(30), ""))
    local whole = npy("'<f4'", "1,", "\0\0\0\0")
    for length = 6, #whole - 1 do
      refused("Truncated", "", ty.data.read_npy, whole:sub(1, length))
    end
  end)
end)

describe("ty.data.tokens", function()
  local data = string.pack("<I2I2I2I2", 7, 50256, 65535, 1)

  it("reads windows from a bare file, a .npy file and one of llm.c's", function()
    local llmc = string.pack("<i4i4i4", 20240520, 1, 4) .. ("\0"):rep(1012) .. data
    for bytes, settings in pairs { [data] = { dtype = "uint16" }, [npy("'<u2'", "4,", data)] = {}, [llmc] = {} } do
      local tokens <close> = ty.data.tokens(files.holding(bytes), settings)
      local windows = tokens:windows(ids { 2, 0 }, 2)
      assert.same({ 4, "int64", { { 65535, 1 }, { 7, 50256 } } }, { #tokens, windows.dtype, windows:totable() })
    end
  end)

  it("reads the far end of a file that is larger than memory", function()
    local path, size = files.path(), 1 << 37
    local file = assert(io.open(path, "wb"))
    assert(file:seek("set", size - #data) and file:write(data) and file:close())
    local tokens <close> = ty.data.tokens(path, { dtype = "uint16" })
    assert.same({ { 0, 7, 50256, 65535, 1 } }, tokens:windows(ids { size // 2 - 5 }, 5):totable())
    os.remove(path)
  end)

  it("refuses windows outside the file, and a file that shrank or is closed", function()
    local path = files.holding(data)
    local tokens = ty.data.tokens(path, { dtype = "uint16" })
    for _, start in ipairs { -1, 3, math.maxinteger } do
      assert.contains(
        assert.raises("ArgumentError.IndexOutOfRange", tokens.windows, tokens, ids { 0, start }, 2),
        "[2]"
      )
    end
    assert.raises("ArgumentError.WrongType", tokens.windows, tokens, ty.zeros { 1 }, 2)
    files.write(path, "")
    assert.raises("FileError.Truncated", tokens.windows, tokens, ids { 0 }, 2)
    tokens:close()
    assert.raises("StateError.Closed", tokens.windows, tokens, ids { 0 }, 2)
  end)

  it("does not guess the width of an id", function()
    refused("Ambiguous", "dtype", ty.data.tokens, data)
    refused("Truncated", "but 9", ty.data.tokens, data .. "x", { dtype = "uint16" })
    refused("Unsupported", "says uint16", ty.data.tokens, npy("'<u2'", "4,", data), { dtype = "int32" })
    refused("Unsupported", "integers", ty.data.tokens, npy("'<f2'", "4,", data))
    assert.raises("ArgumentError.WrongDType", ty.data.tokens, files.holding(data), { dtype = "float16" })
    assert.equal(0, #ty.data.tokens(files.holding(""), { dtype = "uint8" }))
  end)
end)
