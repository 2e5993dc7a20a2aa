-- A CUDA driver as the specs use it: the simulator's, or a real one.
local build = os.getenv("TYCHO_BUILD") or "build"
local foreign = assert(package.loadlib(build .. "/spec/foreign.so", "luaopen_foreign"))()

local Driver = { foreign = foreign, SIMULATOR = build .. "/libtycho-simulator.so" }
Driver.__index = Driver

-- Opens the simulator, or else NVIDIA's libraries, and makes the primary context current.
function Driver.open(real)
  local self = setmetatable({ real = real }, Driver)
  self:call("cuInit", 0)
  self:call("cuCtxPushCurrent_v2", self:get("cuDevicePrimaryCtxRetain", 0))
  return self
end

function Driver:close()
  self:call("cuCtxPopCurrent_v2", nil)
  self:call("cuDevicePrimaryCtxRelease_v2", 0)
end

function Driver:symbol(name)
  local library = name:find("^cublasLt") and "libcublasLt.so.13" or name:find("^cublas") and "libcublas.so.13"
  return foreign.symbol(self.real and (library or "libcuda.so.1") or Driver.SIMULATOR, name)
end

function Driver:status_name(name, status)
  if name:find("^cublas") then
    return foreign.read(self:symbol("cublasGetStatusName")(status))
  end
  local text = foreign.buffer(string.pack("j", 0))
  self:symbol("cuGetErrorName")(status, text)
  return foreign.read((string.unpack("j", foreign.read(text, 8))))
end

-- Raises "STATUS_NAME: detail" when the function fails.
function Driver:call(name, ...)
  local status = self:symbol(name)(...) & 0xffffffff
  if status ~= 0 then
    local detail = self.real and name or foreign.read(self:symbol("tycho_simulator_fault")())
    error(self:status_name(name, status) .. ": " .. detail, 0)
  end
end

-- Calls a function whose first parameter receives its result.
function Driver:get(name, ...)
  local result = foreign.buffer(string.pack("j", 0))
  self:call(name, result, ...)
  return (string.unpack("j", foreign.read(result, 8)))
end

function Driver:allocate(size)
  return self:get("cuMemAlloc_v2", size)
end

function Driver:upload(bytes)
  local address = self:allocate(#bytes)
  self:call("cuMemcpyHtoD_v2", address, bytes, #bytes)
  return address
end

function Driver:download(address, size)
  local bytes = foreign.buffer(("\0"):rep(size))
  self:call("cuMemcpyDtoH_v2", bytes, address, size)
  return foreign.read(bytes, size)
end

-- Uploads a list of numbers in a format of string.pack.
function Driver:put(format, values)
  local parts = {}
  for i, value in ipairs(values) do
    parts[i] = string.pack(format, value)
  end
  return self:upload(table.concat(parts))
end

function Driver:take(format, address, count)
  local size = string.packsize(format)
  local bytes, values = self:download(address, count * size), {}
  for i = 1, count do
    values[i] = string.unpack(format, bytes, (i - 1) * size + 1)
  end
  return values
end

function Driver:kernel(ptx, name)
  return self:get("cuModuleGetFunction", self:get("cuModuleLoadData", ptx), name or "test")
end

local function extents(value)
  value = type(value) == "table" and value or { value }
  return value[1] or 1, value[2] or 1, value[3] or 1
end

-- The list part of `launch` has the parameters: 64-bit integers or packed strings. Its fields are `grid`, `block`
-- and `shared`.
function Driver:launch(kernel, launch)
  local parameters, pointers = {}, {}
  for i, value in ipairs(launch) do
    parameters[i] = type(value) == "string" and value or string.pack("j", value)
    pointers[i] = string.pack("j", foreign.address(parameters[i]))
  end
  local gx, gy, gz = extents(launch.grid)
  local bx, by, bz = extents(launch.block)
  self:call("cuLaunchKernel", kernel, gx, gy, gz, bx, by, bz, launch.shared, nil, table.concat(pointers))
  self:call("cuCtxSynchronize")
  return parameters
end

return Driver
