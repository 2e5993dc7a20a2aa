local child = require "spec.support.child"
local files = require "spec.support.files"
local support = require "spec.optim.support"
local ty = require "tycho"

-- A position in some data.
local function cursor(at)
  return {
    at = at,
    state = function(self)
      return self.at
    end,
    load = function(self, state)
      self.at = state
    end,
  }
end

describe("a checkpoint", function()
  local path, parts

  local function state()
    return { support.fingerprint(parts.model, parts.optimizer), parts.data.at, ty.random_state() }
  end

  local function refused(kind)
    local before = state()
    local err = assert.raises(kind, ty.checkpoint.load, path, parts)
    assert.same(before, state())
    return err
  end

  before_each(function()
    local model, opt = support.trained(nil, "bfloat16")
    path, parts = files.path(), { model = model, optimizer = opt, data = cursor(7), settings = { heads = 2 } }
    ty.checkpoint.save(path, parts)
    opt:step()
    support.random_gradients(model)
    parts.data.at = 8
  end)

  it("brings back the weights, the record, the random state, the position and the step", function()
    local saved = state()
    parts.step, parts.extra = 12, { best = 0.5 }
    ty.checkpoint.save(path, parts)
    parts.step, parts.extra, parts.data.at = nil, nil, 9
    parts.optimizer:step()
    ty.rand { 1 }
    assert.same({ 12, { best = 0.5 } }, { ty.checkpoint.load(path, parts) })
    assert.same(saved, state())
  end)

  it("is refused whole when it is cut or altered anywhere", function()
    local bytes = files.read(path)
    for at = 1, #bytes, 97 do
      for _, damaged in ipairs {
        bytes:sub(1, at - 1),
        bytes:sub(1, at - 1) .. string.char(bytes:byte(at) ~ 1) .. bytes:sub(at + 1),
      } do
        files.write(path, damaged)
        local before = state()
        local ok, err = pcall(ty.checkpoint.load, path, parts)
        assert.same({ false, "FileError" }, { ok, err.family }, "at byte " .. at)
        assert.same(before, state())
      end
    end
  end)

  it("is told from a missing file, from weights and from another version", function()
    local saved = ty.load(path)
    saved.checkpoint = 2
    ty.save(path, saved)
    refused "FileError.Unsupported"
    ty.save(path, parts.model)
    refused "FileError.Malformed"
    os.remove(path)
    refused "FileError.NotFound"
  end)

  it("changes nothing when a part does not fit", function()
    parts.model.count = ty.zeros { 3 }
    refused "ModelError.ShapeMismatch"
    parts.model.count, parts.optimizer = ty.zeros { 2 }, ty.optim.AdamW(parts.model)
    refused "MuonError.IncompatibleRecord"
    parts.settings.heads = 4
    assert.contains(refused "FileError.OtherRun", "heads is 2 in the checkpoint, but 4")
    ty.checkpoint.save(path, { model = parts.model })
    assert.contains(refused "FileError.OtherRun", "optimizer")
  end)

  it("refuses bad arguments, and keeps the earlier file", function()
    local bytes, model = files.read(path), parts.model
    assert.raises("ArgumentError.WrongType", ty.checkpoint.save, path, {})
    assert.raises("ArgumentError.WrongType", ty.checkpoint.save, path, { model = model, optimizer = {} })
    assert.raises("ArgumentError.WrongType", ty.checkpoint.save, path, { model = model, data = {} })
    assert.raises("ArgumentError.WrongType", ty.checkpoint.save, path, { model = model, settings = { a = {} } })
    assert.raises("ArgumentError.InvalidValue", ty.checkpoint.save, path, { model = model, step = -1 })
    assert.raises("ArgumentError.UnknownSetting", ty.checkpoint.save, path, { model = model, opt = parts.optimizer })
    assert.raises("ArgumentError.InvalidValue", ty.checkpoint.run, path, { model = model, every = -1 })
    assert.raises("FileError.NotFound", ty.checkpoint.run, path .. "-folder/run", { model = model })
    assert.equal(bytes, files.read(path))
  end)

  it("of another run is put aside by a new one, once", function()
    local earlier = files.read(path)
    local run <close> = ty.checkpoint.run(path, { model = parts.model, every = 0 })
    run:advance()
    run:advance()
    assert.equal(earlier, files.read(path .. ".old"))
    assert.equal(2, ty.checkpoint.load(path, { model = parts.model }))
  end)

  it("stays whole when a later save fills the disk, or is killed", function()
    local earlier = files.read(path)
    local script = files.holding(([[
      local ty = require "tycho"
      ty.checkpoint.save(%q, { model = { ty.ones { 100000 } } })
    ]]):format(path))
    -- Writing past a limit on file sizes kills the process, or fails as on a full disk if that signal is ignored.
    for prelude, status in pairs { [""] = 128 + 25, ["trap '' XFSZ;"] = 1 } do
      local command = prelude .. ' ulimit -c 0; ulimit -f 64; exec "$@"'
      local result = child.run { "sh", "-c", command, "sh", child.build .. "/tycho", script }
      assert.equal(status, result.status, result.stderr)
      assert.equal(earlier, files.read(path))
    end
  end)
end)

describe("a new process", function()
  it("goes on with the same bits", function()
    local script = [[
      local ty = require "tycho"
      ty.seed(%d)
      local model = ty.to({ ty.nn.Linear(8, 16), ty.nn.Linear(16, 4) }, %q)
      local opt = ty.optim.Muon(model, { muon = { "0.weight" }, normuon = true, ema_decay = 0.9, max_grad_norm = 1 })
      local run = ty.checkpoint.run(%q, { model = model, optimizer = opt, resume = %s })
      while run.step < %d do
        local x = ty.randn({ 5, 8 }):to(model[1].weight.dtype)
        ty.cross_entropy(model[2](model[1](x):relu()), ty.randint(0, 4, { 5 })):backward()
        opt:step()
        opt:zero_grad()
        run:advance()
      end
      run:save()
      for _, tensor in ty.tensors { model, opt:record() } do io.write(tensor:bytes()) end
    ]]
    for _, dtype in ipairs { "float32", "bfloat16" } do
      local path = files.path()
      local whole = child.output(script:format(1, dtype, files.path(), false, 6))
      assert.not_equal(whole, child.output(script:format(1, dtype, path, false, 3)))
      assert.equal(whole, child.output(script:format(2, dtype, path, true, 6)))
    end
  end)
end)

describe("a signal", function()
  local PRELUDE = [[
    local ty = require "tycho"
    local function send(name) io.popen("kill -" .. name .. " $PPID"):close() end
  ]]

  -- Runs the GPT recipe, which sends itself a signal in the middle of step 3 if one is named.
  local function gpt(out, text, signal, ...)
    local hook = PRELUDE
      .. ([[
      local randint, calls = ty.randint, 0
      function ty.randint(...)
        calls = calls + 1
        if calls == 5 and %s then send(%q) end
        return randint(...)
      end
    ]]):format(signal ~= nil, signal)
    local words = "--steps 6 --warmup 2 --accumulate 2 --batch 2 --seq 8 --layers 1 --width 16 --sample 0"
    local args = { "-e", hook, "scripts/recipes/gpt.lua", "--data", text, "--out", out, ... }
    for word in words:gmatch "%S+" do
      args[#args + 1] = word
    end
    return child.tycho(args)
  end

  for name, status in pairs { INT = 130, TERM = 143 } do
    it(
      ("SIG%s lets the GPT recipe finish its step and save, and --resume gives the same weights"):format(name),
      function()
        local text, whole, out = files.holding(("the quick brown fox "):rep(20)), files.path(), files.path()
        assert.equal(0, gpt(whole, text).status)
        local stopped = gpt(out, text, name)
        assert.equal(status, stopped.status, stopped.stderr)
        assert.contains(stopped.stdout, "Stopped after step 3")
        assert.contains(gpt(out, text, nil, "--resume", "--heads", "2").stderr, "--heads is 4 in the checkpoint")
        assert.equal(0, gpt(out, text, nil, "--resume").status)
        assert.equal(files.read(whole), files.read(out))
      end
    )
  end

  it("that comes again a second later ends the process, but not one that comes at once", function()
    local result = child.script(PRELUDE .. ([[
      local run = ty.checkpoint.run(%q, { model = {} })
      send "INT"
      send "INT"
      run:advance()
      io.write(run.signal):flush()
      io.popen("sleep 1.1"):close()
      send "INT"
    ]]):format(files.path()))
    assert.same({ 130, "2" }, { result.status, result.stdout })
  end)

  it("reaches a new run after an earlier chunk left one open", function()
    local start = PRELUDE .. ("local run = ty.checkpoint.run(%q, { model = {} })\n"):format(files.path())
    local again = start .. "run:advance() print(run.signal) send 'INT' run:advance() print(run.signal)"
    assert.equal("nil\n2\n", child.tycho({ "-e", start .. "send 'TERM'", "-e", again }).stdout)
  end)

  it("acts as before once the run is closed, and always in another host", function()
    local script = PRELUDE .. ("local run = ty.checkpoint.run(%q, { model = {} })\n"):format(files.path())
    assert.contains(child.script(script .. "run:close() send 'INT' run:advance()").stderr, "interrupted")
    assert.contains(child.script(script .. "send 'INT' run:advance()", { stock = true }).stderr, "interrupted")
  end)
end)
