"""Times Tycho beside its peers and prints a table. Run it with `make bench`.

A workload is a module in workloads/ with a `run(bench)` function, and a Lua script for Tycho's side.
"""

import argparse
import importlib
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

# The peer's best: a malloc that keeps its pages. The C library reads these only as the process starts.
KEEP_PAGES = {"MALLOC_TRIM_THRESHOLD_": str(1 << 32), "MALLOC_MMAP_THRESHOLD_": str(1 << 32)}


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "workloads")])]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(names)}; all by default")
    parser.add_argument("--data", type=Path, help="a text, for the workloads that train on one")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for both sides")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each side takes")
    parser.add_argument("--seconds", type=float, default=1.0, help="the length of a turn")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out, which takes minutes")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(names):
        parser.error(f"there is no workload {min(unknown)}; choose from {', '.join(names)}")
    if options.data and not options.data.is_file():
        parser.error(f"{options.data} is not a file")
    if options.threads < 1 or options.rounds < 1:
        parser.error("--threads and --rounds must be at least 1")
    if not KEEP_PAGES.keys() <= os.environ.keys():
        os.execve(sys.executable, sys.orig_argv, KEEP_PAGES | dict(os.environ))

    from harness import Bench  # imports PyTorch, which takes seconds

    with tempfile.TemporaryDirectory(prefix="tycho-bench.") as scratch:
        bench = Bench(options, Path(scratch))
        for name in options.workloads or names:
            print(f"Running {name}", file=sys.stderr, flush=True)
            importlib.import_module(f"workloads.{name}").run(bench)
        print(bench.table())


if __name__ == "__main__":
    main()
