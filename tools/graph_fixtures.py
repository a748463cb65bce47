"""Writes the graphs in tests/suite/files/data/graphs as docs/json-format.md describes them.

NAME.npz has the inputs of NAME.json as `in.X`, and what NumPy, SciPy, PyTorch and JAX make of them
as `out.Y`. `grad.X` is the gradient of the first output's sum.

A file that exists is left as it is, because it stands for those that users have saved. A new
primitive gets a new function here.
"""

import base64
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import scipy.linalg
import scipy.special
import torch
from jax.extend.random import threefry_2x32

FOLDER = Path(__file__).parent.parent / "tests/suite/files/data/graphs"
DTYPES: dict[str, Any] = {
    "bool": np.bool_,
    **{f"{kind}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": f"f{size}" for size in (2, 4, 8)},
    "bf16": ml_dtypes.bfloat16,
    "complex64": "c8",
    "complex128": "c16",
}
NAMES = {np.dtype(code): name for name, code in DTYPES.items()}
Json = dict[str, Any]


class Region:
    """A graph whose values are their numbers. All its inputs come before its first node."""

    def __init__(self, *types: tuple[str, list[Any]]) -> None:
        self.types: list[Json] = [{"dtype": dtype, "shape": shape} for dtype, shape in types]
        self.nodes: list[Json] = []
        self.constraints: list[list[Any]] = []
        self.count = len(types)

    def node(self, op: str, *args: int, results: int = 1, **attributes: Any) -> int:
        """Adds a node, and returns its first result."""
        self.nodes.append({"op": op, "args": args, **attributes})
        self.count += results
        return self.count - results

    def returning(self, *outputs: int) -> Json:
        parts = {"inputs": self.types, "nodes": self.nodes, "constraints": self.constraints}
        return {**parts, "outputs": outputs}


class File(Region):
    def __init__(self) -> None:
        super().__init__()
        self.inputs: list[str] = []
        self.outputs: dict[str, int] = {}
        self.constants: list[Json] = []
        self.arrays: dict[str, Any] = {}
        self.extra: Json = {}

    def declare(self, dtype: str, shape: Any, **storage: str) -> int:
        assert not self.nodes
        self.types.append({"dtype": dtype, "shape": list(shape), **storage})
        self.count += 1
        return self.count - 1

    def input(self, name: str, value: Any, shape: Any = None, **storage: str) -> int:
        value = self.arrays[f"in.{name}"] = np.asarray(value)
        self.inputs.append(name)
        return self.declare(NAMES[value.dtype], shape or value.shape, **storage)

    def constant(self, value: Any) -> int:
        dtype, data = NAMES[value.dtype], base64.b64encode(value.tobytes()).decode()
        self.constants.append({"dtype": dtype, "shape": value.shape, "data": data})
        return self.declare(dtype, value.shape)

    def output(self, name: str, value: int, expected: Any) -> None:
        assert name not in self.outputs
        self.outputs[name] = value
        expected = np.asarray(expected)
        is_bf16 = NAMES[expected.dtype] == "bf16"
        self.arrays[f"out.{name}"] = expected.astype("f4") if is_bf16 else expected

    def check(self, expected: Any, op: str, *args: int, **attributes: Any) -> int:
        """Adds a node whose result is an output. The name of a sparse one starts with its storage."""
        storage = attributes.pop("gives", "dense")
        value = self.node(op, *args, **attributes)
        self.output(f"{storage} {op} {value}", value, expected)
        return value

    def save(self, name: str) -> None:
        path = FOLDER / f"{name}.json"
        if path.exists():
            return
        file = {"version": 1, "inputs": self.inputs, "outputs": list(self.outputs), **self.extra}
        file |= {"graph": self.returning(*self.outputs.values()), "constants": self.constants}
        text = json.dumps(file).replace(' {"op"', '\n{"op"').replace(' "graph"', '\n"graph"')
        path.write_text(text.replace(' "constants"', '\n"constants"') + "\n")
        np.savez_compressed(path.with_suffix(".npz"), **self.arrays)


def elementwise(g: File) -> None:
    a, b = np.array([0.25, 0.625, 0.9]), np.array([1.5, 2.5, 3.75])
    c, i, j = np.array([-2.5, 2.5, 3.7]), np.array([-7, 12, 5]), np.array([2, 3, 5])
    x, y, w, m, n = (g.input(*pair) for pair in zip("abcij", (a, b, c, i, j), strict=True))
    powers = ["sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"]
    for op in [*powers, "sin", "cos", "tan", "asin", "acos", "atan", "tanh"]:
        g.check(getattr(np, op)(a), op, x)
    for op in ["sinh", "cosh", "asinh", "cbrt", "abs", "floor", "trunc", "rint"]:
        g.check(getattr(np, op)(c), op, w)
    for op in ["erf", "erfc", "erfinv", "digamma"]:
        g.check(getattr(scipy.special, op)(a), op, x)
    g.check(scipy.special.gammaln(a), "lgamma", x)
    g.check(np.atanh(a), "atanh", x)
    g.check(np.acosh(b), "acosh", y)
    g.check(-c, "neg", w)
    g.check(c, "detach", w)
    floats = {"add": b + c, "sub": b - c, "mul": b * c, "div": b / c, "pow": b**c}
    floats |= {"max": np.maximum(b, c), "min": np.minimum(b, c), "atan2": np.atan2(b, c)}
    floats |= {"hypot": np.hypot(b, c), "copysign": np.copysign(b, c)}
    for op, value in floats.items():
        g.check(value, op, y, w)
    integers = {"floor_div": i // j, "mod": i % j, "and": i & j, "or": i | j, "xor": i ^ j}
    integers |= {"shl": i << j, "shr": i >> j, "eq": i == j, "ne": i != j, "le": i <= j}
    for op, value in integers.items():
        g.check(value, op, m, n)
    g.check(~i, "not", m)
    g.check(np.where(i < j, a, b), "select", g.check(i < j, "lt", m, n), x, y)
    g.check(scipy.special.zeta(j, b), "zeta", g.check(j.astype("f8"), "cast", n, dtype="f64"), y)
    g.check(a * b + c, "fma", x, y, w)
    z = g.check(a + 1j * b, "complex", x, y)
    for op in ["real", "imag", "conj"]:
        g.check(getattr(np, op)(a + 1j * b), op, z)


def dtypes(g: File) -> None:
    for name, code in DTYPES.items():
        value = np.array([[0, 1, 100]]) * (1 - 0.5j if "complex" in name else 1)
        g.output(name, g.constant(value.astype(code)), value.astype(code))
    literals: dict[str, list[tuple[Any, Any]]] = {
        "bool": [(True, True)],
        "i8": [(-128, -128)],
        "i16": [(-32768, -32768)],
        "i32": [(-7, -7)],
        "i64": [("-9007199254740993", -(2**53) - 1)],
        "u8": [(255, 255)],
        "u16": [(65535, 65535)],
        "u32": [(2**32 - 1, 2**32 - 1)],
        "u64": [("18446744073709551615", 2**64 - 1)],
        "f16": [(0.1, 0.1)],
        "bf16": [(0.1, 0.1)],
        "f32": [(0.1, 0.1), ("-0.0", -0.0), ("nan", np.nan), ("0xffc00000", -np.nan)],
        "f64": [(5e-324, 5e-324), ("inf", np.inf), ("-inf", -np.inf)],
        "complex64": [([0.1, -2.0], 0.1 - 2j)],
        "complex128": [(["-0.0", "inf"], complex(-0.0, np.inf))],
    }
    for name, pairs in literals.items():
        for text, number in pairs:
            g.check(np.array(number, DTYPES[name]), "const", dtype=name, value=text)
    g.check(2**53 + 1, "size", len="9007199254740993")


def shapes(g: File) -> None:
    a, b = np.array([[3.0, 1, 2], [-1, 5, 5], [4, 0, -2], [2, 2, 7]]), np.arange(6.0).reshape(3, 2)
    i = np.array([[2, 0], [1, 1], [-1, 0], [0, 2]])
    x, y = g.input("x", a, ["2*n", "k"]), g.input("y", b, ['"two words"', 2])
    at = g.input("at", i, ["2*n", 2])
    g.constraints = [["k", '"two words"'], ["k", "n+1"]]
    one = g.check(1, "size", len="floordiv(k,2)*min(n,k)*max(n,k)-2*n-1")
    g.check(np.arange(3), "iota", len="k")
    g.check(np.stack([b, b]), "broadcast", y, shape=["n", '"two words"', 2], axes=[0])
    g.check(a.reshape(6, 2), "reshape", x, shape=["k*n", 2])
    g.check(a.T, "permute", x, order=[1, 0])
    g.check(a[:, 1::-1], "slice", x, one, axis=1, len="k-1", step=-1)
    padded = np.zeros((3, 5))
    padded[:, 1::2] = b
    g.check(padded, "pad", y, one, axis=1, len=5, step=2)
    g.check(np.hstack([b, b]), "concat", y, y, axis=1)
    for op in ["sum", "prod", "max", "min"]:
        g.check(getattr(np, op)(a, 1), f"reduce_{op}", x, axes=[1])
    last = b[1] * b[2] + b[1]
    g.check([b[0] * last + b[0], last, b[2]], "recurrence", y, y, axis=0, reverse=True)
    g.check(a @ b, "matmul", x, y)
    picked, places = np.take_along_axis(a, i, 1), (np.arange(4)[:, None], i)
    updates = g.node("neg", g.check(picked, "gather", x, at, batch=1))
    added, replaced = a.copy(), a.copy()
    np.add.at(added, places, -picked)
    replaced[places] = -picked
    g.check(added, "scatter_add", x, at, updates, batch=1)
    g.check(replaced, "scatter_set", x, at, updates, batch=1)
    rows = g.check(np.sort(a), "sort", x)
    g.check(np.argsort(-a, stable=True)[:, :2], "argsort", x, len=2, reverse=True)
    sides: list[Any] = ["left", "right"]
    for side in sides:
        g.check([np.sort(row).searchsorted(row, side) for row in a], f"search_{side}", rows, x)


def linalg(g: File) -> None:
    a, s = np.array([[1.0, 2, -1], [4, 1, 3], [2, 7, 5]]), np.array([[4.0, 1], [1, 3]])
    b = np.array([[1.0, -2], [0.5, 3], [2, 1]])
    x, y, z = g.input("a", a), g.input("b", b), g.input("s", s)
    g.check(np.linalg.cholesky(s), "cholesky", z)
    g.check(scipy.linalg.solve_triangular(a, b, lower=True), "solve_lower", x, y)
    g.check(scipy.linalg.solve_triangular(a, b), "solve_upper", x, y)
    p, lower, upper = scipy.linalg.lu(a)
    lu = g.check(np.c_[lower - np.eye(3) + upper, p.argmax(0)], "lu", x)
    g.check(np.linalg.solve(a, b), "solve", x, lu, y)
    g.check(np.linalg.solve(a.T, b), "solve_adjoint", x, lu, y)
    det = np.linalg.det(a)
    for op, value in {"det": det, "det_sign": np.sign(det), "log_abs_det": np.log(-det)}.items():
        g.check([[value]], op, x, lu)
    g.check(det * np.linalg.inv(a), "adjugate", x, lu)
    for op, (q, r) in {"qr": np.linalg.qr(b), "qr_full": np.linalg.qr(b, "complete")}.items():
        g.check(np.vstack([q, r.T]), op, y)
    (values, vectors), (u, sizes, vh) = np.linalg.eigh(s), np.linalg.svd(b, full_matrices=False)
    g.check([values], "eigvalsh", z)
    g.check([sizes], "svdvals", y)
    # The vectors may have either sign.
    g.check(abs(np.vstack([vectors, values])), "abs", g.node("eigh", z))
    g.check(abs(np.vstack([u, vh.T, sizes])), "abs", g.node("svd", y))


def signals(g: File) -> None:
    a = np.arange(10.0).reshape(5, 2) ** 2
    # In PyTorch's order of axes, with two groups of channels.
    image = torch.arange(28.0).reshape(1, 4, 7).double().sin().requires_grad_()
    kernel = torch.arange(36.0).reshape(6, 2, 3).double().cos().requires_grad_()
    result = torch.nn.functional.conv1d(image, kernel, None, 2, 3, 1, 2)
    spread = torch.nn.functional.conv1d(image, kernel, None, 1, 0, 3, 2)
    slopes = torch.autograd.grad(result, (image, kernel), result.detach())

    def last(x: Any) -> Any:
        return x.detach().permute(0, 2, 1).unflatten(2, (2, -1)).numpy()

    def weights(w: Any) -> Any:
        return w.detach().unflatten(0, (2, 3)).permute(3, 2, 0, 1).numpy()

    v, x, w = g.input("a", a), g.input("x", last(image)), g.input("w", weights(kernel))
    half = g.check(np.fft.rfft(a, axis=0), "rfft", v, axis=0)
    g.check(5 * a, "irfft", half, axis=0, len=5)
    g.check(np.fft.fft(np.fft.rfft(a, axis=0), axis=0), "fft", half, axis=0)
    g.check(3 * np.fft.ifft(np.fft.rfft(a, axis=0), axis=0), "ifft", half, axis=0)
    slides = [{"stride": 2, "dilation": 1, "padding": 3}]
    y = g.check(last(result), "conv", x, w, shape=[6], slides=slides)
    g.check(last(slopes[0]), "conv_transpose", w, y, shape=[7], slides=slides)
    g.check(weights(slopes[1]), "conv_weights", x, y, shape=[3], slides=slides)
    slides = [{"stride": 1, "dilation": 3, "padding": 0}]
    g.check(last(spread), "conv", x, w, shape=[1], slides=slides)


def sparse(g: File) -> None:
    a, full = np.array([[0.0, 2, 0], [0, 0, 0], [3, 0, 4]]), np.arange(1.0, 10).reshape(3, 3)
    x, y = g.input("x", a, ["n", 3], storage="csr"), g.input("y", a, storage="csc")
    z, dense = g.input("z", a, storage="row_sparse"), g.input("dense", full)
    values = g.input("values", [1.0, 2, 4])
    rows, columns = g.input("rows", [2, 0, 2]), g.input("columns", [1, 0, 1])
    parts = [g.constant(np.array(part)) for part in ([2.0, 3, 4], [1, 0, 2], [0, 1, 1, 3])]
    stored_rows = [g.constant(part) for part in (a[::2], np.array([0, 2]))]
    g.check(a, "wrap", *parts, shape=[3, 3], storage="csr", gives="csr")
    g.check(a, "wrap", *stored_rows, shape=[3, 3], storage="row_sparse", gives="row_sparse")
    plain = g.check(a, "to_storage", y, storage="dense")
    g.check(full * (a != 0), "mask", dense, x, gives="csr")
    g.check(a, "restrict", plain, z, gives="row_sparse")
    summed = [[2.0, 0, 0], [0, 0, 0], [0, 5, 0]]
    g.check(summed, "assemble", values, rows, columns, shape=[3, 3], storage="csc", gives="csc")
    g.check(a[[2, 0, 2]], "extract", z, rows, storage="row_sparse")


def regions(g: File) -> None:
    a, scalar, vector = np.array([1.0, 2, 3]), ("f64", list[Any]()), ("f64", ["n"])
    x, s = g.input("x", a, ["n"]), g.input("s", 0.5)
    square, negate, triple = Region(vector), Region(vector), Region(vector, vector, vector)
    squared = square.returning(square.node("mul", 0, 0))
    # Neither rule is the true derivative, so the gradient shows that both are used.
    rule = triple.returning(triple.node("add", 2, triple.node("add", 2, 2)))
    ahead = g.node("custom", x, region=squared, second=rule, reverse=False)
    g.check(a**4, "custom", ahead, region=squared, second=rule, reverse=True)
    g.arrays["grad.x"] = np.full(3, 9.0)
    outer = Region(vector)
    g.check(a * a, "call", x, region=outer.returning(outer.node("checkpoint", 0, region=squared)))
    test, negated = g.node("ne", s, s), negate.returning(negate.node("neg", 0))
    g.check(-a, "cond", test, x, region=squared, second=negated)

    step = Region(scalar, scalar, scalar)
    body = step.returning(step.node("fma", 0, 1, 2), 1)
    end = g.node("scan", s, s, x, results=2, region=body, fixed=1, carries=1, len="n", reverse=True)
    g.output("carry", end, 2.8125)
    g.output("stacked", end + 1, [3.625, 3.25, 0.5])
    below, grow = Region(scalar, scalar), Region(scalar, scalar)
    goes_on = below.returning(below.node("lt", 1, below.node("const", dtype="f64", value=9.0)))
    g.check(16.0, "while_loop", s, s, region=goes_on, second=grow.returning(grow.node("div", 1, 0)))


def draws(g: File) -> None:
    """As it runs after `random::seed(7)`."""
    g.extra["draws"] = 2
    counter, block = g.declare("u32", [4]), g.constant(np.array([5], "u4"))
    g.output("counter", counter, np.array([0, 7, 0, 0], "u4"))
    starts = [g.node("size", len=i) for i in (0, 1, 3)]
    upper, lower, count = (g.node("slice", counter, i, axis=0, len=1, step=1) for i in starts)
    words = threefry_2x32(np.array([0, 7], "u4"), np.array([5, 0], "u4"))
    g.check(words[:1], "threefry_first", upper, lower, block, count)
    g.check(words[1:], "threefry_second", upper, lower, block, count)


def collectives(g: File) -> None:
    """As it runs on one rank."""
    a = np.array([[1.0, -2]])
    x = g.input("x", a)
    for op in ("sum", "max", "min"):
        g.check(a, f"all_reduce_{op}", x, ranks=1)
    g.check(a[None], "all_gather", x, ranks=1, packing=2**32 - 1)
    g.check(a[0], "reduce_scatter", x, ranks=1)
    g.check(a, "from_root", x, ranks=1, root=0)
    g.check(a, "sum_to_root", x, ranks=1, root=0)
    g.check(-a, "replay", x, g.node("neg", x), of="from_root", ranks=1, root=0)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    cases: list[Callable[[File], None]] = [elementwise, dtypes, shapes, linalg, signals]
    for fill in [*cases, sparse, regions, draws, collectives]:
        file = File()
        fill(file)
        file.save(fill.__name__)
