"""The validation loss of the GPT recipe, with its defaults, on the text given as --data."""

import re
import time

import machine
from harness import Bench


def run(bench: Bench) -> None:
    if not bench.options.data:
        bench.notes.append("gpt, validation loss: skipped; pass DATA=FILE.")
        return
    started = time.perf_counter()
    files = ["--data", bench.options.data.resolve(), "--out", bench.scratch / "gpt.safetensors"]
    printed = machine.output(*bench.command, "scripts/recipes/gpt.lua", *files, "--steps", 300, "--sample", 0)
    loss = re.findall(r"Validation loss (\S+)", printed)[0]
    result = f"{loss} in {time.perf_counter() - started:.0f} s"
    bench.report("gpt, validation loss at 300 steps", result, target="1.85 on Tiny Shakespeare")
