-- The fields of ONNX's messages that Tycho reads or writes, by their numbers in onnx.proto.
--
-- A field's kind is "int", "float", "string" or "message"; or "span", which is left in the file and read as
-- { offset, length }; or an array, which is read as strings of 8-byte integers, floats or doubles.

---@class tycho.ProtoField
---@field name string
---@field kind string
---@field repeated? true
---@field schema? tycho.ProtoSchema

---@alias tycho.ProtoSchema table<integer, tycho.ProtoField>

---@alias tycho.Proto table<string, any> a message, with ONNX's names for its fields; an empty list is absent

local MESSAGES = {
  Model = {
    [1] = "int ir_version",
    [2] = "string producer_name",
    [7] = "Graph graph",
    [8] = "OperatorSetId[] opset_import",
    [25] = "Function[] functions",
  },
  OperatorSetId = { "string domain", "int version" },
  Function = {
    [1] = "string name",
    [4] = "string[] input",
    [5] = "string[] output",
    [7] = "Node[] node",
    [9] = "OperatorSetId[] opset_import",
    [10] = "string domain",
    [11] = "Attribute[] attribute_proto",
    [13] = "string overload",
  },
  Graph = {
    [1] = "Node[] node",
    [2] = "string name",
    [5] = "Tensor[] initializer",
    [11] = "ValueInfo[] input",
    [12] = "ValueInfo[] output",
    [15] = "SparseTensor[] sparse_initializer",
  },
  Node = {
    [1] = "string[] input",
    [2] = "string[] output",
    [3] = "string name",
    [4] = "string op_type",
    [5] = "Attribute[] attribute",
    [7] = "string domain",
    [8] = "string overload",
  },
  Attribute = {
    [1] = "string name",
    [2] = "float f",
    [3] = "int i",
    [4] = "string s",
    [5] = "Tensor t",
    [6] = "Graph g",
    [7] = "float[] floats",
    [8] = "int[] ints",
    [9] = "string[] strings",
    [20] = "int type",
    [21] = "string ref_attr_name",
    [22] = "SparseTensor sparse_tensor",
  },
  Tensor = {
    [1] = "int[] dims",
    [2] = "int data_type",
    [4] = "float_array[] float_data",
    [5] = "int_array[] int32_data",
    [7] = "int_array[] int64_data",
    [8] = "string name",
    [9] = "span raw_data",
    [10] = "double_array[] double_data",
    [11] = "int_array[] uint64_data",
    [13] = "Entry[] external_data",
    [14] = "int data_location",
  },
  Entry = { "string key", "string value" },
  SparseTensor = { "Tensor values", "Tensor indices", "int[] dims" },
  ValueInfo = { "string name", "Type type" },
  Type = {
    [1] = "TensorType tensor_type",
    [4] = "span sequence_type",
    [5] = "span map_type",
    [7] = "span opaque_type",
    [8] = "span sparse_tensor_type",
    [9] = "span optional_type",
  },
  TensorType = { "int elem_type", "Shape shape" },
  Shape = { "Dimension[] dim" },
  Dimension = { "int dim_value", "string dim_param" },
}

---@type table<string, tycho.ProtoSchema>
local schema = {}
for message in pairs(MESSAGES) do
  schema[message] = {}
end
for message, fields in pairs(MESSAGES) do
  for number, text in pairs(fields) do
    local kind, brackets, name = text:match "([%a_]+)(%S*) (.+)"
    schema[message][number] = {
      name = name,
      kind = schema[kind] and "message" or kind,
      repeated = brackets ~= "" or nil,
      schema = schema[kind],
    }
  end
end

return schema
