"""Writes tests/suite/optim/expected.json: what PyTorch's optimisers and SciPy's L-BFGS give."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.optimize
import torch
from torch import optim
from torch.optim import lr_scheduler

Maker = Callable[[list[torch.Tensor]], optim.Optimizer]

STEPS = 5
# The rows that each step's sparse gradient stores.
ROWS = [[0, 2], [2], [1, 3], [], [0, 1, 2]]

DENSE: dict[str, Maker] = {
    "sgd": lambda p: optim.SGD(p, 0.1, weight_decay=0.2),
    "momentum": lambda p: optim.SGD(p, 0.1, momentum=0.8),
    "nesterov": lambda p: optim.SGD(p, 0.1, momentum=0.8, nesterov=True, weight_decay=0.2),
    "adam": lambda p: optim.Adam(p, 0.1),
    "tuned adam": lambda p: optim.Adam(p, 0.1, betas=(0.0, 0.5), eps=0.1, weight_decay=0.2),
    "adamw": lambda p: optim.AdamW(p, 0.1),
    "adagrad": lambda p: optim.Adagrad(p, 0.1, weight_decay=0.2),
}
SPARSE: dict[str, Maker] = {
    # SparseAdam adds eps before it corrects the bias and Adam after, so they agree only without.
    "adam": lambda p: optim.SparseAdam(p, 0.1, eps=1e-300),
    "adagrad": lambda p: optim.Adagrad(p, 0.1),
}


def numbers(tensor: torch.Tensor) -> list[float]:
    return [float(value) for value in tensor.flatten()]


def wave(step: int) -> torch.Tensor:
    """The starting weights for step -1, and then each step's gradient."""
    return torch.sin(torch.arange(8, dtype=torch.float64) * 1.3 + step * 0.7 + 0.1).reshape(4, 2)


def dense(make: Maker) -> list[float]:
    """A real matrix, and then a complex vector of the same numbers."""
    weights = [wave(-1), torch.view_as_complex(wave(-1))]
    optimiser = make(weights)
    for step in range(STEPS):
        weights[0].grad, weights[1].grad = wave(step), torch.view_as_complex(wave(step))
        optimiser.step()
    return numbers(torch.cat([weights[0], torch.view_as_real(weights[1])]))


def half(dtype: torch.dtype) -> list[float]:
    """Adam in f32 on tiny gradients, with the weights rounded after each step."""
    weight = wave(-1).to(dtype).float()
    optimiser = optim.Adam([weight], 0.1)
    for step in range(STEPS):
        weight.grad = (wave(step) * 1e-4).to(dtype).float()
        optimiser.step()
        weight.copy_(weight.to(dtype))
    return numbers(weight)


def sparse(make: Maker) -> list[float]:
    weight = wave(-1)
    optimiser = make([weight])
    for step, rows in enumerate(ROWS):
        indices = torch.tensor([rows], dtype=torch.int64)
        values = wave(step)[rows]
        weight.grad = torch.sparse_coo_tensor(indices, values, (4, 2), check_invariants=True)
        optimiser.step()
    return numbers(weight)


def row_by_row(make: Maker) -> list[float]:
    """Each row as a parameter of its own, which PyTorch skips when it has no gradient."""
    weights = [row.clone() for row in wave(-1)]
    optimiser = make(weights)
    for step, rows in enumerate(ROWS):
        for row, weight in enumerate(weights):
            weight.grad = wave(step)[row] if row in rows else None
        optimiser.step()
    return numbers(torch.cat(weights))


def rates(make: Callable[[optim.Optimizer], lr_scheduler.LRScheduler]) -> list[float]:
    optimiser = optim.SGD([torch.zeros(1)], 0.5)
    schedule, seen = make(optimiser), []
    for _ in range(10):
        seen.append(float(schedule.get_last_lr()[0]))
        optimiser.step()
        schedule.step()
    return seen


def warm_cosine(optimiser: optim.Optimizer) -> lr_scheduler.LRScheduler:
    warm = lr_scheduler.LinearLR(optimiser, 1 / 3, total_iters=2)
    cosine = lr_scheduler.CosineAnnealingLR(optimiser, 6, 0.1)
    return lr_scheduler.SequentialLR(optimiser, [warm, cosine], [3])


def clipped() -> list[float]:
    weights = [wave(-1), torch.view_as_complex(wave(-1))]
    slopes = [wave(0), torch.view_as_complex(wave(1))]
    weights[0].grad, weights[1].grad = slopes
    torch.nn.utils.clip_grad_norm_(weights, 0.5)
    return numbers(torch.cat([slopes[0], torch.view_as_real(slopes[1])]))


def rosenbrock_evaluations() -> list[float]:
    start, options = np.tile([-1.2, 1.0], 5), {"maxcor": 20, "gtol": 1e-7, "ftol": 0}
    loss, slope = scipy.optimize.rosen, scipy.optimize.rosen_der
    found = scipy.optimize.minimize(loss, start, jac=slope, method="L-BFGS-B", options=options)
    assert np.allclose(found.x, 1)
    return [found.nfev]


def main() -> None:
    cases: dict[str, Any] = {name: dense(make) for name, make in DENSE.items()}
    cases |= {f"sparse {name}": sparse(make) for name, make in SPARSE.items()}
    cases |= {
        "sparse nesterov": row_by_row(DENSE["nesterov"]),
        "f16": half(torch.float16),
        "bf16": half(torch.bfloat16),
        "step": rates(lambda optimiser: lr_scheduler.StepLR(optimiser, 3, 0.1)),
        "exponential": rates(lambda optimiser: lr_scheduler.ExponentialLR(optimiser, 0.9)),
        "warm cosine": rates(warm_cosine),
        "clipped": clipped(),
        "rosenbrock evaluations": rosenbrock_evaluations(),
    }
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(case)}" for name, case in cases.items())
    path = Path(__file__).parent.parent / "tests/suite/optim/expected.json"
    path.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
