"""One Muon step on the 48 float32 matrices of GPT-2's blocks."""

import gpu
import torch
from harness import Bench

LAYERS, WIDTH = (1, 16) if gpu.SIMULATED else (12, 768)
RATIOS = (3, 1, 4, 4)  # of the sides of a block's matrices


def run(bench: Bench) -> None:
    if not gpu.usable(bench, "muon-gpu"):
        return
    with bench.tycho("muon_gpu", LAYERS, WIDTH) as ours:
        gradients = [ours.results[f"gradients.{i}"].to(gpu.PEER_DEVICE) for i in range(len(RATIOS))]
        weights = []
        for gradient in gradients * LAYERS:
            weights.append(torch.zeros_like(gradient, requires_grad=True))
            weights[-1].grad = gradient.clone()
        optimizer = torch.optim.Muon(weights, lr=0.02, weight_decay=0)
        optimizer.step()

        # Each side rounds to bfloat16 in its own order, so the steps are compared as wholes.
        for i, theirs in enumerate(weight.detach().cpu() for weight in weights[: len(RATIOS)]):
            bench.agree((ours.results[f"weights.{i}"] - theirs).norm() / theirs.norm(), torch.zeros(()), 0.05)
        flops = LAYERS * sum(min(15 * ratio + 5, 6 * ratio + 14) for ratio in RATIOS) * WIDTH**3
        gpu.race(bench, "muon-gpu", ours, {"torch.optim.Muon": optimizer.step}, target=1.5, flops=flops)
