"""What a loss says of the targets' distribution: their noise, their likelihood, and the range of a new one.

A loss needs no family of its own. `Family` assumes nothing, and so gives robust errors.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from steepest.models.inference import student
from steepest.models.inference.passes import Answer, Scored
from steepest.models.inference.residuals import LEVELS, residual_quantiles
from steepest.models.losses import Loss
from steepest.models.prediction import Array

Statistics = dict[str, Array]

# An added variance of this share is as good as none, and keeps a distribution's parameters finite.
NO_SPREAD = 1e-9


def size_and_rank(statistics: Statistics, counts: bool) -> tuple[float, float]:
    """The rows that the errors rest on, with their repeats if ``counts``, and the coefficients they fit."""
    if "remaining" in statistics:
        return float(statistics["remaining"][int(counts)]), float(statistics["remaining"][2])
    size, rank = float(statistics["weight" if counts else "rows"]), float(statistics.get("rank", 0))
    # Several classes have a set of coefficients for each but the first.
    sets = (
        len(statistics["inverse_factor"]) // len(statistics["flat"]) if "inverse_factor" in statistics else 1
    )
    return size, rank * max(sets - 1, 1)


class NewRows(NamedTuple):
    """What is known of some new targets."""

    mean: Array
    mean_variance: Array
    """That of the estimate of ``mean``."""
    weights: Array
    dispersion: Any
    freedom: float | None
    statistics: Statistics


class Family:
    """Any loss. One that has a method ``log_likelihood(score, target)`` gets classical errors and an AIC."""

    weights_are = "one row's importance"
    """The meaning of a weight that is not a count."""
    uses_t = False
    """Whether classical tests use Student's t."""
    expects = False
    """Whether classical errors come from `information` and not from the fit's own Hessian."""

    def __init__(self, loss: Loss) -> None:
        self.loss = loss

    def is_classical(self, precisions: bool) -> bool:
        """Whether classical errors hold; ``precisions`` says that there are weights which are not counts."""
        return hasattr(self.loss, "log_likelihood") and not precisions

    def information(self, scores: Array, y: Array) -> Array:
        """Each row's expected curvature, but for a common factor."""
        return np.ones_like(scores)

    def curvature(self, answer: Answer, statistics: Statistics, size: float) -> Any:
        """A function of scores and targets to use in robust errors, or None for the loss's own curvature."""
        return None

    def measure(self, answer: Answer, statistics: Statistics) -> Statistics:
        """Further sums that are to outlive the rows."""
        found = residual_quantiles(answer)
        if hasattr(self.loss, "log_likelihood"):
            found["log_likelihood"] = np.tile(answer.sum(self._likelihood), (2, 1))
        return found

    def _likelihood(self, rows: Scored) -> Array:
        loss: Any = self.loss
        return loss.log_likelihood(rows.scores, rows.y) @ rows.weights

    def dispersion(self, statistics: Statistics, freedom: float) -> Any:
        """The factor from the inverse of the information to the covariance."""
        return 1.0

    def remarks(self, statistics: Statistics) -> list[str]:
        return []

    def quantile(self, share: float, new: NewRows) -> Array:
        """Of a new target: the training rows' residuals, widened by the doubt in the fit."""
        spread = new.statistics["residual_quantiles"]
        middle, end = np.interp([0.5, share], LEVELS, spread)
        doubt = student.critical(2 * min(share, 1 - share), None) ** 2 * new.mean_variance
        ends = new.mean + middle + math.copysign(1, share - 0.5) * np.sqrt((end - middle) ** 2 + doubt)
        return np.where(self.loss.allows(ends), ends, np.clip(ends, *new.statistics["target_range"]))


class Exponential(Family):
    """A loss that is half a deviance, as in a generalised linear model."""

    weights_are = "one row's precision"

    def is_classical(self, precisions: bool) -> bool:
        return True

    def information(self, scores: Array, y: Array) -> Array:
        return self.loss.terms(scores, self.loss.mean(scores))[2]

    def dispersion(self, statistics: Statistics, freedom: float) -> Any:
        return self.loss.dispersion or statistics["pearson"] / freedom

    def measure(self, answer: Answer, statistics: Statistics) -> Statistics:
        pearson, size, rates = answer.sum(self._pearson)
        found = {"pearson": pearson, "target_squares": size, "rates": rates}
        if "rank" in statistics or self.loss.dispersion:
            with np.errstate(all="ignore"):
                spreads = [
                    self.dispersion(found, np.subtract(*size_and_rank(statistics, mode)))
                    for mode in (False, True)
                ]
            # For weights as precisions, and as counts.
            modes = [(False, spreads[0])] + [(True, spreads[1])] * bool(statistics["log_weights"] != 0)
            sums = [answer.sum(self._weighted_likelihood, *mode) for mode in modes]
            found["log_likelihood"] = np.array([sums[0], sums[-1]])
        return found

    def _pearson(self, rows: Scored) -> list[Array]:
        """Pearson's statistic, the same for errors as large as the means, and the targets that are rates."""
        slopes, information = self.loss.terms(rows.scores, rows.y)[1], self.information(rows.scores, rows.y)
        squares = np.where(information > 0, slopes**2 / information, 0.0)
        rates = np.count_nonzero(rows.y != np.floor(rows.y))
        return [
            squares @ rows.weights,
            information * (1 + rows.scores**2) @ rows.weights,
            np.array(1.0 * rates),
        ]

    def _weighted_likelihood(self, rows: Scored, counts: bool, dispersion: Any) -> Array:
        precision, times = (1.0, rows.weights) if counts else (rows.weights, np.ones(len(rows.weights)))
        return self.log_density(rows.scores, rows.y, precision / dispersion) @ times

    def log_density(self, scores: Array, y: Array, precision: Any) -> Array:
        """Of targets whose variance is the family's over ``precision``."""
        return self.saturated(y, precision) - precision * self.loss.deviance(scores, y) / 2

    def saturated(self, y: Array, precision: Any) -> Any:
        """The log-density of a target that is predicted exactly."""
        raise NotImplementedError


class Normal(Exponential):
    uses_t = True

    def dispersion(self, statistics: Statistics, freedom: float) -> Any:
        return statistics["deviance"] / freedom

    @np.errstate(divide="ignore")
    def measure(self, answer: Answer, statistics: Statistics) -> Statistics:
        """With the variance that makes the likelihood greatest. No pass is needed."""
        sizes = np.array([[statistics["rows"]], [statistics["weight"]]], float)
        likelihood = -sizes / 2 * (np.log(2 * np.pi * statistics["deviance"] / sizes) + 1)
        likelihood[0] += statistics["log_weights"] / 2
        return {"log_likelihood": likelihood}

    def quantile(self, share: float, new: NewRows) -> Array:
        reach = math.copysign(student.critical(2 * min(share, 1 - share), new.freedom), share - 0.5)
        return new.mean + reach * np.sqrt(new.dispersion / new.weights + new.mean_variance)


class Classes(Exponential):
    def measure(self, answer: Answer, statistics: Statistics) -> Statistics:
        return {"log_likelihood": np.tile(-statistics["deviance"] / 2, (2, 1))}

    def quantile(self, share: float, new: NewRows) -> Array:
        raise ValueError('A class has no prediction interval. kind="confidence" gives its probability\'s.')


class Binomial(Exponential):
    weights_are = "one row's number of trials"

    def saturated(self, y: Array, precision: Any) -> Any:
        from scipy.special import gammaln, xlogy

        hits, misses = precision * y, precision * (1 - y)
        ways = gammaln(precision + 1) - gammaln(hits + 1) - gammaln(misses + 1)
        return ways + xlogy(hits, y) + xlogy(misses, 1 - y)

    def quantile(self, share: float, new: NewRows) -> Array:
        """Beta-binomial, with the variance that overdispersion and the doubt in the fit add."""
        from scipy.stats import betabinom

        trials = np.maximum(np.round(new.weights), 1)
        added = (new.dispersion - 1) / np.maximum(trials - 1, 1) + new.mean_variance / (
            new.mean * (1 - new.mean)
        )
        size = 1 / np.clip(added, NO_SPREAD, 1 - NO_SPREAD) - 1
        return betabinom.ppf(share, trials, size * new.mean, size * (1 - new.mean)) / trials


class Poisson(Exponential):
    weights_are = "one row's exposure"

    def saturated(self, y: Array, precision: Any) -> Any:
        from scipy.special import gammaln, xlogy

        count = precision * y
        return xlogy(count, count) - count - gammaln(count + 1)

    def quantile(self, share: float, new: NewRows) -> Array:
        """Negative binomial, with the variance that overdispersion and the doubt in the fit add."""
        from scipy.stats import nbinom

        added = np.maximum(new.dispersion - 1 + new.weights * new.mean_variance / new.mean, NO_SPREAD)
        return nbinom.ppf(share, new.weights * new.mean / added, 1 / (1 + added)) / new.weights
