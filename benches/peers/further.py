"""Workloads from other fields, which show whether the yardstick's speed carries over.

Each is the plain formula, and matches benches/workloads/further.rs line for line.
"""

import math
from types import SimpleNamespace as Namespace

import numpy as np
from workloads import Case, Tensor, Workload, fill, fill_index, layers, mlp

FURTHER: dict[str, Workload] = {}
# These have f64 inputs, which JAX must be told to keep.
DOUBLE = ("greeks", "logistic_grad")


def further(build: Workload) -> Workload:
    FURTHER[build.__name__] = build
    return build


@further
def greeks(m: Namespace, k: float) -> Case:
    """The Black-Scholes price of each call, then its delta, vega, theta and gamma."""

    def normal_cdf(x: Tensor) -> Tensor:
        return 0.5 * (1 + m.erf(x / math.sqrt(2)))

    def price(spot: Tensor, vol: Tensor, time: Tensor) -> Tensor:
        spread = vol * m.sqrt(time)
        d1 = (m.log(spot / 100) + (0.03 + vol * vol / 2) * time) / spread
        return spot * normal_cdf(d1) - 100 * m.exp(-0.03 * time) * normal_cdf(d1 - spread)

    def f(*xs: Tensor) -> Tensor:
        gamma = m.pointwise_derivative(m.pointwise_derivative(price, 0), 0)
        return price(*xs), m.grad(lambda p: price(*p).sum())(xs), gamma(*xs)

    spot, vol, time = (fill(s, (int(k * 100_003),)).astype(np.float64) for s in (1, 2, 3))
    return f, (100 + 30 * spot, 0.3 + 0.2 * vol, 1.1 + time)


@further
def mixture_grad(m: Namespace, k: float) -> Case:
    """The log likelihood of a mixture of 10 diagonal Gaussians in 6 dimensions."""

    def likelihood(p: list[Tensor], x: Tensor) -> Tensor:
        logits, means, log_scales = p
        z = (x[:, None, :] - means) * m.exp(-log_scales)
        each = m.log_softmax(logits) - log_scales.sum(-1) - 0.5 * (z * z).sum(-1)
        return m.logsumexp(each, 1).mean()

    params = [fill(1, (10,)), fill(2, (10, 6), 2), fill(3, (10, 6), 0.3)]
    return m.value_and_grad(likelihood), (params, fill(4, (int(k * 20_000), 6), 3))


@further
def heat_stencil(m: Namespace, k: float) -> Case:
    """Twenty explicit steps of the heat equation, with zeros around the grid."""

    def step(u: Tensor) -> Tensor:
        p = m.pad(u)
        return u + 0.2 * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u)

    return lambda u: m.repeat(step, 20, u), (fill(1, (int(k * 501), 499)),)


@further
def rnn_grad(m: Namespace, k: float) -> Case:
    def loss(p: list[Tensor], start: Tensor, xs: Tensor) -> Tensor:
        def cell(h: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
            h = m.tanh(x @ p[0] + h @ p[1] + p[2])
            return h, h

        return (m.scan(cell, start, xs)[1] ** 2).mean()

    batch = max(1, int(k * 32))
    params = [fill(1, (24, 96), 0.3), fill(2, (96, 96), 0.15), fill(3, (96,), 0.1)]
    return m.value_and_grad(loss), (params, fill(4, (batch, 96)), fill(5, (100, batch, 24)))


@further
def attention(m: Namespace, k: float) -> Case:
    """Causal attention with 8 heads."""

    def f(q: Tensor, key: Tensor, v: Tensor, places: Tensor) -> Tensor:
        scores = q @ key.swapaxes(1, 2) / 8
        return m.softmax(m.where(places[:, None] >= places, scores, -math.inf)) @ v

    tokens = int(math.sqrt(k) * 384)
    return f, (*(fill(s, (8, tokens, 64)) for s in (1, 2, 3)), np.arange(tokens, dtype=np.int32))


@further
def kmeans_step(m: Namespace, k: float) -> Case:
    def step(x: Tensor, centres: Tensor) -> Tensor:
        nearest = ((x[:, None, :] - centres) ** 2).sum(-1).argmin(1)
        members = m.one_hot(nearest, 20)
        return members.T @ x / (members.sum(0)[:, None] + 1e-6)

    return step, (fill(1, (int(k * 30_000), 12)), fill(2, (20, 12)))


@further
def particle_push(m: Namespace, k: float) -> Case:
    """A Boris step of charged particles in the field of a magnetic monopole."""

    def cross(a: Tensor, b: Tensor) -> Tensor:
        pairs = ((1, 2), (2, 0), (0, 1))
        return m.stack([a[:, i] * b[:, j] - a[:, j] * b[:, i] for i, j in pairs], 1)

    def push(x: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        r2 = (x * x).sum(-1)[:, None] + 0.1
        t = 0.05 * x / (r2 * m.sqrt(r2))
        s = 2 * t / (1 + (t * t).sum(-1)[:, None])
        v = v + cross(v + cross(v, t), s)
        return x + 0.1 * v, v

    return push, tuple(fill(s, (int(k * 100_001), 3)) for s in (1, 2))


@further
def logistic_grad(m: Namespace, k: float) -> Case:
    """Logistic regression on standardised features, which are stored one to a row."""

    def loss(w: Tensor, features: Tensor, y: Tensor) -> Tensor:
        x = features.T
        centred = x - m.mean(x, 0)
        logits = (centred / m.sqrt(m.mean(centred * centred, 0))) @ w
        return (m.softplus(logits) - y * logits).mean()

    n = int(k * 20_011)
    inputs = (fill(1, (37,)), fill(2, (37, n), 3), fill_index(3, (n,), 2))
    return m.value_and_grad(loss), tuple(x.astype(np.float64) for x in inputs)


@further
def clipped_grads(m: Namespace, k: float) -> Case:
    """The mean of the gradients of single examples, each scaled to a norm below 1."""

    def f(params: list[Tensor], xs: Tensor, ys: Tensor) -> list[Tensor]:
        def clipped(x: Tensor, y: Tensor) -> list[Tensor]:
            grads = m.grad(lambda p: ((mlp(p, x, m.tanh) - y) ** 2).sum())(params)
            norm = m.sqrt(1 + sum((g * g).sum() for g in grads))
            return [g / norm for g in grads]

        return [g.mean(0) for g in m.vmap(clipped)(xs, ys)]

    n = int(k * 512)
    return f, (layers([30, 50, 50, 5]), fill(1, (n, 30)), fill(2, (n, 5)))


@further
def asian_option(m: Namespace, k: float) -> Case:
    """The price over paths of 252 given shocks, with its derivatives by spot and volatility."""

    def price(p: Tensor, shocks: Tensor) -> Tensor:
        spot, vol = p[0], p[1]
        paths = spot * m.exp(((0.03 - vol * vol / 2) / 252 + vol * 0.063 * shocks).cumsum(1))
        return m.relu(paths.mean(1) - 100).mean()

    market = np.array([100, 0.2], np.float32)
    return m.value_and_grad(price), (market, fill(1, (int(k * 4000), 252), 1.732))


@further
def image_filter(m: Namespace, k: float) -> Case:
    """From bytes of RGB to linear light, then to luma and chroma, then a 3 by 3 blur."""

    def f(image: Tensor, colours: Tensor) -> Tensor:
        c = image / 255
        x = m.where(c < 0.04045, c / 12.92, ((c + 0.055) / 1.055) ** 2.4) @ colours
        x = (x[:-2] + 2 * x[1:-1] + x[2:]) / 4
        return (x[:, :-2] + 2 * x[:, 1:-1] + x[:, 2:]) / 4

    colours = [[0.299, -0.169, 0.5], [0.587, -0.331, -0.419], [0.114, 0.5, -0.081]]
    image = fill_index(1, (int(k * 481), 641, 3), 256).astype(np.uint8)
    return f, (image, np.array(colours, np.float32))


@further
def hmm_forward(m: Namespace, k: float) -> Case:
    """The log likelihood of each sequence under a hidden Markov model of 13 states."""

    def f(logits: Tensor, start: Tensor, emissions: Tensor) -> Tensor:
        moves = m.log_softmax(logits)

        def step(alpha: Tensor, emission: Tensor) -> tuple[Tensor, None]:
            return m.logsumexp(alpha[:, :, None] + moves, 1) + emission, None

        return m.logsumexp(m.scan(step, start, emissions)[0], 1)

    batch = max(1, int(k * 64))
    return f, (fill(1, (13, 13), 2), fill(2, (batch, 13)), fill(3, (200, batch, 13), 2))
