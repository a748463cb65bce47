"""Writes PyTorch's values and gradients of layers and losses, for `tests/suite/nn`.

Usage: python tools/nn_cases.py, with torch installed.
"""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

OUTPUT = Path(__file__).parents[1] / "tests/suite/nn/expected.json"

torch.set_default_dtype(torch.float64)


def sample(seed: int, *shape: int) -> Tensor:
    """The array that `sample` in the tests makes too."""
    i = torch.arange(math.prod(shape)).reshape(shape)
    return (i * i * 7 + i * seed + seed * 5) % 23 / 16 - 0.65625


def case(f: Callable[..., list[Tensor]], inputs: list[Tensor], *layers: nn.Module) -> Any:
    """The results, and the gradients of their inner product with samples.

    The gradients are of the inputs, then of the layers' parameters, which are set to samples.
    """
    parameters = [p for layer in layers for p in layer.parameters()]
    for seed, parameter in enumerate(parameters):
        parameter.data = sample(seed, *parameter.shape)
    leaves = [x.requires_grad_() for x in inputs]
    results = f(*leaves)
    total = sum((y * sample(seed, *y.shape)).sum() for seed, y in enumerate(results))
    arrays = [*results, *torch.autograd.grad(total, leaves + parameters)]
    return {
        "names": [name for layer in layers for name in layer.state_dict()],
        "shapes": [x.shape for x in arrays],
        "values": [[float(f"{v:.11g}") for v in x.flatten().tolist()] for x in arrays],
    }


def activations(x: Tensor) -> list[Tensor]:
    plain: list[Callable[..., Tensor]] = [F.relu, F.relu6, F.selu, F.gelu, F.silu, F.mish]
    plain += [F.sigmoid, F.tanh, F.logsigmoid, F.softsign, F.hardsigmoid, F.hardswish, F.glu]
    others = [F.gelu(x, approximate="tanh"), F.softplus(x, threshold=100)]
    return [f(x) for f in plain] + others + [F.leaky_relu(x, 0.2), F.elu(x, 0.5), F.celu(x, 2.0)]


def losses(x: Tensor, target: Tensor) -> list[Tensor]:
    labels, p = torch.tensor([2, 0]), target.softmax(-1)
    none: dict[str, Any] = {"reduction": "none"}
    return [
        F.mse_loss(x, target, **none),
        F.l1_loss(x, target, **none),
        F.huber_loss(x, target, delta=0.3, **none),
        F.binary_cross_entropy_with_logits(x, p, **none),
        F.cross_entropy(x, labels, **none),
        F.cross_entropy(x, p, **none),
        F.cross_entropy(x, labels, label_smoothing=0.1, **none),
        F.cross_entropy(x, p, label_smoothing=0.1, **none),
        F.nll_loss(x, labels, **none),
        F.kl_div(x, p, **none).sum(-1),
    ]


def dense() -> Any:
    table, linear = nn.Embedding(4, 3), nn.Linear(3, 2)
    indices = torch.tensor([[3, 0], [3, 1]])
    return case(lambda x: [linear(table(indices) + x)], [sample(1, 2, 2, 3)], table, linear)


def norms() -> Any:
    layers = [nn.LayerNorm([4, 3]), nn.RMSNorm(3, eps=2**-23), nn.GroupNorm(2, 4)]
    return case(lambda x: [layer(x) for layer in layers], [sample(1, 2, 4, 3)], *layers)


def batch_norm() -> Any:
    layer = nn.BatchNorm2d(2)

    def run(x: Tensor) -> list[Tensor]:
        trained = layer(x)
        return [trained, layer.eval()(x), layer.running_mean, layer.running_var]

    return case(run, [sample(1, 3, 2, 1, 2)], layer)


def attention(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> list[Tensor]:
    """The first query sees no key through the mask, and the second none before itself."""
    seen = torch.tensor([[0, 0, 0, 0], [0, 0, 1, 1], [1, 0, 1, 1]]).bool()
    options: list[dict[str, Any]] = [
        {"is_causal": True},
        {"attn_mask": seen.tril(), "scale": 0.3},
        {"attn_mask": bias.masked_fill(~seen, -math.inf)},
    ]
    return [F.scaled_dot_product_attention(query, key, value, **given) for given in options]


def multihead() -> Any:
    layer = nn.MultiheadAttention(4, 2, batch_first=True)
    hidden = torch.tensor([[False, False, True], [True, False, False]])
    inputs = [sample(1, 2, 2, 4), sample(2, 2, 3, 4), sample(3, 2, 3, 4)]
    return case(lambda q, k, v: [layer(q, k, v, key_padding_mask=hidden)[0]], inputs, layer)


def lstm() -> Any:
    layer = nn.LSTM(3, 2, bidirectional=True)

    def run(x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        y, state = layer(x, (h, c))
        return [y, *state]

    return case(run, [sample(1, 3, 2, 3), sample(2, 2, 2, 2), sample(3, 2, 2, 2)], layer)


def gru() -> Any:
    layer = nn.GRU(3, 2, num_layers=2)
    return case(lambda x: list(layer(x)), [sample(1, 3, 3)], layer)


def convolutions() -> Any:
    """Inputs with 1, 2 and 3 spatial axes."""
    layers = [
        nn.Conv1d(2, 3, 3, stride=2, dilation=2),
        nn.ConvTranspose1d(2, 2, 2, stride=3, padding=2, output_padding=1, bias=False),
        nn.Conv2d(4, 2, (2, 3), stride=(1, 2), padding=(1, 2), groups=2),
        nn.Conv2d(4, 4, 3, padding=1, groups=4),
        nn.ConvTranspose2d(4, 2, (3, 2), (2, 1), (1, 0), (1, 1), groups=2, dilation=(1, 2)),
        nn.Conv3d(1, 2, 2, stride=(1, 1, 2)),
    ]

    def run(line: Tensor, image: Tensor, volume: Tensor) -> list[Tensor]:
        inputs = [F.pad(line, (3, 1)), line, image, image, image, volume]
        return [layer(x) for layer, x in zip(layers, inputs)]

    inputs = [sample(1, 2, 2, 4), sample(2, 2, 4, 2, 3), sample(3, 1, 1, 2, 3, 5)]
    return case(run, inputs, *layers)


def pooling(x: Tensor) -> list[Tensor]:
    """Rounding makes many maxima equal."""
    tied = x + ((2 * x).floor() - x).detach()
    return [
        F.max_pool2d(tied, 2),
        F.max_pool2d(tied, 3, stride=2, padding=1),
        F.max_pool2d(tied, (2, 3), stride=1, dilation=(3, 1)),
        F.avg_pool2d(x, (3, 2), padding=(1, 0)),
        F.adaptive_avg_pool2d(x, (2, 3)),
        F.adaptive_avg_pool2d(x, 1),
        x.unfold(2, 2, 2).unfold(3, 3, 2),
    ]


POINTS = [-30.0, -5.0, -3.0, -1.25, -0.25, 0.0, 0.5, 3.0, 6.0, 30.0]
CASES = {
    "activations": case(activations, [torch.tensor(POINTS)]),
    "losses": case(losses, [sample(1, 2, 3), sample(2, 2, 3)]),
    "dense": dense(),
    "norms": norms(),
    "batch_norm": batch_norm(),
    "attention": case(
        attention, [sample(1, 2, 3, 2), sample(2, 2, 4, 2), sample(3, 2, 4, 3), sample(4, 3, 4)]
    ),
    "multihead": multihead(),
    "lstm": lstm(),
    "gru": gru(),
    "convolutions": convolutions(),
    "pooling": case(pooling, [sample(1, 1, 2, 4, 5)]),
}
rows = [f'"{name}": {json.dumps(row)}' for name, row in CASES.items()]
OUTPUT.write_text("{\n" + ",\n".join(rows) + "\n}\n")
