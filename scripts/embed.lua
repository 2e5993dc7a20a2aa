-- Writes the Lua modules named on the command line as C, so that the binaries carry them.

local BYTES_A_LINE = 32

---@param path string
---@return string
local function read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

print('#include "bind/embedded.h"')
for i, path in ipairs(arg) do
  local text = read(path)
  print(("static const unsigned char module_%d[] = {"):format(i))
  for first = 1, #text, BYTES_A_LINE do
    print(table.concat({ text:byte(first, first + BYTES_A_LINE - 1) }, ",") .. ",")
  end
  print("0};")
end

print("const ty_lua_module ty_lua_modules[] = {")
for i, path in ipairs(arg) do
  local file = path:gsub("^lua/", "")
  local name = file:gsub("%.lua$", ""):gsub("/init$", ""):gsub("/", ".")
  print(('{"%s", "@%s", module_%d, sizeof module_%d - 1},'):format(name, file, i, i))
end
print("{0}};")
