"""Writes the values of NumPy and SciPy, and the gradients of PyTorch, for `tests/suite/linalg`.

Usage: python tools/linalg_cases.py, with numpy, scipy, ml_dtypes and torch installed.
"""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.linalg
import torch
from op_table.dtypes import NUMPY, Array
from op_table.table import describe

OUTPUT = Path(__file__).parents[1] / "tests/suite/linalg/expected.txt"
INF = math.inf

# A formula takes one of these two libraries, and then the operands.
SCIPY = SimpleNamespace(
    **vars(np.linalg),
    triangular=lambda a, b, lower, unit: scipy.linalg.solve_triangular(
        a, b, lower=lower, unit_diagonal=unit
    ),
    cho_solve=lambda factor, b: scipy.linalg.cho_solve((factor, True), b),
    lu=scipy.linalg.lu,
    expm=scipy.linalg.expm,
    least_squares=lambda a, b: np.linalg.lstsq(a, b)[0],
    condition=np.linalg.cond,
)
TORCH = SimpleNamespace(
    **vars(torch.linalg),
    triangular=lambda a, b, lower, unit: torch.linalg.solve_triangular(
        a, b, upper=not lower, unitriangular=unit
    ),
    cho_solve=lambda factor, b: torch.cholesky_solve(b, factor),
    expm=torch.linalg.matrix_exp,
    least_squares=lambda a, b: torch.linalg.pinv(a) @ b,
    # The backward pass of `cond` fails for the orders that need an inverse.
    condition=lambda a, p: (
        torch.linalg.matrix_norm(a, p) * torch.linalg.matrix_norm(a.inverse(), p)
    ),
)


def hermitian(a: Any) -> Any:
    return (a + a.mT.conj()) / 2


def triangular(la: Any, a: Any, b: Any) -> list[Any]:
    return [la.triangular(a, b, lower, unit) for unit in (False, True) for lower in (True, False)]


def cholesky(la: Any, a: Any, b: Any) -> list[Any]:
    factor = la.cholesky(hermitian(a))
    return [factor, la.cho_solve(factor, b)]


def svd(la: Any, a: Any) -> list[Any]:
    """Vectors come in products from which their phases cancel."""
    u, s, vh = la.svd(a, full_matrices=False)
    return [s, u @ vh, (u * u.conj()).real, (vh * vh.conj()).real, la.svdvals(a)]


def eigh(la: Any, a: Any) -> list[Any]:
    values, vectors = la.eigh(hermitian(a))
    return [values, vectors * vectors[..., :1, :].conj(), la.eigvalsh(hermitian(a))]


def lstsq(la: Any, a: Any, b: Any) -> list[Any]:
    x = la.least_squares(a, b)
    misses = b - a @ x
    return [x, (misses * misses.conj()).real.sum(0), la.matrix_rank(a)]


FORMULAS: dict[str, Callable[..., Any]] = {
    "solve": lambda la, a, b: [la.solve(a, b), la.inv(a)],
    "triangular": triangular,
    "cholesky": cholesky,
    "lu": lambda la, a: la.lu(a),
    "qr": lambda la, a: la.qr(a),
    "qr_complete": lambda la, a: la.qr(a, "complete"),
    "svd": svd,
    "eigh": eigh,
    "det": lambda la, a: [la.det(a), *la.slogdet(a)],
    "power": lambda la, a: [la.matrix_power(a, n) for n in (0, 5, -2)],
    "expm": lambda la, a: [la.expm(a)],
    "pinv": lambda la, a: [la.pinv(a), la.matrix_rank(a)],
    "lstsq": lstsq,
    "vector_norm": lambda la, x: [
        la.vector_norm(x, ord=p, axis=-1) for p in (0, 1, 2, 3, 4, 0.5, -1, INF, -INF)
    ],
    "matrix_norm": lambda la, a: [
        la.matrix_norm(a, ord=p) for p in ("fro", "nuc", 1, -1, 2, -2, INF, -INF)
    ],
    "cond": lambda la, a: [la.condition(a, p) for p in (2, -2, 1, "fro")],
}

BROADCASTS = ["2x3x3 3", "3x3 2x2x3x1", "2x1x2x2 3x2x1", "2x2 2x0"]

# For each formula: operands that are taken in every dtype and with gradients; more with complex
# gradients; and more for their values in `f64`. A shape stands for random numbers, after `p` for
# positive definite ones, and after `d` for a matrix of rank 2.
CASES: dict[str, tuple[str, list[str], list[str]]] = {
    "solve": ("2x3x3 2x3x2", [], [*BROADCASTS, "1x1 1", "0x0 0", "0x2x2 0x2x1", "hilbert 6"]),
    "triangular": ("2x3x3 2x3x2", [], ["3x3 3", "1x1 1"]),
    "cholesky": ("p2x3x3 2x3x2", [], ["p1x1 1", "hilbert 6"]),
    "lu": ("2x3x3", ["4x2", "2x4"], ["1x1", "hilbert"]),
    "qr": ("2x3x3", ["4x2", "2x4"], ["1x1", "0x2", "2x0", "hilbert"]),
    "qr_complete": ("2x4", [], ["4x2", "2x0"]),
    "svd": ("2x3x3", ["4x2", "2x4"], ["1x1", "0x2", "2x0", "hilbert"]),
    "eigh": ("2x3x3", [], ["1x1", "0x0", "hilbert"]),
    "det": ("2x3x3", [], ["1x1", "0x0", "0x2x2", "hilbert"]),
    "power": ("2x3x3", [], ["1x1", "0x0"]),
    "expm": ("scales", [], ["1x1", "0x0", "stiff"]),
    "pinv": ("2x3x3", ["4x2", "2x4", "d4x3"], ["1x1", "0x2", "hilbert"]),
    "lstsq": ("4x2 4x2", ["2x4 2x2", "d4x3 4"], ["1x1 1", "0x2 0", "2x0 2", "hilbert 6"]),
    "vector_norm": ("2x3", [], []),
    "matrix_norm": ("2x4x2", [], ["1x1"]),
    "cond": ("2x3x3", [], ["hilbert"]),
}


def operand(name: str, dtype: str, rng: np.random.Generator) -> Array:
    """The array for a name. Small multiples of 1/8 are exact in every dtype."""

    def draw(*shape: int) -> Array:
        re, im = rng.integers(-15, 16, (2, *shape)) / 8 + 1 / 16
        return np.asarray(re + 1j * im if dtype.startswith("complex") else re)

    if name == "hilbert":
        return np.asarray(scipy.linalg.hilbert(6))
    if name == "scales":
        a = draw(3, 3, 3)
        # The last is a rotation through a wide angle, which needs many squarings.
        return np.stack([a[0] / 64, a[1] * 2, (a[2] - a[2].T.conj()) * 16])
    if name == "stiff":
        # Far from normal, nilpotent, a cancelling pair, and a chain of Markov with fast rates.
        rates = [[-1e3, 1e3], [3e3, -3e3]]
        return np.array([[[1, 1e8], [0, -1]], [[0, 1e30], [0, 0]], [[-49, 24], [-64, 31]], rates])
    shape = [int(size) for size in name.lstrip("pd").split("x")]
    if name.startswith("d"):
        return draw(shape[0], 2) @ draw(2, shape[1])
    a = draw(*shape)
    return a @ a.mT.conj() + np.eye(shape[-1]) if name.startswith("p") else a


def gradients(formula: Callable[..., Any], operands: list[Array]) -> list[Array]:
    """Those of the sum of the results, where element `k` of result `i` has a weight of `i + k`
    radians on the unit circle."""
    leaves = [torch.tensor(x).requires_grad_() for x in operands]
    loss = torch.tensor(0.0)
    for i, y in enumerate(formula(TORCH, *leaves)):
        angles = torch.arange(y.numel(), dtype=torch.float64).reshape(y.shape) + i
        loss = loss + (y * torch.exp(-1j * angles)).real.sum()
    return [slope.resolve_conj().numpy() for slope in torch.autograd.grad(loss, leaves)]


def narrowed(x: Any, dtype: str) -> Array:
    """A result of double precision in the width of a dtype."""
    x = np.asarray(x)
    if x.dtype.kind == "i":
        return np.asarray(x, np.int64)
    is_single = dtype in ("f32", "complex64")
    return np.asarray(x, (np.complex64 if x.dtype.kind == "c" else "f4") if is_single else x.dtype)


def lines(name: str, names: str, dtype: str, with_gradients: bool) -> Iterator[str]:
    """`KIND FORMULA ROUNDINGS NAMES DTYPE -> OPERANDS -> RESULTS`."""
    rng = np.random.default_rng(1)
    operands = [operand(part, dtype, rng) for part in names.split()]
    # How many roundings of its largest element a result may be off by.
    roundings = {"hilbert": 15_000_000, "stiff": 4000}.get(names.split()[0], 200)
    given = describe([x.astype(NUMPY[dtype]) for x in operands])
    results = {"value": FORMULAS[name](SCIPY, *operands)}
    if with_gradients:
        results["gradient"] = gradients(FORMULAS[name], operands)
    for kind, arrays in results.items():
        expected = describe([narrowed(y, dtype) for y in arrays])
        yield f"{kind} {name} {roundings} {names} {dtype} -> {given} -> {expected}"


def main() -> None:
    text = ["# Written by `python tools/linalg_cases.py`. Do not edit."]
    for name, (main_case, shapes, edges) in CASES.items():
        for dtype in ("f32", "f64", "complex64", "complex128"):
            text += lines(name, main_case, dtype, dtype in ("f64", "complex128"))
        for names in shapes:
            text += [*lines(name, names, "f64", False), *lines(name, names, "complex128", True)]
        for names in edges:
            text += lines(name, names, "f64", False)
    OUTPUT.write_text("\n".join(text) + "\n")


if __name__ == "__main__":
    main()
