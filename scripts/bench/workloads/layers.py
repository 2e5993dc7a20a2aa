"""Single layers, forward and backward."""

from functools import partial

import peers
import torch
from harness import Bench
from torch import Tensor, nn

IMAGES, TOKENS, STEPS = (64, 32, 28, 28), (2048, 1024), (64, 32, 128)
LAYERS = [
    ("BatchNorm2d(32)", nn.BatchNorm2d(32), IMAGES),
    ("GroupNorm(8, 32)", nn.GroupNorm(8, 32), IMAGES),
    ("MaxPool2d(2)", nn.MaxPool2d(2), IMAGES),
    ("AvgPool2d(2)", nn.AvgPool2d(2), IMAGES),
    ("Dropout(0.1)", nn.Dropout(0.1), TOKENS),
    ("LayerNorm(1024)", nn.LayerNorm(1024), TOKENS),
    ("GELU()", nn.GELU(), TOKENS),
    ("SiLU()", nn.SiLU(), TOKENS),
    ("Softmax(-1)", nn.Softmax(-1), TOKENS),
    ("LSTM(128, 256)", nn.LSTM(128, 256), STEPS),
    ("GRU(128, 256)", nn.GRU(128, 256), STEPS),
]


def forward(layer: nn.Module, x: Tensor) -> Tensor:
    y: Tensor = layer(x)[0] if isinstance(layer, nn.RNNBase) else layer(x)
    return y


def step(layer: nn.Module, x: Tensor, seed: Tensor) -> None:
    torch.autograd.grad(forward(layer, x), [x, *layer.parameters()], seed)


def run(bench: Bench) -> None:
    for name, layer, shape in LAYERS:
        with bench.tycho("layers", f"nn.{name}", *shape) as ours:
            peers.load_weights(layer, ours.results)
            x, y = ours.results["x"].requires_grad_(), ours.results["y"]
            if isinstance(layer, nn.Dropout):  # the two draw different masks
                bench.agree(y.eq(0).float().mean(), forward(layer, x).eq(0).float().mean(), 0.01)
            else:
                bench.agree(y, forward(layer, x), 1e-4)
            bench.race(
                f"layers, {name}, {list(shape)}", ours, {"PyTorch": partial(step, layer, x, ours.results["seed"])}
            )
