"""Every layer loads the state of PyTorch's, and gives its outputs, gradients and running statistics."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from checker import Checker
from torch import Tensor, nn
from torch.nn import functional

TOLERANCES = {torch.float64: 1e-10, torch.float32: 2e-5}


class Case(NamedTuple):
    ours: str  # a Lua expression for the layer, and perhaps for a function that runs it
    theirs: nn.Module
    inputs: list[Tensor]
    run: Callable[..., Any] | None = None


class Attention(nn.Module):
    """Rotary positions are written here as a product of complex numbers."""

    def __init__(self, width: int, heads: int, kv_heads: int, causal: bool = False, base: float = 0) -> None:
        super().__init__()
        self.dim, self.causal, self.base = width // heads, causal, base
        self.q_proj, self.out_proj = nn.Linear(width, width), nn.Linear(width, width)
        self.k_proj, self.v_proj = nn.Linear(width, kv_heads * self.dim), nn.Linear(width, kv_heads * self.dim)

    def turn(self, x: Tensor) -> Tensor:
        rates = self.base ** -(torch.arange(0, self.dim, 2, dtype=x.dtype) / self.dim)
        turned = torch.complex(*x.chunk(2, -1)) * torch.exp(1j * torch.arange(x.size(2))[:, None] * rates.double())
        return torch.cat([turned.real, turned.imag], -1).to(x.dtype)

    def forward(self, x: Tensor, context: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        context = x if context is None else context
        projected = (self.q_proj(x), self.k_proj(context), self.v_proj(context))
        q, k, v = (t.unflatten(2, (-1, self.dim)).transpose(1, 2) for t in projected)
        if self.base:
            q, k = self.turn(q), self.turn(k)
        mixed = functional.scaled_dot_product_attention(q, k, v, mask, is_causal=self.causal, enable_gqa=True)
        result: Tensor = self.out_proj(mixed.transpose(1, 2).flatten(2))
        return result


def lua(value: object) -> str:
    if isinstance(value, tuple):
        return "{" + ", ".join(map(lua, value)) + "}"
    return str(value).lower() if isinstance(value, bool) else repr(value)


def same(name: str, *args: object, on: list[Tensor], **settings: object) -> Case:
    """A layer that both libraries make from the same arguments."""
    table = "{" + ", ".join(f"{key} = {lua(value)}" for key, value in settings.items()) + "}"
    arguments = [*map(lua, args), table] if settings else map(lua, args)
    return Case(f"nn.{name}({', '.join(arguments)})", getattr(nn, name)(*args, **settings), on)


def x(*shape: int) -> list[Tensor]:
    return [torch.randn(shape) * 2 + 0.5]


def cases() -> list[Case]:
    wide = [torch.cat([torch.linspace(-30, 30, 41), torch.randn(50)]).reshape(7, 13)]
    images, rectified = x(3, 4, 14, 18), [x(3, 4, 14, 28)[0].relu()]
    pair, labelled = x(6, 5) + x(6, 5), [*x(6, 5), torch.tensor([0, 4, 2, 2, 1, 3])]
    soft = [*wide, torch.rand(7, 13)]
    activations = ["ReLU", "GELU", "SiLU", "Tanh", "Sigmoid", "LeakyReLU", "ELU", "Identity"]
    return [
        same("Linear", 7, 5, on=x(2, 3, 7)),
        same("Linear", 7, 5, bias=False, on=x(7)),
        same("Conv1d", 4, 6, 3, stride=2, padding=2, dilation=2, groups=2, on=x(3, 4, 19)),
        same("Conv2d", 4, 8, 3, padding=1, on=images),
        same("Conv2d", 4, 6, (3, 2), stride=(2, 1), padding=(0, 2), dilation=(1, 3), groups=2, on=images),
        same("Conv2d", 4, 4, 3, padding="same", groups=4, bias=False, on=x(4, 9, 7)),
        same("MaxPool1d", 3, stride=2, padding=1, on=x(2, 3, 20)),
        same("MaxPool2d", 2, on=rectified),
        same("MaxPool2d", 2, on=x(3, 7, 7)),
        same("MaxPool2d", (3, 2), stride=2, padding=1, dilation=(1, 2), ceil_mode=True, on=rectified),
        same("AvgPool1d", 4, stride=3, padding=2, count_include_pad=False, on=x(2, 3, 20)),
        same("AvgPool2d", 2, on=images),
        same("AvgPool2d", 3, stride=2, padding=1, ceil_mode=True, on=images),
        same("AdaptiveAvgPool1d", 7, on=x(2, 3, 5)),
        same("AdaptiveAvgPool2d", 1, on=images),
        same("AdaptiveAvgPool2d", (7, 4), on=images),
        same("BatchNorm1d", 5, on=x(9, 5)),
        same("BatchNorm1d", 5, affine=False, momentum=0.3, on=x(4, 5, 11)),
        same("BatchNorm2d", 4, eps=0.01, on=images),
        same("BatchNorm2d", 4, track_running_stats=False, on=images),
        Case("nn.BatchNorm2d(4):eval()", nn.BatchNorm2d(4).eval(), images),
        same("GroupNorm", 2, 4, on=images),
        same("LayerNorm", 18, on=images),
        same("RMSNorm", 18, on=images),
        Case("nn.Dropout(0.3):eval()", nn.Dropout(0.3).eval(), images),
        Case(
            "nn.Embedding(5, 3), function(l, _, ids) return l(ids) end",
            nn.Embedding(5, 3),
            labelled,
            lambda layer, _, ids: layer(ids),
        ),
        *(same(name, on=wide) for name in activations),
        Case("nn.Softplus()", nn.Softplus(threshold=50), wide),
        same("GELU", approximate="tanh", on=wide),
        same("LeakyReLU", 0.2, on=wide),
        same("ELU", 0.5, on=wide),
        same("Softmax", -1, on=wide),
        same("LogSoftmax", -2, on=wide),
        same("MSELoss", on=pair),
        same("L1Loss", reduction="sum", on=pair),
        same("HuberLoss", delta=1.5, reduction="none", on=pair),
        same("BCEWithLogitsLoss", on=soft),
        Case("nn.BCEWithLogitsLoss{pos_weight = 3}", nn.BCEWithLogitsLoss(pos_weight=torch.tensor(3.0)), soft),
        same("CrossEntropyLoss", ignore_index=2, on=labelled),
        same("NLLLoss", ignore_index=2, on=labelled),
        same("LSTM", 5, 7, on=x(6, 3, 5)),
        same("LSTM", 5, 7, num_layers=2, bidirectional=True, batch_first=True, on=x(3, 6, 5)),
        Case(
            "nn.LSTM(5, 7), function(l, x, h, c) return l(x, {h, c}) end",
            nn.LSTM(5, 7),
            x(4, 2, 5) + x(1, 2, 7) + x(1, 2, 7),
            lambda layer, inputs, h, c: layer(inputs, (h, c)),
        ),
        same("GRU", 5, 7, bias=False, on=x(6, 3, 5)),
        same("GRU", 5, 7, num_layers=2, bidirectional=True, on=x(6, 3, 5) + x(4, 3, 7)),
        Case("nn.MultiheadAttention(24, 4)", Attention(24, 4, 4), x(2, 9, 24)),
        Case(
            "nn.MultiheadAttention(24, 6, {kv_heads = 2, rotary = true, causal = true})",
            Attention(24, 6, 2, True, 10000),
            x(2, 19, 24),
        ),
        Case(
            "nn.MultiheadAttention(24, 3), function(l, x, c, m) return l(x, c, {mask = m}) end",
            Attention(24, 3, 3),
            [*x(2, 5, 24), *x(2, 9, 24), torch.ones(5, 9).tril(2).bool()],
        ),
        Case(
            "nn.Sequential(nn.Conv2d(4, 6, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(288, 3))",
            nn.Sequential(nn.Conv2d(4, 6, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(288, 3)),
            images,
        ),
    ]


def flatten(result: Any) -> list[Tensor]:
    return [result] if isinstance(result, Tensor) else [t for part in result for t in flatten(part)]


def run_theirs(case: Case, dtype: torch.dtype) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Returns what Tycho is given, and what it must find."""
    layer = case.theirs.to(dtype)
    for name, tensor in layer.state_dict().items():
        if tensor.is_floating_point() and tensor.dim() == 1:  # ones and zeros would hide mistakes
            tensor.uniform_(0.5 if name == "running_var" else -1, 1)
    inputs = [t.to(dtype).clone().requires_grad_() if t.is_floating_point() else t for t in case.inputs]
    given = {f"weights.{name}": t.clone() for name, t in layer.state_dict().items() if name != "pos_weight"}
    outputs = flatten(case.run(layer, *inputs) if case.run else layer(*inputs))
    seeds = [torch.randn_like(output) for output in outputs]
    torch.autograd.backward(outputs, seeds)
    given |= {f"inputs.{i}": t for i, t in enumerate(inputs)} | {f"seeds.{i}": t for i, t in enumerate(seeds)}
    variables = [*enumerate(inputs), *layer.named_parameters()]
    expected = {f"outputs.{i}": t for i, t in enumerate(outputs)}
    expected |= {f"gradients.{name}": t.grad for name, t in variables if t.grad is not None}
    return given, expected | {f"state.{name}": t for name, t in layer.named_buffers() if name != "pos_weight"}


def distance(ours: Tensor | None, theirs: Tensor) -> float:
    """The largest difference, as a share of the largest element or of 1."""
    if ours is None or ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        return float("inf")
    return float(((ours - theirs.detach()).abs().max() / theirs.detach().abs().max().clamp(min=1)).nan_to_num(1e30))


def run(checker: Checker) -> None:
    for dtype, tolerance in TOLERANCES.items():
        chosen = cases()
        results = [run_theirs(case, dtype) for case in chosen]
        given = {f"{i}.{name}": t for i, (inputs, _) in enumerate(results) for name, t in inputs.items()}
        ours = checker.tycho("nn", given, *(case.ours for case in chosen))
        for i, (case, (_, expected)) in enumerate(zip(chosen, results, strict=True)):
            worst, name = max((distance(ours.get(f"{i}.{name}"), t), name) for name, t in expected.items())
            title = f"{case.ours.split(', function')[0]} in {str(dtype).removeprefix('torch.')}"
            checker.expect(title, worst <= tolerance, f"{len(expected)} tensors; {name} differs by {worst:.2g}")
