"""The optimizers against PyTorch's, and each variant of Muon against a float64 NumPy version."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import peers
import torch
from checker import Checker
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Settings = dict[str, Any]

STEPS = 8
JORDAN = [(3.4445, -4.7750, 2.0315)]
POLAR_EXPRESS = [
    (a / 1.01, b / 1.01**3, c / 1.01**5)
    for a, b, c in [
        (8.28721201814563, -23.595886519098837, 17.300387312530933),
        (4.107059111542203, -2.9478499167379106, 0.5448431082926601),
        (3.9486908534822946, -2.908902115962949, 0.5518191394370137),
        (3.3184196573706015, -2.488488024314874, 0.51004894012372),
        (2.300652019954817, -1.6689039845747493, 0.4188073119525673),
        (1.891301407787398, -1.2679958271945868, 0.37680408948524835),
        (1.8750014808534479, -1.2500016453999487, 0.3750001645474248),
    ]
] + [(1.875, -1.25, 0.375)]


class Case(NamedTuple):
    optimizer: str
    shape: tuple[int, ...]
    settings: Settings


AGAINST_PYTORCH = [
    Case("Muon", (96, 96), {"lr": 0.02, "weight_decay": 0.1}),
    Case("Muon", (384, 96), {"lr": 0.02, "weight_decay": 0, "momentum": 0.8, "nesterov": False}),
    Case("Muon", (75, 301), {"lr": 0.02, "weight_decay": 0.5, "ns_steps": 3, "adjust_lr": "match_rms_adamw"}),
    Case("AdamW", (300, 257), {}),
    Case("AdamW", (1001,), {"lr": 0.05, "betas": (0.8, 0.5), "eps": 1e-3, "weight_decay": 0.3, "amsgrad": True}),
    Case("AdamW", (1001,), {"lr": 0.05, "eps": 0.01, "max_grad_norm": 2}),
    Case("SGD", (300, 257), {}),
    Case("SGD", (1001,), {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    Case("SGD", (1001,), {"lr": 0.1, "momentum": 0.9, "nesterov": True, "max_grad_norm": 2}),
]

AGAINST_NUMPY = [
    Case("Muon", (96, 96), {}),
    Case("Muon", (384, 96), {"nesterov": False, "momentum": 0.5, "weight_decay": 1}),
    Case("Muon", (75, 301), {"momentum_mode": "sgd"}),
    Case("Muon", (75, 301), {"momentum_mode": "sgd", "nesterov": False, "dampening": 0.5}),
    Case("Muon", (12, 30), {"cautious": True, "weight_decay": 1}),
    Case("Muon", (384, 96), {"coefficients": "polar_express"}),
    Case("Muon", (96, 384), {"coefficients": "polar_express", "ns_steps": 10}),
    Case("Muon", (96, 96), {"coefficients": [(3, -3.2, 1.2), (2, -1.5, 0.5)], "eps": 100}),
    Case("Muon", (96, 384), {"adjust_lr": "spectral"}),
    Case("Muon", (96, 384), {"adjust_lr": "match_rms_adamw"}),
    Case("Muon", (96, 384), {"layout": "in_out"}),
    Case("Muon", (288, 96), {"split": 3}),
    Case("Muon", (384, 96), {"normuon": True}),
    Case("Muon", (32, 16, 3, 3), {"reshape": "flatten"}),
    Case("Muon", (2, 3, 64, 48), {"reshape": "batch"}),
    Case("Muon", (3, 40, 96), {"reshape": "batch", "layout": "in_out", "split": 2, "normuon": True}),
]


def polynomial_of(u: Array, s: Settings) -> Array:
    """Newton-Schulz on [n, rows, cols], through the singular values, which is not how any kernel goes."""
    given = s.get("coefficients", "jordan")
    triples = JORDAN if given == "jordan" else POLAR_EXPRESS if given == "polar_express" else given
    left, values, right = np.linalg.svd(u, full_matrices=False)
    values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), s.get("eps", 1e-7))
    values /= 1.01 if given == "polar_express" else 1
    for step in range(s.get("ns_steps", 5)):
        a, b, c = triples[min(step, len(triples) - 1)]
        values = a * values + b * values**3 + c * values**5
    return left * values[:, None] @ right


def numpy_muon(weight: Array, gradients: Array, s: Settings) -> Array:
    def turn(x: Array) -> Array:
        return x.swapaxes(-1, -2) if s.get("layout") == "in_out" else x

    stored = turn(weight).shape
    outputs = stored[0] if s.get("reshape") == "flatten" else stored[-2]
    rows, cols = outputs // s.get("split", 1), weight.size // outputs if s.get("reshape") == "flatten" else stored[-1]
    scale = {
        "original": max(1, rows / cols) ** 0.5,
        "match_rms_adamw": 0.2 * max(rows, cols) ** 0.5,
        "spectral": (rows / cols) ** 0.5,
    }[s.get("adjust_lr", "original")]
    lr, beta, sums = 0.02, s.get("momentum", 0.95), s.get("momentum_mode") == "sgd"

    w = turn(weight).reshape(-1, rows, cols)
    momentum, means = np.zeros_like(w), np.zeros((len(w), rows, 1))
    for step, gradient in enumerate(gradients):
        g = turn(gradient).reshape(w.shape) * (1 if sums else 1 - beta)
        momentum = beta * momentum + g * (1 - s.get("dampening", 0) if step else 1)
        x = polynomial_of(g + beta * momentum if s.get("nesterov", True) else momentum, s)
        if s.get("normuon"):
            means = 0.95 * means + 0.05 * (x * x).mean(axis=2, keepdims=True)
            evened = x / (np.sqrt(means) + 1e-10)
            x = evened * (np.linalg.norm(x, axis=(1, 2)) / np.linalg.norm(evened, axis=(1, 2)))[:, None, None]
        decays = x * w >= 0 if s.get("cautious") else 1
        w = w - lr * s.get("weight_decay", 0) * decays * w - lr * scale * x
    return turn(w.reshape(stored))


def pytorch(case: Case, weight: torch.Tensor, gradients: torch.Tensor) -> torch.Tensor:
    settings = {"adjust_lr_fn" if key == "adjust_lr" else key: value for key, value in case.settings.items()}
    limit = settings.pop("max_grad_norm", float("inf"))
    weight = weight.clone().requires_grad_()
    optimizer = getattr(torch.optim, case.optimizer)([weight], **settings)
    for gradient in gradients:
        weight.grad = gradient.clone()
        torch.nn.utils.clip_grad_norm_(weight, limit)
        optimizer.step()
    return weight.detach()


def outcomes(
    checker: Checker, cases: Sequence[Case], dtype: torch.dtype, precision: str
) -> Iterator[tuple[str, Case, torch.Tensor, torch.Tensor, torch.Tensor]]:
    """Yields each case's name, itself, its first weight, its gradients and Tycho's last weight."""
    inputs, sources = {}, []
    for i, case in enumerate(cases):
        inputs[f"weight.{i}"] = (0.1 * torch.randn(case.shape)).to(dtype)
        inputs[f"gradients.{i}"] = torch.randn(STEPS, *case.shape).to(dtype)
        settings = case.settings | ({"precision": precision} if case.optimizer == "Muon" else {})
        fields = ", ".join(f"{key} = {json.dumps(value)}" for key, value in settings.items())
        sources.append(f'["{case.optimizer}", {fields}]'.translate(str.maketrans("[]", "{}")))
    ours = checker.tycho("optim", inputs, *sources)
    for i, case in enumerate(cases):
        name = f"{sources[i]} on {str(dtype).removeprefix('torch.')} {list(case.shape)}"
        yield name, case, inputs[f"weight.{i}"], inputs[f"gradients.{i}"], ours[str(i)]


def run(checker: Checker) -> None:
    for name, case, weight, gradients, ours in outcomes(checker, AGAINST_PYTORCH, torch.float32, "float32"):
        with peers.float32_muon():
            checker.close(f"PyTorch, {name}", ours, pytorch(case, weight, gradients), 2e-6)

    # PyTorch as it comes rounds every intermediate to bfloat16, so the whole movement agrees to a few percent.
    for name, case, weight, gradients, ours in outcomes(checker, AGAINST_PYTORCH[:3], torch.float32, "auto"):
        theirs = pytorch(case, weight, gradients)
        error = ((ours - theirs).norm() / (theirs - weight).norm()).item()
        checker.expect(f"unchanged PyTorch, {name}", error < 0.03, f"the movement differs by {error:.1%}")

    # A bfloat16 weight is the float32 result, rounded once.
    bounds = [
        (torch.float64, "auto", 1e-12, 0),
        (torch.float32, "float32", 5e-6, 0),
        (torch.bfloat16, "float32", 5e-6, 2**-8),
    ]
    for dtype, precision, absolute, relative in bounds:
        for name, case, weight, gradients, ours in outcomes(checker, AGAINST_NUMPY, dtype, precision):
            expected = numpy_muon(weight.double().numpy(), gradients.double().numpy(), case.settings)
            checker.close(f"NumPy, {name}", ours, torch.from_numpy(expected), absolute, relative)
