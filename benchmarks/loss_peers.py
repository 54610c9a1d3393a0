"""The objectives of the other losses, written out again, and the peers that minimise each."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import brentq
from sklearn import linear_model, metrics

from benchmarks.linear_peers import STEPS, Case, Solver, fitter

POWERS = {"Poisson": 1.0, "Gamma": 2.0, "Tweedie": 1.5}
EPSILON, QUANTILES = 1.35, {"median": 0.5, "quantile 0.9": 0.9}


@dataclass
class LossCase(Case):
    """``task`` is a key of ``POWERS`` or ``QUANTILES``, or "Huber"."""

    def objective(self, weights: np.ndarray, bias: Any) -> float:
        scores = self.X @ np.ravel(weights) + bias
        if self.task in POWERS:
            with np.errstate(over="ignore"):
                means = np.exp(scores)
            if not (np.isfinite(means).all() and means.all()):
                return np.inf
            loss = metrics.mean_tweedie_deviance(self.y, means, power=POWERS[self.task]) / 2
        elif self.task in QUANTILES:
            loss = metrics.mean_pinball_loss(self.y, scores, alpha=QUANTILES[self.task])
        else:
            # At the best scale for these coefficients, which can only flatter a fit.
            scale = huber_scale(errors := np.abs(self.y - scores))
            inside = np.minimum(errors, EPSILON * scale)
            loss = np.mean(scale + inside * (2 * errors - inside) / scale) / 2
        return float(loss + self.l2 / 2 * np.square(weights).sum())

    def solvers(self) -> dict[str, Solver]:
        if self.task in POWERS:
            return self._generalised()
        import statsmodels.api as sm

        if self.task in QUANTILES:
            quantile = QUANTILES[self.task]
            return {
                "statsmodels": self._statsmodels(
                    lambda X, tol: sm.QuantReg(self.y, X).fit(quantile, p_tol=100 * tol)
                ),
                **{
                    f"scikit-learn {name}": fitter(
                        self,
                        lambda _, name=name: linear_model.QuantileRegressor(
                            quantile=quantile, alpha=0, solver=name
                        ),
                    )
                    for name in ("highs-ipm", "highs")
                },
            }
        norm = sm.robust.norms.HuberT(EPSILON)
        return {
            "scikit-learn": fitter(
                self, lambda tol: linear_model.HuberRegressor(alpha=0, tol=1e4 * tol, max_iter=STEPS)
            ),
            "statsmodels": self._statsmodels(
                lambda X, tol: sm.RLM(self.y, X, norm).fit(
                    STEPS, 100 * tol, lambda *args: huber_scale(args[-1]), conv="coefs"
                )
            ),
        }

    def _generalised(self) -> dict[str, Solver]:
        from glum import GeneralizedLinearRegressor, TweedieDistribution

        power, common = POWERS[self.task], {"alpha": self.l2, "max_iter": STEPS}
        family = TweedieDistribution(power) if self.task == "Tweedie" else self.task.lower()
        model = getattr(linear_model, f"{self.task}Regressor")
        own = {"power": power} if self.task == "Tweedie" else {}
        builds: dict[str, Callable[[float], Any]] = {}
        for name in "newton-cholesky", "lbfgs":
            builds[f"scikit-learn {name}"] = lambda tol, name=name: model(
                solver=name, tol=tol, **own, **common
            )
        for name in "auto", "lbfgs":
            builds[f"glum {name}"] = lambda tol, name=name: GeneralizedLinearRegressor(
                family=family, link="log", l1_ratio=0, solver=name, gradient_tol=tol, **common
            )
        return {name: fitter(self, build) for name, build in builds.items()}

    def _statsmodels(self, solve: Callable[[np.ndarray, float], Any]) -> Solver:
        def fit(tol: float) -> tuple[np.ndarray, np.ndarray]:
            with warnings.catch_warnings(action="ignore"):
                found = solve(np.column_stack([self.X, np.ones(len(self.y))]), tol).params
            return found[:-1], found[-1]

        return fit


def huber_scale(errors: np.ndarray) -> float:
    """The σ at which the mean of ``min(r², ε²σ²)`` is ``σ²``, so that statsmodels has the same objective."""
    squares = np.square(errors)
    most = squares.mean()

    def excess(share: float) -> float:
        return np.minimum(squares, EPSILON**2 * share * most).mean() / (share * most) - 1

    least = 1e-24
    if excess(least) <= 0 or excess(1.0) >= 0:
        return float(np.sqrt(most * (least if excess(least) <= 0 else 1.0)))
    return float(np.sqrt(most * brentq(excess, least, 1.0, rtol=1e-8)))
