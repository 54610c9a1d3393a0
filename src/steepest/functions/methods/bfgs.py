"""The metric of the default method: axes along which ``f`` curves by about 1, whatever its units.

BFGS keeps the axes fitted to ``f``. Differences are taken along them, so one step size suits them all.
"""

import math
from typing import Any

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.descent.quasi_newton import Secant, bfgs_turn
from steepest.functions.derivatives.differences import Axes, first_lengths
from steepest.functions.derivatives.resolution import Gauge

# A variable that would meet its bound within this share of a step goes there on an axis of its own.
NEAR_BOUND = 0.01


class Frame(Axes, Secant):
    """``v = −ZᵀZg``, where the rows of ``Z`` are the axes.

    A variable on a bound has the axis of its own index to itself, so that it can stay there or leave
    without disturbing the rest.
    """

    def __init__(self, gauge: Gauge, axes: Vector, central: bool = False) -> None:
        super().__init__(gauge, axes, central)
        self.held = self.frozen
        """The frozen axes, and those of variables that a bound holds."""

    @classmethod
    def at(cls, gauge: Gauge, start: Point, central: bool = False) -> "Frame":
        return cls(gauge, np.diag(first_lengths(gauge, start)), central)

    def spans(self, sizes: Vector) -> Vector:
        return (abs(self.axes) / sizes).max(axis=1)

    def moved(self, w: Vector, k: int, step: float) -> Vector:
        return w + step * self.axes[k]

    def combine(self, slopes: Vector) -> Vector:
        return self.solve(self.axes, slopes)

    def stretch(self, factors: Vector) -> None:
        self.axes *= factors[:, None]

    def solve(self, matrix: Vector, right: Vector) -> Any:
        """Zeros if rounding has made the axes dependent, which ends in a survey and new axes."""
        try:
            return np.linalg.solve(matrix, right)
        except np.linalg.LinAlgError:
            return np.zeros(len(right))

    def arrive(self, point: Point) -> None:
        super().arrive(point)
        self.follow(point)

    def follow(self, point: Point) -> None:
        """Bring the gauge and the held axes up to date, without learning from the step."""
        objective, self.held = self.objective, self.frozen
        if objective.bounded:
            for i in ((point.w <= objective.lower) | (point.w >= objective.upper)).nonzero()[0]:
                self.separate(i)
            self.held = self.frozen | objective.blocked(point.w, point.gradient)
        self.gauge.follow(point, self.spans)
        if self.gauge.stale(point):
            self.listen(point)

    def diagonal(self, steps: Vector) -> Vector:
        return (steps * ~self.held) @ self.axes

    def learn(self, s: Vector, y: Vector) -> None:
        along, change = self.solve(self.axes.T, s), self.axes.dot(y)
        along[self.held] = change[self.held] = 0.0
        if (turn := bfgs_turn(along, change)) is not None:
            self.axes += turn[:, None] * s

    def slopes(self, gradient: Vector) -> Vector:
        slopes = self.axes.dot(gradient)
        slopes[self.held] = 0.0
        return slopes

    def direction(self, gradient: Vector) -> Vector:
        direction = -self.slopes(gradient).dot(self.axes)
        while self.objective.bounded and self.last:
            ahead = self.last.w + NEAR_BOUND * direction
            if not sum(self.separate(i) for i in (ahead != self.objective.project(ahead)).nonzero()[0]):
                break
            direction = -self.slopes(gradient).dot(self.axes)
        return direction

    def separate(self, i: int | np.integer) -> bool:
        """Give variable ``i`` an axis to itself, keeping the metric of the rest. False if it had one."""
        axes = self.axes
        column = axes[:, i].copy()
        if column[i] and np.count_nonzero(column) == 1 == np.count_nonzero(axes[i]):
            return False
        length = math.hypot(*column) or self.gauge.usual[i]
        # A reflection of the axes leaves the metric as it is, and this one gathers the column in row i.
        column /= length
        column[i] += math.copysign(1.0, column[i])
        axes -= np.outer(column, column @ axes) * (2 / (column @ column))
        axes[i] = axes[:, i] = 0.0
        axes[i, i] = length
        return True

    def straighten(self) -> None:
        """Turn the axes back to the variables themselves."""
        lengths = abs(self.axes).max(axis=0)
        self.axes = np.diag(np.where((lengths > 0) & (lengths < math.inf), lengths, self.gauge.usual))
