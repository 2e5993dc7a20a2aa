"""Pretrained GPT-2 gives the logits, gradients and greedy text of `transformers`. This downloads about 900 MB.

Tycho runs in float32 and `transformers` in float64, since its own float32 gradients are up to 2e-3 away from those.
"""

from typing import Any

import torch
from checker import Checker
from transformers import AutoModelForCausalLM, AutoTokenizer

MODELS = ["distilbert/distilgpt2", "openai-community/gpt2"]
TOLERANCE = 1e-4  # relative to the largest value
PROMPT = "The café's owner said that the secret of good bread is"
TEXT = (
    "A lighthouse keeper on the northern coast wrote down the weather every morning for thirty-one years. "
    "His notebooks, found in 2004, list 11,323 sunrises, 48 shipwrecks and one very patient cat. "
    "Nobody knows why the last page says only: “Wind from the east; bought more oil.”"
)
NEW_TOKENS = 40


def error(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    return ((ours - theirs).abs().max() / theirs.abs().max()).item() if ours.shape == theirs.shape else torch.inf


def compare(checker: Checker, name: str) -> None:
    def expect_close(what: str, found: float) -> None:
        checker.expect(f"{name}: {what}", found <= TOLERANCE, f"differs by {found:.2g} of the largest")

    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    model: Any = AutoModelForCausalLM.from_pretrained(name).eval().double()
    ids, folder = tokenizer(TEXT, return_tensors="pt").input_ids[0, :54].reshape(2, -1), checker.scratch / name
    ours = checker.tycho("gpt2", {"ids": ids, "count": torch.tensor(NEW_TOKENS)}, name, folder, PROMPT)

    logits = model(ids).logits
    loss = torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), ids[:, 1:].flatten())
    loss.backward()
    expect_close("logits", error(ours["logits"], logits))
    expect_close("loss", error(ours["loss"], loss))
    errors = [error(ours[f"gradients.{key}"], p.grad) for key, p in model.transformer.named_parameters()]
    expect_close(f"the worst of {len(errors)} gradients", torch.tensor(errors).max().item())

    prompt = tokenizer(PROMPT, return_tensors="pt")
    greedy = model.generate(**prompt, do_sample=False, max_new_tokens=NEW_TOKENS)[0, prompt.input_ids.size(1) :]
    checker.expect(f"{name}: {len(greedy)} greedy tokens", torch.equal(ours["greedy"], greedy))

    saved: Any = AutoModelForCausalLM.from_pretrained(folder).eval()
    expect_close("logits of the folder saved after a step", error(ours["stepped"], saved(ids).logits))
    checker.expect(f"{name}: the step changed them", error(ours["stepped"], logits) > 10 * TOLERANCE)
    saved_tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    checker.expect(f"{name}: the saved tokenizer", saved_tokenizer(TEXT).input_ids == tokenizer(TEXT).input_ids)


def run(checker: Checker) -> None:
    for name in MODELS:
        compare(checker, name)
