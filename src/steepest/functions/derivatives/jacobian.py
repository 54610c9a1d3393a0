"""Jacobians of functions with many values, given or from differences."""

import math
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.derivatives.noise import EPSILON, SAMPLES, mixture, scatter
from steepest.functions.problem.vector import VectorFunction

# A step is taken again if the change that it made is this far from the one intended.
MISSED = 1e3
# Each retry changes the step by up to this factor, so that a few cover the whole range of floats.
RETRIES, RESCALE = 12, 1e8


class Jacobian:
    """The given Jacobian, or differences inside the bounds.

    Each variable's step is kept at the length that changes the values well above their noise, so neither
    its units nor its size matter.
    """

    def __init__(self, function: VectorFunction, start: Vector, lower: Vector, upper: Vector) -> None:
        self.function, self.lower, self.upper = function, lower, upper
        self.scales = np.where(start == 0, 1.0, abs(start))
        """For each variable, the move that would change the values by their own size."""
        self.precision = EPSILON
        """The noise of the values, as a share of their size."""

    def __call__(self, w: Vector, values: Vector, central: bool = False) -> Any:
        """A row for each of ``values``, which are those at ``w``. A fixed variable's column is zero."""
        if self.function.jac:
            return self.function.given_jacobian(w)
        matrix = np.zeros((len(values), len(w)))
        size, share = float(np.linalg.norm(values)), self.precision ** (1 / 3 if central else 1 / 2)
        pending = np.flatnonzero(self.lower < self.upper)
        for _ in range(RETRIES):
            before = self.scales[pending]
            matrix[:, pending] = self.columns(w, values, pending, share * before, central)
            slopes = np.linalg.norm(matrix[:, pending], axis=0)
            # A variable's own size is a safe scale wherever a step of that share shows above the noise.
            wanted = np.maximum(abs(w[pending]), np.minimum(size / slopes, MISSED * abs(w[pending])))
            wanted = np.where((wanted * slopes * MISSED > size), wanted, (size or 1.0) / slopes / MISSED)
            wanted = np.where(np.isfinite(slopes), wanted, 0.0).clip(before / RESCALE, before * RESCALE)
            self.scales[pending] = wanted = np.minimum(wanted, (self.upper - self.lower)[pending] / share)
            if not len(pending := pending[(wanted > MISSED * before) | (wanted < before / MISSED)]):
                break
        return matrix

    def columns(self, w: Vector, values: Vector, chosen: Any, steps: Vector, central: bool) -> Vector:
        """Slopes of the line, or if ``central`` the parabola, through points inside the bounds."""
        here, above, below = w[chosen], (self.upper - w)[chosen], (w - self.lower)[chosen]
        steps = np.minimum(np.maximum(steps, 4 * EPSILON * abs(here)), np.maximum(above, below) / 2)
        first = np.where(above >= 2 * steps, steps, -steps)
        second = np.where(np.minimum(above, below) >= steps, -first, 2 * first)
        moves = np.array([first, second] if central else [first]) + here - here
        points = np.tile(w, (moves.size, 1))
        points[np.arange(moves.size), np.tile(chosen, len(moves))] += moves.ravel()
        changes = self.function.values(points.clip(self.lower, self.upper)) - values
        slopes = changes.reshape(*moves.shape, -1) / moves[..., None]
        if not central:
            return slopes[0].T
        return (slopes[0].T * moves[1] - slopes[1].T * moves[0]) / (moves[1] - moves[0])

    def measure_noise(self, w: Vector, values: Vector) -> Vector:
        """The noise of each value near ``w``, from seven calls. Later steps are fitted to it."""
        spacing = math.sqrt(self.precision) * self.scales * abs(mixture(len(w)))
        spacing *= np.where(self.upper - w < w - self.lower, -1, 1)
        noise = scatter(self.function.values((w + SAMPLES[:, None] * spacing).clip(self.lower, self.upper)))
        if 0 < (share := float(np.linalg.norm(noise) / np.linalg.norm(values))) < 1:
            self.precision = max(share, EPSILON)
        return noise
