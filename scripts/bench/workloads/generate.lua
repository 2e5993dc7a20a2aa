-- Greedy decoding with a pretrained GPT-2: generate.lua NAME PROMPT TOKENS

local ty = require "tycho"
local serve = require "scripts.bench.serve"

local model = ty.models.gpt2(arg[1])

---@return integer[]
local function generate()
  return select(2, model:generate(arg[2], { temperature = 0, max_tokens = tonumber(arg[3]), stop = false }))
end

serve(generate, { ids = ty.tensor(generate(), { dtype = "int64" }) })
