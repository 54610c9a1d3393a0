"""BFGS on a factor of the inverse Hessian: axes along which ``f`` curves by about 1, whatever its units.

Differences are taken along those axes, so one step size suits them all.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from steepest.descent.line import Line, Point, Vector
from steepest.descent.quasi_newton import Secant, bfgs_turn
from steepest.functions.derivatives.differences import Axes, first_lengths
from steepest.functions.derivatives.noise import mixture
from steepest.functions.derivatives.resolution import Resolution
from steepest.functions.methods.line_search import CappedSearch

# A variable that would meet its bound within this share of a step goes there on an axis of its own.
NEAR_BOUND = 0.01
# The most that a step first moves a variable, as a share of its size, once an attempt has met a plateau.
CAREFUL_CAP = 0.05


class FactoredBFGS(Axes, Secant):
    """``v = −ZᵀZg``, where the rows of ``Z`` are the axes.

    A variable on a bound has the axis of its own index to itself, so that it can stay there or leave
    without disturbing the rest.
    """

    def __init__(self, resolution: Resolution, axes: Vector, steering: bool = True) -> None:
        super().__init__(resolution, axes, central=not steering)
        self.steering = steering
        """Whether this chooses the directions, or only follows a method that the user named."""
        self.rule, self.step = self, CappedSearch(resolution)
        self.held = self.fixed
        """The fixed variables, and those that a bound holds."""

    @classmethod
    def at(cls, resolution: Resolution, start: Point, steering: bool = True) -> "FactoredBFGS":
        if steering and resolution.objective.exact and well_sized(resolution, start):
            # With a gradient, the first steps show the scale for fewer calls than probes would.
            model = cls(resolution, np.diag(resolution.usual))
            model.step.blind = True
            return model
        return cls(resolution, np.diag(first_lengths(resolution, start)), steering)

    @classmethod
    def careful(cls, resolution: Resolution, start: Point) -> "FactoredBFGS":
        """The same relative change for every variable, and short steps: another route from the same start."""
        share = (first_lengths(resolution, start) / resolution.usual).min()
        model = cls(resolution, np.diag(share * resolution.usual))
        model.step.cap = CAREFUL_CAP
        return model

    def metric_so_far(self) -> Vector | None:
        return None if self.step.blind else self.axes

    def lengths(self) -> Vector:
        return np.hypot.reduce(self.axes)

    def spans(self, sizes: Vector) -> Vector:
        return (abs(self.axes) / sizes).max(axis=1)

    def moved(self, w: Vector, steps: Vector, chosen: Any) -> Iterable[Vector]:
        return (w + steps[:, None] * self.axes)[chosen]

    def leaving(self, w: Vector, steps: Vector) -> Any:
        points = w + steps[:, None] * self.axes
        return (points != self.objective.project(points)).any(axis=1)

    def diagonal(self, steps: Vector) -> Vector:
        return (steps * mixture(len(steps)) * ~self.held) @ self.axes

    def combine(self, slopes: Vector) -> Vector:
        return solve(self.axes, slopes)

    def rescale(self, factors: Vector) -> None:
        self.axes *= factors[:, None]

    def gain(self, line: Line) -> float:
        """How much lower than the line's start the minimum seems to be."""
        if self.steering:
            return math.inf if self.step.blind and line.slope else -line.slope / 2
        self.hold(line.start)
        slopes = self.slopes(line.start.gradient)
        return float(slopes.dot(slopes)) / 2

    def arrive(self, point: Point) -> None:
        super().arrive(point)
        self.hold(point)

    def hold(self, point: Point) -> None:
        objective = self.objective
        if objective.bounded:
            for i in ((point.w <= objective.lower) | (point.w >= objective.upper)).nonzero()[0]:
                self.separate(i)
            self.held = self.fixed | objective.blocked(point.w, point.gradient)

    def learn(self, s: Vector, y: Vector) -> None:
        along, change = solve(self.axes.T, s), self.axes.dot(y)
        if self.objective.bounded:
            along[self.held] = change[self.held] = 0.0
        sy, yy, ss = float(along.dot(change)), float(change.dot(change)), float(along.dot(along))
        if not (0 < sy < math.inf and 0 < yy < math.inf):
            return
        # BFGS soon corrects axes that are too long, but not those that are too short (Al-Baali, 1998).
        if self.step.blind or sy > yy:
            factor = math.sqrt(ss / sy if self.step.blind else min(sy / yy, 100.0))
            self.axes *= factor
            along /= factor
            change *= factor
            self.step.blind = False
        if (turn := bfgs_turn(along, change)) is not None:
            self.axes += turn[:, None] * s

    def slopes(self, gradient: Vector) -> Vector:
        slopes = self.axes.dot(gradient)
        if self.objective.bounded:
            slopes[self.held] = 0.0
        return slopes

    def direction(self, gradient: Vector) -> Vector:
        direction = (-self.slopes(gradient)).dot(self.axes)
        while self.objective.bounded and self.last:
            ahead = self.last.w + NEAR_BOUND * direction
            if not sum(self.separate(i) for i in (ahead != self.objective.project(ahead)).nonzero()[0]):
                break
            direction = (-self.slopes(gradient)).dot(self.axes)
        return direction

    def separate(self, i: int | np.integer) -> bool:
        """Give variable ``i`` an axis to itself, keeping the metric of the rest. False if it had one."""
        axes = self.axes
        column = axes[:, i].copy()
        if column[i] and np.count_nonzero(column) == 1 == np.count_nonzero(axes[i]):
            return False
        length = math.hypot(*column) or self.resolution.usual[i]
        # A reflection of the axes leaves the metric as it is, and this one gathers the column in row i.
        column /= length
        column[i] += math.copysign(1.0, column[i])
        axes -= np.outer(column, column @ axes) * (2 / (column @ column))
        axes[i] = axes[:, i] = 0.0
        axes[i, i] = length
        return True

    def recover(self, point: Point) -> None:
        """After a failed search, measure the noise, and any differences again."""
        self.measure_noise(point)
        if not self.objective.exact:
            point.gradient = self.differences(point, central=True)
            self.hold(point)

    def forget_step(self) -> None:
        """A leap is not a step along the model's direction, and says nothing of the curvature."""
        self.last, self.step.blind = None, False


def well_sized(resolution: Resolution, start: Point) -> bool:
    """Whether moves of the variables' own sizes would change ``f`` alike, and by something like its value."""
    effects = abs(start.gradient) * resolution.usual
    greatest, value = effects.max(), abs(start.value)
    if value and not 1e-4 * value < greatest < 1e4 * value:
        return False
    return bool(effects.min(where=effects > 0, initial=math.inf) > 1e-6 * greatest)


def solve(matrix: Vector, right: Vector) -> Any:
    """Zeros if rounding has made the axes dependent, which ends in an examination and new axes."""
    try:
        return np.linalg.solve(matrix, right)
    except np.linalg.LinAlgError:
        return np.zeros(len(right))
