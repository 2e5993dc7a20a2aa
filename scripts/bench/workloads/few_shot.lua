-- SetFit's training, without loading the model. The arguments are the examples and the steps. Prints the seconds,
-- and then the status of the process.

local ty = require "tycho"

local texts, labels, load, started = {}, {}, ty.models.encoder, 0
for i, record in ipairs(ty.data.read(arg[1])) do
  texts[i], labels[i] = record.text, record.label
end

---@diagnostic disable-next-line: duplicate-set-field
function ty.models.encoder(...)
  local encoder = load(...)
  started = ty.clock()
  return encoder
end

ty.setfit.train { texts = texts, labels = labels, steps = math.tointeger(arg[2]) }
print(ty.clock() - started)
print(assert(io.open("/proc/self/status")):read("a"))
