"""Time the workloads on one peer and print a JSON line for each.

usage: peers.py {jax|jax-forward|torch-compile|torch-eager} [--scale K] [NAME...]

The name `further` stands for all the workloads of further.py.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from further import DOUBLE, FURTHER
from workloads import WORKLOADS, Function, Tensor, Workload

# Forward mode differs from "jax" only where a workload takes pointwise derivatives.
POINTWISE = ("burgers_step", "kuramoto_step", "order6", "greeks")
# torch.compile needs minutes for these: it unrolls loops, and order6 then runs 24x behind JAX.
TOO_SLOW_TO_COMPILE = ("ode_grad", "order6", "rnn_grad", "hmm_forward")
SHARED_NAMES = ("sqrt", "tanh", "exp", "sin", "conj", "log", "where", "stack")


def jax_peer(forward: bool) -> SimpleNamespace:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_default_matmul_precision", "highest")  # f32, not TF32, on a GPU

    def by_jvp(f: Function, axis: int) -> Function:
        def derivative(*xs: Tensor) -> Tensor:
            def along(x: Tensor) -> Tensor:
                return f(*xs[:axis], x, *xs[axis + 1 :])

            return jax.jvp(along, (xs[axis],), (jnp.ones_like(xs[axis]),))[1]

        return derivative

    def by_grad(f: Function, axis: int) -> Function:
        derivative: Function = jax.grad(lambda *xs: f(*xs).sum(), axis)
        return derivative

    return SimpleNamespace(
        **{name: getattr(jnp, name) for name in SHARED_NAMES},
        relu=jax.nn.relu,
        softmax=jax.nn.softmax,
        log_softmax=jax.nn.log_softmax,
        concat=jnp.concatenate,
        mean=lambda x, axis: x.mean(axis, keepdims=True),
        erf=jax.lax.erf,
        softplus=jax.nn.softplus,
        logsumexp=jax.nn.logsumexp,
        one_hot=jax.nn.one_hot,
        pad=lambda x: jnp.pad(x, 1),
        vmap=jax.vmap,
        scan=jax.lax.scan,
        keep_f64=lambda keep: jax.config.update("jax_enable_x64", keep),
        grad=jax.grad,
        value_and_grad=jax.value_and_grad,
        jvp=lambda f, x, v: jax.jvp(f, (x,), (v,))[1],
        pointwise_derivative=by_jvp if forward else by_grad,
        repeat=lambda f, n, s: jax.lax.scan(lambda s, _: (f(s), None), s, length=n)[0],
        put=lambda tree: jax.tree.map(jnp.asarray, tree),
        compile=lambda f, args: jax.jit(f),
        wait=jax.block_until_ready,
        leaves=lambda tree: [np.asarray(x) for x in jax.tree.leaves(tree)],
    )


def torch_peer(compiled: bool) -> SimpleNamespace:
    import torch
    from torch import _inductor as inductor
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.utils import _pytree as tree

    device = "cuda" if torch.cuda.is_available() else "cpu"

    def repeat(f: Function, n: int, state: Tensor) -> Tensor:
        for _ in range(n):
            state = f(state)
        return state

    def scan(f: Function, state: Tensor, xs: Tensor) -> tuple[Tensor, Tensor]:
        ys = []
        for x in xs:
            state, y = f(state, x)
            ys.append(y)
        return state, None if ys[0] is None else torch.stack(ys)

    def compile_traced(f: Function, args: tuple[Any, ...]) -> Function:
        # torch.compile cannot take nested derivatives, so they are traced out first and
        # handed to its compiler directly, which also spares each call the guard checks.
        leaves, structure = tree.tree_flatten(args)
        traced = make_fx(lambda *xs: tree.tree_leaves(f(*tree.tree_unflatten(xs, structure))))
        options = {"triton.cudagraphs": device == "cuda"}
        run = inductor.compile(traced(*leaves), leaves, options)
        return lambda *_: run(*leaves)  # the arguments never change, so flattening is not timed

    def wait(result: Any) -> Any:
        if device == "cuda":
            torch.cuda.synchronize()
        return result

    return SimpleNamespace(
        **{name: getattr(torch, name) for name in SHARED_NAMES},
        relu=torch.relu,
        softmax=lambda x: torch.softmax(x, -1),
        log_softmax=lambda x: torch.log_softmax(x, -1),
        concat=torch.cat,
        mean=lambda x, axis: x.mean(axis, keepdim=True),
        erf=torch.erf,
        softplus=torch.nn.functional.softplus,
        logsumexp=torch.logsumexp,
        one_hot=lambda labels, n: (labels[:, None] == torch.arange(n, device=device)).float(),
        pad=lambda x: torch.nn.functional.pad(x, (1, 1, 1, 1)),
        vmap=torch.func.vmap,
        scan=scan,
        keep_f64=lambda keep: None,
        grad=torch.func.grad,
        value_and_grad=lambda f: lambda *xs: torch.func.grad_and_value(f)(*xs)[::-1],
        jvp=lambda f, x, v: torch.func.jvp(f, (x,), (v,))[1],
        pointwise_derivative=lambda f, axis: torch.func.grad(lambda *xs: f(*xs).sum(), axis),
        repeat=repeat,
        put=lambda t: tree.tree_map(lambda x: torch.tensor(x, device=device), t),
        compile=compile_traced if compiled else lambda f, args: f,
        wait=wait,
        leaves=lambda t: [x.resolve_conj().cpu().numpy() for x in tree.tree_leaves(t)],
    )


PEERS: dict[str, Callable[[], SimpleNamespace]] = {
    "jax": lambda: jax_peer(forward=False),
    "jax-forward": lambda: jax_peer(forward=True),
    "torch-compile": lambda: torch_peer(compiled=True),
    "torch-eager": lambda: torch_peer(compiled=False),
}


def measure(m: SimpleNamespace, build: Workload, scale: float) -> dict[str, float | list[float]]:
    f, args = build(m, scale)
    args = m.put(args)
    start = time.perf_counter()
    f = m.compile(f, args)
    result = m.wait(f(*args))
    first = time.perf_counter() - start
    check = [float(np.abs(x).sum(dtype=np.float64)) for x in m.leaves(result)]
    times: list[float] = []
    deadline = time.perf_counter() + 1.0
    while len(times) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        m.wait(f(*args))
        times.append(time.perf_counter() - start)
    return {"first_ms": first * 1e3, "steady_us": statistics.median(times) * 1e6, "check": check}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("names", nargs="*")
    options = parser.parse_intermixed_args()
    m = PEERS[options.peer]()
    names = [
        name for given in options.names for name in (FURTHER if given == "further" else [given])
    ]
    for name in names or WORKLOADS:
        if options.peer == "jax-forward" and name not in POINTWISE:
            continue
        if options.peer == "torch-compile" and name in TOO_SLOW_TO_COMPILE:
            continue
        m.keep_f64(name in DOUBLE)
        row = measure(m, (WORKLOADS | FURTHER)[name], options.scale)
        print(json.dumps({"name": name, "peer": options.peer, **row}), flush=True)


if __name__ == "__main__":
    main()
