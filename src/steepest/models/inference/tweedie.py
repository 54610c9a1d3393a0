"""The Tweedie distributions, whose variance is in proportion to a power of their mean."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from steepest.models.inference.families import Exponential, NewRows, Normal
from steepest.models.prediction import Array

# A sum of more amounts than this is all but Gamma distributed itself.
MANY_AMOUNTS = 300
# Quantiles are interpolated between this many, which leaves three or four digits.
GRID = 120
# Halvings of a bracket from e⁻⁴⁰ to e¹⁰ times the mean.
HALVINGS = 25


class Tweedie(Exponential):
    """A power of 2 is the Gamma distribution. From 1 to 2, it is a Poisson number of Gamma amounts."""

    expects = True

    @property
    def power(self) -> float:
        return getattr(self.loss, "power", 2.0)

    def saturated(self, y: Array, precision: Any) -> Any:
        from scipy.special import gammaln, log_wright_bessel

        power = self.power
        if power == 2:
            return precision * (np.log(precision) - 1) - gammaln(precision) - np.log(y)
        if power in (0, 3):
            return np.log(precision / (2 * np.pi * y**power)) / 2
        if not 1 < power < 2:
            return np.nan * y  # It has no density that can be summed.
        # The sum over the number of amounts is Wright's function.
        shape, some = (2 - power) / (power - 1), np.where(y > 0, y, 1.0)
        number = precision * some ** (2 - power) / (2 - power)
        scale = (power - 1) * some ** (power - 1) / precision
        series = log_wright_bessel(shape, 0.0, number * (some / scale) ** shape)
        return np.where(y > 0, series - number - some / scale - np.log(some), 0.0)

    def quantile(self, share: float, new: NewRows) -> Array:
        """The doubt in the fit is added to the variance."""
        from scipy.stats import gamma, invgauss

        power = self.power
        if power <= 0:
            return Normal(self.loss).quantile(
                share, new._replace(dispersion=new.dispersion * new.mean**power)
            )
        spread = (new.dispersion / new.weights * new.mean**power + new.mean_variance) / new.mean**2
        if power > 2:
            return new.mean * invgauss.ppf(share, spread, scale=1 / spread)
        ratios = gamma.ppf(share, 1 / spread, scale=spread)
        if 1 < power < 2:
            number = 1 / ((2 - power) * spread)
            ratios = np.where(number < MANY_AMOUNTS, compound_quantile(share, power, number), ratios)
        return new.mean * ratios


@np.errstate(all="ignore")
def compound_quantile(share: float, power: float, number: Array) -> Array:
    """As a multiple of the mean, where ``number`` is the expected number of amounts.

    >>> compound_quantile(0.5, 1.5, np.array([0.5, 5.0])).round(2)
    array([0. , 0.9])
    """
    # With fewer amounts than this, the chance of none is more than the share.
    excess = number + math.log(share)
    return np.where(excess > 0, np.exp(np.interp(np.log(excess), *_table(share, power))), 0.0)


@lru_cache
def _table(share: float, power: float) -> tuple[Array, Array]:
    """The logarithms of that excess and of the quantile."""
    from scipy.special import gammainc
    from scipy.stats import poisson

    logs = np.linspace(-10, math.log(MANY_AMOUNTS), GRID)
    number, shape = np.exp(logs) - math.log(share), (2 - power) / (power - 1)
    counts = np.arange(1, 1.5 * MANY_AMOUNTS)[:, None]
    chances, low, high = poisson.pmf(counts, number), np.full(GRID, -40.0), np.full(GRID, 10.0)
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        # Counts that have no chance are asked for a sum of zero, which is quick.
        below = gammainc(counts * shape, np.exp(middle) * number * shape * (chances > 1e-12))
        short = np.exp(-number) + (chances * below).sum(axis=0) < share
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return logs, (low + high) / 2
