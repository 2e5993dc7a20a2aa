-- Decides which of a loaded model's initializers are weights, and so require a gradient.

local M = {}

---Floating inputs that are statistics or settings, by their position.
local SETTINGS = {
  BatchNormalization = { [4] = true, [5] = true },
  Clip = { [2] = true, [3] = true },
  DequantizeLinear = { [2] = true },
  QuantizeLinear = { [2] = true },
  QLinearConv = { [2] = true, [5] = true, [7] = true },
  QLinearMatMul = { [2] = true, [5] = true, [7] = true },
  OneHot = { [2] = true, [3] = true },
  Pow = { [2] = true },
  Resize = { [2] = true, [3] = true },
  RotaryEmbedding = { [2] = true, [3] = true },
  Upsample = { [2] = true },
}

---Ops whose weight or bias may have a single element.
local LAYERS = {
  BatchNormalization = true,
  Conv = true,
  ConvTranspose = true,
  Gemm = true,
  InstanceNormalization = true,
  MatMul = true,
  PRelu = true,
}

---@alias tycho.OnnxUse "plain"|"layer"|"setting" the last of these that holds for some use of a value

---@param nodes tycho.Proto[]
---@param uses table<string, tycho.OnnxUse> to fill
local function note_uses(nodes, uses)
  local products, origin = {}, {}
  for _, node in ipairs(nodes) do
    local op_type, inputs = node.op_type, node.input
    local is_bias = op_type == "Add" and (products[inputs[1]] or products[inputs[2]])
    for i, input in ipairs(inputs) do
      local name = origin[input] or input
      if SETTINGS[op_type] and SETTINGS[op_type][i] then
        uses[name] = "setting"
      elseif uses[name] ~= "setting" then
        uses[name] = (LAYERS[op_type] or is_bias) and "layer" or uses[name] or "plain"
      end
    end
    if node.output[1] then
      products[node.output[1]] = op_type == "MatMul" or nil
      origin[node.output[1]] = (op_type == "Identity" or op_type == "Cast") and (origin[inputs[1]] or inputs[1]) or nil
    end
    for _, attribute in ipairs(node.attribute) do
      note_uses(attribute.g and attribute.g.node or {}, uses)
    end
  end
end

---Marks the floating initializers that some node uses, except running statistics, settings and scalars.
---@param nodes tycho.Proto[]
---@param initializers { name: string, tensor: tycho.Tensor }[]
function M.mark(nodes, initializers)
  local uses = {}
  note_uses(#initializers > 0 and nodes or {}, uses)
  for _, initializer in ipairs(initializers) do
    local t, use = initializer.tensor, uses[initializer.name]
    if t.dtype:find "float" and #t.shape > 0 then
      t.requires_grad = use == "layer" or use == "plain" and t:numel() > 1
    end
  end
end

return M
