-- What a graph or a layer knows about its weights and an optimizer should: "in_out" for a matrix that is stored as
-- [inputs, outputs], and "table" for one whose rows are looked up.

---@type table<tycho.Tensor, "in_out"|"table">
return setmetatable({}, { __mode = "k" })
