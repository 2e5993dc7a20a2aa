"""What a check works with: running Tycho, and counting comparisons."""

from collections.abc import Mapping
from pathlib import Path

import machine
import torch
from safetensors.torch import load_file, save_file


class Checker:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.passed = self.failed = 0
        torch.manual_seed(0)

    def tycho(self, check: str, inputs: Mapping[str, torch.Tensor], *args: object) -> dict[str, torch.Tensor]:
        """Runs `checks/CHECK.lua INPUTS OUTPUTS ARGS...`, which loads the first file and saves the second."""
        given, returned = self.scratch / "inputs.safetensors", self.scratch / "outputs.safetensors"
        save_file({name: tensor.detach().contiguous().clone() for name, tensor in inputs.items()}, given)
        returned.unlink(missing_ok=True)
        machine.output(machine.TYCHO, f"scripts/conformance/checks/{check}.lua", given, returned, *args)
        return {name: tensor.clone() for name, tensor in load_file(returned).items()}

    def expect(self, name: str, holds: bool, detail: str = "") -> None:
        self.passed += holds
        self.failed += not holds
        print(f"{'ok' if holds else 'FAILED':7}{name}{': ' if detail else ''}{detail}", flush=True)

    def close(self, name: str, ours: torch.Tensor, theirs: torch.Tensor, absolute: float, relative: float = 0) -> None:
        """Elements may differ by `absolute + relative * |theirs|`."""
        if ours.shape != theirs.shape:
            return self.expect(name, False, f"the shape is {list(ours.shape)}, expected {list(theirs.shape)}")
        ours, theirs = ours.double(), theirs.detach().double()
        largest = (ours - theirs).abs().max().item() if ours.numel() else 0
        self.expect(name, torch.allclose(ours, theirs, relative, absolute), f"differs by {largest:.2g} at most")
