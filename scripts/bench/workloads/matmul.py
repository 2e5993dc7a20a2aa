"""Matrix products in each transposition, against PyTorch and, in float32, the system's OpenBLAS."""

import ctypes
import itertools
from functools import partial

import machine
import torch
from harness import Bench, Step

SIZES = [(1024, 1024, 1024), (2048, 1024, 256), (256, 256, 1024)]  # m, n, k
LAYOUTS = ["NN", "NT", "TN", "TT"]
TOLERANCES = {"float32": 1e-5, "bfloat16": 1e-2}
ROW_MAJOR, AS_IT_IS, TRANSPOSED = 101, 111, 112  # CBLAS's constants


def laid_out(matrix: torch.Tensor, letter: str) -> torch.Tensor:
    return matrix.T.contiguous().T if letter == "T" else matrix


def blas_step(blas: ctypes.CDLL, a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> Step:
    turns = [AS_IT_IS if x.is_contiguous() else TRANSPOSED for x in (a, b)]
    left, right, out = ((ctypes.c_void_p(x.data_ptr()), max(x.stride())) for x in (a, b, c))
    one, zero = ctypes.c_float(1), ctypes.c_float(0)
    return partial(blas.cblas_sgemm, ROW_MAJOR, *turns, *c.shape, a.size(1), one, *left, *right, zero, *out)


def run(bench: Bench) -> None:
    blas = ctypes.CDLL("libopenblas.so.0")
    blas.openblas_set_num_threads(bench.options.threads)
    blas.openblas_get_corename.restype = ctypes.c_char_p
    bench.notes.append(f"matmul: OpenBLAS ran its {blas.openblas_get_corename().decode()} kernels.")
    dtypes = ["float32", "bfloat16"] if machine.has_bfloat16() else ["float32"]
    for dtype, (m, n, k), layout in itertools.product(dtypes, SIZES, LAYOUTS):
        with bench.tycho("matmul", dtype, m, n, k, layout) as ours:
            a, b = laid_out(ours.results["a"], layout[0]), laid_out(ours.results["b"], layout[1])
            c = a @ b
            peers: dict[str, Step] = {"PyTorch": partial(torch.matmul, a, b)}
            if dtype == "float32":
                peers["OpenBLAS"] = blas_step(blas, a, b, c)
            for step in peers.values():
                step()
                bench.agree(ours.results["product"].double() / k**0.5, c.double() / k**0.5, TOLERANCES[dtype])
            flops = 2 * m * n * k if dtype == "float32" else None
            bench.race(f"matmul, {dtype}, {m} × {n} × {k}, {layout}", ours, peers, flops=flops)
