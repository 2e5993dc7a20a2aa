-- The files of a model, which is named by its folder or by its id on Hugging Face.

local check = require "tycho.check"
local core = require "tycho.core"
local json = require "tycho.json"
local printable = require "tycho.printable"

local M = {}

local WEIGHTS, SHARD_INDEX = "model.safetensors", "model.safetensors.index.json"

---@class tycho.Source
---@field name string
---@field is_folder boolean
local Source = { __name = "Source" }
Source.__index = Source

---@param kind string
---@param path string
---@param problem string
local function refuse(kind, path, problem)
  core.raise("FileError", kind, printable.line(path .. ": " .. problem), { path = path })
end

---@param name string
---@return boolean
local function is_id(name)
  local plain = name:find "^[%w_][%w_.-]*$" or name:find "^[%w_][%w_.-]*/[%w_][%w_.-]*$"
  return plain ~= nil and #name <= 200 and not name:find "%.%." and not name:find "%-%-"
end

---A model's own files name others, and must not lead out of its folder.
---@param source tycho.Source
---@param file string
---@param required boolean
---@return string?
local function find(source, file, required)
  local whole = "/" .. check.type("hub", "a file's name", file, "string") .. "/"
  if whole:find "/%.?%.?/" or whole:find "%c" then
    refuse("Malformed", source.name, ("'%s' is not the name of a file within the model"):format(file))
  end
  if not source.is_folder then
    return require("tycho.hub.cache").find(source.name, file, required)
  end
  local path = source.name:gsub("/$", "") .. "/" .. file
  return core.same_file(path, path) and path or nil
end

---The local path of a file, or nil if the model has none of that name.
---@param file string
---@return string?
function Source:find(file)
  return find(self, file, false)
end

---The same, for a file that must be there.
---@param file string
---@return string
function Source:path(file)
  local path = find(self, file, true)
  if not path then
    refuse("NotFound", self.name .. "/" .. file, "the model has no such file")
  end
  return path --[[@as string]]
end

---@param file string
---@return table? nil if the model has no such file
function Source:json(file)
  local path = self:find(file)
  return path and json.read(path)
end

---The tensors of model.safetensors, or of its shards, by name.
---@return table<string, tycho.Tensor>
function Source:weights()
  local index = not self:find(WEIGHTS) and self:json(SHARD_INDEX)
  if not index then
    local path = find(self, WEIGHTS, true)
    if not path then
      refuse("NotFound", self.name .. "/" .. WEIGHTS, "the model has no such file. Only safetensors weights are read")
    end
    return (core.read_safetensors("load", path))
  elseif type(index.weight_map) ~= "table" then
    refuse("Malformed", self:path(SHARD_INDEX), "it has no weight_map")
  end
  local shards, weights = {}, {}
  for name, file in pairs(index.weight_map) do
    if type(file) ~= "string" then
      refuse("Malformed", self:path(SHARD_INDEX), "it names no file for " .. name)
    end
    shards[file] = shards[file] or core.read_safetensors("load", self:path(file))
    weights[name] = shards[file][name] or refuse("Malformed", self:path(file), "it lacks the tensor " .. name)
  end
  return weights
end

---A folder of that name comes before the hub. Nothing is fetched until a file is asked for.
---@param name string
---@return tycho.Source
function M.source(name)
  if type(name) ~= "string" or name == "" or name:find "\0" then
    check.refuse(
      type(name) == "string" and "InvalidValue" or "WrongType",
      "model",
      "the name",
      "an id or a folder",
      name
    )
  end
  local is_folder = core.same_file(name, name .. "/.")
  if not is_folder and (not is_id(name) or core.same_file(name, name)) then
    refuse("NotFound", name, "this is no folder, and no id of a model such as 'owner/name'")
  end
  return setmetatable({ name = name, is_folder = is_folder }, Source)
end

return M
