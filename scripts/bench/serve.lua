-- Tycho's side of a timing. A workload prepares its step and hands it over; harness.py then asks for turns.

local ty = require "tycho"

---Reads a count from each line, runs the step that often, and answers with the seconds it took.
---@param step fun()
---@param results table tensors by name, for the peer to start from or to compare with its own
---@param device? string to wait for before the clock is read
return function(step, results, device)
  ty.save(assert(os.getenv("TYCHO_RESULTS"), "run this with `make bench`"), results)
  io.stdout:setvbuf("line")
  print("ready")
  for line in io.lines() do
    local started = ty.clock()
    for _ = 1, tonumber(line) do
      step()
    end
    ty.synchronize(device or "cpu")
    print(ty.clock() - started)
  end
end
