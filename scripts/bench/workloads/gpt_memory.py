"""The peak resident memory of a process that trains the GPT. Here the peer has the default malloc, which is leaner."""

import sys
from pathlib import Path

import machine
import peers
import torch
from harness import Bench
from workloads.gpt import BATCH, SIZE

STEPS = 10


def peak_megabytes(*command: object) -> float:
    return machine.peak_megabytes(machine.output(*command))


def run(bench: Bench) -> None:
    ours = peak_megabytes(*bench.command, Path(__file__).with_name("gpt.lua"), "float32", *SIZE.values(), BATCH, STEPS)
    theirs, idle = (peak_megabytes(sys.executable, __file__, bench.options.threads, steps) for steps in (STEPS, 0))
    bench.report("gpt, peak memory", f"{ours:.0f} MB", f"{theirs:.0f} MB (PyTorch)", f"{theirs / ours:.2f}×", "2×")
    bench.notes.append(f"gpt, peak memory: PyTorch holds {idle:.0f} MB before its first step.")


def train_peer(threads: int, steps: int) -> None:
    torch.set_num_threads(threads)
    trainer = peers.GPTTrainer(peers.GPT(**SIZE))
    with peers.float32_muon(not machine.has_bfloat16()):
        for _ in range(steps):
            trainer.step(torch.randint(peers.VOCABULARY, (BATCH, SIZE["seq"] + 1)))
    print(Path("/proc/self/status").read_text())


if __name__ == "__main__":
    train_peer(*map(int, sys.argv[1:]))
