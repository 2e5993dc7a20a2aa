local ty = require "tycho"

local tiny = require "spec.text.tiny"

local pieces = tiny.pieces

describe("a byte-level BPE tokenizer", function()
  it("cuts spaces as GPT-2 does, and decodes them exactly", function()
    local gpt2, text = tiny.load(tiny.gpt2 { "Ċ Ċ", "Ġ Ġ", "Ġ b", "ĠĠ Ġ" }), "a   b\n\nc\n\n"
    assert.same({ "a", "  ", " b", "\n", "\n", "c", "\n\n" }, pieces(gpt2, text))
    assert.equal(text, gpt2:decode(gpt2:encode(text)))
    assert.is_nil(gpt2.pad_id)
  end)

  it("takes U+180E for no space", function()
    assert.same({ "!\xE1", "\xA0", "\x8E" }, pieces(tiny.load(tiny.gpt2 { "! á" }), "!\u{180E}"))
  end)

  it("merges by rank and then from the left, however the merges are written", function()
    for _, merges in ipairs { { "b c", "a b", "a a" }, { { "b", "c" }, { "a", "b" }, { "a", "a" } } } do
      local gpt2 = tiny.load(tiny.gpt2(merges))
      assert.same({ 97, 256, 32, 258, 97, 32, 97, 257 }, gpt2:encode "abc aaa aab")
    end
  end)

  it("spells every character in bytes, and invalid bytes as U+FFFD", function()
    local gpt2, characters = tiny.load(tiny.gpt2 {}), {}
    for code = 0, 0x800 do
      characters[code + 1] = utf8.char(code)
    end
    local text = table.concat(characters) .. "👍"
    assert.same({ text:byte(1, -1) }, gpt2:encode(text))
    assert.equal(text, gpt2:decode(gpt2:encode(text)))
    assert.equal("a\u{FFFD}b\u{FFFD}", gpt2:decode(gpt2:encode "a\xFFb\xC3"))
  end)

  it("encodes huge words", function()
    local gpt2 = tiny.load(tiny.gpt2 { "a a", "aa aa", "Ġ Ġ" })
    assert.equal(100000, #gpt2:encode(("a"):rep(400000)))
    assert.equal(200000, #gpt2:encode((" "):rep(400000)))
  end)

  it("finds added tokens, the longest first, with the spaces that they strip", function()
    local contents = tiny.gpt2 {}
    contents.added_tokens = {
      { id = 256, content = "<m>", lstrip = true, special = true },
      { id = 257, content = "<m>>", rstrip = true, special = true },
      { id = 258, content = "é t", single_word = true },
    }
    contents.post_processor = { type = "RobertaProcessing", cls = { "<m>", 256 }, sep = { "<m>>", 257 } }
    local roberta = tiny.load(contents)
    assert.same({ 256, 97, 256, 32, 257, 98, 257 }, roberta:encode "a \t<m> <m>>\u{3000} b")
    assert.same({ "é t", ",", "\xC3", "\xA9", " ", "t", "a" }, pieces(roberta, "é t,é ta"))
    assert.equal(259, roberta.vocab_size)
  end)

  it("stays usable when memory runs out", function()
    local gpt2, text = tiny.load(tiny.gpt2 { "a a" }), ("a"):rep(1000000)
    finally(function()
      ty.set_memory_limit(nil)
    end)
    collectgarbage()
    ty.set_memory_limit(ty.memory().reserved + 8000000)
    for _ = 1, 5 do
      assert.raises("MemoryError.OutOfMemory", gpt2.encode, gpt2, text)
    end
    assert.equal(10000, #gpt2:encode(text:sub(1, 20000)))
  end)
end)
