"""Seeded fits in wild units and from lazy starts, each with its minimum from a solver made for its kind."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy import exp
from scipy import optimize, special

EPSILON = np.finfo(float).eps


class Fit(NamedTuple):
    name: str
    fun: Callable
    jac: Callable
    start: np.ndarray
    least: float
    slack: float
    """How far above ``least`` counts as solved: 1e-6 of it, and what rounding leaves unsure."""
    residuals: Callable | None = None
    convex: bool = True

    def solved(self, x: np.ndarray) -> bool:
        return self.fun(x) <= self.least + self.slack

    def is_local_minimum(self, x: np.ndarray) -> bool:
        """Whether it is solved, or is another point from which Gauss-Newton gains under 1e-6 of the value."""
        if self.solved(x) or self.convex:
            return self.solved(x)
        size, units = self.fun(x) ** 0.5, np.where(x, x, 1.0)
        with np.errstate(all="ignore"):
            polished = optimize.least_squares(
                lambda u: self.residuals(u * units) / size, x / units, xtol=1e-14
            )
        return 2 * polished.cost > 1 - 1e-6


def columns(rng: np.random.Generator) -> tuple[str, np.ndarray]:
    rows, unit = rng.integers(15, 100), 10 ** rng.uniform(-12, 12)
    kind = rng.choice(["line far from zero", "polynomial", "inverse powers", "independent"])
    if kind == "line far from zero":
        t = unit * (10 ** rng.uniform(1, 7) + np.linspace(0, 1, rows))
        return kind, np.column_stack([np.ones(rows), t])
    if kind == "independent":
        count = rng.integers(2, 14)
        return kind, rng.standard_normal((rows + count, count)) * 10 ** rng.uniform(-12, 12, count)
    powers = np.arange(rng.integers(2, 6)) * (1 if kind == "polynomial" else -rng.integers(1, 3))
    return kind, (unit * np.linspace(1, rng.uniform(1.5, 10), rows))[:, None] ** powers


def lazy_start(rng: np.random.Generator, count: int) -> np.ndarray:
    return np.full(count, rng.choice([1.0, 0.0, 0.1]))


def linear(seed: int) -> Fit:
    """Least squares, exact or with noise."""
    rng = np.random.default_rng(seed)
    kind, X = columns(rng)
    sizes = np.linalg.norm(X, axis=0)
    basis = np.linalg.qr(X / sizes)[0]
    y = basis @ rng.standard_normal(len(sizes)) + rng.choice([0, 1e-4, 0.03]) * rng.standard_normal(len(X))
    y *= 10 ** rng.uniform(-12, 12)
    best = np.linalg.lstsq(X / sizes, y, rcond=0)[0]
    least, rounding = np.sum((y - basis @ (y @ basis)) ** 2), 100 * EPSILON * abs(best).sum()
    return Fit(
        f"{kind} {seed}",
        lambda w: np.sum((X @ w - y) ** 2),
        lambda w: 2 * (X @ w - y) @ X,
        lazy_start(rng, len(sizes)),
        least,
        1e-6 * least + 1e-14 * (y @ y) + rounding * (rounding + 2 * least**0.5),
        lambda w: X @ w - y,
    )


# Each gives a row's loss and its slope, from a score and a target; and draws a target for a score.
LOSSES = {
    "logistic": (
        lambda z, y: np.logaddexp(0, z) - y * z,
        lambda z, y: special.expit(z) - y,
        lambda z, rng: np.clip(special.expit(z) + 0.2 * rng.standard_normal(len(z)), 0.02, 0.98),
    ),
    "Poisson": (lambda z, y: exp(z) - y * z, lambda z, y: exp(z) - y, lambda z, rng: 1 + rng.poisson(exp(z))),
    "pseudo-Huber": (
        lambda z, y: np.hypot(1, z - y),
        lambda z, y: (z - y) / np.hypot(1, z - y),
        lambda z, rng: z + rng.standard_t(2, len(z)),
    ),
}


def convex(seed: int) -> Fit:
    """A likelihood or a robust loss on the same columns. It starts from zeros, where it is finite."""
    rng = np.random.default_rng(seed)
    kind, X = columns(rng)
    name = rng.choice(list(LOSSES))
    loss, slope, draw = LOSSES[name]
    basis = np.linalg.qr(X / np.linalg.norm(X, axis=0))[0] * np.sqrt(len(X) / X.shape[1])
    y, zeros = draw(basis @ rng.standard_normal(X.shape[1]), rng), np.zeros(X.shape[1])

    def on(A):
        return lambda w: loss(A @ w, y).sum(), lambda w: slope(A @ w, y) @ A

    least = optimize.minimize(on(basis)[0], zeros, jac=on(basis)[1], tol=1e-10).fun
    return Fit(f"{name}, {kind} {seed}", *on(X), zeros, least, 1e-6 * max(abs(least), 1))


# Each has its model, for t from 0 to 1, and the power of the units of y and of t in each parameter.
CURVES = {
    "decay": (lambda p, t: p[0] * exp(-p[1] * t) + p[2], [(1, 0), (0, -1), (1, 0)]),
    "saturation": (lambda p, t: p[0] * t / (p[1] + t), [(1, 0), (0, 1)]),
    "growth": (lambda p, t: p[0] * exp(t / p[1]), [(1, 0), (0, 1)]),
    "peak": (lambda p, t: p[0] / (1 + (3 * (t - p[1] / 3) / p[2]) ** 2), [(1, 0), (0, 1), (0, 1)]),
}


def nonlinear(seed: int) -> Fit:
    """A curve whose heights start lazily, and whose other parameters start within a factor of 2."""
    rng = np.random.default_rng(seed)
    name = rng.choice(list(CURVES))
    model, powers = CURVES[name]
    height, span = 10 ** rng.uniform(-12, 12, 2)
    units, t = np.array([height**a * span**b for a, b in powers]), span * np.linspace(0.02, 1, 40)
    truth = units * rng.uniform(1, 2.5, len(units))
    y = model(truth, t)
    y += 0.01 * y.std() * rng.standard_normal(len(t))
    best = optimize.least_squares(
        lambda u: (model(u * truth, t) - y) / height, np.ones(len(units)), xtol=1e-14
    )
    least = 2 * best.cost * height**2

    def jac(p):
        # Complex steps are exact to rounding.
        return np.array([np.sum((model(p + move, t) - y) ** 2).imag for move in np.diag(1e-30j * units)])

    start = np.where([a for a, _ in powers], 1.0, truth * 2 ** rng.uniform(-1, 1, len(units)))
    return Fit(
        f"{name} {seed}",
        lambda p: np.sum((model(p, t) - y) ** 2),
        lambda p: jac(p) / (1e-30 * units),
        start,
        least,
        1e-6 * least,
        lambda p: model(p, t) - y,
        convex=False,
    )


def fits(family: Callable[[int], Fit], count: int) -> Iterator[Fit]:
    return map(family, range(count))
