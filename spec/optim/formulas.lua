-- The optimizers as their papers state them, on Lua's own numbers. A matrix is a list of rows.

local formulas = {}

local POLAR_EXPRESS = {
  { 8.28721201814563, -23.595886519098837, 17.300387312530933 },
  { 4.107059111542203, -2.9478499167379106, 0.5448431082926601 },
  { 3.9486908534822946, -2.908902115962949, 0.5518191394370137 },
  { 3.3184196573706015, -2.488488024314874, 0.51004894012372 },
  { 2.300652019954817, -1.6689039845747493, 0.4188073119525673 },
  { 1.891301407787398, -1.2679958271945868, 0.37680408948524835 },
  { 1.8750014808534479, -1.2500016453999487, 0.3750001645474248 },
}

local function matrix(rows, cols, element)
  local m = {}
  for i = 1, rows do
    m[i] = {}
    for j = 1, cols do
      m[i][j] = element(i, j)
    end
  end
  return m
end

local function map(f, a, b)
  return matrix(#a, #a[1], function(i, j)
    return f(a[i][j], b and b[i][j], i, j)
  end)
end

local function mix(p, a, q, b)
  return map(function(x, y)
    return p * x + (y and q * y or 0)
  end, a, b)
end

local function transpose(a)
  return matrix(#a[1], #a, function(i, j)
    return a[j][i]
  end)
end

local function product(a, b)
  return matrix(#a, #b[1], function(i, j)
    local sum = 0
    for k = 1, #b do
      sum = sum + a[i][k] * b[k][j]
    end
    return sum
  end)
end

local function norm(a)
  local sum = 0
  for _, row in ipairs(a) do
    sum = sum + product({ row }, transpose { row })[1][1]
  end
  return math.sqrt(sum)
end

local function triple(coefficients, step)
  if coefficients == "polar_express" then
    local t = POLAR_EXPRESS[step]
    return t and { t[1] / 1.01, t[2] / 1.01 ^ 3, t[3] / 1.01 ^ 5 } or { 1.875, -1.25, 0.375 }
  end
  return coefficients and (coefficients[step] or coefficients[#coefficients]) or { 3.4445, -4.7750, 2.0315 }
end

function formulas.orthogonalize(u, s)
  local safety = s.coefficients == "polar_express" and 1.01 or 1
  local x = mix(1 / (safety * math.max(norm(u), s.eps or 1e-7)), u)
  for step = 1, s.ns_steps or 5 do
    local a, b, c = table.unpack(triple(s.coefficients, step))
    local gram = product(x, transpose(x))
    x = mix(a, x, 1, product(mix(b, gram, c, product(gram, gram)), x))
  end
  return x
end

local function descend(w, direction, step, decay, cautious)
  return map(function(weight, x)
    return weight * (cautious and x * weight < 0 and 1 or 1 - decay) - step * x
  end, w, direction)
end

local function even_rows(x, state)
  state.rows = state.rows or {}
  for i, row in ipairs(x) do
    state.rows[i] = 0.95 * (state.rows[i] or 0) + 0.05 * norm { row } ^ 2 / #row
  end
  local evened = map(function(value, _, i)
    return value / (math.sqrt(state.rows[i]) + 1e-10)
  end, x)
  return mix(norm(x) / norm(evened), evened)
end

local function summed_momentum(g, state, beta, s)
  state.momentum = state.momentum and mix(beta, state.momentum, 1 - (s.dampening or 0), g) or g
end

local function muon_part(w, g, state, s)
  local beta, lr, take = s.momentum or 0.95, s.lr or 0.02, 1
  if s.momentum_mode == "sgd" then
    summed_momentum(g, state, beta, s)
  else
    take = 1 - beta
    state.momentum = mix(take, g, beta, state.momentum)
  end
  local x = formulas.orthogonalize(s.nesterov == false and state.momentum or mix(take, g, beta, state.momentum), s)
  local rows, cols = #w, #w[1]
  local scales = {
    original = math.sqrt(math.max(1, rows / cols)),
    match_rms_adamw = 0.2 * math.sqrt(math.max(rows, cols)),
    spectral = math.sqrt(rows / cols),
  }
  local step = lr * scales[s.adjust_lr or "original"]
  return descend(w, s.normuon and even_rows(x, state) or x, step, lr * (s.weight_decay or 0), s.cautious)
end

-- Each of these returns the weight after a step. `state` starts empty, and `s` holds the settings.

function formulas.Muon(w, g, state, s)
  if s.layout == "in_out" then
    w, g = transpose(w), transpose(g)
  end
  local moved, rows = {}, #w // (s.split or 1)
  for first = 1, #w, rows do
    state[first] = state[first] or {}
    local last = first + rows - 1
    local part = muon_part(table.move(w, first, last, 1, {}), table.move(g, first, last, 1, {}), state[first], s)
    table.move(part, 1, rows, first, moved)
  end
  return s.layout == "in_out" and transpose(moved) or moved
end

function formulas.AdamW(w, g, state, s)
  local beta1, beta2 = table.unpack(s.betas or { 0.9, 0.999 })
  local lr = s.lr or 1e-3
  state.steps = (state.steps or 0) + 1
  state.mean = mix(1 - beta1, g, beta1, state.mean)
  state.square = map(function(x, old)
    return beta2 * (old or 0) + (1 - beta2) * x * x
  end, g, state.square)
  state.peak = map(function(x, old)
    return s.amsgrad and math.max(x, old or 0) or x
  end, state.square, state.peak)
  local direction = map(function(mean, square)
    return mean / (1 - beta1 ^ state.steps) / (math.sqrt(square / (1 - beta2 ^ state.steps)) + (s.eps or 1e-8))
  end, state.mean, state.peak)
  return descend(w, direction, lr, lr * (s.weight_decay or 0.01), s.cautious)
end

function formulas.SGD(w, g, state, s)
  local beta = s.momentum or 0
  g = mix(1, g, s.weight_decay or 0, w)
  if beta > 0 then
    summed_momentum(g, state, beta, s)
    g = s.nesterov and mix(1, g, beta, state.momentum) or state.momentum
  end
  return mix(1, w, -(s.lr or 1e-3), g)
end

return formulas
