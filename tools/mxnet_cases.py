"""Writes small models with MXNet's outputs and gradients, for `tests/suite/import/mxnet`.

Usage: python tools/mxnet_cases.py, with mxnet 1.9.1 and numpy below 1.24 installed.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# With MKL-DNN, gradients through max pooling are wrong in inference mode.
os.environ.update(MXNET_MKLDNN_ENABLED="0", MXNET_SUBGRAPH_BACKEND="NONE")
# Summing many gradients in place fails on `arithmetic`.
os.environ.update(MXNET_EXEC_INPLACE_GRAD_SUM_CAP="1000", MXNET_STORAGE_FALLBACK_LOG_VERBOSE="0")

import mxnet as mx
import numpy as np
from mxnet import gluon, sym

FOLDER = Path(__file__).parents[1] / "tests/suite/import/mxnet/models"
RANDOM = np.random.RandomState(0)
Symbols = Iterator[Any]


def arithmetic() -> Symbols:
    x, y, row = sym.var("x", shape=(2, 3)), sym.var("y"), sym.var("row", shape=(1, 3))
    small, large = sym.tanh(x) * 0.9, sym.abs(x) + 1.5
    halves = sym.floor(x * 4) / 2
    names = "sin cos tan sinh cosh exp expm1 erf erfinv arcsin arccos arctan arcsinh arctanh log1p"
    others = "degrees radians negative relu sigmoid softsign square sign cbrt identity hard_sigmoid"
    parts = [getattr(sym, name)(small) for name in f"{names} {others}".split()]
    names = "log log2 log10 sqrt rsqrt rcbrt reciprocal arccosh gammaln"
    parts += [getattr(sym, name)(large) for name in names.split()]
    names = "rint round ceil fix trunc logical_not zeros_like ones_like"
    parts += [getattr(sym, name)(sym.BlockGrad(halves)) for name in names.split()]
    parts += [x + y, x - y, x * y, x / large, large**y, 2 - x, 2 / large, x**2, x % 0.7]
    parts += [x > y, x <= 0.1, x != y, sym.maximum(x, 0.2), sym.minimum(x, y), sym.hypot(x, y)]
    names = "add sub mul div mod maximum minimum equal greater_equal lesser logical_and logical_xor"
    parts += [getattr(sym, f"broadcast_{name}")(x, row) for name in names.split()]
    parts += [sym.clip(x, -0.5, 0.5), sym.smooth_l1(x, scalar=1.5), sym.add_n(x, y, x)]
    parts += [sym.where(x > 0, x, y), sym.where(sym.arange(2), x, y), sym.full((2, 3), 4)]
    parts += [sym.Activation(x, act_type=kind) for kind in ["softrelu", "softsign"]]
    parts += [sym.LeakyReLU(x, act_type=kind) for kind in ["leaky", "elu", "gelu"]]
    # MXNet's own gradients of these disagree with finite differences.
    parts += [sym.BlockGrad(sym.LeakyReLU(x, act_type=kind)) for kind in ["prelu", "selu"]]
    parts += [sym.softmax(x, axis=0, temperature=2), sym.log_softmax(x), sym.softmin(x)]
    yield sym.stack(*parts)
    yield (sym.cast(x * 9, "int32") / 2).astype(dtype="float32")


def tensors() -> Symbols:
    x, m = sym.var("x", shape=(2, 3, 4)), sym.var("m", shape=(4, 3))
    indices, lengths = sym.var("indices", shape=(2, 3)), sym.var("lengths")
    for shape in [(0, -1), (-3, -2), (0, 0, -4, -1, 2), (-4, 1, 2, -2), (4, 0, -1)]:
        yield sym.reshape(x, shape)
    yield sym.reshape(x, (-1, 0), reverse=True)
    yield sym.Reshape(x, target_shape=(5, 0, 2), keep_highest=True)
    yield sym.squeeze(sym.expand_dims(sym.swapaxes(sym.transpose(x), 0, 1), -1))
    yield sym.slice(x, (None, 2, 1), (1, None, -1), (None, -2, 1))
    yield sym.slice_like(sym.slice_axis(x, -1, 1, None), m, axes=(1,))
    yield from sym.split(x, 3, squeeze_axis=True)
    yield sym.tile(sym.repeat(sym.flip(m, 0), 2, 1), (2, 1))
    yield sym.broadcast_to(sym.sum(x, 1, keepdims=True), (0, 2, 0))
    yield sym.broadcast_axis(sym.max(x, (0, 2), keepdims=True), 2, 2)
    yield sym.concat(sym.mean(x, 0, exclude=True), sym.min(x), sym.norm(x), dim=0)
    yield sym.prod(m, 0) + sym.norm(m, 1, 0) + sym.argmax(m, 0)
    yield sym.dot(x, m) + sym.batch_dot(x, x, transpose_b=True)
    yield sym.dot(x, x, transpose_a=True)
    yield sym.dot(m, x, transpose_a=True, transpose_b=True)
    yield sym.Embedding(indices, input_dim=4, output_dim=2)
    yield sym.take(m, indices) + sym.take(m, indices, mode="wrap")
    yield sym.pick(x, indices, keepdims=True)
    yield sym.one_hot(indices, 3, on_value=2, off_value=-1)
    timed = sym.swapaxes(x, 0, 1)
    yield sym.SequenceMask(x, lengths, use_sequence_length=True, value=7, axis=1)
    yield sym.SequenceReverse(timed, lengths, use_sequence_length=True)
    yield sym.SequenceLast(timed, lengths, use_sequence_length=True) + sym.SequenceLast(timed)


def images() -> Symbols:
    x = sym.var("x", shape=(1, 4, 5, 4))
    square = {"kernel": (3, 2), "stride": (2, 2), "pad": (1, 1)}
    yield sym.Convolution(x, num_filter=2, num_group=2, dilate=(1, 2), **square)
    yield sym.Deconvolution(x, num_filter=2, num_group=2, adj=(1, 0), no_bias=False, **square)
    yield sym.Deconvolution(x, num_filter=1, target_shape=(8, 8), **square)
    full = {"pooling_convention": "full", **square, "kernel": (2, 3)}
    yield sym.Pooling(x, pool_type="max", **full)
    yield sym.Pooling(x, pool_type="avg", **full)
    yield sym.Pooling(x, pool_type="avg", count_include_pad=False, **square)
    yield sym.Pooling(x, pool_type="lp", p_value=2, layout="NHWC", **square)
    yield sym.Pooling(x, pool_type="sum", global_pool=True)
    line = x.reshape((0, 0, -1))
    yield sym.Pooling(line, kernel=(4,), stride=(3,), pad=(0, 0, 0), pooling_convention="same")
    yield sym.contrib.AdaptiveAvgPooling2D(x, output_size=(2, 3))
    yield sym.UpSampling(x, scale=2, sample_type="nearest")
    yield sym.UpSampling(x, scale=2, sample_type="bilinear", num_filter=4, num_args=2)
    yield sym.pad(x, "reflect", (0, 0, 0, 0, 1, 2, 0, 1))
    yield sym.LRN(x, nsize=3, alpha=0.5) + sym.L2Normalization(x, mode="channel")
    yield sym.BatchNorm(x, axis=2, use_global_stats=True) + sym.LayerNorm(x, axis=1)
    yield sym.InstanceNorm(x) + sym.GroupNorm(x, num_groups=2)
    # Beyond two axes, so does that of the default mode.
    yield sym.SoftmaxActivation(x, mode="channel") + sym.BlockGrad(sym.SoftmaxActivation(x))


def losses() -> Symbols:
    x, row = sym.var("x", shape=(2, 3, 2)), sym.var("row", shape=(3, 4))
    ignoring = {"use_ignore": True, "ignore_label": 1, "grad_scale": 2}
    yield sym.SoftmaxOutput(row)
    yield sym.SoftmaxOutput(row, smooth_alpha=0.1, normalization="batch")
    yield sym.SoftmaxOutput(row, sym.softmax(sym.var("soft", shape=(3, 4))), grad_scale=3)
    yield sym.SoftmaxOutput(x, preserve_shape=True, normalization="batch", **ignoring)
    for normalization in ["null", "batch", "valid"]:
        label = sym.var(f"{normalization}_label", shape=(2, 2))
        yield sym.SoftmaxOutput(
            x, label, multi_output=True, normalization=normalization, **ignoring
        )
        yield sym.MakeLoss(x * x, normalization=normalization, valid_thresh=0.3, grad_scale=2)
    yield sym.LinearRegressionOutput(x, grad_scale=2)
    yield sym.LogisticRegressionOutput(sym.sum(row, 1, keepdims=True))
    yield sym.MAERegressionOutput(row)
    yield sym.make_loss(row * sym.BlockGrad(row))


def recurrent() -> Symbols:
    # Without MKL-DNN, the backward pass of the fused operator works only in float64.
    double = {"dtype": "float64", "input_size": 2}
    x = sym.var("x", shape=(2, 3, 2))
    wide = sym.cast(x, "float64")
    first = [sym.var(name, shape=(4, 2, 2), dtype="float64") for name in "hc"]
    output, state = gluon.rnn.LSTM(2, 2, "NTC", bidirectional=True, **double)(wide, first)
    yield from [output, *state]
    yield gluon.rnn.GRU(3, **double)(wide)
    yield gluon.rnn.RNN(2, activation="tanh", **double)(wide)
    yield gluon.rnn.GRUCell(2, input_size=2).unroll(3, x, merge_outputs=True)[0]


def value(name: str, shape: tuple[int, ...]) -> Any:
    if name == "indices":
        return np.array([[0, 2.7, -1], [5, 3, 1]])
    if name == "lengths":
        return np.array([1, 3])
    if name.endswith("label"):
        return RANDOM.randint(2, size=shape)
    return RANDOM.uniform(0.5, 2, shape) if name.endswith("_var") else RANDOM.normal(size=shape)


def write(name: str, outputs: Symbols) -> None:
    """Saves the model, and its inputs, outputs and gradients as `NAME-io.npz`."""
    model = sym.Group(list(outputs))
    constant = ("label", "indices", "lengths", "soft")
    requests = {k: "null" if k.endswith(constant) else "write" for k in model.list_arguments()}
    executor = model.simple_bind(mx.cpu(), requests)
    arrays = {**executor.arg_dict, **executor.aux_dict}
    for key, array in arrays.items():
        array[:] = value(key, array.shape)
    is_input = {key: "_" not in key or key.endswith("label") for key in arrays}
    results = executor.forward(is_train=True)
    heads = [mx.nd.array(RANDOM.normal(size=y.shape), dtype=y.dtype) for y in results]
    executor.backward(heads)

    saved = {f"input.{key}": array for key, array in arrays.items() if is_input[key]}
    saved |= {f"output.{i}": result for i, result in enumerate(results)}
    saved |= {f"out_grad.{i}": head for i, head in enumerate(heads)}
    saved |= {f"grad.{k}": v for k, v in executor.grad_dict.items() if v is not None}
    np.savez_compressed(FOLDER / f"{name}-io.npz", **{k: v.asnumpy() for k, v in saved.items()})
    weights = {f"arg:{key}": array for key, array in arrays.items() if not is_input[key]}
    mx.nd.save(str(FOLDER / f"{name}-0000.params"), weights)
    compact = json.dumps(json.loads(model.tojson()), separators=(",", ":"))
    (FOLDER / f"{name}-symbol.json").write_text(compact + "\n")


def write_dtypes() -> None:
    """The same matrix in each dtype and storage."""
    matrix = mx.nd.array([[0, 0, 0], [1, 0, 2]])
    names = "float16 float32 float64 uint8 int8 int32 int64 bool"
    arrays = {name: matrix.astype(name) for name in names.split()}
    arrays |= {storage: matrix.tostype(storage) for storage in ["csr", "row_sparse"]}
    arrays |= {f"empty_{s}": mx.nd.sparse.zeros(s, (2, 3)) for s in ["csr", "row_sparse"]}
    mx.nd.save(str(FOLDER / "dtypes.params"), arrays)


if __name__ == "__main__":
    for make in [arithmetic, tensors, images, losses, recurrent]:
        write(make.__name__, make())
    write_dtypes()
