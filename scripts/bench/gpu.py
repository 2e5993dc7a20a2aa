"""What the *_gpu workloads share. On the simulator they only compare results, with the peer on the CPU."""

import functools
import os
import statistics
from collections.abc import Mapping

import machine
import torch
from harness import Bench, Side, Step, time_step

SIMULATED = os.environ.get("TYCHO_CUDA") == "simulate"
PEER_DEVICE = "cpu" if SIMULATED else "cuda"


def usable(bench: Bench, name: str) -> bool:
    """Whether both sides have a device. If not, a note says that the workload was skipped."""
    if "cuda:0" not in machine.output(machine.TYCHO, "-e", "print(table.unpack(require('tycho').devices()))"):
        bench.notes.append(f"{name}: skipped, since Tycho finds no GPU.")
        return False
    if not SIMULATED and not torch.cuda.is_available():
        bench.notes.append(f"{name}: skipped, since this PyTorch finds no GPU.")
        return False
    return True


def waited_for(step: Step) -> Side:
    """A peer whose turn lasts until the GPU has finished."""
    return Side(lambda count: time_step(step, count) + time_step(torch.cuda.synchronize, 1), {})


@functools.cache
def peak_flops() -> float:
    """The rate of a large bfloat16 product on random data."""
    side, count = 8192, 10
    a, b = torch.randn(2, side, side, device="cuda", dtype=torch.bfloat16)
    product = waited_for(lambda: a @ b)
    return 2 * side**3 * count / statistics.median(product.time(count) for _ in range(5))


def race(
    bench: Bench, name: str, ours: Side, peers: Mapping[str, Step | Side], *, target: float | None, flops: float
) -> None:
    """Bench.race, once the results have been compared. The share is of the GPU's peak."""
    if SIMULATED:
        bench.notes.append(f"{name}: the results agree at a tiny size. The simulator gives no timings.")
        return
    sides = {key: peer if isinstance(peer, Side) else waited_for(peer) for key, peer in peers.items()}
    bench.race(name, ours, sides, target=target, flops=flops, peak=peak_flops())
    note = f"{torch.cuda.get_device_name()}, measured bfloat16 peak {peak_flops() / 1e12:.0f} TFLOP/s."
    if note not in bench.notes:
        bench.notes.append(note)
