"""Model fits and larger problems, whose minima come from solvers made for each kind."""

from collections.abc import Iterator

import numpy as np
from numpy import array, exp, log, ones, sin, zeros
from scipy import optimize, special

from benchmarks.problems import Case
from benchmarks.problems.classics import shape, squares

# Each has its model, its true values, a rough guess and the range of its input.
CURVES = {
    "Michaelis": (lambda p, t: p[0] * t / (p[1] + t), [212, 0.064], [1, 1], (0.02, 1.1)),
    "Hill": (
        lambda p, t: p[0] + p[1] / (1 + (p[2] / t) ** p[3]),
        [5, 90, 3e-7, 1.8],
        [0, 50, 1e-6, 1],
        (1e-8, 3e-6),
    ),
    "Arrhenius": (lambda p, t: p[0] * exp(-p[1] / t), [3e9, 7500], [1e8, 5000], (290, 360)),
    "Gompertz": (lambda p, t: p[0] * exp(-p[1] * exp(-p[2] * t)), [720, 12, 0.45], [100, 1, 0.1], (1, 15)),
    "power law": (lambda p, t: p[0] * t ** p[1] + p[2], [0.004, 2.3, 11], [1, 1, 0], (5, 200)),
    "Lorentz": (
        lambda p, t: p[0] / (1 + ((t - p[1]) / p[2]) ** 2) + p[3],
        [8, 1003, 2, 1],
        [1, 1000, 5, 0],
        (980, 1020),
    ),
    "two decays": (
        lambda p, t: p[0] * exp(-t / p[1]) + p[2] * exp(-t / p[3]),
        [900, 2e-3, 150, 3e-2],
        [500, 1e-3, 500, 1e-1],
        (0, 0.1),
    ),
    "absorption": (
        lambda p, t: p[0] * (exp(-p[1] * t) - exp(-p[2] * t)),
        [12, 0.09, 1.6],
        [1, 0.5, 1],
        (0.2, 24),
    ),
    "ringing": (
        lambda p, t: p[0] * exp(-p[1] * t) * sin(p[2] * t + p[3]),
        [2, 30, 400, 0.5],
        [1, 10, 380, 0],
        (0, 0.06),
    ),
    "cubic in years": (
        lambda p, t: np.polyval(p, t - 1900),
        [1e-4, -0.01, 1, 70],
        [0, 0, 0, 0],
        (1950, 2020),
    ),
    "broken stick": (lambda p, t: p[0] + p[1] * np.maximum(t - p[2], 0), [3, 0.8, 6.1], [0, 1, 4], (0, 10)),
}


def curves(rng: np.random.Generator) -> Iterator[Case]:
    for name, (model, truth, guess, span) in CURVES.items():
        t = np.linspace(*span, 40)
        y = model(truth, t)
        y = y + 0.02 * y.std() * rng.standard_normal(len(t))

        def residuals(p, model=model, t=t, y=y):
            return [model(p, t) - y]

        best = optimize.least_squares(
            lambda p: residuals(p)[0], truth, x_scale="jac", xtol=1e-15, ftol=1e-15, gtol=None
        )
        yield squares(name, residuals, guess, 2 * best.cost)


def likelihoods(rng: np.random.Generator) -> Iterator[Case]:
    lives, counts = 3e4 * rng.weibull(1.7, 200), rng.negative_binomial(3, 0.1, 200)
    X = np.column_stack([ones(300), rng.standard_normal((300, 7)) * 10.0 ** np.arange(-3, 4)])
    beta = 0.4 / X.std(axis=0).clip(1e-3) * (np.arange(8) > 0)
    events, labels = rng.poisson(exp(X @ beta)), rng.random(300) < special.expit(X @ beta)

    def weibull(p):
        return -np.sum(log(p[0] / p[1]) + (p[0] - 1) * log(lives / p[1]) - (lives / p[1]) ** p[0])

    def overdispersed(p):
        choices = special.gammaln(counts + p[0]) - special.gammaln(p[0])
        return -np.sum(choices + p[0] * log(p[1]) + counts * log(1 - p[1]))

    for name, fun, truth, start, bounds in [
        ("Weibull", weibull, [1.7, 3e4], [1, 100], None),
        ("negative binomial", overdispersed, [3, 0.1], [1, 0.5], [(0, np.inf), (0, 1)]),
        ("Poisson", lambda p: np.sum(exp(X @ p) - events * (X @ p)), beta, zeros(8), None),
        ("logistic", lambda p: np.sum(np.logaddexp(0, X @ p) - labels * (X @ p)), beta, zeros(8), None),
    ]:
        units = np.where(truth, truth, 1.0)
        best = optimize.minimize(
            lambda u, fun=fun, units=units: fun(u * units), truth / units, method="Nelder-Mead", tol=1e-12
        )
        yield shape(name, fun, start, best.fun, bounds=bounds)


def programs(rng: np.random.Generator) -> Iterator[Case]:
    for count in 4, 10:
        A, b = rng.standard_normal((60, count)), rng.standard_normal(60)
        slack = np.eye(60)
        for name, norm, width in ("least deviations", np.sum, slack), ("minimax", np.max, ones((60, 1))):
            cost, limits = np.r_[zeros(count), ones(width.shape[1])], np.block([[A, -width], [-A, -width]])
            best = optimize.linprog(cost, limits, np.r_[b, -b], bounds=(None, None))
            yield shape(
                f"{name} {count}", lambda x, A=A, b=b, norm=norm: norm(abs(A @ x - b)), zeros(count), best.fun
            )
    for count in 15, 50, 150:
        A = rng.standard_normal((2 * count, count)) + 1
        b = A @ rng.standard_normal(count).clip(-0.3) + rng.standard_normal(2 * count)
        best = optimize.lsq_linear(A, b, (0, 1), method="bvls", tol=1e-14)
        yield shape(
            f"boxed squares {count}",
            lambda x, A=A, b=b: np.sum((A @ x - b) ** 2),
            ones(count) / 2,
            2 * best.cost,
            bounds=[(0, 1)] * count,
        )


def large(rng: np.random.Generator) -> Iterator[Case]:
    i, square = np.arange(1.0, 301), rng.standard_normal((120, 120))
    square = square @ square.T
    top = np.linalg.eigvalsh(square)[-1]
    yield shape(
        "Dixon and Price 10",
        lambda x: (x[0] - 1) ** 2 + i[1:10] @ (2 * x[1:] ** 2 - x[:-1]) ** 2,
        2 * ones(10),
        0,
        2 / 3,
    )
    yield shape("Zakharov 20", lambda x: x @ x + (i[:20] @ x / 2) ** 2 + (i[:20] @ x / 2) ** 4, ones(20), 0)
    yield shape("Trid 50", lambda x: np.sum((x - 1) ** 2) - x[1:] @ x[:-1], zeros(50), -50 * 54 * 49 / 6)
    yield shape(
        "Rayleigh 12",
        lambda x: -(x @ square[:12, :12] @ x) / (x @ x),
        ones(12),
        -np.linalg.eigvalsh(square[:12, :12])[-1],
    )
    yield shape("summit 120", lambda x: (x @ x) ** 2 - 2 * x @ square @ x, zeros(120), -(top**2))
    yield shape(
        "saddle 300", lambda x: np.sum(i[1:] * (x[1:] - 1) ** 2) + (x[0] ** 2 - 1) ** 2 + 1, zeros(300), 1
    )
    yield shape("exponentials 300", lambda x: np.sum(exp(x) - i * x), ones(300), np.sum(i - i * log(i)))
    yield shape("barrier 300", lambda x: np.sum(i * x - log(x)), ones(300), np.sum(1 + log(i)))
    yield shape(
        "string 300", lambda x: np.sum(np.diff(x) ** 2) + x[0] ** 2 + (x[-1] - 1) ** 2, zeros(300), 1 / 301
    )
    yield shape("quartic 300", lambda x: np.sum((x - sin(i)) ** 4), array(i > 0, dtype=float), 0)
    yield shape("none, tail 300", lambda x: np.sum((x[1:] - 1) ** 2) + exp(-x[0]) + 1, zeros(300))
    yield shape("none, all tails 300", lambda x: np.sum(np.logaddexp(0, -i * x)), zeros(300))


def cases() -> Iterator[Case]:
    for kind in curves, likelihoods, programs, large:
        with np.errstate(all="ignore"):
            made = list(kind(np.random.default_rng(1)))
        yield from made
