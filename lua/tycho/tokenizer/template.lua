-- Post-processors: the special tokens that go around a text.

local M = {}

---@class tycho.tokenizer.Template
---@field before integer[]
---@field after integer[]

---@type table<string, fun(part: tycho.tokenizer.Part, template: tycho.tokenizer.Template)>
local PROCESSORS = {}

function PROCESSORS.BertProcessing(part, template)
  table.insert(template.before, 1, part:child("cls"):id(2))
  table.insert(template.after, part:child("sep"):id(2))
end

PROCESSORS.RobertaProcessing = PROCESSORS.BertProcessing

-- It changes offsets, and no ids.
function PROCESSORS.ByteLevel() end

function PROCESSORS.TemplateProcessing(part, template)
  local before, texts = {}, 0
  for _, piece in ipairs(part:children "single") do
    if piece.fields.Sequence then
      texts = texts + 1
    else
      local name = piece:child("SpecialToken"):get("id", "string")
      local ids = part:child("special_tokens"):child(name):child "ids"
      for i in ipairs(ids.fields) do
        table.insert(texts == 0 and before or template.after, ids:id(i))
      end
    end
  end
  if texts ~= 1 then
    part:unsupported(("a TemplateProcessing that holds the text %d times"):format(texts))
  end
  template.before = table.move(template.before, 1, #template.before, #before + 1, before)
end

function PROCESSORS.Sequence(part, template)
  for _, child in ipairs(part:children "processors") do
    child:read("post_processor", PROCESSORS, template)
  end
end

---@param root tycho.tokenizer.Part
---@return tycho.tokenizer.Template
function M.read(root)
  local template = { before = {}, after = {} }
  if root.fields.post_processor ~= nil then
    root:child("post_processor"):read("post_processor", PROCESSORS, template)
  end
  return template
end

return M
