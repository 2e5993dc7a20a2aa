local child = require "spec.support.child"
local files = require "spec.support.files"
local ty = require "tycho"

local CLEAN = 'text,label,größe\n"Hello, ""you""",a,1.5\n"two\nlines",b,-2\n'
local RECORDS = {
  { text = 'Hello, "you"', label = "a", ["größe"] = 1.5 },
  { text = "two\nlines", label = "b", ["größe"] = -2 },
}

local function read(bytes, settings, name)
  return ty.data.read(files.holding(bytes, name or "table.csv"), settings)
end

local function encoded(format, text)
  local units = {}
  for _, code in utf8.codes(text) do
    units[#units + 1] = string.pack(format, code)
  end
  return table.concat(units)
end

local function refused(kind, line, part, ...)
  local err = assert.raises("FileError." .. kind, read, ...)
  assert.equal(line, err.input_line)
  assert.contains(err, part)
end

describe("ty.data.read", function()
  local semicolons = 'text;label;größe\n"Hello, ""you""";a;1,5\n"two\nlines";b;-2\n'
  for _, form in ipairs {
    { "a clean table", CLEAN },
    { "no last line break", CLEAN:sub(1, -2) },
    { "semicolons and decimal commas", semicolons },
    { "tabs", (CLEAN:gsub(",([^ ])", "\t%1")) },
    { "Excel's sep line", "sep=;\n" .. semicolons },
    { "a byte-order mark", "\u{FEFF}" .. CLEAN },
    { "UTF-16", encoded("<I2", "\u{FEFF}" .. CLEAN:gsub("\n", "\r\n")) },
    { "big-endian UTF-16", encoded(">I2", "\u{FEFF}" .. CLEAN) },
    { "UTF-32", encoded("<I4", "\u{FEFF}" .. CLEAN) },
    { "CRLF", (CLEAN:gsub("\n", "\r\n")) },
    { "CR", (CLEAN:gsub("\n", "\r")) },
    { "blank rows", "\n" .. CLEAN:gsub("1.5\n", "1.5\n\n,,\n  \n") .. ",,\n\n" },
    { "a title", "My data\n" .. CLEAN },
    { "a padded title", '"Sales, 2024",,\nDraft,,\n,,\n' .. CLEAN },
    { "a title with a comma, above semicolons", "Sales, 2024\n" .. semicolons },
    { "notes above a blank row", "Exported,today\nBy,me\n\n" .. CLEAN },
    { "another case and spaces in the header", (CLEAN:gsub("^[^\n]*", " Text ,\u{A0}LABEL,GRÖßE")) },
    { "a space after each delimiter", (CLEAN:gsub(",([^ ])", ", %1")) },
    { "a delimiter after each row", (CLEAN:gsub("([e52])\n", "%1,\n")) },
  } do
    it("reads " .. form[1], function()
      assert.same(RECORDS, read(form[2], { types = { ["größe"] = "number" } }))
    end)
  end

  it("reads a gzipped table, and one in an encoding that is named", function()
    local packed = child.run({ "gzip", "-c" }, { stdin = "a,b\n1,2\n" }).stdout
    assert.same({ { a = "1", b = "2" } }, read(packed, nil, "table.csv.gz"))
    assert.same({ { a = "é€" } }, read("a\n\xE9\x80\n", { encoding = "windows-1252" }))
  end)

  it("keeps cells as they are", function()
    assert.same({ { a = " 007 ", b = '5" nail', c = "" } }, read('a,b,c\n 007 ,5" nail,\n'))
    assert.same({ { a = '"so" I said', b = "x" } }, read('a\tb\n"so" I said\tx\n', { quotes = false }))
    assert.same({ { "0", value = "x" } }, read(",value\n0,x\n"))
    assert.same({}, read("a,b\n"))
  end)

  it("reads one column, whatever marks its cells hold", function()
    local expected = { { text = "a; b" }, { text = "c" }, { text = "d, e" }, { text = "f | g" } }
    assert.same(expected, read('text\na; b\nc\n"d, e"\nf | g\n'))
  end)

  it("converts the columns that have a type", function()
    local types = { N = "integer", x = "number?", ok = "boolean" }
    assert.same(
      { { n = math.maxinteger, x = 1234.5, ok = true }, { n = 3, ok = false }, { n = -1, x = 1e-3, ok = false } },
      read('n,x,ok\n9223372036854775807,"1,234.5",TRUE\n 3.0 ,,no\n-1,1E-3,0\n', { types = types })
    )
    local numbers = { types = { n = "integer", x = "number" } }
    assert.same({ { n = 12000, x = 0.5 } }, read("n;x\n12.000;0,5\n", numbers))
    assert.same({ { n = 12, x = 1.234 } }, read("n,x\n12.000,1.234\n", numbers))
    refused("Malformed", 2, "decimal", "n;x\n12.000;1\n", numbers)
    local german = { types = { x = "number" }, decimal = "," }
    assert.same({ { x = 1234, y = "" }, { x = 1.234, y = "" } }, read("x;y\n1.234;\n1,234;\n", german))
  end)

  it("names the line of a cell that is not of its type", function()
    for _, cell in ipairs { "abc", "0x10", "1e999", "nan", "1.2.3", "1 2", "-", "5%" } do
      refused("Malformed", 4, cell, 'x;y\n1;"a\nb"\n' .. cell .. ";c\n", { types = { x = "number" } })
    end
    refused("Malformed", 2, "decimal", "x;y\n1,234;c\n", { types = { x = "number" } })
    refused("Malformed", 2, "no integer", "x\n9223372036854775808\n", { types = { x = "integer" } })
    refused("Malformed", 2, '"number?"', "x,y\n,c\n", { types = { x = "number" } })
    refused("MissingColumn", nil, "there are x, y", "x,y\n1,2\n", { types = { z = "number" } })
  end)

  it("names the line where a table is broken", function()
    refused("Malformed", 5, "4 cells, but the header on line 1 has 3", CLEAN .. "a, b,c,1\n")
    refused("Malformed", 5, "2 cells", CLEAN .. "a,b")
    refused("Malformed", 2, "3 cells", "a,b\n1,2,3\n4,5,6\n")
    refused("Malformed", 5, "no closing quote", CLEAN .. '"a,b,1\nc,d,2\n')
    refused("Malformed", 5, "after its closing quote", CLEAN .. '"a" b,c,1\n')
    refused("Malformed", 5, "repeats the header", CLEAN .. CLEAN)
    refused("Malformed", 1, 'both named "a"', "a,A\n1,2\n")
    refused("Malformed", 3, "windows-1252", "a,b\r\n1,2\r\ncaf\xE9,3\r\n")
    refused("Malformed", 1, "UTF-16LE", encoded("<I2", "a,b\n"))
    refused("TooShort", nil, "no header", "\n\n")
    assert.raises("FileError.NotFound", ty.data.read, files.path())
  end)

  it("asks where it would have to guess", function()
    local either = "name;price, net\ntea;1,5\n"
    refused("Ambiguous", 1, "delimiter", either)
    assert.same({ { name = "tea", ["price, net"] = "1,5" } }, read(either, { delimiter = ";" }))
    assert.same({ { a = "1", ["b,c"] = "2,3" } }, read("a\tb,c\n1\t2,3\n", nil, "table.tsv"))
    local titled = "Names\n\nname\nAda\n"
    refused("Ambiguous", 1, "header = 3", titled)
    assert.same({ { name = "Ada" } }, read(titled, { header = 3 }))
  end)

  it("reads JSON Lines", function()
    local text = '\u{FEFF}{"Id": 9007199254740993, "tags": ["\\u00e9", null], "x": null}\r\n\r\n{"in": {"y": 0.5}}'
    local expected = { { Id = 9007199254740993, tags = { "é", false } }, { ["in"] = { y = 0.5 } } }
    assert.same(expected, read(text, nil, "rows.jsonl"))
    assert.same(expected, read(text, nil, "rows.txt"))
    assert.same({ { x = 2, y = "3" } }, read('{"x": "2", "y": 3}', { types = { x = "number", y = "string" } }))
    for _, line in ipairs { '{"a": ', "[1]", '{"a": NaN}', '{"a": 1, "a": 2}', ('{"a":'):rep(5000) } do
      refused("Malformed", 2, "one whole JSON object", "{}\n" .. line, nil, "rows.jsonl")
    end
  end)

  it("refuses bad settings", function()
    for _, settings in ipairs {
      { types = { a = "float" } },
      { delimiter = ";;" },
      { decimal = "'" },
      { header = 0 },
      { encoding = "klingon" },
    } do
      assert.raises("ArgumentError.InvalidValue", read, CLEAN, settings)
    end
    assert.raises("ArgumentError.UnknownSetting", read, CLEAN, { type = {} })
    assert.raises("ArgumentError.WrongType", ty.data.read)
  end)
end)
