"""Traced layers and functions pass ONNX's checker, and ONNX Runtime gives Tycho's results at another batch."""

import onnx
import onnx_models as models
import torch
from checker import Checker


def run(checker: Checker) -> None:
    x = torch.randn(7, 4, 6, 8)
    for name, ours in sorted(checker.tycho("onnx_traces", {"x": x}, checker.scratch).items()):
        path = checker.scratch / f"{name}.onnx"
        try:
            onnx.checker.check_model(path, full_check=True)
            theirs = models.run(models.session(path), {"input": x})["output"]
        except Exception as error:  # ONNX Runtime's errors have no common base
            checker.expect(f"exported {name}", False, str(error))
        else:
            checker.close(f"exported {name}", ours, theirs, 1e-5, 1e-5)
