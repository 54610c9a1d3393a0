"""The errors of fitted parameters, and of whatever is computed from them, to first order."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.api.profile import critical_value

# A quantity is not determined if it changes this much along a direction that the data do not show, against
# the most that it changes along one that they do.
SHOWS = 1e-4


class Estimate(NamedTuple):
    """A value with its standard error and its interval. Each may be an array."""

    value: Any
    stderr: Any
    lower: Any
    upper: Any


@dataclass
class Uncertainty:
    """Parameters ``w`` with the covariance ``variance · rootᵀroot``."""

    w: Vector
    root: Vector
    null: Vector
    """As rows, the directions that the data do not determine."""
    unknown: Any
    """Which parameters have no error: those that take part in such a direction, or lie on a bound."""
    reach: Vector
    """For each parameter, a change that is short enough for a difference and stays inside its bounds."""
    variance: float
    """That of a residual."""
    freedom: float
    """The degrees of freedom of that variance; infinite if it was given."""

    @property
    def covariance(self) -> Vector:
        covariance = self.variance * self.root.T.dot(self.root)
        if np.count_nonzero(self.unknown):
            covariance[self.unknown] = covariance[:, self.unknown] = np.nan
        return covariance

    def interval(self, value: Any, stderr: Any, level: float) -> Estimate:
        half = critical_value(level, self.freedom) * stderr
        return Estimate(value, stderr, value - half, value + half)

    def of(self, quantity: Callable[[Vector], Any], level: float, scatter: Any = 0.0) -> Estimate:
        """A function of the parameters, by the delta method. ``scatter`` adds that many residuals' errors.

        Differences are taken along the independent directions of error, so that nothing has to cancel.
        """

        def changes(directions: Vector) -> tuple[Vector, Vector]:
            directions = directions[directions.any(axis=1)]
            shares = 1 / np.nanmax(abs(directions) / self.reach, axis=1, initial=0.0)
            found = [
                np.subtract(quantity(self.w + step), quantity(self.w - step))
                for step in shares[:, None] * directions
            ]
            return np.reshape(found, (-1, *value.shape)), shares.reshape(-1, *[1] * value.ndim)

        with np.errstate(all="ignore"):
            value = np.asarray(quantity(self.w.copy()), dtype=float)
            (shown, shares), (hidden, _) = changes(self.root), changes(self.null)
            variance = np.sum((shown / (2 * shares)) ** 2, axis=0) + np.square(scatter)
            allowed = SHOWS * abs(shown).max(axis=0, initial=0.0) + 1e-13 * abs(value)
            stderr = np.where((abs(hidden) > allowed).any(axis=0), np.nan, np.sqrt(self.variance * variance))
        return (
            self.interval(value, stderr, level)
            if value.ndim
            else self.interval(float(value), float(stderr), level)
        )
