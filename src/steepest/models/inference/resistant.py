"""Errors for Huber and quantile regression, whose curvature is that of the residuals' distribution."""

from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from steepest.models.inference.families import Family, Statistics
from steepest.models.inference.passes import Answer, Scored
from steepest.models.inference.residuals import LEVELS
from steepest.models.prediction import Array

# The distance between a normal distribution's quartiles, as the usual rule for a bandwidth rounds it.
NORMAL_QUARTILES = 1.34
# A residual of this share of the residuals' spread is zero. Each coefficient brings one row onto the fit, and
# the rows are tied if this share more of them are on it.
ON_THE_FIT, MANY_TIES = 1e-9, 0.05
# How far a solver may leave Huber's scale from its best.
SCALE_SLACK = 0.01


class Resistant(Family):
    """Classical errors assume one distribution of the noise at every row."""

    expects = True

    def is_classical(self, precisions: bool) -> bool:
        return not precisions

    def dispersion(self, statistics: Statistics, freedom: float) -> Any:
        return statistics["dispersion"]


class Huber(Resistant):
    def measure(self, answer: Answer, statistics: Statistics) -> Statistics:
        """Huber's first estimate of the covariance, which corrects for the number of coefficients."""
        size, rank = statistics["weight"], statistics.get("rank", 0)
        slopes, curvature, squares, fits, misses = answer.sum(self._sums) / size
        with np.errstate(all="ignore"):
            correction = 1 + rank / size * (squares / curvature**2 - 1)
            dispersion = correction**2 * slopes / curvature**2 * size / (size - rank)
        # A fitted scale makes the mean squared slope 1, unless most rows are met exactly and it vanishes.
        collapsed = slopes < 1 - SCALE_SLACK and curvature * misses > 1 / ON_THE_FIT**0.5
        found = {
            "dispersion": np.array([0.0 if collapsed else dispersion]),
            "target_squares": np.array([fits * size]),
        }
        return super().measure(answer, statistics) | found

    def _sums(self, rows: Scored) -> Array:
        _, slopes, curvatures = self.loss.terms(rows.scores[0], rows.y[0])
        # The size of the rounding is that of the fitted values, since an outlier may be of any size.
        terms = slopes**2, curvatures, curvatures**2, rows.scores[0] ** 2, np.abs(rows.y - rows.scores)[0]
        return np.array(terms) @ rows.weights

    def curvature(self, answer: Answer, statistics: Statistics, size: float) -> Any:
        return self._curvature

    def _curvature(self, scores: Array, y: Array) -> Array:
        return self.loss.terms(scores, y)[2]


class Quantile(Resistant):
    """The curvature is the density of the noise at the quantile, found with Epanechnikov's kernel."""

    uses_t = True

    @property
    def share(self) -> float:
        loss: Any = self.loss
        return loss.quantile

    def measure(self, answer: Answer, statistics: Statistics) -> Statistics:
        found, weight = super().measure(answer, statistics), statistics["weight"]
        mean = answer.sum(_moments, 0.0)[0] / weight
        _, squares, fits = answer.sum(_moments, mean)
        found |= {
            "target_spread": np.sqrt(squares / weight),
            "target_squares": fits[None],
        }
        density = answer.sum(_density, self.curvature(answer, found, float(weight))) / weight
        with np.errstate(all="ignore"):
            return found | {
                "dispersion": np.nan_to_num(self.share * (1 - self.share) / density**2, posinf=np.inf)
            }

    def curvature(self, answer: Answer, statistics: Statistics, size: float) -> Any:
        """With Hall and Sheather's bandwidth, halved until it stays among the shares that exist."""
        normal, share = NormalDist(), self.share
        z = normal.inv_cdf(share)
        span = (normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1) / size) ** (1 / 3)
        while span >= min(share, 1 - share):
            span /= 2
        low, high = np.interp([0.25, 0.75], LEVELS, statistics["residual_quantiles"])
        spread = min(float(statistics["target_spread"]), (high - low) / NORMAL_QUARTILES)
        return partial(_kernel, spread * (normal.inv_cdf(share + span) - normal.inv_cdf(share - span)))

    def remarks(self, statistics: Statistics) -> list[str]:
        residuals = statistics["residual_quantiles"]
        tied = np.mean(np.abs(residuals) <= ON_THE_FIT * np.ptp(np.interp([0.1, 0.9], LEVELS, residuals)))
        if tied < MANY_TIES + statistics["rank"] / statistics["rows"]:
            return []
        return [
            f"{tied:.0%} of the rows lie exactly on the fit, as whole numbers or rounded amounts do. The "
            "errors assume a target with no ties, and so are only a rough guide."
        ]


def _kernel(width: float, scores: Array, y: Array) -> Array:
    return 0.75 * np.maximum(1 - ((y - scores) / width) ** 2, 0) / width


def _density(rows: Scored, kernel: Any) -> Array:
    return kernel(rows.scores, rows.y) @ rows.weights


def _moments(rows: Scored, about: float) -> Array:
    return np.array([rows.y[0] - about, (rows.y[0] - about) ** 2, rows.scores[0] ** 2]) @ rows.weights
