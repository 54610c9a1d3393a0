"""Sums of squares from Moré, Garbow and Hillstrom (1981), and functions with awkward shapes."""

import zlib
from collections.abc import Iterator

import numpy as np
from numpy import arange, array, cos, exp, log, ones, pi, sin, sqrt, zeros

from benchmarks.problems import Case


def squares(name, residuals, start, *minima, bounds=None) -> Case:
    def fun(x):
        r = np.hstack(residuals(x))
        return r @ r

    return Case(name, fun, array(start, dtype=float), minima, bounds).settled()


def shape(name, fun, start, *minima, bounds=None, slack=0.0) -> Case:
    return Case(name, fun, array(start, dtype=float), minima, bounds, slack).settled()


def rosenbrock(x):
    return 10 * (x[1::2] - x[::2] ** 2), 1 - x[::2]


def helix(x):
    turn = np.arctan(x[1] / x[0]) / (2 * pi) + 0.5 * (x[0] < 0)
    return 10 * (x[2] - 10 * turn), 10 * (np.hypot(x[0], x[1]) - 1), x[2]


def powell(x):
    a, b, c, d = x.reshape(-1, 4).T
    return a + 10 * b, sqrt(5) * (c - d), (b - 2 * c) ** 2, sqrt(10) * (a - d) ** 2


def wood(x):
    a, b, c, d = x
    return 10 * (b - a * a), 1 - a, sqrt(90) * (d - c * c), 1 - c, sqrt(10) * (b + d - 2), (b - d) / sqrt(10)


def biggs(x):
    t = 0.1 * arange(1, 14)
    y = exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t)
    return x[2] * exp(-t * x[0]) - x[3] * exp(-t * x[1]) + x[5] * exp(-t * x[4]) - y


def watson(x):
    t, curve = arange(1, 30) / 29, np.polynomial.Polynomial(x)
    return curve.deriv()(t) - curve(t) ** 2 - 1, x[0], x[1] - x[0] ** 2 - 1


def varying(x):
    total = arange(1, len(x) + 1) @ (x - 1)
    return x - 1, total, total**2


def boundary(x):
    t, padded = arange(1, len(x) + 1) / (len(x) + 1), np.pad(x, 1)
    return 2 * x - padded[2:] - padded[:-2] + t[0] ** 2 * (x + t + 1) ** 3 / 2


def least_squares() -> Iterator[Case]:
    i, t = arange(1, 11), arange(1, 21) / 5
    yield squares("Rosenbrock", rosenbrock, [-1.2, 1], 0)
    yield squares(
        "Freudenstein",
        lambda x: (x[0] - 13 + ((5 - x[1]) * x[1] - 2) * x[1], x[0] - 29 + ((x[1] + 1) * x[1] - 14) * x[1]),
        [0.5, -2],
        48.98425368,
        0,
    )
    yield squares("Powell badly scaled", lambda x: (1e4 * x[0] * x[1] - 1, exp(-x).sum() - 1.0001), [0, 1], 0)
    yield squares("Brown badly scaled", lambda x: (x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2), [1, 1], 0)
    yield squares("Beale", lambda x: array([1.5, 2.25, 2.625]) - x[0] * (1 - x[1] ** i[:3]), [1, 1], 0)
    yield squares("Jennrich", lambda x: 2 + 2 * i - exp(i * x[0]) - exp(i * x[1]), [0.3, 0.4], 124.3621824)
    yield squares("helical valley", helix, [-1, 0, 0], 0)
    yield squares(
        "Box",
        lambda x: exp(-i / 10 * x[0]) - exp(-i / 10 * x[1]) - x[2] * (exp(-i / 10) - exp(-i)),
        [0, 10, 20],
        0,
    )
    yield squares("Powell singular", powell, [3, -1, 0, 1], 0)
    yield squares("Wood", wood, [-3, -1, -3, -1], 0)
    yield squares(
        "Brown and Dennis",
        lambda x: (x[0] + t * x[1] - exp(t)) ** 2 + (x[2] + x[3] * sin(t) - cos(t)) ** 2,
        [25, 5, -5, -1],
        85822.20163,
    )
    yield squares("Biggs", biggs, [1, 2, 1, 1, 1, 1], 0)
    yield squares("Watson 9", watson, zeros(9), 1.39976014e-6)
    yield squares("penalty 10", lambda x: (sqrt(1e-5) * (x - 1), x @ x - 0.25), i, 7.08765147e-5)
    yield squares("varying 30", varying, 1 - arange(1, 31) / 30, 0)
    yield squares("boundary 20", boundary, t * (t - 4.2) / 4.2**2, 0)
    yield squares("Rosenbrock 40", rosenbrock, np.tile([-1.2, 1], 20), 0)
    yield squares("Powell singular 20", powell, np.tile([3, -1, 0, 1], 5), 0)
    yield squares("rank one 10", lambda x: arange(1, 21) * (i @ x) - 1, ones(10), 380 / 82)
    yield squares("Rosenbrock 200", rosenbrock, np.tile([-1.2, 1], 100), 0)


def jitter(x) -> float:
    """Between -1 and 1, and unrelated from one point to the next."""
    return zlib.crc32(np.asarray(x).tobytes()) / 2**31 - 1


def banana(x):
    return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2


def shapes() -> Iterator[Case]:
    inf, d, i = np.inf, array([1.3, 2, 4.7, 9, 30]), arange(1.0, 21)
    yield shape("bound, one active", banana, [-1.2, 1], 0.25, bounds=[(-2, 0.5), (-1, 2)])
    yield shape("bound, corner", lambda x: x[0] - 2 * x[1], [0.5, 0.5], -2, bounds=[(0, 1), (0, 1)])
    yield shape(
        "bound, barely", lambda x: x[0] ** 2 + (x[0] + x[1] - 1) ** 2, [2, 2], 0, bounds=[(0, inf), (0, inf)]
    )
    yield shape("bound, crest", lambda x: (x[1] - 1) ** 2 - x[0] ** 2, [0, 0], -4, bounds=[(0, 2), (-3, 3)])
    yield shape(
        "bound, root", lambda x: sqrt(x[0]) + (x[1] - 2 - x[0]) ** 2 + 1, [0.5, 1], 1, bounds=[(0, 9), (0, 9)]
    )
    yield shape(
        "bound, entropy 20",
        lambda x: x @ log(x + 1e-300) + x @ i / 2,
        ones(20) / 2,
        -exp(-1 - i / 2).sum(),
        bounds=[(0, 1)] * 20,
    )
    yield shape(
        "bound, half active 20",
        lambda x: ((x - (-1) ** i) ** 2).sum() + (x[::2].sum()) ** 2,
        ones(20),
        10,
        bounds=[(0, inf)] * 20,
    )
    yield shape("kink, median", lambda x: abs(d - x[0]).sum(), [0], 35.7)
    yield shape("kink, slanted", lambda x: 5 * abs(x[0] - x[1]) + (x[0] + x[1] - 2) ** 2 + 1, [3, -1], 1)
    yield shape("kink, curved", lambda x: 8 * abs(x[1] - x[0] ** 2) + (1 - x[0]) ** 2 + 1, [-1.2, 1], 1)
    yield shape("kink, line fit", lambda x: abs(x[0] + x[1] * i - 2 * i - 9 * (i % 7 == 3)).sum(), [1, 1], 27)
    yield shape("kink, maximum 5", lambda x: abs(x - d).max() + 1, zeros(5), 1)
    yield shape("kink, cone", lambda x: np.linalg.norm(x - d) + 1, ones(5), 1)
    yield shape("kink, lasso 5", lambda x: ((x - d) ** 2).sum() / 2 + 3 * abs(x).sum(), ones(5), 120.445)
    yield shape("noise 1e-9", lambda x: banana(x) + 1e-9 * jitter(x), [-1.2, 1], 0, slack=1e-6)
    yield shape("noise 1e-6", lambda x: banana(x) + 1e-6 * jitter(x), [-1.2, 1], 0, slack=1e-4)
    yield shape(
        "noise, relative",
        lambda x: (((x - d) ** 2) @ d + 1) * (1 + 1e-5 * jitter(x)),
        zeros(5),
        1,
        slack=1e-3,
    )
    yield shape("rounded", lambda x: round(((x - d) ** 2) @ d, 6), zeros(5), 0, slack=1e-4)
    yield shape("float32", lambda x: banana(x.astype("f4")) + np.float32(1), [-1.2, 1], 1, slack=1e-4)
    yield shape("float32, zero", lambda x: banana(x.astype("f4")), [-1.2, 1], 0, slack=1e-6)
    yield shape("saddle", lambda x: x[0] ** 2 + (x[1] ** 2 - 1) ** 2, [1, 0], 0)
    yield shape(
        "saddle, monkey", lambda x: x[0] ** 3 - 3 * x[0] * x[1] ** 2 + (x @ x) ** 2, [0, 0], -27 / 256
    )
    yield shape(
        "saddle, Peano", lambda x: (x[1] - x[0] ** 2) * (x[1] - 2 * x[0] ** 2) + x[0] ** 6, [0, 0], -1 / 432
    )
    yield shape("summit", lambda x: cos(x).sum(), zeros(4), -4)
    yield shape("inflection", lambda x: x[0] ** 3 + x[0] ** 4, [1], -27 / 256)
    yield shape("plateau, well", lambda x: -exp(-((x - 3) ** 2).sum()), [-1, -1], -1)
    yield shape("plateau, offset well", lambda x: 1 - exp(-((x - 3) ** 2).sum()), [9, 4], 0)
    yield shape("flat, product", lambda x: (x[0] * x[1] - 6) ** 2, [0, 0], 0)
    yield shape("flat, ring", lambda x: (x @ x - 4) ** 2 + 1, [3, 1], 1)
    yield shape("flat, unused", lambda x: banana(x) + 1, [-1.2, 1, 5], 1)
    yield shape("flat, hinge", lambda x: (np.maximum(x - 1, 0) ** 2).sum(), [4, 3], 0)
    yield shape("quartic", lambda x: ((x - d) ** 4).sum(), zeros(5), 0)
    yield shape("quartic, offset", lambda x: (x[0] + x[1] - 1) ** 4 + (x[0] - x[1]) ** 2 + 3, [4, 1], 3)
    yield shape("steep start", lambda x: np.cosh(x - 1).sum(), [60, -40], 2)
    yield shape("timestamp", lambda x: ((x[0] - 1.7e9 - 40) / 10) ** 2 + (x[1] - 2) ** 2 + 1, [1.7e9, 0], 1)
    yield shape("undefined region", lambda x: (x - d * log(x)).sum(), 100 * ones(5), (d - d * log(d)).sum())
    yield shape("none, slope", lambda x: x[0] + x[1] ** 2, [0, 1])
    yield shape("none, tail", lambda x: exp(-x[0]), [0])
    yield shape("none, tail with offset", lambda x: 1 + exp(-x[0] - x[1]) + (x[0] - x[1]) ** 2, [0, 1])
    yield shape("none, reciprocal", lambda x: 1 + 1 / (1 + x @ x), [1, 2])
    yield shape("none, curved", lambda x: (x[0] * x[1] - 1) ** 2 + x[0] ** 2, [1, 1])
    yield shape(
        "none, separable", lambda x: np.logaddexp(0, -np.sign(i - 8.5) * (x[0] + x[1] * i)).sum(), [0, 0]
    )
    yield shape("none, logarithm", lambda x: log(x @ x), [1, 2])


def cases() -> Iterator[Case]:
    yield from least_squares()
    yield from shapes()
