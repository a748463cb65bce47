"""Writes NumPy's Fourier transforms and PyTorch's gradients of them, for `tests/suite/fft`.

Usage: python tools/fft_cases.py, with numpy and torch installed.
"""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

OUTPUT = Path(__file__).parents[1] / "tests/suite/fft/expected.json"

# A transform, whether its input is complex, the shape of that, and the arguments.
CASES: list[tuple[str, bool, list[int], dict[str, Any]]] = [
    ("fft", True, [2, 8], {}),
    ("fft", True, [2, 1], {}),
    ("fft", False, [37], {"norm": "ortho"}),
    ("fft", True, [3, 2], {"s": [5], "axes": [0], "norm": "forward"}),
    ("ifft", True, [2, 7], {}),
    ("ifft", False, [6], {"s": [4], "norm": "forward"}),
    ("rfft", False, [2, 6], {}),
    ("rfft", False, [2, 1], {}),
    ("rfft", False, [13, 2], {"axes": [0], "norm": "ortho"}),
    ("rfft", False, [3], {"s": [8], "norm": "forward"}),
    ("irfft", True, [2, 4], {}),
    ("irfft", True, [3], {"s": [1]}),
    ("irfft", True, [4, 2], {"s": [7], "axes": [-2], "norm": "ortho"}),
    ("irfft", False, [3], {"s": [10], "norm": "forward"}),
    ("irfft", True, [6], {"s": [4]}),
    ("fft2", True, [2, 3, 4], {}),
    ("ifft2", True, [3, 4], {"s": [4, 3], "norm": "ortho"}),
    ("rfft2", False, [4, 5], {}),
    ("irfft2", True, [3, 3], {}),
    ("irfft2", True, [3, 3], {"s": [2, 5], "norm": "forward"}),
    ("fftn", False, [2, 3, 2], {"norm": "forward"}),
    ("ifftn", True, [2, 3, 2], {"s": [-1, 3]}),
    ("rfftn", False, [4, 2, 3], {"axes": [2, 0], "norm": "ortho"}),
    ("irfftn", True, [3, 2, 3], {"s": [2, 5], "axes": [2, 0]}),
    ("irfftn", True, [2, 3, 3], {}),
]


def sample(shape: list[int], is_complex: bool) -> NDArray[Any]:
    """The array that `sample` in the tests makes too."""
    i = np.arange(math.prod(shape)).reshape(shape)
    re, im = (i * i * 7 + 3) % 23 / 8 - 1.25, (i * 5 + 1) % 17 / 8 - 0.75
    return np.asarray(re + 1j * im if is_complex else re)


def described(x: NDArray[Any]) -> dict[str, Any]:
    """The shape and the parts of an array."""
    parts = {"re": x.real, "im": x.imag} if np.iscomplexobj(x) else {"re": x}
    return {"shape": x.shape} | {name: part.ravel().tolist() for name, part in parts.items()}


def case(name: str, is_complex: bool, shape: list[int], given: dict[str, Any]) -> dict[str, Any]:
    """The value, and the gradient of its real inner product with a sample."""
    s, axes, norm = given.get("s"), given.get("axes"), given.get("norm")
    if name.endswith("fft"):
        s, axes = s and s[0], axes[0] if axes else -1
    elif name.endswith("2"):
        axes = axes or [-2, -1]
    elif s:
        axes = axes or list(range(-len(s), 0))
    x = sample(shape, is_complex)
    y = getattr(np.fft, name)(x, s, axes, norm)
    leaf = torch.tensor(x, requires_grad=True)
    weights = torch.tensor(sample(list(y.shape), np.iscomplexobj(y)))
    (slope,) = torch.autograd.grad(getattr(torch.fft, name)(leaf, s, axes, norm), leaf, weights)
    results = {"value": described(y), "gradient": described(slope.resolve_conj().numpy())}
    return {"name": name} | given | results


OUTPUT.write_text("[\n" + ",\n".join(json.dumps(case(*row)) for row in CASES) + "\n]\n")
