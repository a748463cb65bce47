"""Time sparse products and an embedding's training step beside SciPy and PyTorch in one run.

Run it from the project's root. It prints the ratios as tables, and exits with 1 if a result differs
from a peer's or a ratio is beyond the bound asked for. The inputs match those of benches/sparse.rs.
"""

import argparse
import itertools
import math
import statistics
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
import torch
from compare import rows
from scipy import sparse
from torch.nn import functional
from workloads import fill

from ops import median_us

ENTRIES_PER_ROW = 20
BATCH, BATCHES, RATE = 4096, 256, 1e-3

# A peer's name, a call to time, and the checksums of its result.
Rival: TypeAlias = tuple[str, Callable[[], Any], list[float]]


def draw(law: str, seed: int, count: int, bound: int) -> Any:
    unit = (fill(seed, (count,)).astype(np.float64) + 1) / 2
    if law == "uniform":
        return (unit * bound).astype(np.int64)
    return ((unit * unit) * (unit * unit) * bound).astype(np.int64) * 7919 % bound


def checksums(result: Any) -> list[float]:
    values = np.asarray(result, np.float64).ravel()
    return [np.abs(values).sum(), (values.clip(0) * (np.arange(values.size) % 7)).sum()]


@lru_cache(1)
def matrix(law: str, side: int) -> Any:
    count = side * ENTRIES_PER_ROW
    places = [draw(law, seed, count, side).astype(np.int32) for seed in (1, 2)]
    return sparse.csr_array((fill(3, (count,)), places), (side, side))


def products(name: str, law: str, side: int, width: int) -> Iterator[Rival]:
    a, x = matrix(law, side), fill(4, (side, width))
    data, indices, indptr, dense = map(torch.tensor, (a.data, a.indices, a.indptr, x))
    csr32 = torch.sparse_csr_tensor(indptr, indices, data, a.shape)
    csr64 = torch.sparse_csr_tensor(indptr.long(), indices.long(), data, a.shape)
    calls: dict[str, Callable[[], Any]]
    if name == "product":
        calls = {
            "SciPy": lambda: a @ x,
            "PyTorch csr, int32": lambda: csr32 @ dense,
            "PyTorch csr, int64": lambda: csr64 @ dense,
            "PyTorch embedding_bag": lambda: functional.embedding_bag(
                indices, dense, indptr[:-1], mode="sum", per_sample_weights=data
            ),
        }
    else:
        # Nobody is given a transposed copy of the matrix.
        coo = csr64.to_sparse_coo()
        calls = {
            "SciPy": lambda: a.T @ x,
            "PyTorch csr, int32": lambda: csr32.t() @ dense,
            "PyTorch dense by csr": lambda: (dense.t() @ csr32).t(),
            "PyTorch coo": lambda: coo.t() @ dense,
        }
    return ((peer, call, checksums(call())) for peer, call in calls.items())


def numpy_step(table: Any, targets: Any, batch: Any) -> Any:
    error = table.take(batch, 0) - targets
    np.add.at(table, batch, error * np.float32(-2 * RATE))
    return np.vdot(error, error)


def index_add_step(table: Any, targets: Any, batch: Any) -> Any:
    """The gradient is written out by hand, which spares PyTorch its tape and its sparse tensor."""
    error = table.index_select(0, batch).sub_(targets)
    loss = error.ravel().dot(error.ravel())
    table.index_add_(0, batch, error.mul_(-2 * RATE))
    return loss


def autograd_step(table: Any, targets: Any, batch: Any) -> Any:
    weight = table.detach().requires_grad_()
    found = functional.embedding(batch, weight, sparse=True)
    loss = functional.mse_loss(found, targets, reduction="sum")
    table.add_(torch.autograd.grad(loss, weight)[0], alpha=-RATE)
    return loss.detach()


def steps(law: str, count: int, width: int) -> Iterator[Rival]:
    batches = draw(law, 5, BATCHES * BATCH, count).reshape(BATCHES, BATCH)

    def rival(peer: str, step: Callable[[Any, Any, Any], Any], put: Callable[[Any], Any]) -> Rival:
        table = fill(7, (count, 1)) * fill(8, (1, width))
        advance = partial(step, put(table), put(fill(6, (BATCH, width))))
        turns, before = itertools.cycle(list(put(batches))), table[batches[0]]
        loss = float(advance(next(turns)))
        return peer, lambda: advance(next(turns)), [*checksums(table[batches[0]] - before), loss]

    yield rival("NumPy add.at", numpy_step, np.asarray)
    yield rival("PyTorch index_add_", index_add_step, torch.from_numpy)
    yield rival("PyTorch sparse=True", autograd_step, torch.from_numpy)


def compare(measured: list[dict[str, Any]], seconds: float) -> tuple[list[float], list[str]]:
    """Prints the table of ratios, and returns them with the cases whose results differ."""
    ratios, wrong = [], []
    print("| case | rows | width | mode | jounce µs | fastest peer | its µs | ratio | the others |")
    print("|---" * 9 + "|")
    for (name, law, count, width), group in itertools.groupby(
        measured, lambda row: (row["name"], row["law"], row["rows"], row["width"])
    ):
        modes, times = list(group), []
        rivals = steps(law, count, width) if name == "step" else products(name, law, count, width)
        for peer, call, check in rivals:
            times.append((median_us(seconds, call), peer))
            if not all(np.allclose(ours["check"], check, rtol=1e-4) for ours in modes):
                wrong.append(f"{name}, {law}, width {width}, beside {peer}")
        (best, peer), *slower = sorted(times)
        others = "; ".join(f"{other} {us:,.0f}" for us, other in slower)
        for ours in modes:
            ratios.append(best / ours["us"])
            print(
                f"| {name} | {law} | {width} | {ours['mode']} | {ours['us']:,.0f} | {peer} "
                f"| {best:,.0f} | {ratios[-1]:.2f}x | {others} |",
                flush=True,
            )
    print(f"\ngeometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x\n")
    return ratios, wrong


def growth(measured: list[dict[str, Any]]) -> list[float]:
    """Prints the time of a step on a small table and on a large one, and returns their ratios."""
    times: dict[str, list[float]] = {}
    for row in measured:
        times.setdefault(f"{row['law']}, {row['mode']}", []).append(row["us"])
    print(
        f"| step | {measured[0]['rows']:,} rows, µs | {measured[-1]['rows']:,} rows, µs | ratio |"
    )
    print("|---" * 4 + "|")
    for label, (small, large) in times.items():
        print(f"| {label} | {small:,.0f} | {large:,.0f} | {large / small:.2f}x |")
    return [large / small for small, large in times.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="product, transposed, step or growth")
    parser.add_argument("--seconds", type=float, default=0.5, help="the time for each case")
    parser.add_argument("--scale", default="1", help="a factor on the numbers of rows")
    parser.add_argument("--bench", default="cargo bench -q --bench sparse --")
    parser.add_argument("--min-each", type=float, default=0)
    parser.add_argument("--max-growth", type=float, default=math.inf)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse ")  # PyTorch's notes that csr is in beta

    arguments = ["--seconds", str(options.seconds), "--scale", options.scale, *options.names]
    measured = rows([*options.bench.split(), *arguments])
    compared = [row for row in measured if row["name"] != "growth"]
    grown = [row for row in measured if row["name"] == "growth"]
    ratios, wrong = compare(compared, options.seconds) if compared else ([], [])
    factors = growth(grown) if grown else []
    if wrong:
        print(f"\ndifferent results: {'; '.join(wrong)}")
    is_slow = any(r < options.min_each for r in ratios)
    sys.exit(bool(wrong) or is_slow or any(f > options.max_growth for f in factors))


if __name__ == "__main__":
    main()
