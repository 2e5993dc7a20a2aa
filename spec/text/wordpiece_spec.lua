local ty = require "tycho"

local files = require "spec.support.files"
local tiny = require "spec.text.tiny"

local pieces = tiny.pieces

describe("a WordPiece tokenizer", function()
  it("folds case and strips accents, unless it is cased", function()
    local vocab = "skoda viet łodz Škoda"
    assert.same({ "skoda", "viet", "łodz" }, pieces(tiny.bert(vocab), "Škoda Việt Łódź"))
    assert.same({ "Škoda", "[UNK]" }, pieces(tiny.bert(vocab, { do_lower_case = false }), "Škoda Skoda"))
  end)

  it("isolates Chinese characters, and gives up on a word as a whole", function()
    assert.same({ "a", "山", "[UNK]", "b", "[UNK]" }, pieces(tiny.bert "a b ##b 山", "a山川b ab☃"))
  end)

  it("cuts at tabs, line breaks and punctuation, and drops controls and invalid bytes", function()
    local bert = tiny.bert "sun flower pot $ ."
    assert.same({ "sun", "flower", "pot" }, pieces(bert, "sun\tflower\r\npot"))
    assert.same({ "$", "sun", ".", "." }, pieces(bert, "$s\0u\u{200B}\xFF\xED\xA0\x80n..\xE2\x82"))
  end)

  it("takes the longest piece first, and joins pieces again", function()
    local bert = tiny.bert "un una ##ble ##able ##b ##le ,"
    assert.same({ 2, 6, 7, 11, 5, 3 }, bert:encode "Unable, un")
    assert.equal("unable, un", bert:decode { 2, 6, 7, 11, 5, 3 })
    assert.equal("[CLS] un [SEP]", bert:decode({ 2, 5, 3 }, { special = true }))
  end)

  it("calls a word of over 100 characters unknown", function()
    local bert = tiny.bert "ł ##ł"
    assert.equal(100, #pieces(bert, ("ł"):rep(100)))
    assert.same({ "[UNK]" }, pieces(bert, ("ł"):rep(101)))
    assert.same({ "[UNK]" }, pieces(bert, ("ł"):rep(200000)))
  end)

  it("keeps the special tokens when it cuts a text", function()
    local bert = tiny.bert "a b"
    local long = "b" .. (" a"):rep(699)
    assert.equal(702, #bert:encode(long))
    assert.same({ { 2, 6, 5, 5, 5, 5, 5, 3 }, { 2, 3 } }, bert:encode_batch({ long, "" }, { max_length = 8 }))
    assert.same({ 6, 5 }, bert:encode(long, { max_length = 2, special = false }))
    assert.raises("ArgumentError.InvalidValue", bert.encode, bert, long, { max_length = 1 })
  end)

  it("knows its vocabulary", function()
    local bert = tiny.bert "a ##b"
    assert.same({ 7, 0, 6 }, { bert.vocab_size, bert.pad_id, bert:token_id "##b" })
    assert.is_nil(bert:token_id "b")
    assert.same({ 2, 5, 4, 5, 3 }, bert:encode "a[MASK]a")
  end)

  it("reads a vocab.txt that Windows saved", function()
    local bert = ty.tokenizer(files.holding("\u{FEFF}[PAD]\r\n[UNK] \r\n\r\na\r\n \r\n", "VOCAB.TXT"))
    assert.equal(4, bert.vocab_size)
    assert.same({ 0, 3, 1 }, bert:encode "[PAD] a b")
  end)

  it("takes its special and added tokens from tokenizer_config.json", function()
    local config = {
      cls_token = "<s>",
      sep_token = { content = "</s>" },
      pad_token = "</s>",
      added_tokens_decoder = { ["8"] = { content = "New York" } },
    }
    local bert = tiny.bert("<s> </s> a", config)
    assert.same({ 5, 7, 8, 6 }, bert:encode "a NEW YORK")
    assert.equal(6, bert.pad_id)
    local other = { tokenizer_class = "BertJapaneseTokenizer" }
    assert.contains(assert.raises("FileError.Unsupported", tiny.bert, "a", other), "BertJapaneseTokenizer")
  end)

  it("refuses wrong arguments", function()
    local bert = tiny.bert "a"
    assert.contains(assert.raises("ArgumentError.WrongType", bert.encode_batch, bert, { "a", 7 }), "item 2")
    assert.raises("ArgumentError.WrongType", bert.encode, bert, 7)
    assert.raises("ArgumentError.WrongType", bert.encode, "a")
    assert.raises("ArgumentError.UnknownSetting", bert.encode, bert, "a", { maxlength = 3 })
    local err = assert.raises("OpError.OutOfVocabulary", bert.decode, bert, { 5, 6 })
    assert.same({ 6, 6, 1 }, { err.id, err.vocab_size, err.position })
  end)
end)
