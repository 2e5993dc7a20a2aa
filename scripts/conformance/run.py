"""Compares Tycho's results with those of other libraries. Run it with `make conformance`.

A check is a module in checks/ with a `run(checker)` function, and a Lua script for Tycho's side.
"""

import argparse
import importlib
import pkgutil
import sys
import tempfile
import traceback
from pathlib import Path


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "checks")])]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(names)}; all by default")
    chosen = parser.parse_args().checks or names
    if unknown := set(chosen) - set(names):
        parser.error(f"there is no check {min(unknown)}; choose from {', '.join(names)}")

    from checker import Checker  # imports PyTorch, which takes seconds

    with tempfile.TemporaryDirectory(prefix="tycho-conformance.") as scratch:
        checker = Checker(Path(scratch))
        for name in chosen:
            try:
                importlib.import_module(f"checks.{name}").run(checker)
            except Exception:
                checker.expect(name, False, traceback.format_exc())
    print(f"\n{checker.passed} passed, {checker.failed} failed")
    sys.exit(1 if checker.failed else 0)


if __name__ == "__main__":
    main()
