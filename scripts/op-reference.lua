-- Prints docs/ops.md from the op records. Run it with `make docs`.

require "tycho"
local core = require "tycho.core"

local INTRODUCTION = [[
# Op reference

`make docs` writes this page from the op records. `ty.op(name, inputs, attributes)` runs an op, and a graph's nodes use
the same names. An op with several rows has a meaning for each range of opsets.

An input in brackets is optional, `…` follows those that repeat, and `host` marks one that lives on the CPU. The dtypes
are those of the first input. Under Gradient, "parts" means that autograd goes through the ops that this one is made of.
]]

local DOMAINS = {
  { name = "", title = "ONNX's default domain" },
  { name = "tycho", title = "The `tycho` domain" },
}

---Sets of dtypes that have a name, the larger ones first.
local SETS = {
  { "all", "bool", "u?int%d+", "b?float%d+" },
  { "numbers", "u?int%d+", "b?float%d+" },
  { "floats", "b?float%d+" },
  { "integers", "u?int%d+" },
  { "signed", "int%d+" },
  { "unsigned", "uint%d+" },
}
local DTYPES = "float32 float64 float16 bfloat16 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"

---@param dtypes string[]
---@return string
local function dtypes_text(dtypes)
  local left, words = {}, {}
  for _, dtype in ipairs(dtypes) do
    left[dtype] = true
  end
  for _, set in ipairs(SETS) do
    local members, complete = {}, true
    for dtype in DTYPES:gmatch "%S+" do
      for i = 2, #set do
        if dtype:find("^" .. set[i] .. "$") then
          members[#members + 1], complete = dtype, complete and left[dtype]
        end
      end
    end
    words[#words + 1] = complete and set[1] or nil
    for _, dtype in ipairs(complete and members or {}) do
      left[dtype] = nil
    end
  end
  for dtype in DTYPES:gmatch "%S+" do
    words[#words + 1] = left[dtype] and dtype or nil
  end
  return table.concat(words, ", ")
end

---@param record table
---@return string
local function inputs_text(record)
  local words = {}
  for i, input in ipairs(record.inputs) do
    words[i] = (input.optional and "[%s]" or "%s"):format(input.name .. (input.host and " (host)" or ""))
  end
  return table.concat(words, ", ") .. (record.repeated > 0 and " …" or "")
end

---@param record table
---@return string
local function attributes_text(record)
  local words = {}
  for name, kind in pairs(record.attributes) do
    local default = record.defaults[name]
    default = math.type(default) == "float" and ("%.6g"):format(default)
      or type(default) == "string" and ("%q"):format(default)
      or default
    words[#words + 1] = (math.type(default) or type(default) == "string") and ("%s = %s"):format(name, default)
      or ("%s (%s)"):format(name, kind)
  end
  table.sort(words)
  return table.concat(words, ", ")
end

---@param record table
---@return string
local function row(record)
  local cells = {
    "`" .. record.op_type .. "`",
    record["until"] == record.since and record.since
      or record["until"] and record.since .. " to " .. record["until"]
      or record.since .. " on",
    record.doc or "",
    inputs_text(record),
    attributes_text(record),
    dtypes_text(record.inputs[1] and record.inputs[1].dtypes or {}),
    record.gradient and "yes" or record.composite and "parts" or "no",
  }
  for i, cell in ipairs(cells) do
    cells[i] = tostring(cell):gsub("[|*<]", "\\%0")
  end
  return "| " .. table.concat(cells, " | ") .. " |"
end

local records = core.ops()
table.sort(records, function(a, b)
  return a.op_type < b.op_type or a.op_type == b.op_type and a.since < b.since
end)

io.write(INTRODUCTION)
for _, domain in ipairs(DOMAINS) do
  print(("\n## %s\n"):format(domain.title))
  print "| Op | Opsets | What it does | Inputs | Attributes | Dtypes | Gradient |\n|---|---|---|---|---|---|---|"
  for _, record in ipairs(records) do
    io.write(record.domain == domain.name and row(record) .. "\n" or "")
  end
end
