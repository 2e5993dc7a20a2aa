local child = require "spec.support.child"
local files = require "spec.support.files"
local ty = require "tycho"

local TEXT = ("the quick brown fox jumps over the lazy dog\n"):rep(60)

-- Runs a small GPT. Later options override earlier ones.
local function gpt(text, ...)
  local out = files.path("gpt.safetensors")
  local args = { "scripts/recipes/gpt.lua", "--data", files.holding(text), "--out", out }
  for word in ("--width 32 --heads 2 --layers 1 --seq 16 --batch 8 --steps 3 --sample 0 --warmup 5"):gmatch("%S+") do
    args[#args + 1] = word
  end
  local result = child.tycho(table.move({ ... }, 1, select("#", ...), #args + 1, args))
  result.out, result.loss = out, tonumber(result.stdout:match("Validation loss (%S+)") or "")
  return result
end

describe("the GPT recipe", function()
  it("learns a text, shows how it went, and saves the weights", function()
    local metrics = files.path("metrics.jsonl")
    local run = gpt(TEXT, "--steps", 150, "--sample", 90, "--temperature", 0, "--metrics", metrics)
    assert.equal(0, run.status, run.stderr)
    assert.matches("100%%  step 150  loss %d%.%d+  %d+ tokens/s", run.stdout)
    assert.is_true(run.loss < 0.3, run.stdout)
    assert.contains(run.stdout, "brown fox jumps over the lazy dog")
    ty.load_into(require "scripts.recipes.gpt" { width = 32, heads = 2, layers = 1, seq = 16 }, ty.load(run.out))

    local records = ty.data.read(metrics)
    assert.same({ 151, 150 }, { #records, records[150].step })
    assert.close(math.log(256), records[1].loss, 0.1)
    assert.close(run.loss, records[151].validation_loss, 1e-4)
  end)

  it("learns with AdamW, and in bfloat16", function()
    assert.is_true(gpt(TEXT, "--steps", 60, "--optimizer", "adamw", "--adamw-lr", 0.01).loss < 1)
    assert.is_true(gpt(TEXT, "--steps", 60, "--dtype", "bfloat16", "--adamw-lr", 0.01).loss < 1)
  end)

  it("saves the same bits for one seed, whatever the thread count #threads", function()
    local data = files.holding(TEXT)
    local function weights(threads, seed)
      local out = files.path()
      local size = { "--width=64", "--layers=1", "--seq=64", "--steps=2", "--sample=0", "--seed=" .. seed }
      local run = child.tycho {
        "--threads",
        threads,
        "scripts/recipes/gpt.lua",
        "--data",
        data,
        "--out",
        out,
        table.unpack(size),
      }
      assert.equal(0, run.status, run.stderr)
      return files.read(out)
    end
    local alone = weights(1, 1)
    assert.is_true(alone == weights(3, 1))
    assert.is_true(alone ~= weights(1, 2))
  end)

  it("trains on any bytes, and prints a sample that is plain text", function()
    local run = gpt("\u{FEFF}" .. ("caf\xE9\r\n\0\27[2J\xFF"):rep(100), "--sample", 200)
    assert.equal(0, run.status, run.stderr)
    assert.truthy(utf8.len(run.stdout))
    assert.not_matches("[\0\27\r]", run.stdout)
  end)

  it("fits its schedule into a time limit", function()
    local run = gpt(TEXT, "--steps", 1000000000, "--seconds", 0.1)
    assert.contains(run.stdout, "100%")
    assert.is_number(run.loss)
  end)

  it("says in one line what is wrong, before it trains", function()
    for message, run in pairs {
      ["is empty"] = gpt(""),
      ["too short, with 5 bytes; at least 170"] = gpt("short"),
      ["No such file"] = gpt(TEXT, "--data", files.path()),
      ["found a folder"] = gpt(TEXT, "--data", files.folder()),
      ["cannot create a file in its folder"] = gpt(TEXT, "--out", files.path() .. "/x"),
      ["must be a multiple of --heads"] = gpt(TEXT, "--heads", 5),
      ["--steps must be an integer"] = gpt(TEXT, "--steps", "many"),
      ["gpu"] = gpt(TEXT, "--device", "gpu"),
    } do
      assert.equal(1, run.status)
      assert.matches("^tycho: [^\n]*\n$", run.stderr)
      assert.contains(run.stderr, message)
      assert.not_matches("loss", run.stdout)
    end
  end)

  it("never writes over its text", function()
    local data = files.holding(TEXT)
    for _, option in ipairs { "--out", "--metrics" } do
      assert.contains(gpt("", "--data", data, option, data:gsub("/", "//") .. "").stderr, "name the same file")
    end
    assert.equal(TEXT, files.read(data))
  end)

  it("lists its options", function()
    assert.contains(child.tycho({ "scripts/recipes/gpt.lua", "--help" }).stdout, "--device")
  end)
end)

describe("the plot recipe", function()
  local metrics = files.holding('{"step": 1, "loss": 3}\n{"note": "x"}\n{"step": 2, "loss": 1}\n', "run.jsonl")

  it("draws metrics in the terminal or as SVG", function()
    assert.contains(child.tycho({ "scripts/recipes/plot.lua", "--metrics", metrics }).stdout, "3 ┤")
    local out = files.path()
    child.tycho { "scripts/recipes/plot.lua", "--metrics", metrics, "--out", out }
    assert.contains(files.read(out), "run.jsonl</text>")
  end)

  it("names a column that is not there", function()
    assert.contains(
      child.tycho({ "scripts/recipes/plot.lua", "--metrics", metrics, "--y", "los" }).stderr,
      "step and los"
    )
  end)
end)
