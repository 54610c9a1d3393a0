"""How finely a function can be read: its noise, and the tolerances and probe sizes that follow from it.

Every threshold of the default method is a multiple of the noise, so none has units.
"""

import math
from collections.abc import Callable

import numpy as np

from steepest.descent.line import Point, Vector
from steepest.functions.derivatives.noise import EPSILON, RESIDUAL, SAMPLES, mixture
from steepest.functions.problem.objective import Objective

# The share of the way from the start that may be left at the end.
DEFAULT_TOL = 1e-12
# Noise under this many roundings of f shrinks with f. Anything louder has to be measured again as f changes.
QUIET = 1e3
# The least change, in multiples of the noise, that can be read with confidence.
CLEAR = 100.0
# A probe for curvature rises by between these multiples of the noise: more is more exact, but less local.
LEAST_RISE, MOST_RISE = 1e3, 1e7


class Gauge:
    """The noise of ``f`` near the current point, and the usual size of each variable."""

    def __init__(self, objective: Objective, start: Point, tol: float = DEFAULT_TOL) -> None:
        self.objective = objective
        self.first = start.value
        self.tol = tol
        self.usual = np.where(start.w == 0, 1.0, abs(start.w))
        self.floor = self.drop = 0.0
        self.ceiling = math.inf
        """The most that ``floor``, the gain that ``tol`` forgives, may be."""
        self.least_drop = 0.0
        """What stands in for the drop in ``f`` while there has been none."""
        self.measured, self.measured_at, self.loud = 0.0, 0.0, False
        self.settle(start)

    def size(self, w: Vector) -> Vector:
        return np.maximum(abs(w), self.usual)

    @property
    def visible(self) -> float:
        """The least change in ``f`` that is surely not noise."""
        return max(CLEAR * self.noise, self.floor)

    def beaten(self, point: Point) -> bool:
        """Whether a clearly lower point has been seen."""
        return self.objective.lowest.value < point.value - self.tolerance

    def measure(self, point: Point, spacing: Vector | None = None) -> None:
        """Measure the noise, from values at about this spacing on a line from the point."""
        objective, w = self.objective, point.w
        if spacing is None:
            spacing = 1e-6 * self.size(w) * mixture(len(w))
        if objective.bounded:
            below, above = w - objective.lower, objective.upper - w
            spacing = np.where(below > above, -1, 1) * np.minimum(abs(spacing), np.maximum(below, above) / 10)
        for _ in range(4):
            if (noise := self.scatter(w, spacing)) is not None:
                break
            # The values did not change: f is level, or comes in steps, as in float32.
            spacing = spacing * 20
        self.measured_at = abs(point.value)
        noise = self.confirm(noise or 0.0, w, spacing)
        # A scatter above all that the run has gained comes from a cliff beside the point.
        self.measured = noise = 0.0 if noise > self.drop > 0 else noise
        # A sum of squares near zero keeps the rounding of its residuals, which shrinks only as the root of f.
        self.loud = noise > QUIET * EPSILON * max(
            self.measured_at, math.sqrt(self.measured_at) * math.sqrt(self.drop)
        )
        self.settle(point)

    def confirm(self, noise: float, w: Vector, spacing: Vector) -> float:
        """True noise is as loud a little farther on and at a finer spacing, where a kink or a bend is not."""
        rounding, agreed = EPSILON * self.measured_at, 0
        while noise > 10 * rounding and agreed < (2 if noise > QUIET * rounding else 1):
            w, spacing = w + SAMPLES[-1] * spacing, spacing / 6
            if (finer := self.scatter(w, spacing)) is None:
                break
            noise, agreed = (
                (finer, 0) if finer < noise / 3 else (min(max(noise, finer), 2 * noise), agreed + 1)
            )
        return noise

    def scatter(self, w: Vector, spacing: Vector) -> float | None:
        """The scatter of values about a cubic; None if too few of them differ to tell."""
        objective = self.objective
        values = [objective.value(objective.project(w + t * spacing)) for t in SAMPLES.tolist()]
        if math.inf in values:
            return 0.0
        if len(set(values)) < 4:
            return None
        return math.hypot(*RESIDUAL @ (np.array(values) - values[0])) / math.sqrt(len(RESIDUAL))

    def stale(self, point: Point) -> bool:
        """Whether loud noise was measured at a value too unlike this one to hold here."""
        return self.loud and not self.measured_at / 100 <= abs(point.value) <= self.measured_at * 100

    def coarsest(self, point: Point) -> float:
        """A gain that is surely above the tolerance here."""
        forgiven = min(self.tol**2 * abs(self.first - point.value), self.ceiling)
        return 1e3 * max(self.tolerance, forgiven, 1e4 * EPSILON * abs(point.value))

    def insist(self, point: Point, gain: float, reach: float) -> None:
        """A gain that takes a move of this share of a variable's size is only forgiven if that is short."""
        if reach > (settled := math.sqrt(self.tol) / 10):
            self.ceiling = min(self.ceiling, gain * (settled / reach) ** 2)
            self.floor = min(self.floor, self.ceiling)
            self.settle(point)

    def follow(self, point: Point, spans: Callable[[Vector], Vector]) -> None:
        """Move to a new point. ``spans`` is that method of the axes in use."""
        self.drop = drop = max(abs(self.first - point.value), self.least_drop)
        self.floor = min(self.tol**2 * drop, self.ceiling)
        if self.floor > EPSILON * abs(point.value):
            # A huge first value must not excuse a rough answer, so the variables have to be settled too.
            sizes = np.maximum(abs(point.w), 1e-3 * self.usual)
            settled = self.tol ** (2 / 3) / spans(sizes).min()
            self.floor = min(self.floor, float(settled * settled))
        self.settle(point)

    def settle(self, point: Point) -> None:
        value = abs(point.value)
        measured = self.measured
        if measured and not self.loud:
            ratio = value / max(self.measured_at, measured)
            measured *= min(ratio, math.sqrt(ratio)) if self.measured_at > measured or ratio > 1 else 1.0
        self.noise = max(measured, EPSILON * value, 1e-4 * self.floor, 1e-300)
        clarity = min(max(math.sqrt(value / self.noise), LEAST_RISE), MOST_RISE)
        self.tolerance = max(self.noise * min(clarity / 100, 1e4), self.floor)
        """A gain too small to go on for."""
        self.rise = self.noise * clarity
        """How much a probe for curvature should raise ``f``."""

    @property
    def depth(self) -> float:
        """How deep a bowl to look for first: well above what the run may have left undone."""
        return max(self.rise, 100 * self.tolerance, min(1e7 * self.floor, EPSILON * self.drop))
