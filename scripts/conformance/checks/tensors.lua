-- The value of each expression of x, y and i, and its gradients: tensors.lua IN OUT EXPRESSION...

local ty = require "tycho"

local given, results = ty.load(arg[1]), {}
for number = 0, #arg - 3 do
  local x, y = ty.tensor(given.x, { requires_grad = true }), ty.tensor(given.y, { requires_grad = true })
  local value = assert(load("local ty, x, y, i = ...; return " .. arg[number + 3]))(ty, x, y, given.i)
  if value.requires_grad then
    value:backward(ty.arange(1, value:numel() + 1):reshape(value.shape))
  end
  results[tostring(number)] = { value = value, x = x.grad or x:zeros_like(), y = y.grad or y:zeros_like() }
end
ty.save(arg[2], results)
