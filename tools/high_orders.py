"""Write the derivatives of several functions up to order 12, from SymPy.

Usage: python tools/high_orders.py, with sympy installed. The functions match those of
tests/suite/transforms/orders.rs name for name.
"""

from pathlib import Path

import sympy as sp

OUTPUT = Path(__file__).parents[1] / "tests/suite/transforms/orders.txt"
ORDER = 12
POINT = sp.Rational(3, 8)

x = sp.Symbol("x", positive=True)
FUNCTIONS: dict[str, sp.Expr] = {
    "quotient": sp.exp(-x * x / 2) * sp.sin(3 * x) / (1 + x * x),
    "composition": sp.exp(sp.sin(x * x)),
    "power": (1 + x) ** sp.Rational(5, 2) + x**x,
    "roots": sp.sqrt(1 + x * x) + sp.cbrt(2 + x),
    "logarithms": sp.log(2 + sp.cos(x)) + sp.log(1 + x),
    "tangents": sp.tan(x) + sp.tanh(2 * x),
    "hyperbolic": sp.sinh(x) * sp.cosh(2 * x),
    "arcs": sp.asin(x) + sp.atan(2 * x),
    "areas": sp.asinh(x) + sp.acosh(2 + x) + sp.atanh(x / 2),
    "special": sp.erf(x) + sp.loggamma(3 + x),
    "sigmoid": 1 / (1 + sp.exp(-x)),
}


def main() -> None:
    lines = []
    for name, function in FUNCTIONS.items():
        values = []
        for _ in range(ORDER + 1):
            values.append(repr(float(function.evalf(30, subs={x: POINT}))))
            function = sp.expand_mul(function.diff(x), deep=False)
        lines.append(" ".join([name, *values]))
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
