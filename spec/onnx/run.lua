-- Runs cases of ONNX's test suite, and prints a line for each: run.lua [--device NAME] FOLDER...

package.path = arg[0]:gsub("spec/onnx/run%.lua$", "?.lua;") .. package.path
local case = require "spec.onnx.case"

local device = arg[1] == "--device" and arg[2] or nil
local all_right = true
for i = device and 3 or 1, #arg do
  local verdict, reason = case.run(arg[i], device)
  print(("%-8s%s %s"):format(verdict, arg[i]:match "([^/]*)/*$", (reason or ""):gsub("\n", " ")))
  io.stdout:flush()
  all_right = all_right and verdict ~= "wrong"
end
os.exit(all_right, true)
