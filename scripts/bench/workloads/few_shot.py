"""SetFit on 8 examples of each of Banking77's classes: a few contrastive steps, and then the head."""

import statistics
import sys

import banking
import machine
from harness import Bench, duration

STEPS = 20


def measure(*command: object) -> tuple[float, float]:
    """The seconds that a process prints before its status, and the most megabytes that it held."""
    printed, status = machine.output(*command).rsplit("Name:", 1)
    return float(printed.split()[-1]), machine.peak_megabytes(status)


def run(bench: Bench) -> None:
    if not (folder := banking.folder()):
        return bench.notes.append(f"few_shot: skipped; {banking.MISSING}.")
    examples = banking.read(folder / "train.csv")
    path = banking.write(bench.scratch / "examples.csv", banking.sample(examples, sorted({e[1] for e in examples}), 0))
    rounds = [
        (
            measure(*bench.command, "scripts/bench/workloads/few_shot.lua", path, STEPS),
            measure(sys.executable, "scripts/bench/banking.py", path, STEPS, bench.options.threads),
        )
        for _ in range(bench.options.rounds)
    ]
    for column, name, show, target in (0, "setfit", duration, "2.5×"), (1, "setfit memory", "{:.0f} MB".format, "2×"):
        ours, theirs = (statistics.median(pair[side][column] for pair in rounds) for side in (0, 1))
        ratios = [peer[column] / mine[column] for mine, peer in rounds]
        spread = f"{statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
        bench.report(name, show(ours), f"{show(theirs)} (setfit)", spread, target)
