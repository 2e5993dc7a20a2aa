-- Runs StyLua on Lua 5.4 files, even where it was built for Lua 5.1 alone, as conda-forge's is.
--
--   lua5.4 scripts/stylua.lua [--check] FILE...
--
-- Newer syntax, except `goto`, is disguised as older and restored afterwards. A formatter keeps the order of what it
-- is given, so the nth stand-in of its output is the nth of its input, whether in code, a string or a comment.

-- A stand-in, and the patterns that it stands for.
local DISGUISES = {
  { "_attrib_", " <close>", " <const>" },
  { "hexfloat", "0[xX][%x.]+[pP][-+]?%d+" },
  { "/", "//" },
  { "+", "<<", ">>", "[&|]" },
  { "-", "~%f[^=~]" },
}

---@param text string
---@param disguise string[]
---@return string disguised
---@return string[] originals one for each stand-in in it, counting those that were there already
local function apply(text, disguise)
  local pieces, originals, at = {}, {}, 1
  local patterns = { table.unpack(disguise, 2) }
  patterns[#patterns + 1] = disguise[1]:gsub("%p", "%%%0")
  while at <= #text do
    local found
    for _, pattern in ipairs(patterns) do
      found = found or text:match("^" .. pattern, at)
    end
    originals[#originals + 1] = found
    pieces[#pieces + 1] = found and disguise[1] or text:sub(at, at)
    at = at + (found and #found or 1)
  end
  return table.concat(pieces), originals
end

---@param path string
---@return string
local function read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

---@param path string
---@param text string
local function write(path, text)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(text))
end

---@param text string
---@return string? formatted nil after StyLua has printed why not
local function format(text)
  local originals = {}
  for i, disguise in ipairs(DISGUISES) do
    text, originals[i] = apply(text, disguise)
  end
  local scratch = os.tmpname()
  write(scratch, text)
  local stylua = assert(io.popen("stylua - < " .. scratch))
  text = stylua:read("a")
  local ok = stylua:close()
  os.remove(scratch)
  for i = #DISGUISES, 1, -1 do
    local count = 0
    text = text:gsub(DISGUISES[i][1]:gsub("%p", "%%%0"), function()
      count = count + 1
      return originals[i][count]
    end)
    ok = ok and count == #originals[i]
  end
  return ok and text or nil
end

local check = arg[1] == "--check"
local failed = false
for i = check and 2 or 1, #arg do
  local text = read(arg[i])
  local formatted = format(text)
  if not formatted or (check and formatted ~= text) then
    io.stderr:write(arg[i], formatted and ": run `make format`\n" or ": StyLua cannot format this\n")
    failed = true
  elseif formatted ~= text then
    write(arg[i], formatted)
  end
end
os.exit(not failed)
