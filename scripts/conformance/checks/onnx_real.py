"""Real models give ONNX Runtime's outputs, also after fine-tuning and export. This downloads about 500 MB."""

import re
from pathlib import Path

import machine
import numpy as np
import onnx
import onnx_models as models
import torch
from checker import Checker

TOLERANCE = 1e-4  # relative to the largest output


def compare(checker: Checker, name: str, path: Path, inputs: models.Tensors) -> torch.Tensor:
    theirs, ours = models.run(models.session(path), inputs), checker.tycho("onnx_real", inputs, path)
    for output, expected in theirs.items():
        largest = expected.abs().max()
        checker.close(f"{name}: {output}", ours[output] / largest, expected / largest, TOLERANCE)
    return next(iter(theirs.values()))


def stripes(labels: torch.Tensor) -> torch.Tensor:
    """Noisy images, whose class is the direction of their stripes."""
    y, x = torch.meshgrid(torch.arange(224.0), torch.arange(224.0), indexing="ij")
    waves = torch.stack([y, x])[labels] / 4 + 7 * torch.rand(len(labels), 1, 1)
    return waves.sin()[:, None] + torch.randn(len(labels), 3, 224, 224) / 2


def finetune(checker: Checker) -> None:
    labels, tuned = torch.arange(40) % 2, checker.scratch / "tuned.onnx"
    np.save(checker.scratch / "images.npy", stripes(labels).numpy())
    np.save(checker.scratch / "labels.npy", labels.numpy())
    settings = "--batch=6", "--epochs=3", "--warmup=2", "--lr=0.004", "--adamw-lr=0.003"
    files = "--model", models.resnet(), "--data", checker.scratch, "--out", tuned
    printed = machine.output(machine.TYCHO, "scripts/recipes/finetune_onnx.lua", *files, *settings)
    onnx.checker.check_model(tuned, full_check=True)
    logits = compare(checker, "ResNet-18, fine-tuned and exported", tuned, {"images": stripes(labels[:8])})
    accuracies = " to ".join(re.findall(r"accuracy (\S+)", printed))
    checker.expect("ResNet-18 learned the new classes", torch.equal(logits.argmax(1), labels[:8]), accuracies)


def run(checker: Checker) -> None:
    compare(checker, "MiniLM", models.minilm(), models.minilm_inputs(8))
    compare(checker, "ResNet-18", models.resnet(), {"images": torch.randn(3, 3, 224, 224)})
    compare(checker, "DistilGPT2", models.gpt2(), {"ids": torch.randint(50257, (3, 21))})
    finetune(checker)
