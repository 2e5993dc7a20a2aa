"""Tycho reads the .npy files that NumPy writes."""

import itertools

import numpy as np
from checker import Checker

CODES = "b1 f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8"
SHAPES = [(), (0, 3), (5,), (2, 3, 4)]
VERSIONS = [(1, 0), (2, 0), (3, 0)]


def run(checker: Checker) -> None:
    random = np.random.default_rng(0)
    for code in CODES.split():
        arrays, paths = [], []
        for i, (byte_order, layout, shape, version) in enumerate(itertools.product("<>", "CF", SHAPES, VERSIONS)):
            values = random.uniform(0, 100, shape) * random.integers(0, 2, shape)
            arrays.append(np.array(values, dtype=byte_order + code, order=layout))
            paths.append(checker.scratch / f"{i}.npy")
            with paths[-1].open("wb") as file:
                np.lib.format.write_array(file, arrays[-1], version)
        ours = checker.tycho("arrays", {}, *paths)
        pairs = [(ours[str(i)].numpy(), array) for i, array in enumerate(arrays)]
        same = all(a.dtype.name == b.dtype.name and np.array_equal(a, b) for a, b in pairs)
        checker.expect(f"npy: {len(pairs)} files of {arrays[0].dtype.name}", same)
