"""The matrix product of scripts/examples/matmul.lua, written with the PTX builder, against cuBLAS."""

from functools import partial

import gpu
import torch
from harness import Bench

SIDE = 128 if gpu.SIMULATED else 4096


def run(bench: Bench) -> None:
    if not gpu.usable(bench, "ptx-matmul-gpu"):
        return
    with bench.tycho("ptx_matmul_gpu", SIDE) as ours:
        a, b = (ours.results[name].to(gpu.PEER_DEVICE) for name in "ab")
        product = a @ b
        bench.agree(ours.results["product"].float() / SIDE**0.5, product.cpu().float() / SIDE**0.5, 1e-2)
        peers = {"cuBLAS": partial(torch.matmul, a, b, out=product)}
        gpu.race(bench, "ptx-matmul-gpu", ours, peers, target=0.6, flops=2 * SIDE**3)
