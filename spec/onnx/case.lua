-- Runs one case of ONNX's test suite: a folder with model.onnx and test_data_set_N/{input,output}_N.pb.

local ty = require "tycho"

local case = {}

local RELATIVE, ABSOLUTE = 1e-3, 1e-7 -- the suite's own, unless a case's data.json says otherwise
local BFLOAT16_RELATIVE = 2 ^ -6

local function read(path)
  local file <close> = io.open(path, "rb")
  return file and file:read "a"
end

local function tensors(pattern)
  local list = {}
  while read(pattern:format(#list)) do
    list[#list + 1] = ty.onnx.load_tensor(pattern:format(#list))
  end
  return list
end

local function elements(t)
  return t:detach():to("cpu"):reshape({ t:numel() }):totable()
end

local function type_of(t)
  return ("%s [%s]"):format(t.dtype, table.concat(t.shape, ", "))
end

local function compare(ours, theirs, settings)
  local relative = math.max(settings.rtol or RELATIVE, theirs.dtype == "bfloat16" and BFLOAT16_RELATIVE or 0)
  local got, exact = elements(ours), not theirs.dtype:find "float"
  for i, expected in ipairs(elements(theirs)) do
    local same = got[i] == expected or got[i] ~= got[i] and expected ~= expected
    local allowed = not exact and (settings.atol or ABSOLUTE) + relative * math.abs(expected)
    if not same and not (allowed and allowed < math.huge and math.abs(got[i] - expected) <= allowed) then
      return ("element %d is %s, expected %s"):format(i - 1, got[i], expected)
    end
  end
end

-- ---- Cases whose expected values come from NumPy's random stream ----

local DRAWS = 400

-- Each gives, for one element, the chance that it is drawn, and its value then. Otherwise it is zero.
local function bernoulli(inputs, name)
  local chances = elements(inputs[1])
  local inverted = name:find "expanded" -- that graph is `uniform > p`, which holds with the chance 1 - p
  return function(i)
    return inverted and 1 - chances[i] or chances[i], 1
  end
end

local function dropout(inputs)
  local values, keep = elements(inputs[1]), 1 - inputs[2]:item()
  return function(i, dtype)
    return keep, dtype == "bool" and 1 or values[i] / keep
  end
end

local function law_of(folder, inputs)
  local name = folder:match "([^/]*)/*$"
  local law = name:find "^test_bernoulli" and bernoulli or name:find "^test_training_dropout" and dropout
  return law and not name:find "zero_ratio" and law(inputs, name)
end

local function check_law(law, draw)
  local counts, chances, dtype = {}, {}, draw().dtype
  for _ = 1, DRAWS do
    for i, value in ipairs(elements(draw():to "float64")) do
      local chance, drawn = law(i, dtype)
      if value ~= 0 and math.abs(value - drawn) > RELATIVE * math.abs(drawn) then
        return ("element %d is %s, expected 0 or %s"):format(i - 1, value, drawn)
      end
      counts[i], chances[i] = (counts[i] or 0) + (value ~= 0 and 1 or 0), chance
    end
  end
  -- A case with a seed draws the same each time, so then only all the elements together tell anything.
  local total, mean, variance, varies, worst = 0, 0, 0, false, 0
  for i, chance in ipairs(chances) do
    total, mean, variance = total + counts[i] / DRAWS, mean + chance, variance + chance * (1 - chance)
    varies = varies or counts[i] % DRAWS ~= 0
    worst = math.max(worst, math.abs(counts[i] - DRAWS * chance) / math.sqrt(1 + DRAWS * chance * (1 - chance)))
  end
  local deviations = varies and worst or math.abs(total - mean) / math.sqrt(variance)
  return deviations > 4.5 and ("its draws are %.1f standard deviations off"):format(deviations) or nil
end

local function check_data_set(graph, folder, prefix, settings)
  local inputs, named = tensors(prefix:gsub("%%", "%%%%") .. "input_%d.pb"), {}
  for i, input in ipairs(inputs) do
    named[graph.inputs[i] or graph.optional_inputs[i - #graph.inputs]] = input:to(settings.device)
  end
  local outputs, law = graph:run(named), law_of(folder, inputs)
  for i, expected in ipairs(tensors(prefix:gsub("%%", "%%%%") .. "output_%d.pb")) do
    local name, fault = graph.outputs[i]
    if type_of(outputs[name]) ~= type_of(expected) then
      fault = ("it is %s, expected %s"):format(type_of(outputs[name]), type_of(expected))
    elseif law then
      fault = check_law(law, function()
        return graph:run(named)[name]
      end)
    else
      fault = compare(outputs[name], expected, settings)
    end
    if fault then
      return ("output %q: %s"):format(name, fault)
    end
  end
end

local function check(folder, device)
  local settings = require("tycho.core").parse_json(read(folder .. "/data.json") or "{}")
  settings.device = device or "cpu"
  local graph, set = ty.onnx.load(folder .. "/model.onnx"):to(settings.device), 0
  ty.seed(0)
  repeat
    local fault = check_data_set(graph, folder, ("%s/test_data_set_%d/"):format(folder, set), settings)
    if fault then
      return fault
    end
    set = set + 1
  until not read(("%s/test_data_set_%d/output_0.pb"):format(folder, set))
  assert(read(folder .. "/test_data_set_0/output_0.pb"), "the case has no expected output")
end

---Returns "passed", "refused" (for an op or a type that the error names) or "wrong", and the reason. Any other
---error counts as wrong, since the model is valid.
function case.run(folder, device)
  local ok, fault = pcall(ty.no_grad, check, folder, device)
  if ok then
    return fault and "wrong" or "passed", fault
  elseif ty.is_error(fault) and fault.kind == "Unsupported" then
    return "refused", fault.message:gsub("^.-model%.onnx: ", ""), fault
  end
  return "wrong", ty.is_error(fault) and fault.message or tostring(fault)
end

return case
