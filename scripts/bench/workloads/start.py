"""From the start of a process to its first result and its end."""

import sys
from functools import partial
from pathlib import Path

import machine
from harness import Bench, Side, time_step


def expect_eight(*command: object) -> None:
    if float(machine.output(*command)) != 8:
        raise RuntimeError(f"{command} gave the wrong sum")


def run(bench: Bench) -> None:
    ours = partial(expect_eight, *bench.command, "-e", "print((require('tycho').ones{4} + 1):sum():item())")
    theirs = partial(expect_eight, sys.executable, "-c", "import torch; print((torch.ones(4) + 1).sum().item())")
    bench.race("start", Side(partial(time_step, ours), {}), {"PyTorch": theirs})
    bench.notes.append(f"start: the program takes {Path(machine.TYCHO).stat().st_size / 1e6:.1f} MB on disk, as built.")
