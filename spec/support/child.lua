-- Runs programs in child processes. Each function returns `{ status, stdout, stderr }`; a process that a signal
-- ended has the status 128 + signal. Options: `env` (a table), `stdin` (a string), `timeout` (seconds).

local files = require "spec.support.files"

local child = {}

local DEFAULT_TIMEOUT = 600 -- only against a hang, and long enough for a sanitized op table

-- The folder of the build under test.
child.build = os.getenv("TYCHO_BUILD") or "build"

local function quote(word)
  return "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
end

-- `argv` is the program and its arguments.
function child.run(argv, options)
  options = options or {}
  local words = { "timeout", options.timeout or DEFAULT_TIMEOUT, "env" }
  for name, value in pairs(options.env or {}) do
    words[#words + 1] = quote(name .. "=" .. value)
  end
  for _, word in ipairs(argv) do
    words[#words + 1] = quote(word)
  end
  local stdin, stdout, stderr = files.holding(options.stdin or ""), files.path(), files.path()
  local command = ("%s <%s >%s 2>%s"):format(table.concat(words, " "), quote(stdin), quote(stdout), quote(stderr))
  local _, how, code = os.execute(command)
  return { status = how == "signal" and 128 + code or code, stdout = files.read(stdout), stderr = files.read(stderr) }
end

-- Runs the `tycho` program with these arguments.
function child.tycho(args, options)
  return child.run({ child.build .. "/tycho", table.unpack(args) }, options)
end

-- Runs Lua source in the `tycho` program, or with `{ stock = true }` in lua5.4 over tycho.so.
function child.script(source, options)
  local path = files.holding(source, "script.lua")
  if options and options.stock then
    return child.run({ "env", "LUA_CPATH=" .. child.build .. "/?.so;;", "lua5.4", path }, options)
  end
  return child.tycho({ path }, options)
end

-- The output of a script that must succeed.
function child.output(source, options)
  local result = child.script(source, options)
  assert(result.status == 0, ("the script ended with status %d:\n%s"):format(result.status, result.stderr))
  return result.stdout
end

return child
