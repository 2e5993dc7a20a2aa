local child = require "spec.support.child"
local files = require "spec.support.files"

local function output(args, options)
  local result = child.tycho(args, options)
  assert.equal(0, result.status, result.stderr)
  return result.stdout
end

local function complaint(args, options)
  local result = child.tycho(args, options)
  assert.equal(1, result.status)
  return result.stderr
end

describe("the tycho program", function()
  it("has the module built in, from any folder", function()
    local script = "print(require('tycho').nn.Linear(2, 3).weight:numel())"
    assert.equal("6\n", child.run({ "env", "-C", "/", child.build .. "/tycho", "-E", "-e", script }).stdout)
  end)

  it("gives a script the arguments that lua gives it", function()
    local script = files.holding("print(#arg, arg[0], arg[-1], arg[-2], x, ...)")
    local words = { "-e", "x = 5", script, "a b", "--threads", "" }
    assert.equal(child.run({ "lua5.4", table.unpack(words) }).stdout, output(words))
  end)

  it("runs -e and -l in order, and follows LUA_PATH and LUA_INIT unless -E is given", function()
    local folder = files.folder()
    files.write(folder .. "/twice.lua", "return 2 * x")
    local env = { LUA_PATH = folder .. "/?.lua", LUA_INIT = "x = 1" }
    assert.equal(
      "8\t8\n",
      output({ "-e", "x = x + 3", "-ltwice", "-l", "y=twice", "-e", "print(twice, y)" }, { env = env })
    )
    assert.equal("nil\n", output({ "-E", "-e", "print(x)" }, { env = env }))
  end)

  it("runs the standard input", function()
    assert.equal("a\n", output({ "-", "a" }, { stdin = "print(...)" }))
    assert.equal("3\n", output({}, { stdin = "print(1 + 2)" }))
  end)

  it("prompts with -i, and goes on after an error", function()
    local result = child.tycho(
      { "-i" },
      { stdin = "error('oops')\nfor i = 1, 2 do\nx = i end\nty.ones{x}:numel() * 21\n" }
    )
    assert.equal(0, result.status)
    assert.contains(result.stderr, "oops")
    assert.contains(result.stdout, "42\n")
  end)

  it("shows its version and its options", function()
    assert.matches("^Tycho %d+%.%d+%.%d+ on Lua 5%.4", output { "-v" })
    assert.contains(output { "--help" }, "--max-memory")
  end)

  it("sets the threads", function()
    assert.equal("3\n", output { "--threads", "3", "-e", "print(require('tycho').threads())" })
  end)

  it("limits memory, and goes on after a refusal", function()
    local script = [[
      local ty = require "tycho"
      local _, err = pcall(ty.zeros, { 1 << 22 })
      print((err.source or err).kind, ty.ones({ 1 << 18 }):sum():item())]]
    assert.equal("OutOfMemory\t262144.0\n", output { "--max-memory=8M", "-e", script })
  end)

  it("refuses a bad option by its name", function()
    for _, value in ipairs { "0", "-1", "two", "1.5", "" } do
      assert.contains(complaint { "--threads", value }, "--threads must be a positive integer")
    end
    for _, value in ipairs { "0", "M", "1X", "1MM", "99999999999T" } do
      assert.contains(complaint { "--max-memory", value }, "--max-memory must be a size")
    end
    assert.contains(complaint { "--threads", "100000", "-e", "" }, "threads")
    assert.contains(complaint { "--fast" }, "unknown option '--fast'")
    assert.contains(complaint { "-e" }, "-e needs a value")
  end)

  it("ends with 1 after an error, and says where it was", function()
    assert.contains(complaint { files.path("absent.lua") }, "absent.lua")
    assert.contains(complaint { "-e", "x =" }, "unexpected symbol")
    assert.contains(complaint { "-e", "error({})" }, "(error object is a table value)")
    local text = complaint { files.holding("local ty = require 'tycho'\nty.ones{2}:size(9)", "axis.lua") }
    assert.contains(text, "axis.lua:2:")
    assert.contains(text, "ArgumentError.AxisOutOfRange")
    assert.contains(text, "stack traceback")
  end)

  it("passes on a script's own status", function()
    assert.equal(7, child.tycho({ "-e", "os.exit(7)" }).status)
  end)

  it("stops a script at Ctrl-C", function()
    local script = "local _ = io.popen('kill -INT $PPID') while true do end"
    assert.contains(complaint({ "-e", script }, { timeout = 20 }), "interrupted!")
  end)
end)
