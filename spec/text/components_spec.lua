local ty = require "tycho"

local files = require "spec.support.files"
local json = require "tycho.json"
local tiny = require "spec.text.tiny"

local function normalized(normalizer, text)
  local contents = tiny.gpt2 {}
  contents.normalizer = normalizer
  local tokenizer = tiny.load(contents)
  return tokenizer:decode(tokenizer:encode(text))
end

local function assert_cuts(pre_tokenizer, text, expected)
  assert.same(expected, tiny.pieces(tiny.load(tiny.words(expected, { pre_tokenizer = pre_tokenizer })), text))
end

describe("a tokenizer.json", function()
  it("normalises", function()
    local text = " É\u{323}ﬁİ "
    for name, expected in pairs {
      NFD = " E\u{323}\u{301}ﬁI\u{307} ",
      NFKD = " E\u{323}\u{301}fiI\u{307} ",
      NFC = " \u{1EB8}\u{301}ﬁİ ",
      NFKC = " \u{1EB8}\u{301}fiİ ",
      Lowercase = " é\u{323}ﬁi\u{307} ",
      StripAccents = " Éﬁİ ",
      Strip = "É\u{323}ﬁİ",
    } do
      assert.equal(expected, normalized({ type = name }, text), name)
    end
    local dots = { type = "Replace", pattern = { String = "." }, content = " " }
    local spaces = { type = "Replace", pattern = { Regex = "\\s+" }, content = "_" }
    assert.equal("a_b", normalized({ type = "Sequence", normalizers = { dots, spaces } }, "a. .b"))
  end)

  it("normalises long runs of marks and spaces", function()
    local sorted = ("\u{323}"):rep(50000) .. ("\u{301}"):rep(50000)
    assert.is_true(sorted == normalized({ type = "NFD" }, ("\u{301}\u{323}"):rep(50000)))
    local spaced = "a" .. (" "):rep(100000) .. "b"
    assert.is_true(spaced == normalized({ type = "Strip" }, spaced .. " "))
  end)

  it("cuts into words", function()
    for behavior, expected in pairs {
      Removed = { "a", "b", "c" },
      Isolated = { "a", "-", "b", "-", "-", "c" },
      MergedWithPrevious = { "a-", "b-", "-", "c" },
      MergedWithNext = { "a", "-b", "-", "-c" },
      Contiguous = { "a", "-", "b", "--", "c" },
    } do
      assert_cuts({ type = "Split", pattern = { String = "-" }, behavior = behavior }, "a-b--c", expected)
    end
    assert_cuts({ type = "Whitespace" }, "a_1 b!!c", { "a_1", "b", "!!", "c" })
    local stages = { { type = "WhitespaceSplit" }, { type = "Punctuation" }, { type = "Digits" } }
    assert_cuts({ type = "Sequence", pretokenizers = stages }, "a12 b!!", { "a", "12", "b", "!", "!" })
    assert_cuts({ type = "ByteLevel", add_prefix_space = true }, "a b's", { "Ġa", "Ġb", "'s" })
  end)

  it("fills in its template, and neither pads nor cuts by itself", function()
    local template = {
      type = "TemplateProcessing",
      single = { { SpecialToken = { id = "x" } }, { Sequence = { id = "A" } }, { SpecialToken = { id = "y" } } },
      special_tokens = { x = { ids = { 2, 2 } }, y = { ids = { 3 } } },
    }
    local tokenizer = tiny.load(tiny.words({ "a", "x", "y" }, {
      post_processor = { type = "Sequence", processors = { { type = "ByteLevel" }, template } },
      padding = { strategy = { Fixed = 9 }, pad_token = "y" },
      truncation = { max_length = 3 },
    }))
    assert.same({ 2, 2, 1, 3 }, tokenizer:encode "a")
    assert.equal(3, tokenizer.pad_id)
  end)

  it("is refused by the name of a component that Tycho lacks", function()
    for stage, name in pairs {
      normalizer = "Precompiled",
      pre_tokenizer = "Metaspace",
      model = "Unigram",
      post_processor = "Novel",
      decoder = "CTC",
    } do
      local contents = tiny.gpt2 {}
      contents[stage] = { type = name }
      assert.contains(assert.raises("FileError.Unsupported", tiny.load, contents), stage .. " " .. name)
    end
    local contents = tiny.gpt2 {}
    contents.model.byte_fallback = true
    assert.contains(assert.raises("FileError.Unsupported", tiny.load, contents), "byte_fallback")
    assert.raises(
      "FileError.Unsupported",
      normalized,
      { type = "Replace", pattern = { Regex = "(" }, content = "" },
      ""
    )
  end)

  it("may not blow a text up", function()
    local tenfold = { type = "Replace", pattern = { String = "a" }, content = ("a"):rep(10) }
    local normalizer = { type = "Sequence", normalizers = { tenfold, tenfold, tenfold, tenfold } }
    assert.raises("ArgumentError.SizeOverflow", normalized, normalizer, "a")
  end)

  it("is refused when it is missing or damaged", function()
    assert.raises("FileError.NotFound", ty.tokenizer, files.folder())
    assert.raises("FileError.NotFound", ty.tokenizer, files.path "tokenizer.json")
    assert.raises("FileError.Malformed", ty.tokenizer, files.holding('{"model": {', "tokenizer.json"))
    assert.raises("FileError.Malformed", ty.tokenizer, files.holding("a\nb\n", "vocab.txt"))
    local contents = tiny.gpt2 { "a b" }
    contents.model.vocab.ab = nil
    assert.contains(assert.raises("FileError.Malformed", tiny.load, contents), "merge 1")
  end)

  it("loads, or raises a FileError, whatever stands in the place of a field", function()
    local contents = {
      added_tokens = { { id = 3, content = "<s>", lstrip = true } },
      normalizer = {
        type = "Sequence",
        normalizers = { { type = "Replace", pattern = { Regex = "b" }, content = "" } },
      },
      pre_tokenizer = { type = "Split", pattern = { String = " " }, behavior = "Removed", invert = false },
      model = { type = "BPE", vocab = { a = 0, b = 1, ab = 2 }, merges = { { "a", "b" } }, unk_token = "a" },
      post_processor = { type = "BertProcessing", cls = { "a", 0 }, sep = { "b", 1 } },
      decoder = { type = "WordPiece", prefix = "#" },
      padding = { pad_token = "a" },
    }
    local refused = 0
    local function damage(parent)
      for key, value in pairs(parent) do
        for _, other in ipairs { false, -1, 1 << 40, 0.5, "", "x", {}, { 1 } } do
          parent[key] = other
          local loaded, result = pcall(tiny.load, contents)
          assert(loaded and result:encode "ab <s> ☃" or result.family == "FileError", json.encode(contents))
          refused = refused + (loaded and 0 or 1)
        end
        parent[key] = value
        if type(value) == "table" then
          damage(value)
        end
      end
    end
    damage(contents)
    assert.is_true(refused > 200)
  end)
end)
