-- RNN, GRU and LSTM, one sequence and one unit at a time.

local array = require "spec.ops.array"
local dtypes = require "spec.ops.dtypes"
local input = require "spec.ops.input"

local function x(shape)
  return input.random(shape, { low = -1, high = 1 })
end

local function sigmoid(v)
  return 1 / (1 + math.exp(-v))
end

local function tanh(v)
  return 2 * sigmoid(2 * v) - 1
end

-- With their default parameters, but for the one alpha that a case gives.
local function activation(name, alpha, v)
  return ({
    Sigmoid = sigmoid(v),
    Tanh = tanh(v),
    Relu = math.max(v, 0),
    Affine = (alpha or 1) * v,
    LeakyRelu = v > 0 and v or 0.01 * v,
    ThresholdedRelu = v > (alpha or 1) and v or 0,
    ScaledTanh = (alpha or 1) * tanh(v),
    HardSigmoid = math.min(math.max(0.2 * v + 0.5, 0), 1),
    Elu = v > 0 and v or math.exp(v) - 1,
    Softsign = v / (1 + math.abs(v)),
    Softplus = math.log(1 + math.exp(v)),
  })[name]
end

-- Each gives a unit's new state and memory. `s` has the step's terms, with gates counted from 0.
local function rnn_unit(s, u)
  return s.fire(1, s.input(0, u) + s.recurrent(0, u, s.h))
end

local function gru_unit(s, u, attrs)
  local update, resets, damped = s.fire(1, s.input(0, u) + s.recurrent(0, u, s.h)), {}, {}
  for i, h in ipairs(s.h) do
    resets[i] = s.fire(1, s.input(1, i) + s.recurrent(1, i, s.h))
    damped[i] = resets[i] * h
  end
  local memory = attrs.linear_before_reset and resets[u] * s.recurrent(2, u, s.h) or s.recurrent(2, u, damped)
  return (1 - update) * s.fire(2, s.input(2, u) + memory) + update * s.h[u]
end

local function lstm_unit(s, u, attrs)
  local function gate(g, c)
    return s.fire(1, s.input(g, u) + s.recurrent(g, u, s.h) + s.peephole(g, u) * c)
  end
  local enter = gate(0, s.c[u])
  local stay = attrs.input_forget and 1 - enter or gate(2, s.c[u])
  local c = stay * s.c[u] + enter * s.fire(2, s.input(3, u) + s.recurrent(3, u, s.h))
  return gate(1, c) * s.fire(3, c, math.huge), c
end

local function at(a, ...)
  return a and array.at(a, { ... }) or 0
end

-- The reference for inputs whose steps come first.
local function run(unit, defaults, attrs, data, w, r, bias, lengths, first_h, first_c, peepholes)
  local steps, batch, width = table.unpack(data.shape)
  local directions, rows, hidden = table.unpack(r.shape)
  local y = array.full({ steps, directions, batch, hidden }, 0)
  local last_h, last_c = array.full({ directions, batch, hidden }, 0), array.full({ directions, batch, hidden }, 0)
  array.each({ directions, batch }, function(index)
    local d, n, time = index[1], index[2], nil
    local s = { h = {}, c = {} }
    function s.input(gate, u)
      return at(bias, d, gate * hidden + u)
        + array.sum_of(width, function(i)
          return at(w, d, gate * hidden + u, i) * at(data, time, n, i)
        end)
    end
    function s.recurrent(gate, u, h)
      return at(bias, d, rows + gate * hidden + u)
        + array.sum_of(hidden, function(i)
          return at(r, d, gate * hidden + u, i) * h[i]
        end)
    end
    function s.peephole(gate, u)
      return at(peepholes, d, gate * hidden + u)
    end
    function s.fire(which, v, clip)
      clip = clip or attrs.clip or math.huge
      local name = attrs.activations and attrs.activations[(d - 1) * #defaults + which] or defaults[which]
      return activation(name, (attrs.activation_alpha or {})[1], math.min(math.max(v, -clip), clip))
    end
    for u = 1, hidden do
      s.h[u], s.c[u] = at(first_h, d, n, u), at(first_c, d, n, u)
    end
    local length = lengths and lengths.data[n] or steps
    for step = 1, length do
      time = (d == 2 or attrs.direction == "reverse") and length + 1 - step or step
      local h, c = {}, {}
      for u = 1, hidden do
        h[u], c[u] = unit(s, u, attrs)
        y.data[array.position(y, { time, d, n, u })] = h[u]
      end
      s.h, s.c = h, c
    end
    table.move(s.h, 1, hidden, array.position(last_h, { d, n, 1 }), last_h.data)
    table.move(s.c, 1, #s.c, array.position(last_c, { d, n, 1 }), last_c.data)
  end)
  return y, last_h, last_c
end

local function swapped(a)
  return a and array.permute(a, { 2, 1, 3 })
end

local function row(op, unit, defaults, outputs, cases)
  local function reference(attrs, data, w, r, bias, lengths, h, c, peepholes)
    if not attrs.layout then
      return run(unit, defaults, attrs, data, w, r, bias, lengths, h, c, peepholes)
    end
    local y, last_h, last_c =
      run(unit, defaults, attrs, swapped(data), w, r, bias, lengths, swapped(h), swapped(c), peepholes)
    return array.permute(y, { 3, 1, 2, 4 }), swapped(last_h), swapped(last_c)
  end
  return {
    op = op,
    dtypes = dtypes.FLOATS,
    accumulates = true,
    outputs = outputs,
    reference = reference,
    cases = cases,
  }
end

local LENGTHS, NARROW = input.values({ 1, 3 }, { dtype = "int32" }), { "float32", "float64" }

-- Both directions of a layer of one unit.
local function tiny(gates, attrs)
  attrs.direction = "bidirectional"
  return { x { 2, 2, 1 }, x { 2, gates, 1 }, x { 2, gates, 1 }, attrs = attrs, dtypes = NARROW }
end

return {
  row("RNN", rnn_unit, { "Tanh" }, 2, {
    { x { 3, 2, 1 }, x { 1, 2, 1 }, x { 1, 2, 2 }, x { 1, 4 }, LENGTHS, attrs = { direction = "reverse" } },
    tiny(1, { activations = { "Relu", "ThresholdedRelu" }, activation_alpha = { 0.125 } }),
    tiny(1, { activations = { "Affine", "LeakyRelu" }, activation_alpha = { 2 }, clip = 0.25 }),
    { x { 0, 2, 1 }, x { 1, 1, 1 }, x { 1, 1, 1 }, false, false, x { 1, 2, 1 }, attrs = { hidden_size = 1 } },
  }),
  row("GRU", gru_unit, { "Sigmoid", "Tanh" }, 2, {
    { x { 1, 2, 1 }, x { 1, 6, 1 }, x { 1, 6, 2 }, x { 1, 12 }, false, x { 1, 1, 2 }, attrs = { layout = 1 } },
    { x { 2, 1, 1 }, x { 1, 3, 1 }, x { 1, 3, 1 }, x { 1, 6 }, attrs = { linear_before_reset = 1 } },
    tiny(3, { activations = { "Softsign", "ScaledTanh", "HardSigmoid", "Elu" }, activation_alpha = { 2 } }),
    { x { 2, 0, 1 }, x { 1, 3, 1 }, x { 1, 3, 1 } },
  }),
  row("LSTM", lstm_unit, { "Sigmoid", "Tanh", "Tanh" }, 3, {
    { x { 3, 2, 1 }, x { 1, 4, 1 }, x { 1, 4, 1 }, x { 1, 8 }, LENGTHS, x { 1, 2, 1 }, x { 1, 2, 1 }, x { 1, 3 } },
    { x { 2, 1, 1 }, x { 1, 8, 1 }, x { 1, 8, 2 }, attrs = { input_forget = 1, clip = 0.25 } },
    tiny(4, { activations = { "Sigmoid", "Softplus", "Softsign", "Sigmoid", "Tanh", "Tanh" }, layout = 1 }),
    { x { 0, 1, 1 }, x { 1, 4, 1 }, x { 1, 4, 1 } },
  }),
}
