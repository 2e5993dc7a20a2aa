-- Files for specs, in a temporary folder that goes when the run ends.

local busted = require "busted"
local dir = require "pl.dir"
local lfs = require "lfs"

local files = {}

local root
local count = 0

busted.subscribe({ "exit" }, function()
  if root then
    dir.rmtree(root)
  end
  return nil, true
end)

-- A path in the temporary folder at which nothing exists yet.
function files.path(name)
  if not root then
    local mktemp <close> = assert(io.popen("mktemp -d -t tycho-spec.XXXXXX"))
    root = assert(mktemp:read("l"))
  end
  count = count + 1
  return ("%s/%d-%s"):format(root, count, name or "file")
end

-- A new, empty folder.
function files.folder()
  local path = files.path("folder")
  assert(lfs.mkdir(path))
  return path
end

function files.read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

function files.write(path, bytes)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(bytes))
  return path
end

-- The path of a new file with these bytes.
function files.holding(bytes, name)
  return files.write(files.path(name), bytes)
end

-- The names in a folder, sorted.
function files.list(folder)
  local names = {}
  for name in lfs.dir(folder) do
    if name ~= "." and name ~= ".." then
      names[#names + 1] = name
    end
  end
  table.sort(names)
  return names
end

return files
