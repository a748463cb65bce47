"""Writes small ONNX models, ONNX Runtime's outputs and PyTorch's gradients for `tests/suite/import`.

Usage: python tools/onnx_cases.py, with numpy, onnx, onnxruntime, safetensors and torch installed.

Beside NAME.onnx, NAME.safetensors holds RUN.input.X, RUN.output.Y and RUN.gradient.W. The
gradients are those of the sum of the output `y`.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from safetensors.numpy import save_file
from torch import nn
from torch.nn import functional

FOLDER = Path(__file__).parents[1] / "tests/suite/import/onnx/models"
RANDOM = np.random.default_rng(0)

Arrays = dict[str, NDArray[Any]]


def normal(*shape: int) -> NDArray[np.float32]:
    return RANDOM.standard_normal(shape, np.float32)


def attend(layers: Any, ids: Any) -> Any:
    """Causal attention, with the arithmetic on sizes that transformers are exported with."""
    batch, length = ids.shape
    places = torch.arange(length)
    x = layers.words(ids) + layers.places.weight[-length:].expand(batch, -1, -1)
    q, k, v = (
        part.view(batch, length, 2, -1).transpose(1, 2) for part in layers.qkv(x).split(4, dim=2)
    )
    scores = (q @ k.transpose(2, 3)).masked_fill(places[:, None] < places, -1e9)
    mixed = (scores.softmax(-1) @ v).transpose(1, 2).reshape(batch * length, -1)
    shifted = torch.cat([torch.ones(batch, 1, 4), x[:, : length - 1]], 1)
    return functional.gelu(layers.norm(mixed.view(x.shape) + shifted))


def convolve(layers: Any, x: Any) -> Any:
    x = layers.norm(layers.conv(functional.pad(x, (1, 0, 0, 1), mode="reflect"))).tanh()
    x = functional.max_pool2d(x, 2, ceil_mode=True)
    x = functional.interpolate(layers.up(x), size=(4, 5), mode="bilinear")
    return layers.head(functional.avg_pool2d(x, 3, 2, 1, count_include_pad=False).flatten(1))


def recur(layers: Any, x: Any) -> Any:
    return layers.gru(layers.lstm(x)[0])[0]


def export(name: str, opset: int, forward: Any, layers: Any, runs: list[NDArray[Any]]) -> None:
    """The axes on which the two runs differ get names."""
    module = type("Model", (nn.ModuleDict,), {"forward": forward})(layers).eval()
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=0.7)
    sizes = enumerate(zip(runs[0].shape, runs[1].shape, strict=True))
    torch.onnx.export(
        module,
        (torch.from_numpy(runs[0]),),
        FOLDER / f"{name}.onnx",
        input_names=["x"],
        output_names=["y"],
        dynamic_axes={"x": {axis: f"size{axis}" for axis, (a, b) in sizes if a != b}},
        opset_version=opset,
        do_constant_folding=False,
        dynamo=False,
    )
    module(torch.from_numpy(runs[0])).sum().backward()
    gradients = {f"0.gradient.{key}": w.grad.numpy() for key, w in module.named_parameters()}
    record(name, [{"x": x} for x in runs], gradients)


def write(name: str, text: str, runs: list[Arrays]) -> None:
    onnx.save(onnx.parser.parse_model(text), FOLDER / f"{name}.onnx")
    if runs:
        record(name, runs, {})


def record(name: str, runs: list[Arrays], arrays: Arrays) -> None:
    session = onnxruntime.InferenceSession(FOLDER / f"{name}.onnx")
    for run, inputs in enumerate(runs):
        outputs = zip(session.get_outputs(), session.run(None, inputs), strict=True)
        arrays |= {f"{run}.input.{key}": x for key, x in inputs.items()}
        arrays |= {f"{run}.output.{output.name}": y for output, y in outputs}
    save_file(arrays, FOLDER / f"{name}.safetensors")


# Each of these operators has since changed its meaning, or turned an attribute into an input.
OLD = """
<ir_version: 4, opset_import: ["": 9]>
old (float[n, 2, 3] x, float[n] unused) => (float[] y, float[] top, int64[] at, float[] big)
<float[3] scales = {1, 1, 2}> {
    soft = Softmax(x)
    padded = Pad<pads = [0, 0, 1, 0, 0, 2], value = 0.25>(soft)
    cut = Slice<starts = [1], ends = [1000], axes = [2]>(padded)
    a, b = Split<axis = 2, split = [2, 3]>(cut)
    sums = ReduceSum<axes = [2]>(a)
    clipped = Clip<max = 0.2>(b)
    both = Add(sums, clipped)
    wider = Unsqueeze<axes = [0, 2]>(both)
    y = Squeeze<axes = [0]>(wider)
    top, at = TopK<k = 2>(x)
    big = Upsample(x, scales)
}"""

CONTROL = """
<ir_version: 9, opset_import: ["": 18, "local": 1]>
control (float[n, 2] x) => (float[] y, float[] sums, float[] powers, float[] grown)
<float[2] start = {0.5, -1}, float zero = {0}, float limit = {50}, bool yes = {1}> {
    leaky = local.Leaky<slope = 0.25>(x)
    plain = local.Leaky(leaky)
    total = ReduceSum<keepdims = 0>(x)
    is_positive = Greater(total, zero)
    y = If(is_positive) <
        then_branch = a () => (float[] out) { out = Tanh(plain) },
        else_branch = b () => (float[] out) { out = Mul(plain, x) }>
    last, sums = Scan(start, x) <
        num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [1],
        body = step (float[2] sum, float[2] row) => (float[2] next, float[2] out) {
            next = Add(sum, row)
            out = Mul(next, start)
        }>
    rows = Shape<end = 1>(x)
    steps = Squeeze(rows)
    product, powers = Loop(steps, yes, last) <
        body = times (int64 i, bool on, float[2] p) => (bool more, float[2] next, float[2] out) {
            row = Gather(x, i)
            next = Mul(p, row)
            out = Neg(next)
            more = Identity(on)
        }>
    size = Abs(total)
    grown = Loop("", yes, size) <
        body = twice (int64 i, bool on, float v) => (bool more, float next) {
            next = Add(v, v)
            more = Less(next, limit)
        }>
}
<domain: "local", opset_import: ["": 18]>
Leaky <slope: float = 0.5> (x, high) => (y) {
    leaky = LeakyRelu<alpha: float = @slope>(x)
    y = Clip(leaky, "", high)
}"""

OPEN = """
<ir_version: 9, opset_import: ["": 18]>
open (float[n, 6] x, float[n] offset, int64[2] shape) => (float[] y, float[] z) {
    y = Reshape(x, shape)
    z = Neg(offset)
}"""

DECLARED = """
<ir_version: 9, opset_import: ["": 18]>
declared (float[2, 2] x, int64[1] axes, int64[2] shape, int64[3] sizes)
=> (float[2] y, float[1, 4] row, float[3, 2, 2] copies) {
    y = ReduceLogSum<keepdims = 0>(x, axes)
    row = Reshape(x, shape)
    copies = Expand(x, sizes)
}"""

UNSUPPORTED = """
<ir_version: 9, opset_import: ["": 19, "vendor": 1]>
unsupported (float[2] x, bool flag, string[2] text) => (float[] y) {
    a = vendor.Secret(x)
    b = NonZero(a)
    c = Relu<leak = 0.5>(x)
    pads = Constant<value_ints = [1, 1]>()
    d = Pad<mode = "spiral">(x, pads)
    e = Cast<to = 17>(x)
    f = Equal(text, text)
    y = If(flag) <
        then_branch = a () => (float[] out) { out = Unique(x) },
        else_branch = b () => (float[] out) { out = Neg(x) }>
}"""

ENDLESS = """
<ir_version: 9, opset_import: ["": 18, "local": 1]>
endless (float[2] x) => (float[] y) { y = local.Again(x) }
<domain: "local", opset_import: ["": 18, "local": 1]>
Again (x) => (y) { y = local.Again(x) }"""

WEIGHTED = """
<ir_version: 9, opset_import: ["": 18]>
weighted (float[3] x) => (float[3] y) { y = Mul(x, scale) }"""


def weighted() -> None:
    """One model with its weight in another file, and one with too short a weight."""
    model = onnx.parser.parse_model(WEIGHTED)
    model.graph.initializer.append(onnx.numpy_helper.from_array(normal(3), "scale"))
    whole = model.SerializeToString()
    model.graph.initializer[0].raw_data = bytes(8)
    onnx.save(model, FOLDER / "short.onnx")
    (FOLDER / "external.data").unlink(missing_ok=True)
    onnx.save(
        onnx.load_from_string(whole),
        FOLDER / "external.onnx",
        save_as_external_data=True,
        location="external.data",
        size_threshold=0,
    )
    record("external", [{"x": normal(3)}], {})


def declared() -> None:
    """Two ways to get the declared shapes."""
    x = np.array([[1, 2], [4, 8]], np.float32)
    runs = [
        {"axes": [0], "shape": [1, 4], "sizes": [3, 2, 2]},
        {"axes": [-1], "shape": [-1, 4], "sizes": [3, 1, 2]},
    ]
    write("declared", DECLARED, [{"x": x} | {k: np.array(run[k]) for k in run} for run in runs])


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    torch.manual_seed(0)
    attention = {
        "words": nn.Embedding(5, 4),
        "places": nn.Embedding(6, 4),
        "qkv": nn.Linear(4, 12),
        "norm": nn.LayerNorm(4),
    }
    ids = [RANDOM.integers(5, size=shape) for shape in [(2, 3), (1, 5)]]
    export("attention", 11, attend, attention, ids)
    convolution = {
        "conv": nn.Conv2d(2, 4, 2, groups=2),
        "norm": nn.BatchNorm2d(4),
        "up": nn.ConvTranspose2d(4, 1, 2, 2),
        "head": nn.Linear(6, 2),
    }
    export("convolution", 17, convolve, convolution, [normal(2, 2, 5, 5), normal(1, 2, 5, 5)])
    recurrent = {"lstm": nn.LSTM(2, 2, bidirectional=True), "gru": nn.GRU(4, 3)}
    export("recurrent", 14, recur, recurrent, [normal(3, 1, 2), normal(2, 2, 2)])
    write("old", OLD, [{"x": normal(2, 2, 3), "unused": normal(2)}])
    write("control", CONTROL, [{"x": normal(3, 2) + 1}, {"x": normal(2, 2) - 1}])
    write("open", OPEN, [])
    write("unsupported", UNSUPPORTED, [])
    write("endless", ENDLESS, [])
    weighted()
    declared()


if __name__ == "__main__":
    main()
