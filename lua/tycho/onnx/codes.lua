-- ONNX's numbers for element types and attribute types.

local codes = {}

---@type table<integer, string>
codes.DTYPES = {
  [1] = "float32",
  [2] = "uint8",
  [3] = "int8",
  [4] = "uint16",
  [5] = "int16",
  [6] = "int32",
  [7] = "int64",
  [9] = "bool",
  [10] = "float16",
  [11] = "float64",
  [12] = "uint32",
  [13] = "uint64",
  [16] = "bfloat16",
}

---The element types that Tycho lacks.
---@type table<integer, string>
codes.OTHER_TYPES = {
  [8] = "string",
  [14] = "complex64",
  [15] = "complex128",
  [17] = "float8e4m3fn",
  [18] = "float8e4m3fnuz",
  [19] = "float8e5m2",
  [20] = "float8e5m2fnuz",
  [21] = "uint4",
  [22] = "int4",
  [23] = "float4e2m1",
  [24] = "float8e8m0",
  [25] = "uint2",
  [26] = "int2",
  [27] = "float6e2m3",
  [28] = "float6e3m2",
}

---@type table<string, integer>
codes.OF_DTYPE = {}
for code, dtype in pairs(codes.DTYPES) do
  codes.OF_DTYPE[dtype] = code
end

---Each attribute type's code, its name in a graph's description, and the field that holds its value.
---@type { code: integer, name: string, field: string }[]
codes.ATTRIBUTES = {
  { code = 1, name = "float", field = "f" },
  { code = 2, name = "int", field = "i" },
  { code = 3, name = "string", field = "s" },
  { code = 4, name = "tensor", field = "t" },
  { code = 5, name = "graph", field = "g" },
  { code = 6, name = "floats", field = "floats" },
  { code = 7, name = "ints", field = "ints" },
  { code = 8, name = "strings", field = "strings" },
  { code = 11, name = "sparse tensor", field = "sparse_tensor" },
}

---Bytes an element.
---@param dtype string
---@return integer
function codes.width(dtype)
  return (tonumber(dtype:match "%d+") or 8) // 8 --[[@as integer]]
end

return codes
