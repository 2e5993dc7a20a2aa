-- A trial is one case of a row, in one dtype, on one device.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"
local layout = require "spec.ops.layout"
local ty = require "tycho"

local trial = {}
trial.__index = trial

-- A case's size is the elements of its largest input. A small one runs in every dtype and layout, and against
-- finite differences. A medium one runs in the floating dtypes. A larger one, which threads share, in float32.
trial.SMALL, trial.MEDIUM = 200, 20000

function trial.lists(list, item)
  for _, listed in ipairs(list) do
    if listed == item then
      return true
    end
  end
  return false
end

function trial.size_of(case)
  local size = case.size or 0
  for _, source in ipairs(case) do
    size = math.max(size, source and array.count(source.shape) or 0)
  end
  return size
end

local function dtypes_for(row, case)
  local size = trial.size_of(case)
  if case.dtypes or size <= trial.SMALL or not trial.lists(row.dtypes, "float32") then
    return case.dtypes or row.dtypes
  end
  return size <= trial.MEDIUM and dtypes.FLOATS or { "float32" }
end

function trial.new(row, case, dtype, device)
  local t = { row = row, case = case, dtype = dtype, device = device, size = trial.size_of(case), weights = {} }
  t.attrs = type(case.attrs) == "function" and case.attrs(dtype) or case.attrs or {}
  t.arrays = input.arrays(case, dtype)
  return setmetatable(t, trial)
end

-- The same numbers in float64 on the CPU.
function trial:widened()
  local wide = trial.new(self.row, self.case, "float64", "cpu")
  for i, a in ipairs(self.arrays) do
    wide.arrays[i] = a and array.as(wide.arrays[i].dtype, a)
  end
  return wide
end

function trial:tensors(layout_name)
  local tensors = {}
  for i, a in ipairs(self.arrays) do
    tensors[i] = a and layout[layout_name](a, self.case[i].host and "cpu" or self.device)
  end
  return tensors
end

function trial:run(tensors)
  local row = self.row
  local settings = { domain = row.domain, opset = row.opset, outputs = self.case.outputs or row.outputs }
  settings.device = row.creates and self.device or nil
  return { ty.op(row.op, tensors, self.attrs, settings) }
end

-- The outputs, or the inputs of an op that writes to them.
function trial:results(tensors)
  local outputs = self:run(tensors)
  return self.row.writes and tensors or outputs
end

function trial:expected()
  local attrs = setmetatable({ outputs = self.case.outputs }, { __index = self.attrs })
  local expected = { self.row.reference(attrs, table.unpack(self.arrays)) }
  expected = self.row.writes and expected or { table.unpack(expected, 1, self.case.outputs or self.row.outputs or 1) }
  for i, a in ipairs(expected) do
    if a and (a.dtype == nil or a.dtype == "wide") then
      expected[i] = array.as(a.dtype and dtypes.wide(self.dtype) or self.dtype, a)
    end
  end
  return expected
end

-- Calls `visit` on each trial of a row that the options and `suits` allow, and counts them.
function trial.each(row, options, visit, suits)
  options = options or {}
  local count = 0
  for number, case in ipairs(row.cases) do
    local size = trial.size_of(case)
    local fits = size >= (options.least or 0) and size <= (options.most or math.huge)
    for _, dtype in ipairs(fits and dtypes_for(row, case) or {}) do
      local t = trial.lists(options.dtypes or row.dtypes, dtype)
        and trial.new(row, case, dtype, options.device or "cpu")
      if t and (not suits or suits(t)) then
        local ok, err = pcall(visit, t)
        if not ok then
          error(("%s, case %d, %s%s: %s"):format(row.name, number, dtype, t.note and ", " .. t.note or "", err), 0)
        end
        count = count + 1
      end
    end
  end
  return count
end

return trial
