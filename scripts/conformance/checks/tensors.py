"""The tensor functions give PyTorch's values and gradients, also at ties, bounds and zeros."""

from collections.abc import Callable

import torch
from checker import Checker
from torch import Tensor
from torch.nn import functional

# Lua, and the same in PyTorch. x and y are [3, 4, 4], and i holds indices from 0 to 3.
CASES: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "x:abs() + y:relu()": lambda x, y, _: x.abs() + y.relu(),
    "x:maximum(y)": lambda x, y, _: x.maximum(y),
    "x:clamp(-1, 1)": lambda x, *_: x.clamp(-1, 1),
    "x:clamp(y)": lambda x, y, _: x.clamp(y),
    "x:abs() ^ y:abs()": lambda x, y, _: x.abs() ** y.abs(),
    "x % (y + 0.5)": lambda x, y, _: x % (y + 0.5),
    "x:max { 1, 3 }": lambda x, *_: x.amax((0, 2)),
    "x:slice(3, 2, -1, 2)": lambda x, *_: x[:, :, 1::2],
    "x:flip { 1, 3 }": lambda x, *_: x.flip(0, 2),
    "x:roll(-5, 2) + y:roll(3)": lambda x, y, _: x.roll(-5, 1) + y.roll(3),
    "x:pad({ 1, -2, 0, 3 }, { value = 7 })": lambda x, *_: functional.pad(x, (1, -2, 0, 3), value=7),
    "x:pad({ 3, 1, 0, 2 }, { mode = 'reflect' })": lambda x, *_: functional.pad(x, (3, 1, 0, 2), "reflect"),
    "x:pad({ 3, 1 }, { mode = 'replicate' })": lambda x, *_: functional.pad(x, (3, 1), "replicate"),
    "x:pad({ 3, 1 }, { mode = 'circular' })": lambda x, *_: functional.pad(x, (3, 1), "circular"),
    "x:tile { 2, 1, 2, 3 }": lambda x, *_: x.tile(2, 1, 2, 3),
    "x:repeat_interleave(3, 2)": lambda x, *_: x.repeat_interleave(3, 1),
    "x:tril(-1) + y:triu(1)": lambda x, y, _: x.tril(-1) + y.triu(1),
    "x:masked_fill(y[1]:gt(0), 5)": lambda x, y, _: x.masked_fill(y[0] > 0, 5),
    "x:scatter(2, i:argsort(2), y)": lambda x, y, i: x.scatter(1, i.argsort(dim=1, stable=True), y),
    "x:scatter_add(3, i, y)": lambda x, y, i: x.scatter_add(2, i, y),
    "x:nonzero()": lambda x, *_: x.nonzero(),
    "i:one_hot(5)": lambda *inputs: functional.one_hot(inputs[2], 5),
    "x:sort(2, { descending = true })": lambda x, *_: x.sort(dim=1, descending=True, stable=True).values,
    "x:detach():topk(2, 1)": lambda x, *_: x.detach().topk(2, 0).values,
    "x:cumsum(2)": lambda x, *_: x.cumsum(1),
    "x:var { 1, 2 }": lambda x, *_: x.var((0, 1)),
    "x:std(3, { correction = 0, keepdim = true })": lambda x, *_: x.std(2, correction=0, keepdim=True),
    "x:norm(2, 3) + y:norm(3, 2)": lambda x, y, _: x.norm(2, 2) + y.norm(3, 1),
    "x:norm(1) + y:norm(math.huge)": lambda x, y, _: x.norm(1) + y.norm(torch.inf),
    "x:logsumexp(-1)": lambda x, *_: x.logsumexp(-1),
    "ty.einsum('bij,bkj->kib', x, y)": lambda x, y, _: torch.einsum("bij,bkj->kib", x, y),
    "ty.einsum('...ii,...jA', x, y)": lambda x, y, _: torch.einsum("...ii,...jA", x, y),
    "ty.linspace(-1, 2, 7, { dtype = 'float64' })": lambda *_: torch.linspace(-1, 2, 7, dtype=torch.float64),
}


def run(checker: Checker) -> None:
    # Small integers, so that ties, zeros and bounds are common, and one row of zeros alone.
    given = {name: torch.randint(-2, 3, (3, 4, 4)).double() for name in "xy"} | {"i": torch.randint(4, (3, 4, 4))}
    given["x"][1, 2] = 0
    ours = checker.tycho("tensors", given, *CASES)
    for number, (text, function) in enumerate(CASES.items()):
        x, y = given["x"].clone().requires_grad_(), given["y"].clone().requires_grad_()
        value = function(x, y, given["i"])
        if value.requires_grad:
            torch.autograd.backward(value, torch.arange(1.0, value.numel() + 1).double().reshape(value.shape))
        checker.close(text, ours[f"{number}.value"], value, 1e-12, 1e-12)
        gradients = torch.stack([torch.zeros_like(t) if t.grad is None else t.grad for t in (x, y)])
        found = torch.stack([ours[f"{number}.{name}"] for name in "xy"])
        checker.close(f"{text}: gradients", found, gradients, 1e-10, 1e-10)
