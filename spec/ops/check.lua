-- What is checked for each row of the op table; rows/init.lua describes rows. Each check takes a row and options:
--
--   device   where the op runs ("cpu" by default)
--   dtypes   a list that narrows the row's
--   most     cases with more elements than this are left out, and with `least`, those with fewer
--
-- It raises a string at the first failure, and returns how many calls it compared. Nothing here needs busted.

local array = require "spec.ops.array"
local compare = require "spec.ops.compare"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"
local layout = require "spec.ops.layout"
local trial = require "spec.ops.trial"
local ty = require "tycho"

local check = {}

local function against_reference(t, layouts)
  local expected = t:expected()
  for _, name in ipairs(layouts) do
    t.note = name
    local tensors = t:tensors(name)
    compare.outputs(expected, t:results(tensors), t.row)
    for i, a in ipairs(t.row.writes and {} or t.arrays) do
      if a and t.size <= trial.SMALL then
        compare.arrays(a, layout.read(tensors[i]), 0, "afterwards, input " .. i)
      end
    end
  end
end

-- Values, shapes and dtypes against the reference, for dense and strided inputs, which must not change.
function check.values(row, options)
  return trial.each(row, options, function(t)
    if row.dense_only or t.size > trial.MEDIUM then
      return against_reference(t, { "dense" })
    elseif t.size > trial.SMALL then
      return against_reference(t, { "dense", t.dtype == "float32" and "transposed" or "gapped" })
    end
    against_reference(t, { "dense", "transposed", "gapped", "reversed" })
    t.arrays = input.arrays(t.case, t.dtype, true)
    against_reference(t, { "stretched" })
  end)
end

-- The dtypes that the row does not list are refused, so a row cannot leave one untested.
function check.refusals(row)
  local count = 0
  for dtype in pairs(dtypes.ONNX_CODES) do
    if not trial.lists(row.dtypes, dtype) then
      local t = trial.new(row, row.cases[1], dtype, "cpu")
      local ok, err = pcall(t.run, t, t:tensors "dense")
      assert(not ok, ("%s takes %s, which its row does not list"):format(row.name, dtype))
      assert(ty.is_error(err) and err.source and err.source.kind == "WrongDType", tostring(err))
      count = count + 1
    end
  end
  return count
end

-- However little memory is left, a call either fails with OutOfMemory and leaks nothing, or succeeds.
function check.memory(row)
  local t = trial.new(row, row.cases[1], (row.cases[1].dtypes or row.dtypes)[1], "cpu")
  local tensors, step = t:tensors(row.dense_only and "dense" or "transposed"), 416
  collectgarbage()
  local live = ty.memory().live
  for limit = 1, math.maxinteger, step do
    ty.set_memory_limit(limit)
    local ok, err = pcall(t.run, t, tensors)
    ty.set_memory_limit(nil)
    if ok then
      return limit // step
    end
    assert(ty.is_error(err) and tostring(err):find "memory", tostring(err))
    assert(ty.memory().live <= live, row.name .. " leaks when memory runs out")
  end
end

-- On the meta device, the outputs have the reference's shapes and dtypes.
function check.meta(row)
  return trial.each(row, { device = "meta", most = trial.SMALL }, function(t)
    if row.data_dependent then
      local ok, err = pcall(t.run, t, t:tensors "dense")
      return assert(not ok and tostring(err):find "no concrete shape", "it ran without data")
    end
    local outputs = t:results(t:tensors "dense")
    for i, expected in ipairs(t:expected()) do
      if expected and not (row.writes and t.case[i].host) then
        compare.outlines(expected, outputs[i], "output " .. i)
        assert(outputs[i].device == (row.on_host and "cpu" or "meta"), "an output is on the wrong device")
      end
    end
  end)
end

-- The positions of the inputs that can have a gradient.
local function variables(t)
  local found = {}
  for i, source in ipairs(t.case) do
    if source and not source.constant and not source.host and dtypes.is_float(t.arrays[i].dtype) then
      found[#found + 1] = i
    end
  end
  return found
end

-- The sum of the outputs' elements, each with a weight of its own that every floating dtype holds exactly.
local function weighted_sum(t, tensors)
  local sum
  for i, output in ipairs(t:run(tensors)) do
    if dtypes.is_float(output.dtype) and (i == 1 or not t.row.statistics) then
      t.weights[i] = t.weights[i] or layout.dense(input.sample(input.random(output.shape), "bfloat16", -i), t.device)
      local term = (output:to "float64" * t.weights[i]:to "float64"):sum()
      sum = sum and sum + term or term
    end
  end
  return sum
end

local function gradients(t, wanted, layout_name)
  local tensors, found = t:tensors(layout_name), {}
  for _, i in ipairs(wanted) do
    tensors[i] = tensors[i]:detach()
    tensors[i].requires_grad = true
  end
  local sum = weighted_sum(t, tensors)
  if sum.requires_grad then -- or else the gradients must be zeros
    sum:backward()
  end
  for _, i in ipairs(wanted) do
    found[i] = tensors[i].grad or ty.zeros(tensors[i].shape, { dtype = tensors[i].dtype })
  end
  return found
end

local STEP = 1e-6

local function finite_differences(t, i)
  local tensors, a = t:tensors "dense", t.arrays[i]
  local function moved(position, value)
    local data = array.copy(a.data)
    data[position] = value
    tensors[i] = layout.dense(array.new(a.shape, data, a.dtype))
    return weighted_sum(t, tensors):item()
  end
  return array.build(a.shape, function(_, position)
    return (moved(position, a.data[position] + STEP) - moved(position, a.data[position] - STEP)) / (2 * STEP)
  end, a.dtype)
end

local function each_smooth(row, options, visit)
  return trial.each(row, options, visit, function(t)
    return row.differentiable ~= false and t.case.smooth ~= false and #variables(t) > 0 and dtypes.is_float(t.dtype)
  end)
end

-- On the CPU in float64, against finite differences. Each input also goes alone, when the op saves the least.
function check.gradients(row)
  return each_smooth(row, { dtypes = { "float64" }, most = trial.SMALL }, function(t)
    local all = variables(t)
    local together = gradients(t, all, "transposed")
    for _, i in ipairs(all) do
      local expected, label = finite_differences(t, i), "the gradient of input " .. i
      compare.arrays(expected, layout.read(together[i]), 1e-6, label, true)
      compare.arrays(expected, layout.read(gradients(t, { i }, "dense")[i]), 1e-6, label .. " alone", true)
    end
  end)
end

-- In each floating dtype on the device, against the float64 gradients of the same numbers on the CPU.
function check.narrow_gradients(row, options)
  options = setmetatable(
    { most = math.min(options and options.most or math.huge, trial.MEDIUM) },
    { __index = options }
  )
  return each_smooth(row, options, function(t)
    local all, wide = variables(t), t:widened()
    local expected, actual = gradients(wide, all, "dense"), gradients(t, all, "dense")
    for _, i in ipairs(all) do
      local a = array.as(t.arrays[i].dtype, layout.read(expected[i]))
      compare.arrays(a, layout.read(actual[i]), compare.tolerance(t.dtype, true), "the gradient of input " .. i, true)
    end
  end)
end

local function bytes_with(threads, t)
  local before, parts = ty.threads(), {}
  ty.set_threads(threads)
  local ok, err = pcall(function()
    for _, output in ipairs(t:results(t:tensors "dense")) do
      parts[#parts + 1] = output and output:bytes() or ""
    end
    local all = t.row.differentiable == false and {} or variables(t)
    local found = #all > 0 and gradients(t, all, "dense")
    for _, i in ipairs(all) do
      parts[#parts + 1] = found[i]:bytes()
    end
  end)
  ty.set_threads(before)
  return ok and table.concat(parts) or error(err, 0)
end

-- Outputs and gradients of the large cases have the same bits with one thread as with two.
function check.threads(row)
  return trial.each(row, { least = trial.MEDIUM + 1 }, function(t)
    assert(bytes_with(1, t) == bytes_with(2, t), "1 and 2 threads give different bits")
  end)
end

return check
