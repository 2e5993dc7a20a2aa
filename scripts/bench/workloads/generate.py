"""A token of greedy decoding with GPT-2 124M in float32, which reads every weight but the positions' table once.

The target is twice the speed of `transformers`, or 85% of the memory's bandwidth, which is this row's peak.
"""

from typing import Any

import machine
import torch
from harness import Bench
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "openai-community/gpt2"
PROMPT = "The secret of good bread is"
TOKENS = 64


def run(bench: Bench) -> None:
    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL)
    model: Any = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    prompt = tokenizer(PROMPT, return_tensors="pt")
    size = sum(weight.nbytes for weight in model.parameters()) - model.transformer.wpe.weight.nbytes

    def generate() -> Any:
        with torch.inference_mode():
            return model.generate(**prompt, do_sample=False, max_new_tokens=TOKENS, pad_token_id=tokenizer.eos_token_id)

    bandwidth = machine.bandwidth(bench.options.threads, bench.scratch)
    bench.notes.append(f"generate: a token reads {size / 1e6:.0f} MB, and the memory gives {bandwidth / 1e9:.1f} GB/s.")
    with bench.tycho("generate", MODEL, PROMPT, TOKENS) as ours:
        bench.agree(ours.results["ids"], generate()[0, -TOKENS:], 0)
        bench.race("generate", ours, {"transformers": generate}, target=2, repeats=TOKENS, flops=size, peak=bandwidth)
