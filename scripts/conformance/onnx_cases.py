"""The node tests of the installed `onnx` package, written out as folders, which the package no longer ships."""

import json
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

LAST_OPSET = 26  # that Tycho implements
PLAIN_TYPES = {*range(1, 8), *range(9, 14), TensorProto.BFLOAT16}


class Case(TypedDict):
    name: str
    ops: list[str]
    opset: int
    plain: bool  # no strings, sequences, optionals, or sub-byte or 8-bit floats


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def is_plain(graph: onnx.GraphProto) -> bool:
    ports = (*graph.input, *graph.output)
    types = {port.type.tensor_type.elem_type for port in ports if port.type.WhichOneof("value")}
    types |= {tensor.data_type for tensor in graph.initializer}
    containers = any(
        "Sequence" in n.op_type and n.op_type != "ReverseSequence" or "Optional" in n.op_type for n in graph.node
    )
    return types <= PLAIN_TYPES and not containers


def write_case(folder: Path, test: Any) -> Case:
    graphs = list(graphs_in(test.model.graph))
    plain = all(is_plain(graph) for graph in graphs)
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(test.model.SerializeToString())
    (folder / "data.json").write_text(json.dumps({"rtol": test.rtol, "atol": test.atol}))
    for number, data_set in enumerate(test.data_sets if plain else []):
        (folder / f"test_data_set_{number}").mkdir()
        for role, values in zip(("input", "output"), data_set, strict=True):
            for i, value in enumerate(values):
                tensor = value if isinstance(value, TensorProto) else numpy_helper.from_array(np.asarray(value))
                (folder / f"test_data_set_{number}/{role}_{i}.pb").write_bytes(tensor.SerializeToString())
    ops = sorted({node.op_type for graph in graphs for node in graph.node})
    opset = max((entry.version for entry in test.model.opset_import if not entry.domain), default=0)
    return {"name": test.name, "ops": ops, "opset": opset, "plain": plain}


def arrays(case: Path, role: str) -> list[Any]:
    """The "input" or "output" arrays of a case's first data set."""
    folder = case / "test_data_set_0"
    count = len(list(folder.glob(f"{role}_*.pb")))
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"{role}_{i}.pb")) for i in range(count)]


def dispute(case: Path, copy: Path) -> bool:
    """Whether ONNX's own evaluator fails the case. If so, writes a copy that expects the evaluator's outputs."""
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(str(case / "model.onnx"))
    outputs = evaluator.run(None, dict(zip(evaluator.input_names, arrays(case, "input"), strict=True)))
    tolerances = json.loads((case / "data.json").read_text())
    pairs = zip(outputs, arrays(case, "output"), strict=True)
    if all(np.allclose(got, expected, equal_nan=True, **tolerances) for got, expected in pairs):
        return False
    shutil.copytree(case, copy)
    for i, output in enumerate(outputs):
        onnx.save_tensor(numpy_helper.from_array(output), copy / f"test_data_set_0/output_{i}.pb")
    return True


def prepare(root: Path) -> tuple[Path, list[Case]]:
    """Returns the folder of the cases, and their list. They are written once for each version."""
    folder = root / f"onnx-{onnx.__version__}"
    index = folder / "index.json"
    if not index.exists():
        from onnx.backend.test.case.node import collect_testcases

        shutil.rmtree(folder, ignore_errors=True)
        with warnings.catch_warnings(action="ignore"):
            tests = {test.name: test for test in collect_testcases()}
        index.write_text(json.dumps([write_case(folder / name, test) for name, test in sorted(tests.items())]))
    return folder, json.loads(index.read_text())
