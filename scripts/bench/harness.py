"""The method: check that both sides compute the same, let them take turns, and report the median ratio."""

import argparse
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import machine
import torch
from safetensors.torch import load_file

SETTLE_SECONDS = 0.25  # for the other side's idle threads to stop spinning

Step = Callable[[], object]
Timer = Callable[[int], float]  # runs a step that many times, and returns the seconds


@dataclass
class Side:
    """A step that runs in another process."""

    time: Timer
    results: dict[str, torch.Tensor]


def time_step(step: Step, count: int) -> float:
    started = time.perf_counter()
    for _ in range(count):
        step()
    return time.perf_counter() - started


def duration(seconds: float) -> str:
    unit, size = next(pair for pair in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)] if seconds >= pair[1])
    return f"{seconds / size:.3g} {unit}"


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.command = [machine.TYCHO, "--threads", str(options.threads)]
        self.peak = machine.peak_flops(options.threads, scratch)
        self.rows = [["Workload", "Tycho", "Peer", "Ratio (range)", "Target", "Of peak"], ["---"] * 6]
        self.notes: list[str] = []
        torch.set_num_threads(options.threads)

    @contextmanager
    def tycho(self, workload: str, *args: object) -> Iterator[Side]:
        """Starts workloads/WORKLOAD.lua, which ends by calling serve.lua."""
        results = self.scratch / "results.safetensors"
        with subprocess.Popen(
            [*self.command, f"scripts/bench/workloads/{workload}.lua", *map(str, args)],
            cwd=machine.ROOT,
            env=machine.plain_environment() | {"TYCHO_RESULTS": str(results)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:

            def answer() -> str:
                assert process.stdout
                if line := process.stdout.readline():
                    return line
                raise RuntimeError(f"{workload}.lua ended with status {process.wait()}")

            def timer(count: int) -> float:
                print(count, file=process.stdin, flush=True)
                return float(answer())

            answer()
            yield Side(timer, {name: tensor.clone() for name, tensor in load_file(results).items()})

    def agree(self, ours: torch.Tensor, theirs: torch.Tensor, tolerance: float) -> None:
        """Ends the run unless the two sides computed the same."""
        torch.testing.assert_close(ours.double(), theirs.detach().double(), atol=tolerance, rtol=tolerance)

    def turn_length(self, timer: Timer) -> int:
        """Warms a side up, and returns how many steps fill a turn."""
        timer(2)
        count = 1
        while (seconds := timer(count)) < self.options.seconds / 8:
            count *= 4
        return max(2, round(count * self.options.seconds / seconds))

    def race(
        self,
        name: str,
        ours: Side,
        peers: Mapping[str, Step | Side],
        *,
        target: float | None = None,
        flops: float | None = None,
        repeats: int = 1,
        peak: float | None = None,
    ) -> None:
        """Adds a row against the fastest peer. A step holds `repeats` units of work, of `flops` operations each."""
        timers = {"Tycho": ours.time}
        timers |= {
            key: peer.time if isinstance(peer, Side) else partial(time_step, peer) for key, peer in peers.items()
        }
        counts = {key: self.turn_length(timer) for key, timer in timers.items()}
        samples: dict[str, list[float]] = {key: [] for key in timers}
        for _ in range(self.options.rounds):
            for key, timer in timers.items():
                time.sleep(SETTLE_SECONDS)
                samples[key].append(timer(counts[key]) / counts[key] / repeats)

        medians = {key: statistics.median(seconds) for key, seconds in samples.items()}
        best = min(peers, key=lambda key: medians[key])
        ratios = [theirs / mine for theirs, mine in zip(samples[best], samples["Tycho"], strict=True)]
        self.report(
            name,
            duration(medians["Tycho"]),
            f"{duration(medians[best])} ({best})",
            f"{statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})",
            f"{target:g}×" if target else "",
            f"{flops / medians['Tycho'] / (peak or self.peak):.0%}" if flops else "",
        )
        self.notes += [f"{name}: {key} took {duration(medians[key])}." for key in peers if key != best]

    def report(self, name: str, ours: str, peer: str = "", ratio: str = "", target: str = "", share: str = "") -> None:
        self.rows.append([name, ours, peer, ratio, target, share])

    def table(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        heading = (
            f"{machine.processor()}, {self.options.threads} threads, float32 peak {self.peak / 1e9:.0f} GFLOP/s."
            f" PyTorch {torch.__version__}. Medians of {self.options.rounds} rounds."
        )
        lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in self.rows]
        return "\n".join([heading, "", *lines, "", *self.notes]).rstrip()
