"""From the same weights and batches, ten steps of the GPT recipe give PyTorch's losses."""

from pathlib import Path

import peers
import torch
from checker import Checker

STEPS = 10
BATCH = 16
SIZES = [{"seq": 128, "layers": 4, "heads": 4, "width": 256}, {"seq": 37, "layers": 2, "heads": 3, "width": 72}]


def run(checker: Checker) -> None:
    # Any real text will do, and Python brings its own.
    text = torch.tensor(list(Path(torch.nn.functional.__file__).read_bytes()))
    for size in SIZES:
        model = peers.GPT(**size)
        for table in (model.tokens, model.positions):
            torch.nn.init.normal_(table.weight, std=0.1)
        batches = text[torch.randint(len(text) - size["seq"], (STEPS, BATCH, 1)) + torch.arange(size["seq"] + 1)]
        ours = checker.tycho("gpt", model.state_dict() | {"batches": batches}, "float32", *size.values())

        names, parameters = zip(*model.named_parameters(), strict=True)
        expected = torch.cat([g.flatten() for g in torch.autograd.grad(model(batches[0]), parameters)])
        gradients = torch.cat([ours[f"gradients.{name}"].flatten() for name in names])
        checker.close(f"gpt of width {size['width']}: first gradients", gradients, expected, 1e-6, 1e-4)

        trainer = peers.GPTTrainer(model)
        with peers.float32_muon():
            losses = torch.stack([trainer.step(windows) for windows in batches])
        name = f"gpt of width {size['width']}: {STEPS} losses, from {losses[0]:.2f} to {losses[-1]:.2f}"
        checker.close(name, ours["losses"], losses, 0.01)
