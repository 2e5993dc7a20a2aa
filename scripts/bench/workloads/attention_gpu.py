"""One of GPT-2's attention layers in bfloat16, forward and backward."""

import gpu
import torch
from harness import Bench
from torch.nn.functional import scaled_dot_product_attention

BATCH, LENGTH, HEADS, DIM = (1, 70, 2, 16) if gpu.SIMULATED else (16, 1024, 12, 64)


def run(bench: Bench) -> None:
    if not gpu.usable(bench, "attention-gpu"):
        return
    with bench.tycho("attention_gpu", BATCH, LENGTH, HEADS, DIM) as ours:
        q, k, v, seed = (ours.results[name].to(gpu.PEER_DEVICE).transpose(1, 2) for name in ("q", "k", "v", "seed"))
        operands = [operand.requires_grad_() for operand in (q, k, v)]

        def step() -> tuple[torch.Tensor, ...]:
            out = scaled_dot_product_attention(q, k, v, is_causal=True)
            return out, *torch.autograd.grad(out, operands, seed)

        for name, theirs in zip(("out", "dq", "dk", "dv"), step(), strict=True):
            bench.agree(ours.results[name], theirs.transpose(1, 2).cpu(), 0.04)
        flops = 7 * BATCH * HEADS * LENGTH**2 * DIM  # seven products, each over the causal half
        gpu.race(bench, "attention-gpu", ours, {"scaled_dot_product_attention": step}, target=None, flops=flops)
