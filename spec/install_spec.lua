local child = require "spec.support.child"
local files = require "spec.support.files"

local HOST = [[
#include <lauxlib.h>
#include <lualib.h>
#include <tycho.h>

int main(void) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "tycho", luaopen_tycho, 1);
  int failed = luaL_dostring(L, "print(tycho.nn.Linear(2, 3).weight:numel())");
  lua_close(L);
  return failed;
}
]]

describe("make install #unsanitized", function()
  local prefix = files.folder()

  local function shell(command)
    local env = { PREFIX = prefix, PKG_CONFIG_PATH = prefix .. "/lib/pkgconfig", MAKEFLAGS = "" }
    local result = child.run({ "sh", "-ec", command }, { env = env })
    assert.equal(0, result.status, result.stderr)
    return result.stdout
  end

  setup(function()
    shell(("make install --assume-old=all BUILD='%s'"):format(child.build))
    files.write(prefix .. "/host.c", HOST)
  end)

  it("installs the program, and the module for stock Lua", function()
    local script = [[ -e "print(require('tycho').nn.Linear(2, 3).weight:numel())"]]
    assert.equal("6\n", shell('cd / && "$PREFIX/bin/tycho"' .. script))
    assert.equal("6\n", shell('cd / && LUA_CPATH="$PREFIX/lib/lua/5.4/?.so" lua5.4' .. script))
  end)

  it("installs libraries that a host links through pkg-config", function()
    local compile = 'cd "$PREFIX" && cc host.c -o host '
    assert.equal("6\n", shell(compile .. "$(pkg-config --cflags --libs tycho lua5.4) && LD_LIBRARY_PATH=lib ./host"))
    local static = "$(pkg-config --static --cflags --libs tycho lua5.4 | sed s/-ltycho/-l:libtycho.a/)"
    assert.equal("6\n", shell(compile .. static .. " && ./host"))
  end)
end)

describe("scripts/setup", function()
  -- Runs it where the only programs are these scripts, which log their calls.
  local function setup_with(programs, ...)
    local folder = files.folder()
    for name, body in pairs(programs) do
      files.write(folder .. "/" .. name, ('#!/bin/sh\necho %s "$@" >> %s/log\n%s\n'):format(name, folder, body))
      child.run { "chmod", "+x", folder .. "/" .. name }
    end
    files.write(folder .. "/log", "")
    local result = child.run({ "/bin/sh", "scripts/setup", ... }, { env = { PATH = folder } })
    result.log = files.read(folder .. "/log")
    return result
  end

  local function without_jansson(more)
    local programs =
      { cc = "", make = "", ["lua5.4"] = "", ["pkg-config"] = '[ "$2" != jansson ] || [ -e "$PATH/done" ]' }
    for name, body in pairs(more) do
      programs[name] = body
    end
    return programs
  end
  local installer = { env = 'shift; "$@"', ["apt-get"] = '[ "$1" = update ] || : > "$PATH/done"' }

  it("does nothing when all is present", function()
    local result = setup_with(without_jansson { ["pkg-config"] = "", ["apt-get"] = "" }, "test")
    assert.same({ 0, "", "" }, { result.status, result.stdout, result.stderr })
    assert.not_matches("apt%-get", result.log)
  end)

  it("installs only what is missing, with sudo only if it must", function()
    for id, uses_sudo in pairs { [0] = false, [1000] = true } do
      local programs = without_jansson(installer)
      programs.id, programs.sudo = "echo " .. id, '"$@"'
      local result = setup_with(programs, "build")
      assert.equal(0, result.status, result.stderr)
      assert.matches("apt%-get: libjansson%-dev\n", result.stdout)
      assert.matches("\napt%-get install [^\n]*recommends libjansson%-dev\n", result.log)
      assert.equal(uses_sudo, result.log:find("sudo") ~= nil)
    end
  end)

  it("lists what is missing on another system", function()
    local result = setup_with(without_jansson {}, "build")
    assert.equal(1, result.status)
    assert.contains(result.stderr, "Jansson (Debian: libjansson-dev)")
  end)
end)
