"""Write the expected results of the sparse ops, from SciPy, and their gradients, from PyTorch.

Usage: python tools/sparse_cases.py, with numpy, scipy and torch installed. The ops match those of
tests/suite/sparse/scipy.rs name for name.
"""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace as Inputs
from typing import Any, TypeAlias

import numpy as np
import torch
from scipy import sparse, special

OUTPUT = Path(__file__).parents[1] / "tests/suite/sparse/scipy.txt"
DENSITIES = (1, 0.5, 0.05, 0.01, 0)
SHAPE, WIDTH = (9, 12), 3
TAKEN, RETAINED, LOOKED_UP = [7, 0, 3, 7], [0, 4, 5, 11], [[5, 2], [5, 11]]

# The op in SciPy or NumPy, and on dense tensors.
Formula: TypeAlias = Callable[[Inputs], Any]
Op: TypeAlias = tuple[Formula, Formula]


@dataclass
class Rows:
    """A row-sparse array, which SciPy lacks."""

    rows: Any
    dense: Any

    def toarray(self) -> Any:
        return self.dense


def dense(x: Any) -> Any:
    return x.toarray() if hasattr(x, "toarray") else np.asarray(x)


def at_pattern(pattern: Any, values: Any) -> Any:
    """A csr matrix with the same entries as `pattern`, even where `values` is zero."""
    return sparse.csr_array(
        (values[pattern.nonzero()], pattern.indices, pattern.indptr), values.shape
    )


def filled(x: Any) -> Any:
    """The rows that have entries."""
    return np.unique(x.nonzero()[0])


def on_data(numpy: Callable[[Any], Any], tensor: Callable[[Any], Any]) -> Op:
    return lambda x: at_pattern(x.a, numpy(dense(x.a))), lambda t: tensor(t.a)


def kept() -> Any:
    return np.isin(np.arange(SHAPE[1]), RETAINED)[:, None]


def cross_entropy(logits: Any, labels: Any) -> Any:
    return -(special.log_softmax(dense(logits), 1) * dense(labels)).sum(1)


def fallbacks(p: str, q: str) -> dict[str, Op]:
    def pair(x: Inputs) -> list[Any]:
        return [getattr(x, p), getattr(x, q)]

    return {
        f"broadcast {p} {q}": (
            lambda x: dense(pair(x)[0]) + dense(pair(x)[1])[2:3],
            lambda t: pair(t)[0] + pair(t)[1][2:3],
        ),
        f"concatenate {p} {q}": (
            lambda x: np.hstack([dense(y) for y in pair(x)])[::4],
            lambda t: torch.hstack(pair(t))[::4],
        ),
        f"cross_entropy {p} {q}": (
            lambda x: cross_entropy(*pair(x)),
            lambda t: -(pair(t)[0].log_softmax(1) * pair(t)[1]).sum(1),
        ),
    }


UNARY = [
    "sin",
    "tan",
    "arcsin",
    "arctan",
    "sinh",
    "tanh",
    "arcsinh",
    "arctanh",
    "expm1",
    "log1p",
    "abs",
    "sign",
    "floor",
    "ceil",
]

# fmt: off
GROUPS: dict[str, dict[str, Op]] = {
    "products": {
        "csr_dense":      (lambda x: x.a @ x.w, lambda t: t.a @ t.w),
        "csr_vector":     (lambda x: x.a @ x.w[:, 0], lambda t: t.a @ t.w[:, 0]),
        "csr_t_dense":    (lambda x: Rows(filled(x.a.T), x.a.T @ x.v), lambda t: t.a.T @ t.v),
        "dense_csr":      (lambda x: x.v.T @ x.a, lambda t: t.v.T @ t.a),
        "dense_csr_t":    (lambda x: x.w.T @ x.b.T, lambda t: t.w.T @ t.b.T),
        "csr_row_sparse": (lambda x: x.a @ x.r.dense, lambda t: t.a @ t.r),
        "sampled":        (lambda x: at_pattern(x.b, x.v @ x.w.T),
                           lambda t: (t.b != 0) * (t.v @ t.w.T)),
    },
    "row_gradients": {
        "csr_dense":      (lambda x: x.b @ x.w, lambda t: t.b @ t.w),
        "embedding":      (lambda x: x.table[np.array(LOOKED_UP)],
                           lambda t: t.table[torch.tensor(LOOKED_UP)]),
    },
    "structure": {
        "transpose":      (lambda x: x.a.T, lambda t: t.a.T),
        "transpose_csr":  (lambda x: x.a.T.tocsr(), lambda t: t.a.T),
        "slice":          (lambda x: x.a[2:7], lambda t: t.a[2:7]),
        "slice_step":     (lambda x: x.a[::-2], lambda t: t.a.flip(0)[::2]),
        "take":           (lambda x: x.a[TAKEN], lambda t: t.a[TAKEN]),
        "slice_rows":     (lambda x: Rows(filled(x.r.dense[3:9]), x.r.dense[3:9]),
                           lambda t: t.r[3:9]),
        "retain":         (lambda x: Rows(RETAINED, x.r.dense * kept()),
                           lambda t: t.r * torch.tensor(kept())),
        "csr_to_dense":   (lambda x: x.a.toarray(), lambda t: t.a),
        "csr_to_rows":    (lambda x: Rows(filled(x.b), x.b.toarray()), lambda t: t.b),
        "rows_to_dense":  (lambda x: x.r.dense, lambda t: t.r),
        "rows_to_csr":    (lambda x: sparse.csr_array(x.r.dense), lambda t: t.r),
        "dense_to_csr":   (lambda x: sparse.csr_array(x.holes), lambda t: t.holes),
        "dense_to_rows":  (lambda x: Rows(filled(x.holes), x.holes), lambda t: t.holes),
    },
    "sums": {
        "sum":            (lambda x: x.a.sum(), lambda t: t.a.sum()),
        "sum_0":          (lambda x: x.a.sum(0), lambda t: t.a.sum(0)),
        "sum_1":          (lambda x: x.a.sum(1), lambda t: t.a.sum(1)),
        "mean":           (lambda x: x.a.mean(), lambda t: t.a.mean()),
        "mean_0":         (lambda x: x.a.mean(0), lambda t: t.a.mean(0)),
        "mean_1":         (lambda x: x.a.mean(1), lambda t: t.a.mean(1)),
        "rows_sum_0":     (lambda x: x.r.dense.sum(0), lambda t: t.r.sum(0)),
        "rows_mean_1":    (lambda x: x.r.dense.mean(1), lambda t: t.r.mean(1)),
        "square_sum_0":   (lambda x: (x.r.dense**2).sum(0), lambda t: (t.r**2).sum(0)),
        "square_sum_1":   (lambda x: Rows(x.r.rows, (x.r.dense**2).sum(1, keepdims=True)),
                           lambda t: (t.r**2).sum(1, keepdim=True)),
        "csr_square_sum": (lambda x: x.a.power(2).sum(1), lambda t: (t.a**2).sum(1)),
    },
    "arithmetic": {
        "add":            (lambda x: x.a + x.b, lambda t: t.a + t.b),
        "subtract":       (lambda x: x.a - x.b, lambda t: t.a - t.b),
        "add_dense":      (lambda x: x.a + x.d, lambda t: t.a + t.d),
        "add_n":          (lambda x: x.a + x.b + x.a, lambda t: t.a + t.b + t.a),
        "multiply":       (lambda x: x.a * x.b, lambda t: t.a * t.b),
        "multiply_dense": (lambda x: (x.a * x.d).tocsr(), lambda t: t.a * t.d),
        "multiply_row":   (lambda x: (x.a * x.d[0]).tocsr(), lambda t: t.a * t.d[0]),
        "divide_dense":   (lambda x: (x.a / x.d).tocsr(), lambda t: t.a / t.d),
        "scale":          (lambda x: x.a * -2.5, lambda t: t.a * -2.5),
        "rows_add":       (lambda x: Rows(np.union1d(x.r.rows, x.s.rows), x.r.dense + x.s.dense),
                           lambda t: t.r + t.s),
        "rows_add_dense": (lambda x: x.w - x.r.dense, lambda t: t.w - t.r),
        "rows_add_n":     (lambda x: Rows(np.union1d(x.r.rows, x.s.rows),
                                          2 * x.r.dense + x.s.dense),
                           lambda t: t.r + t.s + t.r),
        "rows_multiply":  (lambda x: Rows(np.intersect1d(x.r.rows, x.s.rows),
                                          x.r.dense * x.s.dense),
                           lambda t: t.r * t.s),
        "rows_by_dense":  (lambda x: Rows(x.r.rows, x.r.dense * x.w), lambda t: t.r * t.w),
    },
    "elementwise": {
        **{name: on_data(getattr(np, name), getattr(torch, name)) for name in UNARY},
        "negative":       on_data(np.negative, torch.neg),
        "square":         on_data(np.square, torch.square),
        "rint":           on_data(np.rint, torch.round),
        "trunc":          on_data(lambda a: np.trunc(a * 4), lambda a: torch.trunc(a * 4)),
        "radians":        on_data(np.radians, torch.deg2rad),
        "erf":            on_data(special.erf, torch.erf),
        "relu":           on_data(lambda a: np.maximum(a, 0), torch.relu),
        "clip":           on_data(lambda a: a.clip(-0.25, 0.5), lambda a: a.clip(-0.25, 0.5)),
        "sqrt":           on_data(lambda a: np.sqrt(abs(a)), lambda a: a.abs().sqrt()),
        "power":          on_data(lambda a: abs(a) ** 2.5, lambda a: a.abs() ** 2.5),
        "rows_tanh":      (lambda x: Rows(x.r.rows, np.tanh(x.r.dense)), lambda t: t.r.tanh()),
    },
    "fallbacks": {name: op for p in "aqd" for q in "aqd" for name, op in fallbacks(p, q).items()},
}
# fmt: on


def inputs(density: float, rows: int, columns: int) -> Inputs:
    rng = np.random.default_rng(0)

    def odd(*shape: int) -> Any:
        return rng.choice([-7, -5, -3, -1, 1, 3, 5, 7], shape) / 8

    def even(*shape: int) -> Any:
        """Values that never cancel those of `odd`, since SciPy would drop the entry."""
        return rng.choice([-9, -3, 3, 9], shape) / 16

    def chosen(count: int) -> Any:
        return rng.permutation(count) < math.ceil(density * count)

    def csr(values: Any) -> Any:
        values = values * chosen(values.size).reshape(values.shape)
        if density == 0.5:
            values[::4] = 0  # Empty rows come first, last and in between.
        return sparse.csr_array(values)

    def row_sparse(values: Any) -> Rows:
        is_stored = chosen(len(values))
        return Rows(np.flatnonzero(is_stored), values * is_stored[:, None])

    return Inputs(
        a=csr(odd(rows, columns)),
        b=csr(even(rows, columns)),
        d=even(rows, columns),
        q=row_sparse(odd(rows, columns)),
        r=row_sparse(odd(columns, WIDTH)),
        s=row_sparse(even(columns, WIDTH)),
        v=odd(rows, WIDTH),
        w=odd(columns, WIDTH),
        table=odd(columns, WIDTH),
        holes=csr(odd(rows, WIDTH)).toarray(),
    )


def encode(x: Any) -> str:
    """The storage, the shape, and the parts: data, indices and indptr."""
    places: list[Any]
    if isinstance(x, Rows):
        storage, data, places = "row_sparse", x.dense[np.array(x.rows, int)], [x.rows, []]
    elif sparse.issparse(x):
        x = x.sorted_indices()
        storage, data, places = x.format, x.data, [x.indices, x.indptr]
    else:
        storage, data, places = "dense", x, [[], []]
    numbers = ",".join(f"{value + 0.0:.6g}" for value in np.ravel(data))
    lists = [json.dumps([int(i) for i in part]) for part in [dense(x).shape, *places]]
    return f'["{storage}",{lists[0]},[{numbers}],{lists[1]},{lists[2]}]'.replace(" ", "")


def head(position: int, shape: tuple[int, ...]) -> Any:
    """The weights of an op's result in the loss."""
    return ((torch.arange(math.prod(shape)) + position) % 7 - 2).reshape(shape) / 2


def case(group: str, x: Inputs) -> Iterator[str]:
    tensors = {name: torch.tensor(dense(y), requires_grad=True) for name, y in vars(x).items()}
    losses = []
    for position, (name, (with_scipy, with_torch)) in enumerate(GROUPS[group].items()):
        result, tensor = with_scipy(x), with_torch(Inputs(**tensors))
        np.testing.assert_allclose(dense(result), tensor.detach(), atol=1e-12, err_msg=name)
        losses.append((tensor * head(position, tensor.shape)).sum())
        yield f"result {name} = {encode(result)}"
    torch.stack(losses).sum().backward()
    stored_rows = {"w": filled(x.b.T), "table": np.unique(LOOKED_UP)}
    for name, tensor in tensors.items():
        if tensor.grad is None:
            continue
        slope = tensor.grad.numpy()
        if sparse.issparse(getattr(x, name)):
            slope = at_pattern(getattr(x, name), slope)
        elif group == "row_gradients":
            slope = Rows(stored_rows[name], slope)
        yield f"gradient {name} = {encode(slope)}"


def lines() -> Iterator[str]:
    yield "# Written by tools/sparse_cases.py."
    settings = [(density, SHAPE, list(GROUPS)) for density in DENSITIES]
    settings += [(0, shape, ["products"]) for shape in [(0, SHAPE[1]), (SHAPE[0], 0)]]
    for density, shape, groups in settings:
        x = inputs(density, *shape)
        yield from (f"input {name} = {encode(y)}" for name, y in vars(x).items())
        for group in groups:
            yield f"case {group} = density {density}, shape {shape}"
            yield from case(group, x)


if __name__ == "__main__":
    OUTPUT.write_text("\n".join(lines()) + "\n")
