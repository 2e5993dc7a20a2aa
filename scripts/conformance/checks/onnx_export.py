"""What Tycho exports passes ONNX's checker, and gives the right outputs in ONNX Runtime."""

from contextlib import suppress
from pathlib import Path

import machine
import numpy as np
import onnx
import onnx_cases
import onnx_models as models
import torch
from checker import Checker


def is_valid(path: Path) -> bool:
    with suppress(onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        onnx.checker.check_model(path, full_check=True)
        return True
    return False


def passes(path: Path, case: Path) -> bool:
    """Whether ONNX Runtime gets a node test's outputs from this model."""
    with suppress(Exception):  # its errors have no common base
        model = models.session(path, threads=1)
        inputs = dict(zip((port.name for port in model.get_inputs()), onnx_cases.arrays(case, "input"), strict=True))
        pairs = zip(model.run(None, inputs), onnx_cases.arrays(case, "output"), strict=True)
        return all(np.allclose(got, expected, 1e-3, 1e-5, equal_nan=True) for got, expected in pairs)
    return False


def run(checker: Checker) -> None:
    folder, listed = onnx_cases.prepare(Path(machine.TYCHO).parent)
    cases = [folder / case["name"] for case in listed if case["plain"] and case["opset"] <= onnx_cases.LAST_OPSET]
    inputs = {"gpt": torch.randint(256, (5, 32)), "fashion": torch.randint(256, (5, 28, 28), dtype=torch.uint8)}
    ours = checker.tycho("onnx_export", inputs, checker.scratch, *(case / "model.onnx" for case in cases))

    for name, example in inputs.items():
        path = checker.scratch / f"{name}.onnx"
        onnx.checker.check_model(path, full_check=True)
        theirs = models.run(models.session(path), {"input": example})["output"]
        checker.close(f"the {name} recipe's model, traced at a batch of 2 and run at 5", ours[name], theirs, 1e-4)

    saved = {case: path for i, case in enumerate(cases) if (path := checker.scratch / f"{i}.onnx").exists()}
    valid = [case for case in saved if is_valid(case / "model.onnx")]
    runnable = [case for case in saved if passes(case / "model.onnx", case)]
    spoiled = " ".join(case.name for case in valid if not is_valid(saved[case]))
    checker.expect(f"{len(valid)} node tests, loaded and saved, pass the checker", not spoiled, spoiled)
    spoiled = " ".join(case.name for case in runnable if not passes(saved[case], case))
    checker.expect(f"the {len(runnable)} of them that ONNX Runtime passes, it passes again", not spoiled, spoiled)
