"""The convolutional networks of `models.py`, as in benches/models/vision.rs.

PyTorch gets its weights and images channels-last, which is its quicker layout.
"""

import io
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from workloads import fill, fill_index

# Compiles a function or a module, or leaves it as it is.
Prepare = Callable[[Any], Any]


def tensor(seed: int, shape: tuple[int, ...], scale: float = 1.0) -> Any:
    return torch.from_numpy(fill(seed, shape, scale))


def filled(seed: int, inputs: int, outputs: int, size: int, **options: int) -> Any:
    """A convolution with no bias, and a weight of variance 2 / fan_in."""
    layer = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False, **options)
    shape = tuple(layer.weight.shape)
    layer.weight.data = tensor(seed, shape, math.sqrt(6 / math.prod(shape[1:])))
    return layer


def resnet18(batch: int) -> tuple[Any, Any]:
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    return model.eval(), tensor(1, (batch, 3, 224, 224))


def depthwise() -> tuple[Any, Any]:
    """Four of MobileNet's pairs of a depthwise and a pointwise convolution."""
    layers = []
    widths = [(32, 64, 2), (64, 128, 1), (128, 128, 2), (128, 256, 1)]
    for i, (inputs, outputs, stride) in enumerate(widths):
        layers += [filled(10 + 2 * i, inputs, inputs, 3, stride=stride, groups=inputs), nn.ReLU()]
        layers += [filled(11 + 2 * i, inputs, outputs, 1), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1)).eval(), tensor(1, (8, 32, 112, 112))


def to_onnx(module: Any, x: Any) -> bytes:
    file = io.BytesIO()
    torch.onnx.export(module, (x,), file, input_names=["x"], dynamo=False)
    return file.getvalue()


def inference(module: Any, x: Any, prepare: Prepare) -> Callable[[], list[Any]]:
    model = prepare(module.to(memory_format=torch.channels_last))
    x = x.to(memory_format=torch.channels_last)

    def call() -> list[Any]:
        with torch.inference_mode():
            return [model(x)]

    return call


def conv_step(prepare: Prepare) -> Callable[[], list[Any]]:
    """A step of SGD with momentum, through three stages of convolution, batch norm and pooling."""
    layers = []
    for seed, inputs, outputs in [(10, 3, 32), (11, 32, 64), (12, 64, 128)]:
        layers += [filled(seed, inputs, outputs, 3), nn.BatchNorm2d(outputs)]
        layers += [nn.ReLU(), nn.MaxPool2d(2)]
    head = nn.Linear(2048, 10)
    head.weight.data, head.bias.data = tensor(13, (10, 2048), 0.02), torch.zeros(10)
    model = nn.Sequential(*layers, nn.Flatten(), head).to(memory_format=torch.channels_last)
    x = tensor(1, (64, 3, 32, 32)).to(memory_format=torch.channels_last)
    labels = torch.from_numpy(fill_index(2, (64,), 10))
    objective = prepare(lambda: nn.functional.cross_entropy(model(x), labels))
    sgd = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    def step() -> list[Any]:
        sgd.zero_grad()
        loss = objective()
        loss.backward()
        sgd.step()
        return [loss.detach(), layers[0].weight.detach()]

    return step
