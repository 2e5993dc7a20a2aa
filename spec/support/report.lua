-- Busted's output: a line for each file, every skip and failure, then "N passed, N failed, N skipped".

local function text_of(message)
  if type(message) == "table" and type(message.message) == "string" and not getmetatable(message) then
    return message.message
  end
  return tostring(message)
end

local function show(label, entries, with_traceback)
  for _, entry in ipairs(entries) do
    local trace = entry.element.trace or {}
    print(("\n%s %s:%s: %s"):format(label, trace.short_src or "?", trace.currentline or "?", entry.name))
    if entry.message ~= nil then
      print(text_of(entry.message))
    end
    if with_traceback and entry.trace and entry.trace.traceback then
      print(entry.trace.traceback)
    end
  end
end

return function()
  local busted = require "busted"
  local handler = require "busted.outputHandlers.base"()

  local function failures()
    return handler.failuresCount + handler.errorsCount
  end

  local failures_before = 0
  busted.subscribe({ "file", "start" }, function(file)
    failures_before = failures()
    io.write(("%-56s"):format(file.name))
    io.flush()
    return nil, true
  end)

  busted.subscribe({ "file", "end" }, function(file)
    print(("%-6s %5.1f s"):format(failures() > failures_before and "FAILED" or "ok", file.duration or 0))
    return nil, true
  end)

  busted.subscribe({ "exit" }, function()
    show("SKIPPED", handler.pendings)
    show("FAILED", handler.failures)
    show("ERROR", handler.errors, true)
    print(("\n%d passed, %d failed, %d skipped"):format(handler.successesCount, failures(), handler.pendingsCount))
    return nil, true
  end)

  return handler
end
