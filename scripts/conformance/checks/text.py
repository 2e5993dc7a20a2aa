"""Tycho's token ids, cut or not, and the texts that it decodes, equal those of `tokenizers`."""

import json
import random
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import banking
from checker import Checker
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

WORDPIECE = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "distilbert/distilbert-base-uncased",
    "sentence-transformers/all-mpnet-base-v2",
    banking.MODEL,
]
BPE = ["FacebookAI/roberta-base", "openai-community/gpt2"]
SHORT = 8

SCRIPTS = [
    "",
    "It's 12,345.67 - isn't it? We've I'M they'll  don't   ",
    "Škoda Việt Łódź İstanbul STRAẞE ǅ ﬁne Å ① ½ x² ｆｕｌｌ",  # noqa: RUF001
    "Η ΟΔΟΣ είναι κλειστή. Моя карта ещё не пришла!",  # noqa: RUF001
    "我的卡还没到。カードがまだ届きません、ｶﾞ 카드가 아직 안 왔어요 𠀀𫠠丽",
    "لم تصل بطاقتي بَعْدُ ٣٤؟ הַכַּרְטִיס לא הגיע",
    "मेरा कार्ड अभी नहीं आया। บัตรยังไม่มาถึง என் அட்டை ካርዴ",
    "👍🏽 👨\u200d👩\u200d👧 🇳🇴 ❤\ufe0f ☃ 1\ufe0f\u20e3",
    "a\0b\x01c\x0bd\x0ce\x1cf\x7fg\x85h\xadi\u200bj\ufeffk\ufffdl\ue000m\U000e0041n\u0378o",
    "a\xa0b\u1680c\u180e\u180ed \u180e e\u2003f\u2028g\u2029h\u202fi\u3000j\t\tk\r\n\r\nl\n\n",
    "e\u0301\u0323 o\u0323\u0302\u031b \u0301 \u1112\u1161\u11ab",
    "[CLS] a[MASK]b [mask] <s>  <mask>  x</s> <|endoftext|> [UNK] <unk> <pad>",
    "x" * 100 + " " + "y" * 101,
]


def mixtures(count: int) -> list[str]:
    """Scraps of the scripts, joined at random."""
    rng, whole = random.Random(0), " ".join(SCRIPTS[:-1])
    starts = [[rng.randrange(len(whole)) for _ in range(rng.randint(1, 8))] for _ in range(count)]
    return ["".join(whole[at : at + rng.randint(1, 12)] for at in text) for text in starts]


def unpacked(flat: list[int]) -> Iterator[list[int]]:
    at = 0
    while at < len(flat):
        yield flat[at + 1 : at + 1 + flat[at]]
        at += 1 + flat[at]


def compare(checker: Checker, what: str, texts: list[str], cases: Sequence[tuple[str, object, str]]) -> None:
    """A case is a label, the name that Tycho loads, and the tokenizer.json that the peer loads."""
    path = checker.scratch / "texts.json"
    path.write_text(json.dumps(texts))
    results = checker.tycho("text", {}, path, *(name for _, name, _ in cases))
    for i, (label, _, file) in enumerate(cases):
        peer = Tokenizer.from_file(file)
        peer.no_padding()
        peer.no_truncation()
        theirs = {"ids": [encoding.ids for encoding in peer.encode_batch(texts)]}
        theirs["decoded"] = [list(text.encode()) for text in peer.decode_batch(theirs["ids"])]
        peer.enable_truncation(SHORT)
        theirs["short"] = [encoding.ids for encoding in peer.encode_batch(texts)]
        wrong = [
            f"{key} of {text!a}: {a}, expected {b}"
            for key, lists in theirs.items()
            for text, a, b in zip(texts, unpacked(results[f"{i}.{key}"].tolist()), lists, strict=True)
            if a != b
        ]
        detail = f"{len(wrong)} differ, such as {min(wrong, key=len)}" if wrong else ""
        checker.expect(f"tokens: {label}, {len(texts)} {what}", not wrong, detail)


def from_vocab(checker: Checker, name: str) -> Path:
    folder = checker.scratch / name.replace("/", "-")
    folder.mkdir()
    for file in ("vocab.txt", "tokenizer_config.json"):
        shutil.copy(hf_hub_download(name, file), folder)
    return folder


def components() -> Iterator[tuple[str, Any]]:
    """Those that the published tokenizers above do not use."""
    n, p = normalizers, pre_tokenizers
    for normalizer in (n.NFD(), n.NFKD(), n.NFC(), n.NFKC(), n.Lowercase(), n.StripAccents(), n.Strip()):
        yield "normalizer", normalizer
    yield "normalizer", n.Sequence([n.Replace(Regex(r"\s+"), " "), n.Replace(".", "!?")])
    for cutter in (p.Whitespace(), p.WhitespaceSplit(), p.Punctuation(), p.Digits(), p.Digits(True), p.ByteLevel()):
        yield "pre_tokenizer", cutter
    yield "pre_tokenizer", p.Sequence([p.Split(" ", "merged_with_next"), p.ByteLevel(False, use_regex=False)])
    for behavior in ("removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"):
        for invert in (False, True):
            yield "pre_tokenizer", p.Split(Regex(r"[\sa-e]"), behavior, invert)


def trained(checker: Checker, texts: list[str]) -> Iterator[tuple[str, object, str]]:
    for i, (stage, component) in enumerate(components()):
        tokenizer = Tokenizer(models.BPE(unk_token="[UNK]", fuse_unk=i % 2 == 0, ignore_merges=i % 3 == 0))
        setattr(tokenizer, stage, component)
        settings = {"vocab_size": 800, "limit_alphabet": 200, "special_tokens": ["[UNK]"], "show_progress": False}
        tokenizer.train_from_iterator(
            [text for text in texts[:200] if "\0" not in text], trainers.BpeTrainer(**settings)
        )
        # In lower case, since the peer decodes an added token in its normalised form, and Tycho as it is written.
        tokenizer.add_tokens([AddedToken("it", single_word=True), AddedToken("<s>", rstrip=True), "we", "we'"])
        path = str(checker.scratch / f"{i}.json")
        tokenizer.save(path)
        yield str(component), path, path


def run(checker: Checker) -> None:
    files = {name: hf_hub_download(name, "tokenizer.json") for name in WORDPIECE + BPE}
    cases: list[tuple[str, object, str]] = [(name, name, file) for name, file in files.items()]
    cases += [(f"{name}'s vocab.txt", from_vocab(checker, name), files[name]) for name in WORDPIECE]
    texts = SCRIPTS + mixtures(1000)
    compare(checker, "texts in many scripts", texts, cases + list(trained(checker, texts)))
    if not (folder := banking.folder()):
        return print(f"skipped tokens on Banking77: {banking.MISSING}")
    rows = banking.read(folder / "train.csv") + banking.read(folder / "test.csv")
    compare(checker, "texts of Banking77", [text for text, _ in rows], cases)
