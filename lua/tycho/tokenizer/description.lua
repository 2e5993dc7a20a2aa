-- Finds a tokenizer's files, and says in one table what they describe.

local core = require "tycho.core"
local decoder = require "tycho.tokenizer.decoder"
local hub = require "tycho.hub"
local json = require "tycho.json"
local model = require "tycho.tokenizer.model"
local part = require "tycho.tokenizer.part"
local source = require "tycho.data.source"
local steps = require "tycho.tokenizer.steps"
local template = require "tycho.tokenizer.template"
local vocab = require "tycho.tokenizer.vocab"

local M = {}

---@class tycho.tokenizer.AddedToken
---@field id integer
---@field content string
---@field special boolean
---@field normalized boolean
---@field single_word boolean
---@field lstrip boolean
---@field rstrip boolean

---@class tycho.TokenizerDescription
---@field path string
---@field added tycho.tokenizer.AddedToken[]
---@field normalizer tycho.tokenizer.Step[]
---@field pre_tokenizer tycho.tokenizer.Step[]
---@field model tycho.tokenizer.Model
---@field template tycho.tokenizer.Template
---@field decoder tycho.tokenizer.Decoder
---@field pad_token string?

---@param name string
---@return string path of a tokenizer.json or a vocab.txt
---@return string? config the path of the tokenizer_config.json beside it
local function locate(name)
  local is_file = core.same_file(name, name) and not core.same_file(name, name .. "/.")
  if is_file or name:lower():find "%.json$" or name:lower():find "%.txt$" then
    local config = name:gsub("[^/]*$", "tokenizer_config.json", 1)
    return name, core.same_file(config, config) and config or nil
  end
  local files = hub.source(name)
  local path = files:find "tokenizer.json" or files:find "vocab.txt"
  if not path then
    source.refuse("NotFound", name, nil, "the model has neither a tokenizer.json nor a vocab.txt")
  end
  ---@cast path string
  return path, files:find "tokenizer_config.json"
end

---@param root tycho.tokenizer.Part
---@param ids table<string, integer>
---@return tycho.tokenizer.AddedToken[]
local function added_tokens(root, ids)
  local added = {}
  for i, token in ipairs(root:children("added_tokens", {})) do
    local content, special = token:get("content", "string"), token:get("special", "boolean", false)
    added[i] = {
      id = ids[content] or token:id "id",
      content = content,
      special = special,
      normalized = token:get("normalized", "boolean", not special),
      single_word = token:get("single_word", "boolean", false),
      lstrip = token:get("lstrip", "boolean", false),
      rstrip = token:get("rstrip", "boolean", false),
    }
  end
  return added
end

---@param name string a model's id, its folder, or the file itself
---@return tycho.TokenizerDescription
function M.read(name)
  local path, config_path = locate(name)
  local config = part.new(config_path or path, config_path and json.read(config_path) or {})
  local root = part.new(path, path:lower():find "%.txt$" and vocab.read(path, config) or json.read(path))
  local words = model.read(root)
  return {
    path = path,
    model = words,
    added = added_tokens(root, words.ids),
    normalizer = steps.read(root, "normalizer"),
    pre_tokenizer = steps.read(root, "pre_tokenizer"),
    template = template.read(root),
    decoder = decoder.read(root),
    pad_token = vocab.named_token(config, "pad_token") or vocab.named_token(root:child("padding", {}), "pad_token"),
  }
end

return M
