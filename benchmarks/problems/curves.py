"""Curves that scientists fit, on seeded data in any units, each with its best fit from the true values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import exp, pi, sin
from scipy import optimize

# Each has its model and its true values, for x from 0 to 10, and each parameter's powers of the units of y
# and of x.
Y, X, RATE, NUMBER = (1, 0), (0, 1), (0, -1), (0, 0)
CURVES = {
    "decay": (lambda t, a, tau, c: a * exp(-t / tau) + c, [5, 2, 1], [Y, X, Y]),
    "growth": (lambda t, a, k: a * exp(k * t), [2, 0.3], [Y, RATE]),
    "approach": (lambda t, a, k: a * (1 - exp(-k * t)), [4, 0.5], [Y, RATE]),
    "two decays": (
        lambda t, a, fast, b, slow: a * exp(-t / fast) + b * exp(-t / slow),
        [6, 0.6, 3, 6],
        [Y, X, Y, X],
    ),
    "Michaelis": (lambda s, top, half: top * s / (half + s), [7, 1.5], [Y, X]),
    "Hill": (
        lambda c, low, high, half, n: low + (high - low) / (1 + (half / c) ** n),
        [1, 9, 3, 2.5],
        [Y, Y, X, NUMBER],
    ),
    "logistic": (lambda t, top, k, mid: top / (1 + exp(-k * (t - mid))), [8, 1.2, 5], [Y, RATE, X]),
    "power": (lambda x, a, b: a * x**b, [3, 0.7], [Y, NUMBER]),
    "Gauss": (
        lambda x, a, mid, width, c: a * exp(-0.5 * ((x - mid) / width) ** 2) + c,
        [6, 5.5, 0.8, 1],
        [Y, X, X, Y],
    ),
    "Lorentz": (lambda x, a, mid, width: a / (1 + ((x - mid) / width) ** 2), [6, 4, 0.6], [Y, X, X]),
    "two peaks": (
        lambda x, a, m, s, b, n, u: a * exp(-(((x - m) / s) ** 2)) + b * exp(-(((x - n) / u) ** 2)),
        [6, 3, 0.9, 4, 7, 1.1],
        [Y, X, X, Y, X, X],
    ),
    "wave": (lambda t, a, w, phase, c: a * sin(w * t + phase) + c, [3, 2.6, 0.7, 1], [Y, RATE, NUMBER, Y]),
    "ringing": (
        lambda t, a, tau, f, phase: a * exp(-t / tau) * sin(2 * pi * f * t + phase),
        [5, 4, 0.5, 1],
        [Y, X, RATE, NUMBER],
    ),
}


class Curve(NamedTuple):
    name: str
    model: Callable
    x: np.ndarray
    y: np.ndarray
    guess: np.ndarray
    """Within about a tenth of the true values."""
    least: float

    def residuals(self, p: np.ndarray) -> np.ndarray:
        return self.model(self.x, *p) - self.y


def curve(seed: int, decades: float = 0.0, points: int = 60) -> Curve:
    """The units of ``x`` and of ``y`` are up to this many decades from 1."""
    rng, name = np.random.default_rng(seed), list(CURVES)[seed % len(CURVES)]
    model, truth, powers = CURVES[name]
    height, span = 10 ** rng.uniform(-decades, decades, 2)
    truth = np.array([height**a * span**b for a, b in powers]) * truth * rng.uniform(0.8, 1.2, len(truth))
    x = span * np.linspace(0.05, 10, points)
    y = model(x, *truth)
    y += (spread := y.std()) * rng.choice([0.003, 0.02, 0.08]) * rng.standard_normal(points)
    best = optimize.least_squares(
        lambda u: (model(x, *u * truth) - y) / spread, np.ones(len(truth)), xtol=1e-14, ftol=1e-14
    )
    guess = truth * rng.uniform(0.9, 1.1, len(truth))
    return Curve(f"{name} {seed}", model, x, y, guess, 2 * best.cost * spread**2)
