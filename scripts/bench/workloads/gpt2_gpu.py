"""A whole training step of GPT-2 124M under bfloat16 autocast, with Muon."""

from functools import partial

import gpu
import peers
import torch
from harness import Bench, Side, Step

# Both sides round the vocabulary of 50257 up to a multiple of 64, which the tensor cores need.
SIZE = {"seq": 1024, "layers": 12, "heads": 12, "width": 768, "vocabulary": 50304}
TINY_SIZE = {"seq": 8, "layers": 1, "heads": 1, "width": 32, "vocabulary": 64}
BATCH = 2 if gpu.SIMULATED else 16


def useful_flops(seq: int, layers: int, heads: int, width: int, vocabulary: int) -> float:
    """The model's products, with half of causal attention."""
    return 6.0 * BATCH * seq * (12 * layers * width**2 + vocabulary * width + layers * seq * width)


def checked_peer(bench: Bench, ours: Side, size: dict[str, int], compiled: bool) -> Step:
    with torch.device(gpu.PEER_DEVICE):
        model = peers.GPT(**size)
    model.head.weight = model.tokens.weight
    model.head.register_parameter("bias", None)
    peers.load_weights(model, ours.results)
    step = partial(peers.GPTTrainer(model, "bfloat16", compiled).step, ours.results["windows"].to(gpu.PEER_DEVICE))
    bench.agree(ours.results["losses"], torch.stack([step() for _ in range(3)]).cpu(), 0.01)
    return step


def run(bench: Bench) -> None:
    if not gpu.usable(bench, "gpt2-gpu"):
        return
    size = TINY_SIZE if gpu.SIMULATED else SIZE
    with bench.tycho("gpt2_gpu", *size.values(), BATCH) as ours:
        race = partial(gpu.race, bench, ours=ours, flops=useful_flops(**size))
        race("gpt2-gpu", peers={"PyTorch": checked_peer(bench, ours, size, False)}, target=1.2)
        if not (bench.options.no_compile or gpu.SIMULATED):
            race("gpt2-gpu", peers={"torch.compile": checked_peer(bench, ours, size, True)}, target=None)
