local child = require "spec.support.child"
local files = require "spec.support.files"
local ty = require "tycho"

describe("ty.printable", function()
  it("keeps text, and replaces what could drive a terminal", function()
    assert.equal("größe\t山\n", ty.printable("größe\t山\r\n"))
    assert.equal(("?[2J ? ? ?? é?"):gsub("?", "\u{FFFD}"), ty.printable("\27[2J \u{9B} \r \xE5\xB1 é\x80"))
  end)
end)

describe("ty.progress", function()
  it("writes twenty plain lines and a first one where there is no terminal", function()
    local path = files.path()
    local file <close> = assert(io.open(path, "w"))
    local bar = ty.progress { file = file }
    for step = 1, 1000 do
      bar:update(step / 1000, "100%s\n\27[1m")
    end
    local text = files.read(path)
    assert.equal(21, select(2, text:gsub("\n", "")))
    assert.matches("\n 50%%  100%%s \u{FFFD}%[1m  %d+:%d%d left\n", text)
    assert.matches("100%%  [^\n]*  in %d+:%d%d\n$", text)
  end)

  it("redraws one line on a terminal", function()
    local script = files.holding("local bar = require('tycho').progress() bar:update(0.5, 'a') bar:update(1, 'b')")
    local command = ("'%s/tycho' '%s'"):format(child.build, script)
    local shown = child.run({ "script", "-qec", command, "/dev/null" }, { env = { TERM = "xterm" } }).stdout
    assert.contains(shown, ("█"):rep(10) .. ("░"):rep(10) .. "  50%  a")
    assert.matches("^\r[^\n]*\r[^\n]*100%%  b[^\n]*\n$", shown)
  end)

  it("refuses a bad fraction or file", function()
    local bar = ty.progress()
    assert.raises("ArgumentError.InvalidValue", bar.update, bar, 0 / 0)
    assert.raises("ArgumentError.WrongType", bar.update, bar, "half")
    assert.raises("ArgumentError.WrongType", ty.progress, { file = "log.txt" })
  end)
end)

describe("ty.metrics", function()
  it("writes a line of JSON at once, with sorted keys", function()
    local path = files.path()
    local log <close> = ty.metrics(path)
    log:log { step = 1, loss = ty.tensor(0.5), rate = 2.0, bad = 0 / 0, done = false, note = '"a"\\\n\27\xFF' }
    local note = [["\"a\"\\\n\u001b]] .. '\u{FFFD}"'
    local line = '{"bad": null, "done": false, "loss": 0.5, "note": %s, "rate": 2.0, "step": 1}\n'
    assert.equal(line:format(note), files.read(path))
  end)

  it("appends on request, and reads back exactly", function()
    local path, values = files.path(), { a = 0.1 + 0.2, b = 1e300, c = math.mininteger, ["d\t"] = "山\0\u{85}" }
    for _, append in ipairs { false, false, true } do
      local log <close> = ty.metrics(path, { append = append })
      log:log(values)
    end
    assert.same({ values, values }, ty.data.read(path))
  end)

  it("writes nothing of an entry that it refuses", function()
    local path = files.path()
    local log = ty.metrics(path)
    for _, values in ipairs { { a = 1, b = {} }, { 1 }, { a = print }, { a = ty.ones { 2 } }, 3 } do
      assert.raises("ArgumentError.WrongType", log.log, log, values)
    end
    log:close()
    assert.raises("StateError.Closed", log.log, log, {})
    assert.equal("", files.read(path))
  end)

  it("reports a file that cannot be written", function()
    assert.raises("FileError.Io", ty.metrics, files.folder())
    local full <close> = ty.metrics("/dev/full")
    assert.contains(assert.raises("FileError.Io", full.log, full, { a = 1 }), "No space left")
  end)
end)

describe("ty.plot", function()
  it("draws each of several curves with its mark", function()
    local curves = { { name = "low", x = { 0, 4 }, y = { 0, 0 } }, { name = "peak", x = { 2 }, y = ty.tensor { 4 } } }
    assert.equal(
      table.concat({
        "4 ┤        o",
        "3 ┤",
        "2 ┤",
        "1 ┤",
        "0 ┤*****************",
        "  └─────────────────",
        "   0   1   2   3   4",
        "   * low",
        "   o peak",
      }, "\n"),
      ty.plot.text(curves, { width = 20, height = 5 })
    )
  end)

  it("draws one curve in Braille dots", function()
    local text = ty.plot.text({ y = { 0, 0, 0 / 0, 4, 4 } }, { width = 20, height = 5 })
    assert.matches("^4 ┤ +[^ ]*⠉⠉⠉\n", text)
    assert.contains(text, "0 ┤⣀⣀⣀")
  end)

  it("places points in SVG, and breaks a curve where a value is not finite or too high", function()
    local svg = ty.plot.svg({ y = { 0, 2, math.huge, 9, 1 } }, { width = 494, height = 290, y_max = 5 })
    assert.contains(svg, 'points="70.0,240.0 170.0,40.0"')
    assert.contains(svg, 'points="470.0,140.0 470.0,140.0"')
  end)

  it("keeps names as text", function()
    local name = "<script>&%s\27[1m\n\xFF"
    local curve, settings = { name = name, y = { 1, 2 } }, { title = name, x_label = name, y_label = name }
    local svg, text = ty.plot.svg(curve, settings), ty.plot.text(curve, settings)
    assert.equal(4, select(2, svg:gsub(">&lt;script&gt;&amp;%%s\u{FFFD}%[1m \u{FFFD}<", "")))
    assert.equal(4, select(2, text:gsub("<script>&%%s\u{FFFD}%[1m \u{FFFD}", "")))
  end)

  it("draws nothing, a constant and extreme values", function()
    for _, y in ipairs { {}, { 0 / 0 }, { 3 }, { 0, 0 }, { -1e299, 1e299 }, { 0, 5e-324 }, { 1, 1 + 1e-15 } } do
      assert.contains(ty.plot.text { y = y }, "┤")
      assert.not_matches("nan", ty.plot.svg { y = y })
    end
  end)

  it("refuses what is no curve", function()
    assert.raises("ArgumentError.WrongType", ty.plot.text, { 1, 2 })
    assert.raises("ArgumentError.WrongType", ty.plot.text, { y = { 1, "2" } })
    assert.raises("ArgumentError.WrongShape", ty.plot.svg, { x = { 1 }, y = { 1, 2 } })
    assert.raises("ArgumentError.InvalidValue", ty.plot.svg, { y = {} }, { width = 5 })
  end)
end)
