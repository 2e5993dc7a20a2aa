-- `ty.models`: pretrained models, by Hugging Face id or folder. Each kind's code loads when it is first asked for.

local models = {}

---A sentence encoder. docs/setfit.md describes it.
---@param name string
---@param settings? { device: string?, max_length: integer? }
---@return tycho.Encoder
function models.encoder(name, settings)
  return require("tycho.models.encoder").load(name, settings)
end

return models
