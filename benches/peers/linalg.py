"""Time factorisations, solves and Fourier transforms beside JAX and PyTorch in one run.

Run it from the project's root. It prints the ratios as a table, and exits with 1 if a result
differs from a peer's or a ratio is below the bound asked for. The cases match benches/linalg.rs.
"""

import argparse
import math
import statistics
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import jax.scipy.linalg as jsl
import numpy as np
import torch
from compare import rows
from workloads import fill

from ops import median_us

# The results for an input and a right-hand side of the same shape.
Function: TypeAlias = Callable[[Any, Any], Any]


def column(b: Any) -> Any:
    return b.sum(-1)[..., None]


def shared(lib: Any) -> dict[str, Function]:
    """The cases that both peers spell alike."""
    return {
        "solve": lambda a, b: [lib.linalg.solve(a, column(b))],
        "cholesky": lambda a, _: [lib.linalg.cholesky(a)],
        "qr": lambda a, _: list(lib.linalg.qr(a)),
        "svd": lambda a, _: list(lib.linalg.svd(a, full_matrices=False)),
        "eigh": lambda a, _: list(lib.linalg.eigh(a))[::-1],
        "inv": lambda a, _: [lib.linalg.inv(a)],
        "det": lambda a, _: [lib.linalg.det(a)],
        "slogdet": lambda a, _: [lib.linalg.slogdet(a)[1]],
        "pinv": lambda a, _: [lib.linalg.pinv(a)],
        "fft": lambda x, _: [lib.fft.fft(x)],
        "rfft": lambda x, _: [lib.fft.rfft(x)],
        "fft2": lambda x, _: [lib.fft.fft2(x)],
    }


JAX_LSTSQ = jnp.vectorize(lambda a, b: jnp.linalg.lstsq(a, b)[0], signature="(m,n),(m,k)->(n,k)")
JAX: dict[str, Function] = {
    **shared(jnp),
    "solve_triangular": lambda a, b: [jsl.solve_triangular(a, b, lower=True)],
    "lu": lambda a, _: list(jnp.vectorize(jsl.lu, signature="(n,n)->(n,n),(n,n),(n,n)")(a)),
    "lstsq": lambda a, b: [JAX_LSTSQ(a, column(b))],
    "expm": lambda a, _: [jsl.expm(a)],
}
TORCH: dict[str, Function] = {
    **shared(torch),
    "solve_triangular": lambda a, b: [torch.linalg.solve_triangular(a, b, upper=False)],
    "lu": lambda a, _: list(torch.linalg.lu(a)),
    # NumPy's method, which finds the singular values as the other two do.
    "lstsq": lambda a, b: [torch.linalg.lstsq(a, column(b), driver="gelsd")[0]],
    "expm": lambda a, _: [torch.linalg.matrix_exp(a)],
}


def inputs(name: str, shape: tuple[int, ...], dtype: Any) -> tuple[Any, Any]:
    a, n = fill(1, shape).astype(dtype), shape[-1]
    if name in ("fft", "fft2"):
        a = a + fill(3, shape).astype(dtype) * 1j
    elif name != "rfft":
        a = a / math.sqrt(n) + np.eye(n, dtype=dtype) * 3
    if name in ("cholesky", "eigh"):
        a = (a.swapaxes(-1, -2) + a) / 2
    return a, fill(2, shape).astype(dtype)


def loss(name: str, function: Function, a: Any, b: Any) -> Any:
    results = function(a, b)
    if name in ("svd", "eigh"):
        u, s = results[:2]
        vh = results[2] if name == "svd" else u.swapaxes(-1, -2)
        return (((u * (s * s)[..., None, :]) @ vh) * b).sum()
    if name in ("fft", "rfft", "fft2"):
        return (results[0].real * results[0].imag).sum()
    if name in ("qr", "lu"):
        return ((results[-2] + results[-1]) * b).sum()
    return (results[0] ** 2).sum()


def jax_call(name: str, mode: str, operands: tuple[Any, Any]) -> Callable[[], Any]:
    gradient = jax.grad(partial(loss, name, JAX[name]))
    compiled = jax.jit(JAX[name] if mode == "value" else lambda a, b: [gradient(a, b)])
    a, b = map(jnp.asarray, operands)
    return lambda: jax.block_until_ready(compiled(a, b))


def torch_call(name: str, mode: str, operands: tuple[Any, Any]) -> Callable[[], Any]:
    a, b = map(torch.tensor, operands)
    if mode == "value":
        return lambda: TORCH[name](a, b)
    a.requires_grad_()
    return lambda: torch.autograd.grad(loss(name, TORCH[name], a, b), a)


def checksums(results: Any) -> list[float]:
    sizes = [np.asarray(abs(result), np.float64).ravel() for result in results]
    return [total for x in sizes for total in (x.sum(), (x * (np.arange(x.size) % 7)).sum())]


def compare(
    measured: list[dict[str, Any]], seconds: float, dtype: Any
) -> tuple[list[float], list[str]]:
    """Prints the table of ratios, and returns them with the cases whose results differ."""
    ratios, wrong = [], []
    print("| case | shape | mode | jounce µs | JAX µs | PyTorch µs | ratio |")
    print("|---" * 7 + "|")
    for ours in measured:
        name, shape, mode, times = ours["name"], tuple(ours["shape"]), ours["mode"], []
        case, operands = (
            f"{name} | {'x'.join(map(str, shape))} | {mode}",
            inputs(name, shape, dtype),
        )
        for peer, prepare in (("JAX", jax_call), ("PyTorch", torch_call)):
            call = prepare(name, mode, operands)
            if not np.allclose(ours["check"], checksums(call()), rtol=2e-3):
                wrong.append(f"{case}, beside {peer}")
            times.append(median_us(seconds, call))
        ratios.append(min(times) / ours["us"])
        cells = " | ".join(f"{us:,.0f}" for us in (ours["us"], *times))
        print(f"| {case} | {cells} | {ratios[-1]:.2f}x |", flush=True)
    print(f"\ngeometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")
    return ratios, wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="cases such as qr, and shapes such as 10000x4x4")
    parser.add_argument("--seconds", type=float, default=0.1, help="the time for each case")
    parser.add_argument("--f64", action="store_true")
    parser.add_argument("--bench", default="cargo bench -q --bench linalg --")
    parser.add_argument("--min-each", type=float, default=0)
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", options.f64)

    arguments = ["--seconds", str(options.seconds), *["--f64"] * options.f64, *options.names]
    measured = rows([*options.bench.split(), *arguments])
    ratios, wrong = compare(measured, options.seconds, np.float64 if options.f64 else np.float32)
    if wrong:
        print(f"\ndifferent results: {'; '.join(wrong)}")
    sys.exit(bool(wrong) or min(ratios) < options.min_each)


if __name__ == "__main__":
    main()
