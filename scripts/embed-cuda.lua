-- Writes the C source that embeds compiled CUDA kernels, as src/cuda/images.h declares them.
-- Usage: embed-cuda.lua STEM... > cuda_images.c, where STEM.ptx and STEM.fatbin exist.

---Emits a symbol that holds a file's bytes and then a zero.
---@param symbol string
---@param path string
---@return string symbol
local function include(symbol, path)
  local assembly = ([[.pushsection .rodata; .balign 16; %s: .incbin \"%s\"; .byte 0; .popsection]]):format(symbol, path)
  print(([[__asm__("%s");]]):format(assembly))
  print(('extern const char %s[] __attribute__((visibility("hidden")));'):format(symbol))
  return symbol
end

print('#include "cuda/images.h"')

local images, entries = {}, {}
for index, stem in ipairs(arg) do
  local file <close> = assert(io.open(stem .. ".ptx"))
  for name in file:read("a"):gmatch("%.entry%s+([%w_]+)") do
    entries[#entries + 1] = ('{"%s", %d},\n'):format(name, index - 1)
  end
  local fatbin = include("ty_fatbin_" .. index, stem .. ".fatbin")
  local ptx = stem:find("_sm90a$") and "0" or include("ty_ptx_" .. index, stem .. ".ptx")
  images[index] = ("{%s, %s},\n"):format(fatbin, ptx)
end
table.sort(entries)

print(("const ty_cuda_image ty_cuda_images[] = {\n%s{0}};"):format(table.concat(images)))
print(("const ty_cuda_entry ty_cuda_entries[] = {\n%s{0}};"):format(table.concat(entries)))
print(("const int ty_cuda_image_count = %d, ty_cuda_entry_count = %d;"):format(#images, #entries))
