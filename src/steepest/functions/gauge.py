"""How finely a function can be read: its noise, and the tolerances and probe sizes that follow from it.

Every threshold of the default method is a multiple of the noise, so none has units.
"""

import math
from collections.abc import Callable

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.functions.objective import Objective

EPSILON = float(np.finfo(float).eps)
# The share of the way from the start that may be left at the end.
DEFAULT_TOL = 1e-12
# Noise under this many roundings of f shrinks with f. Anything louder has to be measured again as f changes.
QUIET = 1e3
# The least change, in multiples of the noise, that can be read with confidence.
CLEAR = 100.0
# A probe for curvature rises by between these multiples of the noise: more is more exact, but less local.
LEAST_RISE, MOST_RISE = 1e3, 1e7
# Where f falls without ever meeting noise, a run ends once this share of its drop is left.
VANISHING = 1e-60
# Uneven, so that steps in a function's values cannot fall in time with the samples.
SAMPLES = np.array([1.0, 2.13, 2.91, 4.22, 5.05, 5.83, 7.17])
# Its rows span what no parabola through the samples can explain.
RESIDUAL = np.linalg.svd(np.vander(SAMPLES, 3))[0][:, 3:].T


class Gauge:
    """The noise of ``f`` near the current point, and the usual size of each variable."""

    def __init__(self, objective: Objective, start: Point, tol: float = DEFAULT_TOL) -> None:
        self.objective = objective
        self.first = start.value
        self.tol = tol
        self.usual = np.where(start.w == 0, 1.0, abs(start.w))
        self.floor = self.rounding = 0.0
        self.measured = EPSILON * abs(start.value)
        self.measure(start, 1e-7 * self.usual * mixture(len(start.w)))

    def size(self, w: Vector) -> Vector:
        return np.maximum(abs(w), self.usual)

    @property
    def visible(self) -> float:
        """The least change in ``f`` that is surely not noise."""
        return max(CLEAR * self.noise, self.floor)

    def beaten(self, point: Point) -> bool:
        """Whether a clearly lower point has been seen."""
        return self.objective.lowest.value < point.value - self.tolerance

    def measure(self, point: Point, spacing: Vector) -> None:
        """Measure the noise, from values at about this spacing on a line from the point."""
        objective = self.objective
        if objective.bounded:
            spacing = np.where(point.w - objective.lower > objective.upper - point.w, -1, 1) * abs(spacing)
            room = np.maximum(point.w - objective.lower, objective.upper - point.w) / SAMPLES[-1]
            spacing = spacing.clip(-room, room)
        noise = self.scatter(point, spacing)
        if noise is None:
            # The values did not change: f is level, or comes in steps, as in float32.
            for _ in range(3):
                spacing = spacing * 20
                if (noise := self.scatter(point, spacing)) is not None:
                    break
        # True noise is as loud at any spacing, while a kink or a bend fades.
        while noise and noise > QUIET * EPSILON * abs(point.value):
            spacing = spacing / 30
            finer = self.scatter(point, spacing)
            if finer is None or finer > noise / 5:
                break
            noise = finer
        self.measured, self.measured_at = noise or 0.0, abs(point.value)
        self.loud = self.measured > QUIET * EPSILON * self.measured_at
        self.settle(point)

    def scatter(self, point: Point, spacing: Vector) -> float | None:
        """The scatter of values about a parabola; None if too few of them differ to tell."""
        objective = self.objective
        values = [objective.value(objective.project(point.w + t * spacing)) for t in SAMPLES.tolist()]
        if math.inf in values:
            return 0.0
        if len(set(values)) < 4:
            return None
        return math.hypot(*RESIDUAL @ (np.array(values) - values[0])) / 2

    def stale(self, point: Point) -> bool:
        """Whether loud noise was measured at a value too unlike this one to hold here."""
        return self.loud and not self.measured_at / 100 <= abs(point.value) <= self.measured_at * 100

    def coarsest(self, point: Point) -> float:
        """A gain that is surely above the tolerance here."""
        return max(1e3 * self.tolerance, self.tol**2 * abs(self.first - point.value))

    def follow(self, point: Point, spans: Callable[[Vector], Vector]) -> None:
        """Move to a new point. ``spans`` is that method of the axes in use."""
        self.rounding = EPSILON * float(abs(point.gradient) @ abs(point.w))
        drop = abs(self.first - point.value)
        self.floor = self.tol**2 * drop
        if self.floor > EPSILON * abs(point.value):
            # A huge first value must not excuse a rough answer, so the variables have to be settled too.
            sizes = np.maximum(abs(point.w), 1e-3 * self.usual)
            settled = self.tol ** (2 / 3) / spans(sizes).max()
            self.floor = max(min(self.floor, float(settled * settled)), VANISHING * drop)
        self.settle(point)

    def settle(self, point: Point) -> None:
        value = abs(point.value)
        measured = self.measured
        if not self.loud and value < self.measured_at:
            measured *= value / self.measured_at
        self.noise = max(measured, EPSILON * value, self.rounding, 1e-4 * self.floor, 1e-300)
        clarity = min(max(math.sqrt(value / self.noise), LEAST_RISE), MOST_RISE)
        self.tolerance = max(self.noise * min(clarity / 100, 1e4), self.floor)
        """A gain too small to go on for."""
        self.rise = max(self.noise * clarity, 100 * self.tolerance)
        """How much a probe for curvature should raise ``f``."""


def mixture(count: int, draw: int = 0) -> Vector:
    """Weights between ½ and 1 in size, in no pattern that a function is likely to share."""
    # Not from numpy.random, whose import takes longer than most runs.
    noise = np.arange(1.0 + draw, count + 1.0 + draw) * (0.6180339887498949 + draw * 0.4142135623730951)
    noise *= noise + 97.0
    noise -= np.floor(noise) + 0.5
    return noise + np.copysign(0.5, noise)
