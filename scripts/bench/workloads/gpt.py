"""A whole training step of the GPT recipe, in float32 and under bfloat16 autocast."""

from functools import partial

import machine
import peers
import torch
from harness import Bench

SIZE = {"seq": 128, "layers": 4, "heads": 4, "width": 256}
ODD_SIZE = {"seq": 96, "layers": 4, "heads": 5, "width": 320}  # shows that the speed is not one shape's
BATCH = 16


def useful_flops(seq: int, layers: int, heads: int, width: int) -> float:
    """The products that cannot be skipped: half of causal attention, and Newton-Schulz at its cheapest."""
    weights = 12 * layers * width**2 + peers.VOCABULARY * width
    newton_schulz = sum(3 * ratio + 17 for ratio in (3, 1, 4, 4)) * width**3
    return 6 * BATCH * seq * (weights + layers * seq * width) + layers * newton_schulz


def race(bench: Bench, name: str, dtype: str, size: dict[str, int], target: float | None) -> None:
    with bench.tycho("gpt", dtype, *size.values(), BATCH) as ours, peers.float32_muon(not machine.has_bfloat16()):
        steps = {}
        for peer in ["PyTorch"] if bench.options.no_compile else ["PyTorch", "torch.compile"]:
            model = peers.GPT(**size)
            peers.load_weights(model, ours.results)
            steps[peer] = partial(peers.GPTTrainer(model, dtype, peer != "PyTorch").step, ours.results["windows"])
            bench.agree(ours.results["losses"], torch.stack([steps[peer]() for _ in range(3)]), 0.01)
        bench.race(name, ours, steps, target=target, flops=useful_flops(**size) if dtype == "float32" else None)


def run(bench: Bench) -> None:
    race(bench, "gpt, float32", "float32", SIZE, 1.5)
    race(bench, "gpt, float32, width 320, sequence 96", "float32", ODD_SIZE, None)
    if machine.has_bfloat16():
        race(bench, "gpt, bfloat16", "bfloat16", SIZE, 1.2)
    else:
        bench.notes.append("gpt, bfloat16: skipped, since this processor has no bfloat16 instructions.")
