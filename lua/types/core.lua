---@meta tycho.core
-- Types of what is written in C, for editors and `make lint`. This file is never run.

---@class tycho.Tensor
---@field shape integer[]
---@field dtype string
---@field device string
---@field id integer
---@field grad tycho.Tensor?
---@field requires_grad boolean
---@field [any] any methods and elements
---@operator add(tycho.Tensor|number): tycho.Tensor
---@operator sub(tycho.Tensor|number): tycho.Tensor
---@operator mul(tycho.Tensor|number): tycho.Tensor
---@operator div(tycho.Tensor|number): tycho.Tensor
---@operator idiv(tycho.Tensor|number): tycho.Tensor
---@operator mod(tycho.Tensor|number): tycho.Tensor
---@operator pow(tycho.Tensor|number): tycho.Tensor
---@operator unm: tycho.Tensor
---@operator len: integer

---@class tycho.Error
---@field family string
---@field kind string
---@field message string
---@field source tycho.Error?
---@field file string?
---@field line integer?
---@field traceback string
---@field [string] any the fields of its kind

---@class tycho
---@field [string] any

---What Tycho's own modules may use beyond the public table.
---@class tycho.core
---@field public public tycho
---@field raise fun(family: string, kind: string, message: string, fields?: table): ...
---@field check_settings fun(operation: string, settings: table?, keys: string[])
---@field [string] any
local core = {}

return core
