-- Traces layers and functions at a batch of 2, exports each as FOLDER/NAME.onnx with a dynamic batch, and runs each
-- on the given input, which is [batch, 4, 6, 8]: onnx_traces.lua IN OUT FOLDER

local ty = require "tycho"
local nn = ty.nn

---@param layer table
---@return function that gives the layer [batch, 24, 8]
local function on_sequences(layer)
  return function(x)
    return (layer(x:flatten(2, 3)))
  end
end

local embedding, weight = nn.Embedding(8, 3), ty.randn { 8, 8 }

local FUNCTIONS = {
  activations = function(x)
    return x:silu() + x:softplus() + x:elu() + x:leaky_relu() + x:gelu { approximate = "tanh" }
  end,
  arithmetic = function(x)
    return x % 0.7 + x // 0.3 + x:abs() ^ 1.5 + x:round() + x:clamp(-1, 1):maximum(x:sign())
  end,
  arranging = function(x)
    return x:flip(2):roll(1, 3):pad({ 1, 2 }, { mode = "reflect" }):tile({ 1, 2, 1, 1 }):tril()
  end,
  attention = on_sequences(nn.MultiheadAttention(8, 4, { kv_heads = 2, causal = true, rotary = true })),
  autocast = function(x)
    return ty.autocast("float16", ty.matmul, x:round(), weight:round()):to "float32"
  end,
  convolution = nn.Conv2d(4, 6, 3, { groups = 2, padding = "same", dilation = 2 }),
  einsum = function(x)
    return ty.einsum("bcij,bcik->bjk", x, x)
  end,
  embedding = function(x)
    return embedding(x:argmax(4))
  end,
  gru = on_sequences(nn.GRU(8, 5, { batch_first = true })),
  indexing = function(x)
    return x:gather(4, x:argsort(4)):index_select(2, ty.arange(2)):slice(3, 1, 5, 2)
  end,
  integers = function(x)
    return (x * 9):to "int64" // 2 % 3 + x:gt(0):sum(4, { keepdim = true })
  end,
  joining = function(x)
    return ty.stack({ ty.cat({ x, x }, 2):chunk(2, 3)[2], ty.cat({ x, x }, 2):split(3, 3)[1] }, 2)
  end,
  logic = function(x)
    return ty.where(x:gt(0) & ~x:isnan() | x:eq(1), x, x:masked_fill(x:lt(-1), 3))
  end,
  losses = function(x)
    return ty.cross_entropy(x, x:argmin(4)) + ty.huber_loss(x, x * 2) + ty.nll_loss(x, x:argmax(4))
  end,
  lstm = on_sequences(nn.LSTM(8, 5, { batch_first = true, bidirectional = true })),
  masked_attention = function(x)
    return ty.attention(x, x, x, { mask = x:narrow(4, 1, 6):gt(1) })
  end,
  norms = nn.Sequential(nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.RMSNorm(8), nn.LayerNorm(8), nn.Dropout()):eval(),
  one_hot = function(x)
    return x:argmax(4):one_hot(8)
  end,
  pooling = nn.Sequential(
    nn.MaxPool2d(2, { stride = 1 }),
    nn.AvgPool2d(2, { ceil_mode = true }),
    nn.AdaptiveAvgPool2d(2)
  ),
  reductions = function(x)
    return x:std(2) + x:norm(2, 2) + x:logsumexp(2) + x:max(2) + x:cumsum(3):mean(2)
  end,
  scattering = function(x)
    return x:scatter_add(4, x:argsort(4), x):log_softmax(3)
  end,
  top = function(x)
    return (x:topk(3, 4))
  end,
}

local x, outputs = ty.load(arg[1]).x, {}
for name, fn in pairs(FUNCTIONS) do
  ty.onnx.save(("%s/%s.onnx"):format(arg[3], name), ty.trace(fn, x:narrow(1, 1, 2)), { batch = "batch" })
  outputs[name] = fn(x)
end
ty.save(arg[2], outputs)
