"""SetFit's accuracy against Python's setfit, from the same examples and with the same number of pairs."""

import statistics
from typing import Any

import banking
from checker import Checker

SEEDS = 3
# Those about top-ups, which are easily confused. All 77 classes would take the peer hours on two cores.
CLASSES = [
    "pending_top_up",
    "top_up_by_bank_transfer_charge",
    "top_up_by_card_charge",
    "top_up_failed",
    "top_up_reverted",
    "topping_up_by_card",
]


def run(checker: Checker) -> None:
    if not (folder := banking.folder()):
        return print(f"skipped few_shot: {banking.MISSING}")
    tests = [row for row in banking.read(folder / "test.csv") if row[1] in CLASSES]
    tests_path = banking.write(checker.scratch / "tests.csv", tests)
    accuracies: dict[str, list[float]] = {"frozen": [], "tuned": [], "peer": []}
    for seed in range(SEEDS):
        examples = banking.sample(banking.read(folder / "train.csv"), CLASSES, seed)
        path = banking.write(checker.scratch / "examples.csv", examples)
        for name, accuracy in checker.tycho("few_shot", {}, path, tests_path, seed).items():
            accuracies[name].append(100 * accuracy.item())
        peer: Any = banking.train_peer(examples, checker.scratch, seed)[0]
        predicted = peer.predict([text for text, _ in tests])
        accuracies["peer"].append(
            100 * statistics.mean(float(a == b) for a, (_, b) in zip(predicted, tests, strict=True))
        )
        print(
            f"seed {seed}: " + ", ".join(f"{name} {values[-1]:.2f}%" for name, values in accuracies.items()), flush=True
        )
    frozen, tuned, theirs = map(statistics.mean, accuracies.values())
    checker.expect(
        "SetFit's accuracy", tuned >= theirs - 1, f"{tuned:.2f}%; setfit {theirs:.2f}%; frozen {frozen:.2f}%"
    )
