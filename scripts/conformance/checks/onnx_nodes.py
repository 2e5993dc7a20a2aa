"""ONNX's node tests. OPS="Conv Pad" in the environment keeps the cases that use one of those ops."""

import json
import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import machine
import onnx_cases
from checker import Checker
from onnx_cases import LAST_OPSET

TARGET = 0.95

# The DFTs expect 1.9e-7 where the true value is 0, and the attention is off by float16's rounding. They do not
# pass, and count as "marginal" and not as wrong while they are within twice the tolerance.
MARGINAL = {"test_dft_inverse", "test_dft_inverse_opset19", "test_attention_4d_causal_fp16_expanded"}


def verdicts(folder: Path, names: list[str]) -> dict[str, tuple[str, str]]:
    """The runner prints a line for each case, so the first without one has crashed it."""
    found: dict[str, tuple[str, str]] = {}
    while left := names[len(found) :]:
        command = [machine.TYCHO, "spec/onnx/run.lua", *(str(folder / name) for name in left)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        for line in result.stdout.splitlines():
            verdict, name, *reason = line.split(maxsplit=2)
            found[name] = verdict, "".join(reason)
        if len(found) < len(names):
            found[names[len(found)]] = "crashed", f"exit status {result.returncode} {result.stderr[-200:]}"
    return found


def reconsider(case: Path, scratch: Path) -> str:
    """The verdict on a case whose outputs differ. It is "disputed" if ONNX's evaluator gives the same."""
    copy = scratch / case.name
    if case.name in MARGINAL:
        doubled = {key: 2 * value for key, value in json.loads((case / "data.json").read_text()).items()}
        (shutil.copytree(case, copy) / "data.json").write_text(json.dumps(doubled))
    elif not onnx_cases.dispute(case, copy):
        return "wrong"
    if verdicts(scratch, [case.name])[case.name][0] != "passed":
        return "wrong"
    return "marginal" if case.name in MARGINAL else "disputed"


def run(checker: Checker) -> None:
    folder, cases = onnx_cases.prepare(Path(machine.TYCHO).parent)
    chosen = set(os.environ.get("OPS", "").split())
    cases = [case for case in cases if not chosen or chosen & set(case["ops"])]
    results = verdicts(folder, [case["name"] for case in cases])
    for name, (verdict, reason) in results.items():
        if verdict == "wrong" and reason.startswith("output"):
            results[name] = reconsider(folder / name, checker.scratch), reason
    for case in cases:
        verdict, reason = results[case["name"]]
        if verdict != ("passed" if case["plain"] else "refused"):
            print(f"  {verdict:9}{case['name']}: {reason[:200]}")

    counts = Counter(verdict for verdict, _ in results.values())
    checker.expect(f"{folder.name}: none of {len(cases)} cases is wrong", not counts["wrong"], str(dict(counts)))
    checker.expect(f"{folder.name}: none crashes", not counts["crashed"])
    plain = [case for case in cases if case["plain"]]
    known = [case for case in plain if case["opset"] <= LAST_OPSET]
    for group, which in (known, f"of opsets up to {LAST_OPSET}"), (plain, "of all opsets"):
        passed = sum(results[case["name"]][0] == "passed" for case in group)
        share = passed / max(len(group), 1)
        detail = f"{passed} of {len(group)} pass ({share:.1%})"
        checker.expect(f"{folder.name}: plain tensors, {which}", share >= TARGET, detail)
