"""Tycho reads what the safetensors library writes, and the library reads what Tycho writes."""

import torch
from checker import Checker

DTYPES = "float64 float32 bfloat16 float16 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"
SHAPES = [(), (0,), (3, 0), (7,), (2, 3, 5)]


def run(checker: Checker) -> None:
    given = {
        f"{dtype}.größe {i}": (torch.rand(shape) * 100 * (torch.rand(shape) > 0.3)).to(getattr(torch, dtype))
        for dtype in DTYPES.split()
        for i, shape in enumerate(SHAPES)
    }
    ours = checker.tycho("files", given)
    for dtype in DTYPES.split():
        tensors = {name: tensor for name, tensor in given.items() if name.startswith(f"{dtype}.")}
        read = all(torch.equal(ours[f"values.{name}"], tensor.double()) for name, tensor in tensors.items())
        checker.expect(f"safetensors: Tycho reads {dtype}", read)
        written = [(ours[f"given.{name}"], tensor) for name, tensor in tensors.items()]
        same = all(a.dtype == b.dtype and torch.equal(a.double(), b.double()) for a, b in written)
        checker.expect(f"safetensors: the library reads {dtype}", same)
    matrix = torch.arange(1, 7).reshape(2, 3)
    checker.close("safetensors: a list's first tensor, a transposed view", ours["blocks.0.weight"], matrix.T, 0)
    checker.close("safetensors: a list's second tensor", ours["blocks.1.weight"], matrix, 0)
